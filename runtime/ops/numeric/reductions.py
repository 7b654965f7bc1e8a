"""Ops that reduce dimensions to one value."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from tensorlet._ext.kernel import Kernel
from tensorlet._ext.vector.reductions import Reduce, Reduction
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, DType
from tensorlet.core.errors import require
from tensorlet.ops import loops, operands
from tensorlet.ops.numeric.arithmetic import truncate_div
from tensorlet.ops.registry import Static, Trait, get, op
from tensorlet.ops.shapes import normalize_axis
from tensorlet.ops.symbols import Sizes

Axes: TypeAlias = tuple[int, ...]
Reducer: TypeAlias = Callable[[Array, Axes], Any]


_NARROW = {name: dtypes.INT32 for name in operands.NARROW_AS_INT32 if name != "uint8"}
_SUMMED_IN_FULL = dict.fromkeys([*operands.NARROW_AS_INT32, "int32", "uint32"], dtypes.INT64)


def _reduced_sizes(shape: tuple[Any, ...], axes: Axes, keep_dims: bool) -> tuple[Any, ...]:
    if keep_dims:
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def _reduced_shape(x: Static, indices: Static, *, keep_dims: bool) -> Sizes:
    if x.shape is None or indices.value is None:
        return operands.same_rank(x) if keep_dims else None
    axes = operands.distinct_axes(indices.value.ravel().tolist(), len(x.shape))
    return _reduced_sizes(x.shape, axes, keep_dims)


def _native_norm(keep_dims: bool, dtype: DType) -> Kernel | None:
    """A sum of integers wraps around in their own dtype, before its root is taken."""

    def root(total: Any) -> Any:
        return np.sqrt(total.astype(dtype).astype(dtypes.FLOAT64) if dtype.kind in "iu" else total)

    if dtype.kind == "c":
        return None
    if dtypes.name_of(dtype) in dtypes.HALVES:  # which the op widens by itself
        dtype = dtypes.FLOAT32
    wide = dtypes.INT32 if dtype.itemsize < 4 else dtype
    total = Reduce(Reduction.SUM, keep_dims)
    return loops.converting(total, get("Sum"), {"T": dtype}, wide, lambda x: x * x, root)


def _reduction(
    declaration: str, types: frozenset[str] | None, native: Reduction | None
) -> Callable[[Reducer], Reducer]:
    """Declares an op, given a function of an array and the axes to remove."""

    def native_kernel(*, keep_dims: bool, T: DType = dtypes.BOOL) -> Kernel | None:
        return _native_norm(keep_dims, T) if native is None else Reduce(native, keep_dims)

    widened = None if native is None else _SUMMED_IN_FULL if native is Reduction.MEAN else _NARROW

    def declare(reducer: Reducer) -> Reducer:
        @op(
            declaration,
            shape=_reduced_shape,
            native=native_kernel,
            types=types,
            widen=True,
            native_types=widened,
            traits=Trait.REDUCES,
        )
        def kernel(x: Array, indices: Array, *, keep_dims: bool) -> Array:
            axes = operands.distinct_axes(indices.ravel().tolist(), x.ndim)
            return np.reshape(reducer(x, axes), _reduced_sizes(x.shape, axes, keep_dims))

        return reducer

    return declare


def _limits(dtype: DType) -> tuple[float, float]:
    if dtype.kind == "f":
        return -math.inf, math.inf
    return np.iinfo(dtype).min, np.iinfo(dtype).max


_AXES = "reduction_indices: Tidx; keep_dims: bool = False"

_reduction(f"All(input: bool, {_AXES}) -> output: bool", None, Reduction.MINIMUM)(np.all)
_reduction(f"Any(input: bool, {_AXES}) -> output: bool", None, Reduction.MAXIMUM)(np.any)
_reduction(f"Prod(input: T, {_AXES}) -> output: T", dtypes.NUMBERS, Reduction.PRODUCT)(np.prod)


@_reduction(f"Sum(input: T, {_AXES}) -> output: T", dtypes.NUMBERS, Reduction.SUM)
def reduce_sum(x: Array, axes: Axes) -> Any:
    """NumPy adds down a column one row after another, which float32 is too coarse for."""
    return x.sum(axes, np.float64 if x.dtype == dtypes.FLOAT32 else None)


@_reduction(f"Max(input: T, {_AXES}) -> output: T", dtypes.REALS, Reduction.MAXIMUM)
def reduce_max(x: Array, axes: Axes) -> Any:
    return x.max(axes, initial=_limits(x.dtype)[0])


@_reduction(f"Min(input: T, {_AXES}) -> output: T", dtypes.REALS, Reduction.MINIMUM)
def reduce_min(x: Array, axes: Axes) -> Any:
    return x.min(axes, initial=_limits(x.dtype)[1])


@_reduction(f"Mean(input: T, {_AXES}) -> output: T", dtypes.NUMBERS, Reduction.MEAN)
def reduce_mean(x: Array, axes: Axes) -> Any:
    total, count = reduce_sum(x, axes), math.prod(x.shape[axis] for axis in axes)
    if x.dtype.kind in "iu":
        return truncate_div(total, np.array(max(count, 1), total.dtype))
    return total / count


@_reduction(f"EuclideanNorm(input: T, {_AXES}) -> output: T", dtypes.NUMBERS, None)
def euclidean_norm(x: Array, axes: Axes) -> Any:
    return np.sqrt(np.sum(x * x.conj(), axes, x.dtype))


def _position_shape(x: Static, dimension: Static) -> Sizes:
    if x.shape is None:
        return None
    axis = operands.known_integer(dimension)
    if axis is None:
        return operands.unknown_sizes(len(x.shape) - 1)
    return operands.replace_size(x.shape, normalize_axis(axis, len(x.shape)))


def _search_axis(x: Array, dimension: Array) -> int:
    axis = normalize_axis(operands.integer(dimension, "dimension"), x.ndim)
    require(x.shape[axis] > 0, f"reduction axis {axis} is empty in shape {x.shape}")
    return axis


def _declare_search(name: str, smallest: bool) -> None:
    def native(*, output_type: DType) -> Kernel:
        from tensorlet._ext.vector.extremes import ArgExtreme

        return ArgExtreme(dtypes.number_of(output_type), smallest=smallest)

    @op(
        f"{name}(input: T, dimension: Tidx; output_type: type = int64) -> output: output_type",
        shape=_position_shape,
        native=native,
        types=dtypes.REALS | {"bool"},
        widen=True,
        native_types=operands.NARROW_AS_INT32,
    )
    def kernel(x: Array, dimension: Array) -> Any:
        """TensorFlow's search starts from the most extreme finite number, so NaN never wins."""
        axis = _search_axis(x, dimension)
        if x.dtype.kind == "f":
            limits = np.finfo(x.dtype)
            x = np.fmin(x, limits.max) if smallest else np.fmax(x, limits.min)
        return x.argmin(axis) if smallest else x.argmax(axis)


_declare_search("ArgMax", smallest=False)
_declare_search("ArgMin", smallest=True)
