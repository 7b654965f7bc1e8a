"""Functions that find distinct values, or count values in bins."""

import collections
import math
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.functions.numpy.creation import full, linspace
from tensorlet.functions.numpy.indexing import gather
from tensorlet.functions.numpy.lowering import (
    as_array,
    as_size,
    as_tensor,
    check_when_run,
    emit,
    is_sequence,
    kind,
    promote,
    scalar,
    size_along,
    sizes,
    static,
    untraceable,
)
from tensorlet.functions.numpy.ordering import argsort, lexsort, search, sort_keys
from tensorlet.functions.numpy.shaping import along, moveaxis, ravel, reshape
from tensorlet.functions.numpy.table import implements
from tensorlet.functions.tensor import Tensor


@implements(np.unique)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    x, along_axis = along(ar, axis)
    items = moveaxis(x, along_axis, 0)
    as_rows = [sizes(items)[0], math.prod(sizes(items)[1:])]
    order = argsort(items) if axis is None else lexsort(reshape(items, as_rows).T[::-1])
    ordered = gather(items, order, 0)
    keys = reshape(sort_keys(ordered) if equal_nan and axis is None else ordered, as_rows)
    first = full(sizes(keys[:1])[0], True)
    is_new = np.concatenate([first, np.any(keys[1:] != keys[:-1], 1)])
    starts = np.flatnonzero(is_new)
    results: list[Any] = [moveaxis(gather(ordered, starts, 0), 0, along_axis)]
    if return_index:
        results.append(gather(order, starts, 0))
    if return_inverse:
        numbers = np.cumsum(is_new) - 1
        count = scalar(size_along(order, 0))
        inverse = emit("UnsortedSegmentSum", numbers, order, count, shape=order.shape)
        results.append(reshape(inverse, sizes(as_tensor(ar))) if axis is None else inverse)
    if return_counts:
        results.append(np.diff(starts, append=as_rows[0]))
    return results[0] if len(results) == 1 else tuple(results)


def _declare_unique(function: Any, *fields: str) -> None:
    result = collections.namedtuple("UniqueResult", ["values", *fields])  # type: ignore[misc]
    wanted = [name in fields for name in ("indices", "inverse_indices", "counts")]
    implements(function)(lambda x: result(*unique(x, *wanted, equal_nan=False)))


_declare_unique(np.unique_all, "indices", "inverse_indices", "counts")
_declare_unique(np.unique_counts, "counts")
_declare_unique(np.unique_inverse, "inverse_indices")


@implements(np.unique_values)
def unique_values(x: Any) -> Any:
    return unique(x, equal_nan=False)


@implements(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Any:
    return unique(np.concatenate([as_tensor(ar1), ar2], None))


@implements(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    both = np.sort(np.concatenate([unique(ar1), unique(ar2)]))
    return both[:-1][both[1:] == both[:-1]]


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    values = ravel(ar1) if assume_unique else unique(ar1)
    return values[~np.isin(values, ar2)]


@implements(np.setxor1d)
def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    return setdiff1d(union1d(ar1, ar2), intersect1d(ar1, ar2))


def _edges(x: Tensor, bins: Any, limits: Any, dtype: Any) -> Any:
    """An array if they do not depend on a tensor."""
    if isinstance(bins, str):
        raise untraceable(f"choosing bins by the rule {bins!r}")
    if is_sequence(bins):
        edges = as_array(bins)
        check_when_run(np.all(edges[1:] >= edges[:-1]), "bins must increase monotonically")
        return edges
    if limits is None:
        is_empty = np.size(x) == 0
        samples = np.concatenate([x, as_tensor([0, 1], x.dtype)[: 2 * is_empty]])
        limits = samples.min(), samples.max()
    is_given = all(type(each) in (int, float) for each in limits)
    low, high = (as_array(each).astype(float if is_given else dtype) for each in limits)
    check_when_run(np.isfinite(high - low) & (low <= high), "the range of the bins must be finite")
    margin = (low == high) * dtype.type(0.5)
    is_symbolic = any(isinstance(each, Tensor) for each in (low, high, bins))
    spaced: Any = linspace if is_symbolic else np.linspace
    return spaced(low - margin, high + margin, as_size(bins) + 1, dtype=dtype)


def _edge_dtype(x: Tensor) -> Any:
    return x.dtype if kind(x.dtype) == "f" else dtypes.FLOAT64


def _bin_numbers(x: Tensor, edges: Any) -> Any:
    """Negative for a value outside the bins, or NaN. The last bin includes its right edge."""
    edges, values = promote(as_array(edges), x)
    places = search(edges[:-1], values, "right")
    return np.where(values <= edges[-1], places - 1, -1)


def _tally(columns: list[Tensor], edges: list[Any], weights: Any, density: Any) -> Any:
    counts = [as_size(np.size(each) - 1) for each in edges]
    cell, *others = map(_bin_numbers, columns, edges)
    for number, count in zip(others, counts[1:], strict=True):
        cell = np.where((cell < 0) | (number < 0), -1, cell * count + number)
    amounts = np.ones_like(cell) if weights is None else ravel(weights)
    total = math.prod(counts)
    tally = emit("UnsortedSegmentSum", amounts, cell, scalar(total), shape=static([total]))
    tally = reshape(tally, counts)
    if not density:
        return tally
    volumes = math.prod(np.ix_(*(np.diff(as_tensor(each, dtypes.FLOAT64)) for each in edges)))
    return tally / volumes / tally.sum()


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Tensor:
    x = ravel(a)
    return as_tensor(_edges(x, bins, range, _edge_dtype(x)))


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, Any]:
    x = ravel(a)
    edges = _edges(x, bins, range, _edge_dtype(x))
    return _tally([x], [edges], weights, density), edges


@implements(np.histogramdd)
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, list[Any]]:
    is_listed = isinstance(sample, list | tuple)
    columns = [as_tensor(each) for each in (sample if is_listed else np.atleast_2d(sample.T))]
    all_bins = bins if is_sequence(bins) else [bins] * len(columns)
    ranges = [None] * len(columns) if range is None else range
    edges = [
        _edges(x, each, limits, _edge_dtype(x) if limits is None else dtypes.FLOAT64)
        for x, each, limits in zip(columns, all_bins, ranges, strict=True)
    ]
    return _tally(columns, edges, weights, density).astype(float), edges


@implements(np.histogram2d)
def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, ...]:
    if is_sequence(bins) and len(bins) != 2:
        bins = [bins, bins]
    tally, edges = histogramdd([x, y], bins, range, density, weights)
    return tally, *edges
