"""The native array kernels take ordinary inputs, and leave bad ones to the NumPy kernels."""

import numpy as np
import pytest
from oracle import assert_same

from tensorlet.core import errors
from tensorlet.engine.eager import call_op, convert_operand, execute
from tensorlet.ops import registry
from tensorlet.ops.arguments import bind
from tensorlet.ops.registry import Op

int32, int64 = np.int32, np.int64
X = np.arange(96, dtype=np.float32).reshape(2, 4, 3, 4)
MARGINS = int64([[0, 0], [1, 2], [2, 0], [0, 1]])
BOUNDS = {"begin": int64([1, -1, 0]), "end": int64([2, 0, 9]), "strides": int64([1, -2, 1])}

CALLS = [
    ("Shape", {"input": X}),
    ("Size", {"input": X}),
    ("Rank", {"input": X}),
    ("Reshape", {"tensor": X, "shape": int64([4, -1, 2])}),
    ("ExpandDims", {"input": X, "axis": int64(-1)}),
    ("Squeeze", {"input": X[:1]}),
    ("EnsureShape", {"input": X, "shape": [None, 4, 3, 4]}),
    ("Fill", {"dims": int64([2, 3]), "value": b"text"}),
    ("ZerosLike", {"x": X}),
    ("OnesLike", {"x": X}),
    ("Range", {"start": int64(1), "limit": int64(9), "delta": int64(3)}),
    ("OneHot", {"indices": int64([1, 5]), "depth": 3, "on_value": 1.0, "off_value": 0.0}),
    ("BroadcastTo", {"input": X[:1], "shape": int64([2, 3, 4, 3, 4])}),
    ("Tile", {"input": X, "multiples": int64([1, 2, 1, 3])}),
    ("Slice", {"input": X, "begin": int64([0, 1, 0, 2]), "size": int64([2, -1, 1, 2])}),
    ("StridedSlice", {"input": X, **BOUNDS}),
    ("StridedSlice", {"input": X, **BOUNDS, "shrink_axis_mask": 1, "end_mask": 2}),
    ("ConcatV2", {"values": [X, X], "axis": int64(2)}),
    ("Pack", {"values": [X, X], "axis": -1}),
    ("Unpack", {"value": X, "num": 3, "axis": 2}),
    ("Split", {"axis": int32(1), "value": X, "num_split": 2}),
    ("SplitV", {"value": X, "size_splits": int64([1, -1]), "axis": int32(3), "num_split": 2}),
    ("Pad", {"input": X, "paddings": MARGINS}),
    ("MirrorPad", {"input": X, "paddings": MARGINS, "mode": "REFLECT"}),
    ("Transpose", {"x": X, "perm": int64([3, 0, 2, 1])}),
    ("ReverseV2", {"tensor": X, "axis": int64([1, -1])}),
    ("DepthToSpace", {"input": X, "block_size": 2}),
    ("SpaceToBatchND", {"input": X, "block_shape": int64([7, 5]), "paddings": MARGINS[1:3]}),
    ("BatchToSpaceND", {"input": X, "block_shape": int64([2, 1]), "crops": MARGINS[1:3]}),
    ("GatherV2", {"params": X, "indices": int64([[2, 0]]), "axis": int64(2)}),
    ("GatherV2", {"params": X, "indices": int64(1), "axis": int64(0)}),
    ("GatherNd", {"params": X, "indices": int64([[1, 3], [0, 2]])}),
    ("Where", {"condition": X % 3 == 0}),
    ("Unique", {"x": int64([4, 1, 4])}),
    ("Sum", {"input": X, "axis": int64([0, 2])}),
    ("Any", {"input": X > 90, "axis": int64(1)}),
    ("ArgMax", {"input": X, "dimension": int64(1)}),
    ("Cumsum", {"x": X, "axis": int64(1)}),
    ("TopKV2", {"input": X, "k": int64(2)}),
    ("Bucketize", {"input": X, "boundaries": [3, 50]}),
    ("Assert", {"condition": True, "data": [b"never shown"]}),
]


def numpy_only(op):
    return Op(op.declaration, op.kernel, widen=op.widen)


def outcome(op, inputs, attrs):
    try:
        return execute(op, inputs, attrs)
    except (errors.InvalidArgumentError, errors.ResourceExhaustedError):
        return []


def distorted(rng, array):
    """With another shape or, for integers, with a small or an extreme value."""
    if array.dtype.kind != "i" or rng.random() < 0.2:
        options = [array[None], array.ravel()[:1].reshape(()), array.ravel()[1:], array[None][:0]]
        return options[rng.integers(len(options))]
    values = [*range(-5, 6), -(2**63), -(2**62), 2**62, 2**63 - 1]
    changed = array.copy()
    changed.flat[rng.integers(array.size)] = rng.choice(int64(values)).astype(array.dtype)
    return changed


@pytest.mark.parametrize(("name", "arguments"), CALLS)
def test_ordinary_inputs_stay_native(name, arguments):
    op = registry.find(name)
    inputs, attrs = bind(op, arguments, convert_operand)
    native_only = Op(op.declaration, native=op.native)
    assert_same(execute(native_only, inputs, attrs), execute(numpy_only(op), inputs, attrs))


@pytest.mark.parametrize(("name", "arguments"), CALLS)
def test_both_kernels_agree_on_odd_inputs(name, arguments):
    op = registry.find(name)
    reference = numpy_only(op)
    ordinary, attrs = bind(op, arguments, convert_operand)
    rng = np.random.default_rng(0)
    for _ in range(60):
        inputs = [distorted(rng, x) if rng.random() < 0.4 else x for x in ordinary]
        assert_same(outcome(op, inputs, attrs), outcome(reference, inputs, attrs))


def test_zeros_and_sums_of_lists():
    empty = call_op(
        "TensorListReserve", {"element_shape": [2], "num_elements": 2, "element_dtype": np.float32}
    )
    partial = call_op("TensorListSetItem", {"input_handle": empty, "index": 1, "item": [1.0, 2.0]})
    full = call_op("TensorListFromTensor", {"tensor": X[0, 0, :2, :2], "element_shape": [2]})
    variant = {"T": "variant"}
    zeros = call_op("ZerosLike", {"x": full, **variant})
    total = call_op("AddN", {"inputs": [partial, full, zeros, empty], **variant})
    stacked = call_op(
        "TensorListStack",
        {"input_handle": total, "element_shape": [2], "element_dtype": np.float32},
    )
    assert_same(stacked, np.float32([[0, 1], [5, 7]]))
