"""Saving and loading a model, and finding a node in a saved graph."""

import numpy as np
import pytest

import tensorlet as tl

SIZES = {"small": (3, 32), "large": (100, 512)}  # layers and their width: 12 kB and 105 MB
ROUNDS = 5


def new_model(library, depth, width):
    random = np.random.default_rng(0)
    model = library.module.Module()
    model.weights = [
        library.module.Variable(random.standard_normal((width, width), np.float32) / width**0.5)
        for _ in range(depth)
    ]

    def predict(x):
        for weights in model.weights:
            x = library.tanh(x @ weights)
        return x

    model.predict = library.function(predict)
    model.predict.get_concrete_function(library.module.TensorSpec([None, width], "float32"))
    return model


@pytest.mark.parametrize("size", SIZES)
def test_save(benchmark, saving_library, size, tmp_path):
    benchmark.group = f"save a {size} model"
    model = new_model(saving_library, *SIZES[size])
    benchmark.pedantic(saving_library.save, (model, str(tmp_path)), rounds=ROUNDS, warmup_rounds=1)


@pytest.mark.parametrize("size", SIZES)
def test_load(benchmark, saving_library, size, tmp_path):
    """The first call is included, so that work put off until then counts."""
    benchmark.group = f"load a {size} model and call it"
    depth, width = SIZES[size]
    model = new_model(saving_library, depth, width)
    saving_library.save(model, str(tmp_path))
    x = saving_library.array(np.ones((1, width), np.float32))

    def first_answer():
        loaded = saving_library.load(str(tmp_path))
        return loaded.predict(x)

    answer = benchmark.pedantic(first_answer, rounds=ROUNDS, warmup_rounds=1)
    np.testing.assert_allclose(answer, model.predict(x), atol=1e-4)


def tensorlet_finder(path):
    return tl.Package.load(path).graph_def_node


def tensorflow_finder(path):
    tf = pytest.importorskip("tensorflow")
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(path.read_bytes()), name="")
    return graph.get_operation_by_name


@pytest.mark.parametrize("finder", [tensorlet_finder, tensorflow_finder])
@pytest.mark.parametrize("count", [100, 100_000])
def test_node_lookup(benchmark, finder, count, tmp_path):
    benchmark.group = "look up a node by name"
    nodes = [tl.protos.NodeDef(name=f"block_{index}/node", op="NoOp") for index in range(count)]
    path = tmp_path / "graph.pb"
    path.write_bytes(tl.protos.GraphDef(node=nodes).SerializeToString())
    find, name = finder(path), nodes[-1].name
    assert find(name).name == name
    benchmark.pedantic(find, (name,), iterations=10_000, rounds=20)
