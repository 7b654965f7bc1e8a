"""The first trials of the fuzzers, and what they have found."""

import collections
import contextlib
import random
import shutil

import numpy as np
import pytest
from crafted import FLOAT, constant, frozen, node
from fuzz import archives, checkpoints, forests, graphs, modules, ops, sampled, tokenizers
from served import batch

import tensorlet as tl
from tensorlet.core import dtypes


@pytest.mark.parametrize("fuzzer", [archives, checkpoints, graphs, forests, tokenizers, modules])
def test_a_changed_model_gives_results_or_one_of_our_errors(fuzzer, tmp_path):
    make_trial, loaded = fuzzer.prepare(tmp_path), 0
    for seed in range(30):
        with contextlib.suppress(tl.errors.OpError):
            make_trial(random.Random(seed))()
            loaded += 1
    assert 0 < loaded < 30


def load_changed(original, tmp_path, change):
    file = shutil.copytree(original, tmp_path / "model") / "saved_model.pb"
    saved = tl.protos.SavedModel.FromString(file.read_bytes())
    change(saved.meta_graphs[0])
    file.write_bytes(saved.SerializeToString())
    return tl.load(file.parent)


def test_a_signature_with_a_keyword_twice(served_folder, tmp_path):
    def repeat_the_keyword(meta_graph):
        for each in meta_graph.object_graph_def.nodes:
            if each.HasField("bare_concrete_function"):
                each.bare_concrete_function.argument_keywords.append("x")

    model = load_changed(served_folder, tmp_path, repeat_the_keyword)
    with pytest.raises(tl.errors.InvalidArgumentError, match="named"):
        model.signatures["serving_default"](x=[])


def test_a_variable_captured_where_a_tensor_is_declared(served_folder, tmp_path):
    def return_the_capture_as_a_float(meta_graph):
        for definition in meta_graph.graph_def.library.function:
            inputs = definition.signature.input_arg
            if "__call__" in definition.signature.name and len(inputs) == 2:
                inputs[1].type = inputs[0].type
                del definition.node_def[:]
                definition.control_ret.clear()
                definition.ret.update(dict.fromkeys(definition.ret, inputs[1].name))

    model = load_changed(served_folder, tmp_path, return_the_capture_as_a_float)
    with pytest.raises(tl.errors.InvalidArgumentError, match="resource"):
        model(batch(1))


def test_a_node_with_a_million_outputs(tmp_path):
    model = frozen(tmp_path, [constant("x", [1]), node("n", "Unpack", "x", num=10**6)])
    with pytest.raises(tl.errors.InvalidArgumentError, match="num is out of range"):
        model.prune([], "n:0")()


def test_a_variant_is_not_taken_for_a_string_key(tmp_path):
    nodes = [
        node("table", "MutableHashTableV2", key_dtype=dtypes.STRING, value_dtype=dtypes.INT64),
        node("key", "OptionalNone"),
        constant("default", 0),
        node("n", "LookupTableFindV2", "table", "key", "default"),
    ]
    with pytest.raises(tl.errors.InvalidArgumentError, match="bytes"):
        frozen(tmp_path, nodes).prune([], "n:0")()


def test_resources_are_not_stacked_as_if_they_were_numbers(tmp_path):
    resources = {"element_dtype": dtypes.RESOURCE}
    nodes = [
        node("variable", "VarHandleOp", dtype=FLOAT, shape=()),
        constant("any", np.int32(-1)),
        node("empty", "EmptyTensorList", "any", "any", **resources),
        node("list", "TensorListPushBack", "empty", "variable"),
        node("stack", "TensorListStack", "list", "any", **resources),
        node("n", "ReadVariableOp", "stack", dtype=FLOAT),
    ]
    with pytest.raises(tl.errors.OpError):
        frozen(tmp_path, nodes).prune([], "n:0")()


def test_a_result_that_is_a_namedtuple_with_no_fields():
    empty = collections.namedtuple("Empty", [])
    assert type(tl.function(lambda: empty())()) is empty


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_rules_leave_axes_that_are_not_integers_to_the_kernel(tmp_path, dtype):
    nodes = [
        node("x", "Placeholder", dtype=FLOAT),
        constant("axes", np.array([1, 0], dtype)),
        node("once", "Transpose", "x", "axes"),
        node("n", "Transpose", "once", "axes"),
    ]
    with pytest.raises(tl.errors.InvalidArgumentError, match="Transpose"):
        frozen(tmp_path, nodes).prune("x:0", "n:0")(batch(1))


def test_a_number_too_large_for_a_rule():
    table = tl.Variable(np.ones(3, np.float32))

    @tl.function
    def gather(ids):
        return tl.raw_ops.ResourceGather(resource=table, indices=ids, dtype=FLOAT, batch_dims=2**40)

    with pytest.raises(tl.errors.InvalidArgumentError, match="ResourceGather"):
        gather(np.int32([0]))


def test_a_type_that_follows_only_from_an_unknown_op(tmp_path):
    nodes = [
        tl.protos.NodeDef(name="unknown", op="Mystery"),
        constant("x", np.float32(1)),
        node("n", "AddV2", "unknown", "x"),
    ]
    with pytest.raises(tl.errors.OpError, match="Mystery"):
        frozen(tmp_path, nodes).prune([], "n:0")()


def test_an_object_that_calls_itself(served_folder, tmp_path):
    def point_at_the_root(meta_graph):
        meta_graph.object_graph_def.nodes[0].children.add(node_id=0, local_name="__call__")

    with pytest.raises(tl.errors.DataLossError, match="__call__"):
        load_changed(served_folder, tmp_path, point_at_the_root)


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_damaged_windows_and_patterns_give_results_or_one_of_our_errors():
    accepted = 0
    for rng in map(random.Random, range(300)):
        with contextlib.suppress(tl.errors.OpError):
            ops.drawn_trial(rng, *sampled.draw(rng))()
            accepted += 1
    assert 150 < accepted < 300
