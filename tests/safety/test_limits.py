"""What is too deep, too large or too slow is refused, and the model stays usable."""

import zlib

import numpy as np
import pytest
from crafted import FLOAT, call, constant, frozen, function, node

import tensorlet as tl
from tensorlet.compiler.inlining import MAX_CALL_DEPTH
from tensorlet.core import dtypes

MEGABYTE = 1 << 20
Exhausted = tl.errors.ResourceExhaustedError


def run(definitions, **limits):
    """Calls the last function."""
    runtime = tl.Runtime(**limits)
    for definition in definitions:
        runtime.create_function(definition)
    return runtime.call_function(definitions[-1].signature.name, [np.float32(1)])[0]


def nested(depth, nodes_around):
    """Each function uses the one before it, through nodes of which the last is named `n`."""
    below_two = [constant("two", np.float32(2)), node("n", "Less", "x", "two:output:0")]
    definitions = [
        function("below_two", below_two, "n:z:0", dtypes.BOOL),
        function("same", [], "x"),
        function("f0", [node("n", "AddV2", "x", "x")], "n:z:0"),
    ]
    for level in range(depth):
        definitions.append(function(f"f{level + 1}", nodes_around(f"f{level}"), "n:output:0"))
    return definitions


def branch_to(callee):
    branches = {"then_branch": callee, "else_branch": "same"}
    return [node("n", "If", "x", "x", Tin=[FLOAT], Tout=[FLOAT], **branches)]


NESTINGS = {
    "calls": lambda callee: [call("n", callee, "x")],
    "branches": branch_to,
    "loops": lambda callee: [node("n", "While", "x", T=[FLOAT], cond="below_two", body=callee)],
}


@pytest.mark.parametrize("kind", NESTINGS)
def test_nesting_works_up_to_the_limit(kind):
    assert run(nested(MAX_CALL_DEPTH, NESTINGS[kind])) == 2
    for depth in (MAX_CALL_DEPTH + 1, 2000):
        with pytest.raises(Exhausted, match="deep"):
            run(nested(depth, NESTINGS[kind]))


def test_recursion_is_refused():
    pair = [function(a, [call("n", b, "x")], "n:output:0") for a, b in ("fg", "gf")]
    with pytest.raises(tl.errors.InvalidArgumentError, match="calls itself"):
        run(pair)


def test_calls_that_double_at_each_level_are_refused_before_they_expand():
    def twice(callee):
        return [call("m", callee, "x"), call("n", callee, "m:output:0")]

    with pytest.raises(Exhausted, match="expands"):
        run(nested(60, twice))


def test_a_chain_of_100_000_nodes(tmp_path):
    ops = ["Neg", "Identity", "Identity", "Identity", "Squeeze"]
    nodes = [node(f"n{index + 1}", ops[index % 5], f"n{index}") for index in range(100_000)]
    model = frozen(tmp_path, [*reversed(nodes), node("n0", "Placeholder", dtype=FLOAT)])
    assert model.prune("n0:0", "n100000:0")(np.float32(3)) == 3


@pytest.mark.parametrize("suffix", [".pb", ".pbtxt"])
def test_a_deeply_nested_message_is_refused(tmp_path, suffix):
    model = tl.protos.SavedModel()
    value = model.meta_graphs.add().graph_def.node.add().attr["f"]
    for _ in range(60):
        value = value.func.attr["f"]
    text = b"meta_graphs{graph_def{node{" + b'attr{key:"f" value{func{' * 5000
    contents = model.SerializeToString() if suffix == ".pb" else text
    (tmp_path / f"saved_model{suffix}").write_bytes(contents)
    with pytest.raises(tl.errors.DataLossError, match="saved_model"):
        tl.load(tmp_path)


def test_a_deeply_nested_value_is_dropped_without_recursion():
    @tl.function
    def wrap(count):
        def step(index, value):
            return index + 1, tl.raw_ops.OptionalFromValue(components=[value])

        start = (np.int32(0), tl.raw_ops.OptionalNone())
        _, value = tl.while_loop(lambda index, _: index < count, step, start)
        return tl.raw_ops.OptionalHasValue(optional=value)

    assert wrap(np.int32(50_000))


@pytest.mark.parametrize("shape", [[2**40], [2**31, 2**31], [2**62, 4], [2**62, 0, 2**62]])
def test_impossible_sizes_are_refused_without_a_limit(shape):
    with pytest.raises(Exhausted):
        tl.raw_ops.Fill(dims=np.array(shape), value=1.0)
    with pytest.raises(tl.errors.InvalidArgumentError, match="too large"):
        run([function("f", [constant("n", np.float32(0), shape)], "n:output:0")])


@pytest.mark.parametrize("word", [b"text", 1.0])
def test_counts_of_repeats_cannot_wrap_around(word):
    with pytest.raises(Exhausted):
        tl.raw_ops.Tile(input=[[word]] * 4, multiples=np.array([1, 2**62 + 1]))
    splits = np.array([0, 2**62, -(2**63), -(2**62), 2])
    with pytest.raises(tl.errors.InvalidArgumentError, match="never fall"):
        tl.raw_ops.RaggedTensorToSparse(rt_nested_splits=[splits], rt_dense_values=[word] * 2)
    assert tl.RaggedTensor([word] * 2, splits, validate=False).value_rowids().shape == (2,)


def test_two_values_cannot_stand_for_a_vast_constant():
    padded = constant("n", np.float32(0), [2**30])
    padded.attr["value"].tensor.ClearField("tensor_content")
    padded.attr["value"].tensor.float_val[:] = [1, 2]
    with pytest.raises(tl.errors.InvalidArgumentError, match="only 2 values"):
        run([function("f", [padded], "n:output:0")])


def test_the_memory_limit_applies_to_each_call(served_folder):
    model = tl.Runtime(memory_limit=MEGABYTE).load(served_folder)
    for _ in range(5):
        assert model.fill(200_000).sum() == 200_000
        with pytest.raises(Exhausted, match="limit"):
            model.fill(300_000)


def ints(name, *values):
    return constant(name, np.array(values, np.int32))


BOMBS = {
    "a NumPy kernel": (constant("x", np.float32(0), [4000]), node("n", "MatrixDiag", "x")),
    "constants that each fit": (
        ints("axis", 0),
        *(constant(f"c{index}", np.float32(0), [200_000 + index]) for index in range(20)),
        *(node(f"s{index}", "Sum", f"c{index}", "axis") for index in range(20)),
        node("n", "AddN", *(f"s{index}" for index in range(20)), N=20),
    ),
    "strings that share their bytes": (
        constant("text", b"x" * 50_000),
        ints("count", 10_000),
        node("texts", "Fill", "count", "text"),
        node("n", "EncodeBase64", "texts"),
    ),
    "compressed data": (
        constant("data", zlib.compress(bytes(4 * MEGABYTE))),
        node("n", "DecodeCompressed", "data", compression_type="ZLIB"),
    ),
    "an empty tensor with a vast dimension": (
        constant("x", np.float32(0), [1, 1, 1, 1]),
        constant("sizes", np.int32(0), [2**30, 0]),
        node("n", "ResizeBilinear", "x", "sizes"),
    ),
    "a vast constant where a rule expects a few axes": (
        constant("x", np.float32(0)),
        constant("axes", np.int32(0), [2**31]),
        node("n", "Transpose", "x", "axes"),
    ),
}


@pytest.mark.parametrize("bomb", BOMBS)
def test_the_memory_limit_holds_for(tmp_path, bomb):
    model = frozen(tmp_path, BOMBS[bomb], runtime=tl.Runtime(memory_limit=MEGABYTE))
    with pytest.raises(Exhausted):
        model.prune([], "n:0")()


def test_the_time_limit_stops_a_loop_and_starts_afresh(served_folder):
    model = tl.Runtime(time_limit=0.05).load(served_folder)
    for _ in range(2):
        with pytest.raises(tl.errors.DeadlineExceededError):
            model.halve(np.inf)
        assert model.halve(8.0) == 1


def test_the_time_limit_stops_a_replayed_loop(tmp_path):
    class Swing(tl.Module):
        @tl.function(input_signature=[tl.TensorSpec([4]), tl.TensorSpec([], np.int32)])
        def __call__(self, x, count):
            start = np.int32(0), x
            return tl.while_loop(lambda i, _: i < count, lambda i, x: (i + 1, -x), start)[1]

    tl.save(Swing(), tmp_path)
    model, x = tl.Runtime(time_limit=0.05).load(tmp_path), np.ones(4, np.float32)
    with pytest.raises(tl.errors.DeadlineExceededError):
        model(x, np.int32(2**31 - 1))
    np.testing.assert_array_equal(model(x, np.int32(9)), -x)


def test_the_time_limit_stops_a_loop_whose_condition_is_constant():
    forever = function("forever", [constant("n", True)], "n:output:0", dtypes.BOOL)
    loop = node("n", "While", "x", T=[FLOAT], cond="forever", body="negate")
    negate = function("negate", [node("n", "Neg", "x")], "n:y:0")
    with pytest.raises(tl.errors.DeadlineExceededError):
        run([forever, negate, function("f", [loop], "n:output:0")], time_limit=0.05)


def test_row_ids_at_the_end_of_their_range_are_refused():
    ragged = tl.RaggedTensor.from_value_rowids([7, 8, 9], [1, 1, 3], nrows=5)
    assert ragged.to_list() == [[], [7, 8], [], [9], []]
    assert tl.RaggedTensor.from_value_rowids([7], [1]).to_list() == [[], [7]]
    for row in (-1, 2**63 - 1):
        with pytest.raises(ValueError, match=r"row_splits|size"):
            tl.RaggedTensor.from_value_rowids([7], [row])


def test_a_traced_caller_keeps_a_runtimes_memory_limit(served_folder):
    model = tl.Runtime(memory_limit=1 << 20).load(served_folder)
    with pytest.raises(tl.errors.ResourceExhaustedError):
        tl.function(lambda size: model.fill(size))(np.int32(300_000))


def test_a_traced_caller_keeps_a_runtimes_time_limit(served_folder):
    model = tl.Runtime(time_limit=0.05).load(served_folder)
    with pytest.raises(tl.errors.DeadlineExceededError):
        tl.function(lambda x: model.halve(x))(np.float32(np.inf))
