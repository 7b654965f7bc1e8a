import copy
import multiprocessing
import operator
import pickle
import shutil
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_same

import tensorlet as tl

X = np.array([[1, 2], [0, -1]], np.float32)
KEYS = np.array([b"two", b"kept"], object)


def repickle(value):
    return pickle.loads(pickle.dumps(value))


clones = pytest.mark.parametrize("clone", [repickle, copy.deepcopy])


@pytest.fixture
def changed(folder):
    model = tl.load(folder)
    model.weights.assign(X)
    model.remember("two", 9)
    model(X)
    shutil.rmtree(folder)
    return model


@clones
def test_a_copy_has_the_current_state_and_shares_none(changed, clone, tmp_path):
    other = clone(changed)
    assert_same(other(X), changed(X))
    assert_same(other.look_up(KEYS), changed.look_up(KEYS))
    assert_same(other.read_asset(), changed.read_asset())
    other.remember("two", 1)
    other.weights.assign(np.zeros((2, 2)))
    assert other.signatures["call"](X)["output_0"].tolist() == [[10, 20]] * 2
    assert (other.calls.numpy(), changed.calls.numpy()) == (3, 2)
    assert changed.look_up(KEYS)["memory"].tolist() == [9, 7]
    tl.save(other, tmp_path / "again")
    assert tf.saved_model.load(tmp_path / "again").look_up(KEYS)["memory"][0] == 1


@clones
def test_structured_results_are_copied(changed, clone):
    [trace, _] = changed.combine.concrete_functions
    pair = type(trace.structured_outputs)(1.0, 4)
    assert clone(clone(changed.combine)(pair)).first == 8


def test_a_spawned_worker_needs_no_folder(changed):
    calls = [(changed, X), (changed.look_up, KEYS), (changed.signatures["read"],)]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for call in calls:
            assert_same(pool.submit(operator.call, *call).result(), operator.call(*call))


@clones
def test_a_runtimes_ops_go_with_its_model(exported, clone):
    runtime = tl.Runtime(threads=1)
    runtime.register_op("AddV2", np.subtract)
    model = runtime.load(exported)
    assert_same(clone(model)(X), tl.load(exported)(X) - np.array([20, 40], np.float32))


@clones
def test_a_tf1_model(tmp_path, clone):
    v1 = tf.compat.v1
    with v1.Session(graph=tf.Graph()) as session:
        x = v1.placeholder(tf.float32, name="x")
        y = tf.multiply(x, v1.Variable(2.0, use_resource=False), name="y")
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(tmp_path / "model"), {"x": x}, {"y": y})
    model = tl.load(tmp_path / "model")
    model.variables[0].assign(3.0)
    other = clone(model)
    assert other.signatures["serving_default"](x=2)["y"] == 6
    other.variables[0].assign(4.0)
    assert (other.prune("x:0", "y:0")(2), clone(model.prune("x:0", "y:0"))(2)) == (8, 6)
    with pytest.raises(tl.errors.UnimplementedError, match="TF1"):
        tl.save(tl.Module(), tmp_path / "again", model.signatures)
