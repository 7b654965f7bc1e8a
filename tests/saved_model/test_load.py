import collections
import contextlib
import gc
import shutil
import weakref

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from oracle import assert_same
from tensorflow.python.saved_model import nested_structure_coder

import tensorlet as tl
from tensorlet.core.structure import decode_structure, encode_structure

X = np.array([[1, 2], [0, -1]], np.float32)
KEYS = np.array([b"two", b"kept"], object)


@contextlib.contextmanager
def editing(folder):
    model = tl.protos.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    yield model.meta_graphs[0]
    (folder / "saved_model.pb").write_bytes(model.SerializeToString())


def node_of(meta_graph, name):
    nodes = meta_graph.object_graph_def.nodes
    return nodes[next(child.node_id for child in nodes[0].children if child.local_name == name)]


def test_functions_and_signatures_match_tensorflow(exported):
    ours, theirs = tl.load(exported), tf.saved_model.load(exported)
    assert_same(ours(X), theirs(X))
    assert_same(ours.look_up(KEYS), theirs.look_up(KEYS))
    assert_same(ours.read_asset(), theirs.read_asset())
    assert_same(ours.signatures["call"](x=X), theirs.signatures["call"](x=X))
    assert set(ours.signatures) == set(theirs.signatures)
    assert ours.calls.numpy() == 2


def test_variables_and_containers(exported):
    model = tl.load(exported)
    assert model.inner.weights is model.weights is model.parts["pair"][0]
    assert model.parts["a.b/c"][0] is None
    assert model.parts["a.b/c"][1].numpy() == b"text"
    assert (model.weights.name, model.weights.trainable) == ("weights:0", True)
    assert not model.calls.trainable
    assert not callable(model.inner)
    model(X)
    model.weights.assign(np.eye(2))
    np.testing.assert_array_equal(model(X), X + np.array([10, 20]))
    with pytest.raises(TypeError):
        model.signatures["new"] = model.look_up


def test_structured_arguments(exported):
    model = tl.load(exported)
    pair = collections.namedtuple("Pair", ["first", "second"])(np.float32(5), np.int32(4))
    result = model.combine(pair, scale=3)
    assert (result.first, result.second) == (12, [5, None])
    assert model.combine(pair).first == 8
    sparse = model.to_sparse(tl.RaggedTensor.from_list([[1], [], [2, 3]]))
    assert sparse.to_dense().tolist() == [[1, 0], [0, 0], [2, 3]]


def test_two_loads_share_nothing(exported):
    first, second = tl.load(exported), tl.load(exported)
    first.remember("two", 9)
    first(X)
    assert first.look_up(KEYS)["memory"].tolist() == [9, 7]
    assert second.look_up(KEYS)["memory"].tolist() == [-1, 7]
    assert second.calls.numpy() == 0


def test_a_function_outlives_its_root_and_its_files(folder):
    model = tl.load(folder)
    look_up, read_asset = model.look_up, model.read_asset
    del model
    shutil.rmtree(folder)
    gc.collect()
    assert look_up(KEYS)["word"].tolist() == [2, -1]
    assert read_asset()["text"] == b"zero\none\ntwo\n"


def test_dropping_a_model_frees_it_without_the_collector(exported):
    model = tl.load(exported)
    model(X)
    model.look_up(KEYS)
    state = [model.weights.handle, model.words.handle, model.memory.handle]
    references = list(map(weakref.ref, state))
    gc.disable()
    try:
        del model, state
        assert [reference() for reference in references] == [None] * 3
    finally:
        gc.enable()


def test_functions_that_are_not_called_are_not_decoded(exported):
    model = tl.load(exported)
    model(X)
    assert not model.bent.concrete_functions[0].function._graphs


def test_optimizer_slots_load_as_variables(tmp_path):
    root = tf.Module()
    root.weight = tf.Variable([1.0, 2.0])
    root.optimizer = tf_keras.optimizers.legacy.Adam()
    root.optimizer.apply_gradients([(tf.constant([1.0, -2.0]), root.weight)])
    tf.saved_model.save(root, tmp_path / "first")
    tl.save(tl.load(tmp_path / "first"), tmp_path / "second")
    for name in ("first", "second"):
        model = tl.load(tmp_path / name)
        assert model.optimizer.get_slot_names() == ["m", "v"]
        slot = model.optimizer.get_slot(model.weight, "m")
        assert_same(slot.numpy(), root.optimizer.get_slot(root.weight, "m").numpy())


def test_state_that_is_saved_by_dict(tmp_path):
    class Table(tf.lookup.experimental.MutableHashTable):
        _LEGACY_SAVEABLE_NAME = None

    root = tf.Module()
    root.table = Table(tf.string, tf.float32, 0.0)
    root.table.insert("key", 7.0)
    root.get = tf.function(lambda: root.table.lookup(tf.constant("key")), input_signature=[])
    tf.saved_model.save(root, tmp_path / "first")
    nodes = tl.Package.load(tmp_path / "first").object_graph.nodes
    assert any(".TENSORS" in node.saveable_objects for node in nodes)
    tl.save(tl.load(tmp_path / "first"), tmp_path / "second")
    assert tl.load(tmp_path / "second").get() == 7
    assert tf.saved_model.load(tmp_path / "second").get() == 7


def test_a_deep_object_graph(tmp_path):
    root = tip = tl.Module()
    for _ in range(5000):
        tip.next = tl.Module()
        tip = tip.next
    tip.value, tip.root = tl.Variable(5), root
    tl.save(root, tmp_path)
    root = tip = tl.load(tmp_path)
    for _ in range(5000):
        tip = tip.next
    assert tip.value.numpy() == 5
    assert tip.root is root


def test_an_unknown_type_spec_affects_only_its_function(folder):
    with editing(folder) as meta_graph:
        name = node_of(meta_graph, "to_sparse").function.concrete_functions[0]
        spec = meta_graph.object_graph_def.concrete_functions[name].output_signature.type_spec_value
        spec.type_spec_class, spec.type_spec_class_name = spec.EXTENSION_TYPE_SPEC, "Policy"
    model = tl.load(folder)
    assert model(X).shape == (2, 2)
    with pytest.raises(tl.errors.UnimplementedError, match="Policy"):
        model.to_sparse(tl.RaggedTensor.from_list([[1]]))


@pytest.mark.parametrize("damage", ["spec", "trace", "capture", "definition"])
def test_a_broken_function_affects_only_itself(folder, damage):
    with editing(folder) as meta_graph:
        function = node_of(meta_graph, "bent").function
        name = function.concrete_functions[0]
        if damage == "spec":
            function.function_spec.fullargspec.int64_value = 1
        elif damage == "trace":
            function.concrete_functions[0] = "missing"
        elif damage == "capture":
            meta_graph.object_graph_def.concrete_functions[name].bound_inputs[0] = -1
        else:
            definitions = meta_graph.graph_def.library.function
            next(each for each in definitions if each.signature.name == name).signature.name = "x"
    model = tl.load(folder)
    assert model(X).shape == (2, 2)
    with pytest.raises(tl.errors.DataLossError, match=str(folder)):
        model.bent([1.0])


def test_an_initializer_that_reaches_outside_affects_only_its_table(folder):
    with editing(folder) as meta_graph:
        meta_graph.asset_file_def[0].filename = "../../secret.txt"
    (folder.parent / "secret.txt").write_text("two\n")
    model = tl.load(folder)
    assert model(X).shape == (2, 2)
    with pytest.raises(tl.errors.PermissionDeniedError, match=r"secret\.txt"):
        model.look_up(KEYS)
    assert tl.Runtime(readable=[folder.parent]).load(folder).look_up(KEYS)["word"][0] == 0


def test_a_child_that_does_not_exist(folder):
    with editing(folder) as meta_graph:
        node_of(meta_graph, "inner").children.add(node_id=10**6, local_name="lost")
    with pytest.raises(tl.errors.DataLossError, match=str(folder)):
        tl.load(folder)


def test_list_indices_cannot_claim_memory(folder):
    with editing(folder) as meta_graph:
        node = node_of(meta_graph, "inner")
        node.user_object.identifier = "trackable_list_wrapper"
        node.children.add(node_id=0, local_name=str(2**40))
    with pytest.raises(tl.errors.DataLossError, match="list"):
        tl.load(folder)


def test_a_checkpoint_of_another_shape(folder):
    with editing(folder) as meta_graph:
        node_of(meta_graph, "weights").variable.shape.dim[0].size = 3
    with pytest.raises(tl.errors.DataLossError, match=r"variables\.index.*another model"):
        tl.load(folder)


@pytest.mark.parametrize("name", ["variables/variables.index", "assets/vocabulary.txt"])
def test_a_missing_file(folder, name):
    (folder / name).unlink()
    with pytest.raises(tl.errors.NotFoundError, match=name):
        tl.load(folder)


def test_reprs(exported):
    model = tl.load(exported)
    assert "look_up" in repr(model) and "weights" in repr(model)
    assert "keys: string[None]" in repr(model.signatures)
    assert repr(model.combine) == "<tl.function combine(pair, *, scale=2)>"


@pytest.mark.parametrize(
    "value",
    [
        {"a": [1, 2.5, None], "b": (True, "text"), "c": {}, "d": [()]},
        tf.TensorSpec([None, 3], tf.int64, "x"),
        [
            tf.SparseTensorSpec([2, None], tf.string),
            tf.RaggedTensorSpec([None, None, 2], tf.int8, 1),
        ],
        collections.namedtuple("Point", "x y")(tf.TensorShape([1, None]), tf.float16),
    ],
)
def test_structures_survive_both_codecs(value):
    theirs = nested_structure_coder.encode_structure(value)
    decoded = decode_structure(tl.protos.StructuredValue.FromString(theirs.SerializeToString()))
    assert type(theirs).FromString(encode_structure(decoded).SerializeToString()) == theirs


def test_an_lstm_runs_at_any_batch_size_and_length(tmp_path):
    root = tf.Module()
    root.layer = tf_keras.layers.LSTM(3, return_sequences=True)
    root.layer.build((None, None, 2))
    root.run = tf.function(root.layer, input_signature=[tf.TensorSpec([None, None, 2])])
    tf.saved_model.save(root, tmp_path)
    model = tl.load(tmp_path)
    for batch, length in [(1, 1), (3, 7), (2, 4)]:
        x = np.random.default_rng(length).normal(size=(batch, length, 2)).astype(np.float32)
        np.testing.assert_allclose(model.run(x), root.run(x), atol=1e-5)


@pytest.mark.parametrize("role", ["_create_resource", "_initialize"])
def test_a_resource_whose_function_takes_arguments(folder, role):
    with editing(folder) as meta_graph:
        nodes = meta_graph.object_graph_def.nodes
        bent = next(child.node_id for child in nodes[0].children if child.local_name == "bent")
        for child in (child for node in nodes for child in node.children):
            if child.local_name == role:
                child.node_id = bent
    with pytest.raises(tl.errors.DataLossError, match="takes arguments"):
        tl.load(folder)


def test_a_saved_slice_that_is_not_text(folder):
    with editing(folder) as meta_graph:
        for definition in meta_graph.graph_def.library.function:
            for node in definition.node_def if "save_fn" in definition.signature.name else ():
                if node.op == "Const" and not any(node.attr["value"].tensor.string_val):
                    node.attr["value"].tensor.string_val[:] = [b"\xff"]
    with pytest.raises(tl.errors.InvalidArgumentError, match="malformed shape and slice"):
        tl.load(folder)
