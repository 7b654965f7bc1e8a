"""Functions that sort, or search in sorted arrays."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.functions.numpy.indexing import gather, gather_rows, take_along_axis
from tensorlet.functions.numpy.lowering import (
    as_array,
    as_tensor,
    cast,
    check_when_run,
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


def sort_keys(x: Tensor) -> Any:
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


def _row_order(x: Tensor, axis: int) -> Tensor:
    """The order along an axis, with that axis last."""
    keys, length = moveaxis(sort_keys(x), axis, -1), as_tensor(size_along(x, axis), dtypes.INT32)
    # TopKV2 is stable and puts the largest first; inverting the bits reverses the order.
    return cast(emit("TopKV2", ~keys, length, shape=keys.shape, port=1), dtypes.INT64)


@implements(np.argsort)
def argsort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    """Always stable, which is a valid answer for every `kind`."""
    x, axis = along(a, axis)
    return moveaxis(_row_order(x, axis), -1, axis)


@implements(np.sort)
def sort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    x, axis = along(a, axis)
    return moveaxis(gather_rows(moveaxis(x, axis, -1), _row_order(x, axis)), -1, axis)


@implements(np.argpartition)
def argpartition(a: Any, kth: Any, axis: int | None = -1, kind: Any = None) -> Tensor:
    """A sorted array is partitioned at every position. NumPy leaves the order in parts open."""
    return argsort(a, axis)


@implements(np.partition)
def partition(a: Any, kth: Any, axis: int | None = -1, kind: Any = None) -> Tensor:
    return sort(a, axis)


@implements(np.lexsort)
def lexsort(keys: Any, axis: int = -1) -> Any:
    first, *others = keys
    order = argsort(first, axis)
    for key in others:
        ranks = argsort(take_along_axis(as_tensor(key), order, axis), axis)
        order = take_along_axis(order, ranks, axis)
    return order


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left") -> Tensor:
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', not {side!r}")
    ordered, values = promote(as_array(a), as_array(v))
    if rank(ordered) != 1:
        raise ValueError(f"numpy.searchsorted searches a vector, not shape {ordered.shape}")
    places = search(sort_keys(ordered), sort_keys(ravel(values)), side)
    return reshape(places, sizes(values))


def search(ordered: Tensor, values: Tensor, side: str) -> Tensor:
    """`searchsorted` for two vectors of one dtype, which gives NaN no particular place."""
    haystack, needles = (expand_dims(x, 0) for x in (ordered, values))
    op_name = "LowerBound" if side == "left" else "UpperBound"
    return ravel(emit(op_name, haystack, needles, out_type=dtypes.INT64, shape=needles.shape))


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    side = "left" if right else "right"
    if isinstance(edges := as_array(bins), np.ndarray):
        np.digitize(0, edges)  # Checks their order.
        if edges.size and edges[0] > edges[-1]:
            return len(edges) - searchsorted(edges[::-1], x, side)
        return searchsorted(edges, x, side)
    rises, falls = (
        np.all(compare(edges[1:], edges[:-1])) for compare in (np.greater_equal, np.less_equal)
    )
    check_when_run(rises | falls, "bins must be monotonically increasing or decreasing")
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
    slope = (gather(fp, above, 0) - y0) / np.where(above == below, 1, gather(xp, above, 0) - x0)
    choices = [fp[0] if left is None else left, fp[-1] if right is None else right, y0]
    conditions = [x < xp[0], x > xp[-1], (x == x0) & ~np.isfinite(slope)]
    return np.select(conditions, choices, slope * (x - x0) + y0)


def _sorted_samples(a: Any, axis: Any) -> tuple[Tensor, tuple[int, ...]]:
    """The reduced axes as one sorted first axis, and which axes those were."""
    x = as_tensor(a)
    axes = reduced_axes(x, axis)
    lengths = sizes(x)
    kept = [length for at, length in enumerate(lengths) if at not in axes]
    count = math.prod(lengths[at] for at in axes)
    return sort(reshape(moveaxis(x, axes, range(len(axes))), [count, *kept]), 0), axes


def _statistic(result: Any, telling: Tensor, axes: tuple[int, ...], keepdims: bool) -> Any:
    """The result is NaN where a telling sample is. NaN sorts last, so the last shows any."""
    if kind(telling.dtype) == "f":
        result = np.where(np.isnan(telling), np.nan, result)
    leading = rank(result) - rank(telling)
    return expand_dims(result, [leading + axis for axis in axes]) if keepdims else result


@implements(np.median)
def median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    samples, axes = _sorted_samples(a, axis)
    count = size_along(samples, 0)
    middle = np.mean(samples[(count - 1) // 2 : count // 2 + 1], 0)
    return _statistic(middle, samples[-1], axes, keepdims)


@implements(np.nanmedian)
def nanmedian(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return nanquantile(a, 0.5, axis, keepdims=keepdims)


# The positions of the samples that each method takes, given the exact position.
_QUANTILE_METHODS: dict[str, Callable[[Any], Any]] = {
    "linear": lambda position: position,
    "lower": np.floor,
    "higher": np.ceil,
    "nearest": np.rint,
    "midpoint": lambda position: (np.floor(position) + np.ceil(position)) / 2,
}


def _quantiles(skips_nan: bool, function: Any, in_percent: Any) -> Any:
    @implements(function)
    def quantile(
        a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
    ) -> Any:
        if method not in _QUANTILE_METHODS:
            raise untraceable(f"the method {method!r} for quantiles")
        fractions = as_array(q)
        in_range = np.all((fractions >= 0) & (fractions <= 1))
        check_when_run(in_range, "quantiles must be in the range [0, 1]")
        samples, axes = _sorted_samples(a, axis)
        example = q if type(q) in (int, float) else np.zeros(1, fractions.dtype)
        dtype = function(np.zeros(1, samples.dtype), example, method=method).dtype
        count = np.sum(~np.isnan(samples), 0) if skips_nan else size_along(samples, 0)
        shares = as_tensor(fractions, dtypes.FLOAT64)[(..., *[None] * (rank(samples) - 1))]
        position = _QUANTILE_METHODS[method](shares * np.maximum(count - 1, 0))
        result = as_tensor(_interpolate(samples, position), dtype)
        return _statistic(result, samples[0 if skips_nan else -1], axes, keepdims)

    @implements(in_percent)
    def percentile(
        a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
    ) -> Any:
        fractions = (q if type(q) in (int, float) else as_array(q)) / 100
        return quantile(a, fractions, axis, method=method, keepdims=keepdims)

    return quantile


_quantiles(False, np.quantile, np.percentile)
nanquantile = _quantiles(True, np.nanquantile, np.nanpercentile)


def _interpolate(samples: Tensor, position: Any) -> Any:
    """The values at fractional positions along the first axis."""
    values = samples if kind(samples.dtype) == "f" else cast(samples, dtypes.FLOAT64)
    leading = sizes(position)[: rank(position) - rank(samples) + 1]
    rows = reshape(position, [math.prod(leading), *sizes(position)[len(leading) :]])
    low, high = (
        take_along_axis(values, as_tensor(nearest(rows), dtypes.INT64), 0)
        for nearest in (np.floor, np.ceil)
    )
    weight, gap = rows - np.floor(rows), high - low
    between = np.where(weight < 0.5, low + gap * weight, high - gap * (1 - weight))
    return reshape(between, [*leading, *sizes(samples)[1:]])
