"""Functions that make new arrays.

NumPy hands over those that take no array only with `like=`, but rewritten code needs none.
"""

from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.functions.layout import CONTIGUOUS
from tensorlet.functions.numpy import aliasing
from tensorlet.functions.numpy.lowering import (
    Size,
    as_size,
    as_sizes,
    as_tensor,
    cast,
    emit,
    index_range,
    promote,
    rank,
    scalar,
    size_along,
    sizes,
)
from tensorlet.functions.numpy.shaping import (
    broadcast_like,
    broadcast_to,
    broadcast_together,
    expand_dims,
    ravel,
)
from tensorlet.functions.numpy.table import Sharing, implements
from tensorlet.functions.tensor import Number, Scalar, Tensor


def array(a: Any, dtype: Any = None) -> Tensor:
    return as_tensor(a, None if dtype is None else dtypes.as_dtype(dtype))


@implements(np.asarray, np.asanyarray, sharing=Sharing.VARIES)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: bool | None = None) -> Tensor:
    result = array(a, dtype)
    if not isinstance(a, Tensor) or a.dtype != result.dtype or copy or isinstance(a, Number):
        result = aliasing.copy_in_order(result, a, order)
        return Scalar(result, is_array=True) if result.shape == () else result
    layout = CONTIGUOUS if order == "C" else None
    return a if order is None else aliasing.possible_view(a, result, layout)


@implements(np.array, sharing=Sharing.VARIES)
def new_array(
    object: Any, dtype: Any = None, *, copy: bool | None = True, order: Any = None, ndmin: int = 0
) -> Any:
    result = asarray(object, dtype, order, copy=copy)
    return np.expand_dims(result, tuple(range(ndmin - rank(result)))) if ndmin else result


def _in_order(function: Any, order: str) -> None:
    @implements(function, sharing=Sharing.VARIES)
    def lower(a: Any, dtype: Any = None) -> Tensor:
        result = asarray(a, dtype, order)
        return ravel(result) if result.shape == () else result


_in_order(np.ascontiguousarray, "C")
_in_order(np.asfortranarray, "F")


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    return broadcast_to(array(fill_value, dtype), as_sizes(shape))


@implements(np.full_like)
def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Tensor:
    value = array(fill_value, a.dtype if dtype is None else dtype)
    return broadcast_like(value, as_tensor(a)) if shape is None else full(shape, value)


def _filled_with(value: int, by_shape: Any, by_example: Any) -> None:
    @implements(*by_shape)
    def filled(shape: Any, dtype: Any = None) -> Tensor:
        return full(shape, value, float if dtype is None else dtype)

    @implements(*by_example)
    def filled_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Tensor:
        return full_like(a, value, dtype, shape=shape)


_filled_with(0, (np.zeros, np.empty), (np.zeros_like, np.empty_like))
_filled_with(1, (np.ones,), (np.ones_like,))


@implements(np.arange)
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Tensor:
    bounds = (0, start, step) if stop is None else (start, stop, step)
    start, stop, step, _ = promote(*bounds, np.int64(0))
    count = np.maximum(cast(np.ceil((stop - start) / step), dtypes.INT64), 0)
    return array(start + index_range(0, as_size(count)) * step, dtype)


@implements(np.linspace)
def linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, *, dtype: Any = None
) -> Any:
    start, stop, _ = promote(start, stop, 1.0)
    count = as_size(num)
    intervals = as_tensor(np.maximum(count - 1 if endpoint else count, 1), start.dtype)
    step = (stop - start) / intervals
    steps = cast(index_range(0, count), start.dtype)[(..., *[None] * rank(step))]
    points = np.where(steps == intervals, stop, steps * step + start)
    return array(np.floor(points) if np.issubdtype(dtype or float, np.integer) else points, dtype)


def _diagonal_numbers(rows: Size, columns: Size) -> Any:
    """For each element of a matrix, how far above the main diagonal it lies."""
    return index_range(0, as_size(columns)) - expand_dims(index_range(0, as_size(rows)), 1)


@implements(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Tensor:
    return array(_diagonal_numbers(N, N if M is None else M) == k, dtype)


@implements(np.tri)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Tensor:
    return array(_diagonal_numbers(N, N if M is None else M) <= k, dtype)


@implements(np.tril)
def tril(m: Any, k: Any = 0) -> Any:
    return np.where(_on_or_below(m, k), m, m.dtype.type(0))


@implements(np.triu)
def triu(m: Any, k: Any = 0) -> Any:
    return np.where(_on_or_below(m, k - 1), m.dtype.type(0), m)


def _on_or_below(m: Tensor, k: Any) -> Tensor:
    return tri(size_along(m, -min(rank(m), 2)), size_along(m, -1), k, bool)


@implements(np.diag, sharing=Sharing.VARIES)
def diag(v: Any, k: int = 0) -> Any:
    if rank(v) == 2:
        return np.diagonal(v, k)
    if rank(v) != 1:
        raise ValueError(f"numpy.diag takes a vector or a matrix, not shape {v.shape}")
    columns = np.pad(v, (max(k, 0), max(-k, 0)))
    return np.where(eye(np.size(columns), k=k, dtype=bool), columns, v.dtype.type(0))


@implements(np.meshgrid)
def meshgrid(*xi: Any, indexing: str = "xy", sparse: bool = False) -> tuple[Tensor, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    grids = [
        expand_dims(ravel(x), [other for other in axes if other != axis])
        for x, axis in zip(xi, axes, strict=True)
    ]
    return tuple(grids if sparse else broadcast_together(grids))


@implements(np.identity)
def identity(n: Any, dtype: Any = None) -> Tensor:
    return eye(n, dtype=dtype or float)


@implements(np.diagflat)
def diagflat(v: Any, k: int = 0) -> Any:
    return diag(ravel(v), k)


@implements(np.logspace)
def logspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None
) -> Tensor:
    return array(base ** linspace(start, stop, num, endpoint), dtype)


@implements(np.geomspace)
def geomspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None
) -> Tensor:
    start, stop = (array(each, float) for each in (start, stop))
    return array(start * (stop / start) ** linspace(0 * start, 1.0, num, endpoint), dtype)


@implements(np.vander)
def vander(x: Any, N: int | None = None, increasing: bool = False) -> Any:
    x = array(x, np.promote_types(as_tensor(x).dtype, int))
    factors = broadcast_to(expand_dims(x, 1), [*sizes(x), size_along(x, 0) if N is None else N])
    return emit("Cumprod", factors, scalar(1), exclusive=True, reverse=not increasing)


@implements(np.ix_)
def open_mesh(*args: Any) -> tuple[Tensor, ...]:
    vectors = [np.flatnonzero(x) if x.dtype == dtypes.BOOL else x for x in map(as_tensor, args)]
    return meshgrid(*vectors, indexing="ij", sparse=True)
