"""Functions that sort, or search in sorted arrays."""

import math
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.functions.numpy.indexing import gather, gather_rows
from tensorlet.functions.numpy.lowering import (
    as_array,
    as_tensor,
    cast,
    emit,
    kind,
    promote,
    rank,
    size_along,
    sizes,
    untraceable,
    widen,
)
from tensorlet.functions.numpy.reductions import reduced_axes
from tensorlet.functions.numpy.shaping import along, expand_dims, moveaxis, ravel, reshape
from tensorlet.functions.numpy.table import implements
from tensorlet.functions.tensor import Tensor


def _sort_keys(x: Tensor) -> Any:
    """Integers in NumPy's order of the elements. TensorFlow's ops have no place for NaN."""
    if kind(x.dtype) in "iu":
        return x
    if kind(x.dtype) == "b":
        return cast(x, dtypes.INT32)
    if kind(x.dtype) != "f":
        raise untraceable(f"ordering {dtypes.name_of(x.dtype)}")
    magnitudes = abs(widen(x))
    integers = np.dtype(f"i{magnitudes.itemsize}")
    bits = emit("Bitcast", magnitudes, type=integers, shape=x.shape)
    return np.where(np.isnan(x), np.iinfo(integers).max, np.where(x < 0, -bits, bits))


def _row_order(x: Tensor) -> Tensor:
    length = as_tensor(size_along(x, -1), dtypes.INT32)
    # TopKV2 is stable and puts the largest first; inverting the bits reverses the order.
    return cast(emit("TopKV2", ~_sort_keys(x), length, shape=x.shape, port=1), dtypes.INT64)


@implements(np.argsort)
def argsort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    """Always stable, which is a valid answer for every `kind`."""
    x, axis = along(a, axis)
    return moveaxis(_row_order(moveaxis(x, axis, -1)), -1, axis)


@implements(np.sort)
def sort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    x, axis = along(a, axis)
    rows = moveaxis(x, axis, -1)
    return moveaxis(gather_rows(rows, _row_order(rows)), -1, axis)


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left") -> Tensor:
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', not {side!r}")
    ordered, values = promote(as_array(a), as_array(v))
    if rank(ordered) != 1:
        raise ValueError(f"numpy.searchsorted searches a vector, not shape {ordered.shape}")
    haystack, needles = (expand_dims(_sort_keys(ravel(x)), 0) for x in (ordered, values))
    op_name = "LowerBound" if side == "left" else "UpperBound"
    places = emit(op_name, haystack, needles, out_type=dtypes.INT64, shape=needles.shape)
    return reshape(places, sizes(values))


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    edges, side = as_tensor(bins), "left" if right else "right"
    descending = size_along(edges, 0) - searchsorted(edges[::-1], x, side)
    return np.where(edges[0] > edges[-1], descending, searchsorted(edges, x, side))


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    if kind(as_array(fp).dtype) == "c":
        raise untraceable("numpy.interp of complex values")
    x, xp, fp = (as_tensor(each, dtypes.FLOAT64) for each in (x, xp, fp))
    last = size_along(xp, 0) - 1
    below = np.clip(searchsorted(xp, x, "right") - 1, 0, last)
    above = np.minimum(below + 1, last)
    x0, y0 = gather(xp, below, 0), gather(fp, below, 0)
    slope = (gather(fp, above, 0) - y0) / (gather(xp, above, 0) - x0)
    choices = [fp[0] if left is None else left, fp[-1] if right is None else right, y0]
    return np.select([x < xp[0], x > xp[-1], x == x0], choices, slope * (x - x0) + y0)


@implements(np.unique)
def unique(ar: Any) -> Any:
    x = sort(ar, None)
    keys = _sort_keys(x)
    is_new = np.concatenate([np.ones_like(keys[:1], bool), keys[1:] != keys[:-1]])
    return x[is_new]


def _sorted_samples(a: Any, axis: Any) -> tuple[Tensor, tuple[int, ...]]:
    """The reduced axes as one sorted first axis, and which axes those were."""
    x = as_tensor(a)
    axes = reduced_axes(x, axis)
    lengths = sizes(x)
    kept = [length for at, length in enumerate(lengths) if at not in axes]
    count = math.prod(lengths[at] for at in axes)
    return sort(reshape(moveaxis(x, axes, range(len(axes))), [count, *kept]), 0), axes


def _statistic(result: Any, samples: Tensor, axes: tuple[int, ...], keepdims: bool) -> Any:
    """Any NaN, which sorts last, makes the result NaN."""
    if kind(samples.dtype) == "f":
        result = np.where(np.isnan(samples[-1]), np.nan, result)
    leading = rank(result) - (rank(samples) - 1)
    return expand_dims(result, [leading + axis for axis in axes]) if keepdims else result


@implements(np.median)
def median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    samples, axes = _sorted_samples(a, axis)
    count = size_along(samples, 0)
    middle = np.mean(samples[(count - 1) // 2 : count // 2 + 1], 0)
    return _statistic(middle, samples, axes, keepdims)


@implements(np.quantile)
def quantile(a: Any, q: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    fractions = as_array(q)
    if isinstance(fractions, np.ndarray) and not np.all((fractions >= 0) & (fractions <= 1)):
        raise ValueError("quantiles must be in the range [0, 1]")
    samples, axes = _sorted_samples(a, axis)
    example = q if type(q) in (int, float) else np.zeros(1, fractions.dtype)
    dtype = np.quantile(np.zeros(1, samples.dtype), example).dtype
    position = as_tensor(fractions, dtypes.FLOAT64) * (size_along(samples, 0) - 1)
    values = samples if kind(samples.dtype) == "f" else cast(samples, dtypes.FLOAT64)
    low, high = (
        gather(values, cast(nearest(position), dtypes.INT64), 0) for nearest in (np.floor, np.ceil)
    )
    weight = (position - np.floor(position))[(..., *[None] * (rank(samples) - 1))]
    gap = high - low
    between = np.where(weight < 0.5, low + gap * weight, high - gap * (1 - weight))
    return _statistic(as_tensor(between, dtype), samples, axes, keepdims)


@implements(np.percentile)
def percentile(a: Any, q: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return quantile(
        a, (q if type(q) in (int, float) else as_array(q)) / 100, axis, keepdims=keepdims
    )
