"""Shapes, construction, slicing, joining, padding and rearranging."""

import math

import numpy as np
import pytest
from array_checks import (
    broadcastable,
    check,
    generators,
    index_types,
    movable_types,
    some_axes,
    some_axis,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import random_array, shapes

from tensorlet.core import errors
from tensorlet.engine.eager import call_op

int32 = np.int32


@given(generators, shapes(), movable_types, index_types)
def test_reading_and_changing_shapes(rng, shape, dtype, index):
    x = random_array(rng, shape, dtype)
    check("Shape", input=x, out_type=np.dtype(index))
    check("ShapeN", input=[x, x.ravel()], out_type=np.dtype(index))
    check("Size", input=x, out_type=np.dtype(index))
    check("Rank", input=x)
    check("ExpandDims", input=x, axis=index(some_axis(rng, x.ndim + 1)))
    check("Squeeze", input=x)
    check("Squeeze", input=x, axis=some_axes(rng, x.ndim).tolist())
    for wanted in ([*shape[::-1]], [-1], [-1, *shape[1:]], [2, -1], [0, -1], [-1, -1], [], [7]):
        check("Reshape", tensor=x, shape=index(wanted))
    for wanted in (shape, [None] * x.ndim, [2] * x.ndim, [*shape, 1]):
        check("EnsureShape", input=x, shape=list(wanted))


@given(generators, shapes())
def test_broadcast_arguments(rng, shape):
    for other in (broadcastable(rng, shape), (3,)):
        check("BroadcastArgs", s0=int32(broadcastable(rng, shape)), s1=int32(other))
        check("BroadcastGradientArgs", s0=int32(broadcastable(rng, shape)), s1=int32(other))


@given(generators, shapes(), movable_types, index_types)
def test_filling_and_repeating(rng, shape, dtype, index):
    x = random_array(rng, shape, dtype)
    check("Fill", dims=index(shape), value=random_array(rng, (), dtype))
    check("ZerosLike", x=x)
    if dtype != "string":
        check("OnesLike", x=x)
    check(
        "BroadcastTo", input=random_array(rng, broadcastable(rng, shape), dtype), shape=index(shape)
    )
    check("Tile", input=x, multiples=index(rng.choice([0, 1, 1, 1, 2, 2, 3], x.ndim)))


@given(generators, st.sampled_from(["int32", "int64", "float32", "float64"]))
def test_range_and_linspace(rng, dtype):
    start, limit = (random_array(rng, (2,), dtype) * 5).astype(dtype)
    for delta in (np.array([1, -1, 3, -7, 0]) * (0.1 if "float" in dtype else 1)).astype(dtype):
        check("Range", start=start, limit=limit, delta=delta)
    if "float" in dtype:
        check("LinSpace", start=start, stop=limit, num=int32(rng.integers(0, 9)))


def test_long_float_range_does_not_drift():
    start, limit, delta = np.float32([0.3, 5000, 0.1])
    check("Range", 1e-6, start=start, limit=limit, delta=delta)


@given(generators, shapes(max_rank=3), movable_types, st.sampled_from(["int32", "int64", "uint8"]))
def test_one_hot(rng, shape, dtype, index):
    on, off = random_array(rng, (), dtype), random_array(rng, (), dtype)
    check(
        "OneHot",
        indices=rng.integers(-1, 6, shape).astype(index),
        depth=int32(rng.integers(0, 6)),
        on_value=on,
        off_value=off,
        axis=int(rng.integers(-1, len(shape) + 1)),
    )


def random_slice(rng, rank, index):
    count = rng.integers(1, rank + 2)

    def mask(chance):
        return sum(1 << bit for bit in range(count) if rng.random() < chance)

    return {
        "begin": index(rng.integers(-4, 4, count)),
        "end": index(rng.integers(-9, 20, count)),
        "strides": index(rng.choice([1, 1, 1, 1, 2, 3, -1, -2], count)),
        "begin_mask": mask(0.5),
        "end_mask": mask(0.5),
        "ellipsis_mask": mask(0.15),
        "new_axis_mask": mask(0.15),
        "shrink_axis_mask": mask(0.2),
    }


@settings(max_examples=6 * settings().max_examples)
@given(generators, shapes(min_rank=1), movable_types, index_types)
def test_strided_slices(rng, shape, dtype, index):
    x = random_array(rng, shape, dtype)
    where = random_slice(rng, x.ndim, index)
    part = check("StridedSlice", input=x, **where)
    if part is not None and part.size:
        value = random_array(rng, part.shape, dtype)
        check("StridedSliceGrad", shape=index(shape), dy=value, **where)
        check("TensorStridedSliceUpdate", input=x, value=value, **where)


@given(generators, shapes(), movable_types, index_types)
def test_slice(rng, shape, dtype, index):
    x = random_array(rng, shape, dtype)
    begin = [rng.integers(size // 2 + 1) for size in shape]
    for size in ([rng.integers(-1, size // 2 + 2) for size in shape], [-1] * x.ndim):
        check("Slice", input=x, begin=index(begin), size=index(size))


@given(generators, shapes(min_rank=1), movable_types, index_types)
def test_joining_and_splitting(rng, shape, dtype, index):
    x = random_array(rng, shape, dtype)
    axis = some_axis(rng, x.ndim)
    cuts = np.sort(rng.integers(shape[axis] + 1, size=rng.integers(1, 4)))
    parts = np.split(x, cuts, axis)
    check("ConcatV2", values=parts, axis=index(axis))
    check("Concat", concat_dim=int32(axis), values=parts)
    check("ConcatOffset", concat_dim=int32(axis), shape=[int32(part.shape) for part in parts])
    lengths = index([part.shape[axis] for part in parts])
    check("SplitV", value=x, size_splits=lengths, axis=int32(axis), num_split=len(parts))
    lengths[rng.integers(len(parts))] = -1
    check("SplitV", value=x, size_splits=lengths, axis=int32(axis), num_split=len(parts))
    for count in (1, 2, 3):
        check("Split", axis=int32(axis), value=x, num_split=count)
    if shape[axis]:
        slices = check("Unpack", value=x, num=shape[axis], axis=axis)
        check("Pack", values=slices, axis=some_axis(rng, x.ndim))


@given(generators, shapes(), movable_types, index_types)
def test_padding(rng, shape, dtype, index):
    x = random_array(rng, shape, dtype)
    paddings = index(rng.choice([0, 0, 1, 2], (x.ndim, 2)))
    check("Pad", input=x, paddings=paddings)
    check("PadV2", input=x, paddings=paddings, constant_values=random_array(rng, (), dtype))
    for mode in ("REFLECT", "SYMMETRIC"):
        padded = check("MirrorPad", input=x, paddings=paddings, mode=mode)
        if padded is not None and x.size and dtype == "float32":
            check("MirrorPadGrad", input=padded, paddings=paddings, mode=mode)


@given(generators, shapes(min_rank=1, max_rank=5), movable_types, index_types)
def test_rearranging(rng, shape, dtype, index):
    x = random_array(rng, shape, dtype)
    perm = index(rng.permutation(x.ndim))
    check("Transpose", x=x, perm=perm)
    check("ConjugateTranspose", x=random_array(rng, shape, "complex64"), perm=perm)
    check("InvertPermutation", x=perm)
    check("ReverseV2", tensor=x, axis=some_axes(rng, x.ndim, index))
    axes = index(rng.integers(-x.ndim, x.ndim, 2))
    check("Roll", input=x, shift=index(rng.integers(-9, 9, 2)), axis=axes)
    if x.size:
        check("Reverse", tensor=x, dims=random_array(rng, x.ndim, "bool"))
        check("UnravelIndex", indices=index(rng.integers(x.size + 1, size=3)), dims=index(shape))
    if x.ndim > 1:
        batch, steps = perm[:2].tolist()
        lengths = index(rng.integers(shape[steps] + 1, size=shape[batch]))
        check("ReverseSequence", input=x, seq_lengths=lengths, seq_dim=steps, batch_dim=batch)


@given(generators, shapes(4, 4, st.integers(1, 4)), movable_types, st.integers(2, 3))
def test_space_and_depth(rng, shape, dtype, block):
    x = random_array(rng, (*shape[:3], shape[3] * block**2), dtype)
    spread = check("DepthToSpace", input=x, block_size=block)
    check("SpaceToDepth", input=spread, block_size=block)
    check("SpaceToDepth", input=x, block_size=block)
    check("DepthToSpace", input=x, block_size=5)


@given(generators, shapes(2, 5, st.integers(1, 7)), st.sampled_from(["float32", "int64", "uint8"]))
def test_space_and_batch(rng, shape, dtype):
    x = random_array(rng, shape, dtype)
    blocks = int32(rng.integers(1, 4, rng.integers(1, x.ndim)))
    before = rng.integers(0, 5, blocks.size)
    paddings = int32([before, -(before + shape[1 : 1 + blocks.size]) % blocks]).T
    batched = check("SpaceToBatchND", input=x, block_shape=blocks, paddings=paddings)
    check("SpaceToBatchND", input=x, block_shape=blocks, paddings=paddings + int32(1))
    for crops in (paddings, paddings // 2, paddings + int32(1)):
        check("BatchToSpaceND", input=batched, block_shape=blocks, crops=crops)


def test_square_space_and_batch():
    x = random_array(np.random.default_rng(0), (2, 3, 4, 2))
    margins = int32([[1, 0], [1, 1]])
    batched = check("SpaceToBatch", input=x, paddings=margins, block_size=2)
    check("BatchToSpace", input=batched, crops=margins, block_size=2)


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int64"])
def test_tensors_large_enough_for_tiles_and_threads(dtype):
    x = random_array(np.random.default_rng(0), (3, 131, 70, 6), dtype)
    for perm in [(0, 3, 1, 2), (0, 2, 3, 1), (2, 1, 0, 3), (3, 2, 1, 0)]:
        check("Transpose", x=x, perm=int32(perm))
    for axis in range(4):
        check("ConcatV2", values=[x, x[::-1]], axis=int32(axis))
        check("ReverseV2", tensor=x, axis=int32([axis]))
    check("Pad", input=x, paddings=int32([[0, 0], [1, 2], [3, 0], [0, 1]]))
    check("Tile", input=x, multiples=int32([2, 1, 1, 2]))
    check("Fill", dims=int32([math.prod(x.shape) + 1]), value=x.max())


def test_ranks_beyond_the_native_limit():
    x = random_array(np.random.default_rng(0), (2,) * 8)
    check("Tile", input=x[0], multiples=int32([2] * 7))
    check("Pack", values=[x, x], axis=3)
    check("ExpandDims", input=x, axis=int32(2))
    check("Reshape", tensor=x, shape=int32([1, 1, *x.shape]))


MATRIX = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("Fill", {"dims": [2, -1], "value": 1.0}, "negative"),
        ("Tile", {"input": MATRIX, "multiples": [2]}, "multiples"),
        ("BroadcastTo", {"input": MATRIX, "shape": [3, 3]}, "broadcast"),
        ("Transpose", {"x": MATRIX, "perm": [1, 1]}, "twice"),
        ("ConcatV2", {"values": [MATRIX, MATRIX.T], "axis": 0}, "dimension"),
        ("Pack", {"values": [MATRIX, MATRIX.T]}, "shape"),
        ("Unpack", {"value": MATRIX, "num": 3}, "size 3"),
        ("Pad", {"input": MATRIX, "paddings": [[0, 0], [-1, 1]]}, "negative"),
        ("Slice", {"input": MATRIX, "begin": [0, -1], "size": [1, 1]}, "outside"),
        ("InvertPermutation", {"x": [1, 1]}, "repeats"),
    ],
)
def test_bad_arguments_are_named(name, arguments, message):
    with pytest.raises(errors.InvalidArgumentError, match=message):
        call_op(name, arguments)
