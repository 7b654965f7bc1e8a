"""Arithmetic on sparse tensors."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tensorlet._ext.kernels.sparse import segments as native
from tensorlet._ext.kernels.sparse.sparse import Combination, Merge
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array
from tensorlet.core.errors import require
from tensorlet.ops import operands, shapes
from tensorlet.ops.registry import Static, op
from tensorlet.ops.sparse.segments import divide, run_starts
from tensorlet.ops.sparse.sparse import (
    OUTPUTS,
    Sparse,
    dense_offsets,
    distinct_rows,
    like_first_sparse,
    row_major_order,
)
from tensorlet.ops.symbols import Size, Sizes

_AFTER_A_INDICES = "a_values: T, a_shape: int64, b_indices: int64, b_values: T, b_shape: int64"


def _align(*operands: Array) -> tuple[Array, Array, Array]:
    """The indices of either operand, both operands' values there, and where both have entries."""
    a, b = Sparse.checked(*operands[:3]), Sparse.checked(*operands[3:])
    require(np.array_equal(a.shape, b.shape), f"dense shapes {a.shape} and {b.shape} differ")
    indices, positions = distinct_rows(np.concatenate([a.indices, b.indices]))
    values = np.zeros((2, len(indices)), a.values.dtype)
    np.add.at(values[0], positions[: len(a.values)], a.values)
    np.add.at(values[1], positions[len(a.values) :], b.values)
    return indices, values, np.bincount(positions) > 1


@op(
    f"SparseAdd(a_indices: int64, {_AFTER_A_INDICES}, thresh: Treal) "
    "-> sum_indices: int64, sum_values: T, sum_shape: int64",
    shape=like_first_sparse,
    native=partial(Merge, Combination.SUM),
    types=dtypes.NUMBERS,
)
def add(*inputs: Array) -> Sparse:
    *operands, threshold = inputs
    require(threshold.ndim == 0, f"thresh must be a scalar, but has shape {threshold.shape}")
    indices, (a, b), in_both = _align(*operands)
    total = Sparse(indices, a + b, shape=operands[2])
    return total.select(np.flatnonzero(~in_both | (np.abs(total.values) >= threshold)))


def _extremum(choose: np.ufunc, *operands: Array) -> tuple[Array, Array]:
    indices, values, _ = _align(*operands)
    return indices, choose(*values)


_EXTREMUM = f"{_AFTER_A_INDICES}) -> output_indices: int64, output_values: T"
op(
    f"SparseSparseMaximum(a_indices: int64, {_EXTREMUM}",
    shape=lambda *inputs: like_first_sparse(*inputs)[:2],
    native=partial(Merge, Combination.MAXIMUM),
    types=dtypes.REALS,
)(partial(_extremum, np.maximum))
op(
    f"SparseSparseMinimum(a_indices: int64, {_EXTREMUM}",
    shape=lambda *inputs: like_first_sparse(*inputs)[:2],
    native=partial(Merge, Combination.MINIMUM),
    types=dtypes.REALS,
)(partial(_extremum, np.minimum))


def _reduce_to_sparse(
    combine: np.ufunc, indices: Array, values: Array, shape: Array, axes: Array, *, keep_dims: bool
) -> Sparse:
    Sparse.checked(indices, values, shape).require_in_bounds()
    require(axes.ndim <= 1, f"reduction_axes must be a scalar or a vector, not {axes}")
    kept = np.ones(shape.size, bool)
    kept[[shapes.normalize_axis(axis, shape.size) for axis in axes.flat]] = False
    if keep_dims:
        indices, shape = indices * kept, np.where(kept, shape, 1)
    else:
        indices, shape = indices[:, kept], shape[kept]
    order = row_major_order(indices)
    starts = run_starts(indices.take(order, 0))
    return Sparse(indices[order[starts]], combine.reduceat(values[order], starts), shape)


def _reduced_rank(shape: Static, axes: Static, keep_dims: bool) -> Size:
    rank = operands.known_length(shape)
    if keep_dims:
        return rank
    if axes.value is None or not isinstance(rank, int):
        return None
    return rank - len({shapes.normalize_axis(axis, rank) for axis in axes.value.flat})


def _dense_shape(*inputs: Static, keep_dims: bool) -> Sizes:
    return operands.unknown_sizes(_reduced_rank(inputs[2], inputs[3], keep_dims))


def _sparse_shapes(*inputs: Static, keep_dims: bool) -> tuple[Sizes, ...]:
    return shapes.sparse(_reduced_rank(inputs[2], inputs[3], keep_dims))


def _reduce_to_dense(combine: np.ufunc, *inputs: Array, keep_dims: bool) -> Array:
    reduced = _reduce_to_sparse(combine, *inputs, keep_dims=keep_dims)
    dense = np.zeros(reduced.shape, reduced.values.dtype)
    dense.put(reduced.indices @ (np.array(dense.strides, int) // dense.itemsize), reduced.values)
    return dense


_REDUCE = "input_values: T, input_shape: int64, reduction_axes: int32; keep_dims: bool = False"
_sum_op = partial(op, types=dtypes.NUMBERS, widen=True)
_max_op = partial(op, types=dtypes.REALS, widen=True)

_sum_op(f"SparseReduceSum(input_indices: int64, {_REDUCE}) -> output: T", shape=_dense_shape)(
    partial(_reduce_to_dense, np.add)
)
_max_op(f"SparseReduceMax(input_indices: int64, {_REDUCE}) -> output: T", shape=_dense_shape)(
    partial(_reduce_to_dense, np.maximum)
)
_sum_op(
    f"SparseReduceSumSparse(input_indices: int64, {_REDUCE}) -> {OUTPUTS}", shape=_sparse_shapes
)(partial(_reduce_to_sparse, np.add))
_max_op(
    f"SparseReduceMaxSparse(input_indices: int64, {_REDUCE}) -> {OUTPUTS}", shape=_sparse_shapes
)(partial(_reduce_to_sparse, np.maximum))


def _like_values(_indices: Static, values: Static, *_: Static) -> Sizes:
    return values.shape


@op(
    "SparseSoftmax(sp_indices: int64, sp_values: T, sp_shape: int64) -> output: T",
    shape=_like_values,
    types=dtypes.FLOATS,
    widen=True,
)
def softmax(indices: Array, values: Array, shape: Array) -> Array:
    """The results are in row-major order, whatever the order of the input."""
    require(shape.size >= 2, f"the input must have rank 2 or more, but has shape {shape}")
    indices, values, _ = Sparse.checked(indices, values, shape).reordered()
    starts = run_starts(indices[:, :-1])
    lengths = np.diff(starts, append=len(values))
    powers: Array = np.exp(values - np.maximum.reduceat(values, starts).repeat(lengths))
    powers /= np.add.reduceat(powers, starts).repeat(lengths)
    return powers


def _with_dense(
    combine: Callable[..., Array], indices: Array, values: Array, shape: Array, dense: Array
) -> Array:
    coordinates = Sparse.checked(indices, values, shape).coordinates
    if np.array_equal(dense.shape, shape):
        return combine(values, dense.take(dense_offsets(indices, shape)))
    return combine(values, np.broadcast_to(dense, shape)[coordinates])


_WITH_DENSE = "sp_values: T, sp_shape: int64, dense: T) -> output: T"
_cwise_op = partial(op, shape=_like_values, types=dtypes.NUMBERS)

_cwise_op(f"SparseDenseCwiseAdd(sp_indices: int64, {_WITH_DENSE}")(partial(_with_dense, np.add))
_cwise_op(f"SparseDenseCwiseDiv(sp_indices: int64, {_WITH_DENSE}")(partial(_with_dense, divide))
_cwise_op(f"SparseDenseCwiseMul(sp_indices: int64, {_WITH_DENSE}")(
    partial(_with_dense, np.multiply)
)


@op(
    "SparseTensorDenseAdd(a_indices: Tindices, a_values: T, a_shape: Tindices, b: T) -> output: T",
    shape=lambda *inputs: inputs[-1].shape,
    types=dtypes.NUMBERS,
)
def add_to_dense(indices: Array, values: Array, shape: Array, dense: Array) -> Array:
    require(np.array_equal(shape, dense.shape), f"shapes {shape.tolist()} and {dense.shape} differ")
    Sparse.checked(indices, values, shape).require_in_bounds()
    total = dense.flatten()
    np.add.at(total, dense_offsets(indices, shape), values)
    return total.reshape(dense.shape)


def _product_shape(
    indices: Static,
    values: Static,
    shape: Static,
    dense: Static,
    *,
    adjoint_a: bool,
    adjoint_b: bool,
) -> Sizes:
    left = operands.known_sizes(Static(operands.described_shape(shape)), 2)
    return left[adjoint_a], operands.known_sizes(dense, 2)[not adjoint_b]


@op(
    "SparseTensorDenseMatMul(a_indices: Tindices, a_values: T, a_shape: int64, b: T; "
    "adjoint_a: bool = False, adjoint_b: bool = False) -> product: T",
    shape=_product_shape,
    native=lambda *, adjoint_a, adjoint_b: None if adjoint_b else native.SparseMatMul(adjoint_a),
    types=dtypes.NUMBERS,
    widen=True,
)
def matmul(
    indices: Array, values: Array, shape: Array, dense: Array, *, adjoint_a: bool, adjoint_b: bool
) -> Array:
    require(shape.size == dense.ndim == 2, "both operands must be matrices")
    rows, columns = Sparse.checked(indices, values, shape).coordinates
    if adjoint_a:
        rows, columns, values, shape = columns, rows, values.conj(), shape[::-1]
    if adjoint_b:
        dense = dense.T.conj()
    require(shape[1] == len(dense), f"cannot multiply shapes {shape} and {dense.shape}")
    product = np.zeros((shape[0], dense.shape[1]), dense.dtype)
    np.add.at(product, rows, values[:, np.newaxis] * dense[columns])
    return product
