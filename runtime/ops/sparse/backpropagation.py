"""The ops with which exported training steps differentiate sparse and ragged ones."""

import functools

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, DType
from tensorlet.core.errors import require
from tensorlet.core.tensor_list import RaggedVariant
from tensorlet.ops import operands, registry, shapes
from tensorlet.ops.registry import Static, op
from tensorlet.ops.sparse.segments import read_count
from tensorlet.ops.sparse.sparse import distinct_rows
from tensorlet.ops.symbols import Sizes


def _rows_gradient(
    dense_op: str, grad: Array, indices: Array, ids: Array, row_count: Array
) -> tuple[Array, Array]:
    """Only the rows that were gathered, and which those are."""
    operands.check_indices(indices, read_count("dense_output_dim0", row_count))
    rows, places = np.unique(indices, return_inverse=True)
    kernel = registry.get(dense_op).kernel
    assert kernel is not None
    return kernel(grad, places, ids, np.array(len(rows))), rows


def _rows_shapes(grad: Static, *_: Static) -> tuple[Sizes, Sizes]:
    return (None, *grad.shape[1:]) if grad.shape else None, (None,)


for _name in "SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN":
    op(
        f"{_name}GradV2(grad: T, indices: Tidx, segment_ids: Tsegmentids, "
        "dense_output_dim0: int32) -> output: T, sorted_unique_indices: Tidx",
        shape=_rows_shapes,
        types=dtypes.FLOATS,
        widen=True,
    )(functools.partial(_rows_gradient, f"{_name}Grad"))


def _looked_up(gradient: Array, coordinates: Array, wanted: Array) -> Array:
    """The gradient at each wanted coordinate, or zero where there is none."""
    fits = coordinates.ndim == wanted.ndim == 2 and coordinates.shape[1] == wanted.shape[1]
    require(fits, f"indices of shapes {coordinates.shape} and {wanted.shape} do not match")
    require(gradient.shape == coordinates.shape[:1], "there must be a gradient for each index")
    distinct, groups = distinct_rows(np.concatenate([coordinates, wanted]))
    table = np.zeros(len(distinct), gradient.dtype)
    table[groups[: len(gradient)]] = gradient
    return np.asarray(table[groups[len(gradient) :]])


@op(
    "SparseAddGrad(backprop_val_grad: T, a_indices: int64, b_indices: int64, sum_indices: int64) "
    "-> a_val_grad: T, b_val_grad: T",
    shape=lambda *_: ((None,), (None,)),
)
def add_gradient(gradient: Array, a: Array, b: Array, summed: Array) -> tuple[Array, Array]:
    return _looked_up(gradient, summed, a), _looked_up(gradient, summed, b)


@op(
    "SparseSliceGrad(backprop_val_grad: T, input_indices: int64, input_start: int64, "
    "output_indices: int64) -> val_grad: T",
    shape=shapes.vector,
)
def slice_gradient(gradient: Array, indices: Array, start: Array, sliced: Array) -> Array:
    require(start.shape == sliced.shape[1:], f"input_start {start} does not suit the indices")
    return _looked_up(gradient, sliced + start, indices)


@op(
    "RaggedTensorToVariantGradient(encoded_ragged_grad: variant, row_splits: Tsplits, "
    "dense_values_shape: int32) -> dense_values_grad: Tvalues",
    shape=lambda encoded, splits, sizes: operands.described_shape(sizes),
)
def variant_gradient(encoded: Array, splits: Array, sizes: Array, *, Tvalues: DType) -> Array:
    """An element that holds no ragged tensor stands for zeros."""
    result = np.zeros(operands.sizes(sizes, "dense_values_shape"), Tvalues)
    parts = encoded.ravel().tolist()
    if all(isinstance(part, RaggedVariant) for part in parts):
        values = [part.values.ravel() for part in parts]
        return np.concatenate(values).reshape(result.shape) if values else result
    require(splits.shape == (len(parts) + 1,), f"expected {len(parts) + 1} row_splits")
    for part, start, stop in zip(parts, splits[:-1], splits[1:], strict=True):
        if isinstance(part, RaggedVariant):
            result[start:stop] = part.values.reshape(result[start:stop].shape)
    return result
