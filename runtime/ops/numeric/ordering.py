"""Ops that rank, search and deduplicate."""

import functools
import math
from collections.abc import Callable, Hashable, Iterable
from typing import Literal

import numpy as np

from tensorlet._ext.kernels.numeric.ordering import Search
from tensorlet._ext.kernels.numeric.ranks import InTopK
from tensorlet._ext.kernels.numeric.sorting import TopK
from tensorlet._ext.kernels.numeric.unique import Unique
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array
from tensorlet.core.errors import require
from tensorlet.ops import operands
from tensorlet.ops.registry import Static, op
from tensorlet.ops.shapes import normalize_axis
from tensorlet.ops.symbols import Size, Sizes

_ordered = functools.partial(
    op, types=dtypes.REALS, widen=True, native_types=operands.NARROW_AS_INT32
)
_hashed = functools.partial(_ordered, types=dtypes.NUMBERS | {"bool", "string"})


def _top_k_shapes(x: Static, k: Size) -> list[Sizes]:
    return [None if x.shape is None else (*x.shape[:-1], k)] * 2


@_ordered(
    "TopK(input: T; k: int, sorted: bool = True) -> values: T, indices: int32",
    shape=lambda x, *, k: _top_k_shapes(x, k),
)
def top_k(x: Array, *, k: int) -> tuple[Array, Array]:
    """Always sorted, and among equals the lower index comes first. NaN comes last.

    TensorFlow mostly passes over NaN too, though where it does depends on how it sorts.
    """
    require(x.ndim > 0 and 0 <= k <= x.shape[-1], f"cannot take the top {k} of shape {x.shape}")
    indices = (-x if x.dtype.kind == "f" else ~x).argsort(kind="stable")[..., :k]
    return np.take_along_axis(x, indices, axis=-1), indices


@_ordered(
    "TopKV2(input: T, k: Tk; sorted: bool = True, index_type: type = int32)"
    " -> values: T, indices: index_type",
    shape=lambda x, k: _top_k_shapes(x, operands.known_size(k)),
    native=lambda *, index_type: TopK(dtypes.number_of(index_type)),
)
def top_k_v2(x: Array, k: Array) -> tuple[Array, Array]:
    return top_k(x, k=operands.integer(k, "k"))


def _shape_of_second(_: Static, second: Static, *rest: Static) -> Sizes:
    return second.shape


@op(
    "InTopK(predictions: float32, targets: T; k: int) -> precision: bool",
    shape=_shape_of_second,
    native=lambda *, k: InTopK(k),
)
def in_top_k(predictions: Array, targets: Array, *, k: int) -> Array:
    """False for a target that is out of range, and for a row that is not finite."""
    require(
        predictions.ndim == 2 and targets.shape == predictions.shape[:1],
        f"targets of shape {targets.shape} do not match predictions of shape {predictions.shape}",
    )
    is_class = (targets >= 0) & (targets < predictions.shape[1])
    if not is_class.any():
        return np.zeros(len(targets), bool)
    scores = np.take_along_axis(predictions, (targets * is_class)[:, np.newaxis], axis=1)
    higher = (predictions > scores).view(np.uint8).sum(axis=1, dtype=np.uint32)
    return np.asarray(is_class & np.isfinite(predictions).all(axis=1) & (higher < k))


@op(
    "InTopKV2(predictions: float32, targets: T, k: T) -> precision: bool",
    shape=_shape_of_second,
    native=InTopK,
)
def in_top_k_v2(predictions: Array, targets: Array, k: Array) -> Array:
    return in_top_k(predictions, targets, k=operands.integer(k, "k"))


@_ordered(
    "NthElement(input: T, n: int32; reverse: bool = False) -> values: T",
    shape=lambda x, n: None if x.shape is None else x.shape[:-1],
)
def nth_element(x: Array, n: Array, *, reverse: bool) -> Array:
    rank = operands.integer(n, "n")
    require(x.ndim > 0 and 0 <= rank < x.shape[-1], f"shape {x.shape} has no element {rank}")
    position = -1 - rank if reverse else rank
    keys = x.astype(np.int32) if x.itemsize < 4 else x  # NumPy selects among those with vectors
    return np.partition(keys, position)[..., position]


def _bisect(side: Literal["left", "right"], row: Array, values: Array) -> Array:
    """As C++ searches. NumPy takes NaN for the largest number; here no comparison with it holds."""
    low, count = np.zeros(len(values), np.int64), np.full(len(values), len(row))
    while count.any():
        half = count // 2
        middle = row.take(low + half, mode="clip")
        is_after = (count > 0) & (middle < values if side == "left" else ~(values < middle))
        low, count = low + is_after * (half + 1), np.where(is_after, count - half - 1, half)
    return low


def _search_rows(side: Literal["left", "right"], sorted_rows: Array, values: Array) -> Array:
    require(
        sorted_rows.ndim == values.ndim == 2 and len(sorted_rows) == len(values),
        f"expected matrices of equal height, got shapes {sorted_rows.shape} and {values.shape}",
    )
    has_nan = values.dtype.kind == "f" and (np.isnan(values).any() or np.isnan(sorted_rows).any())
    positions = np.empty(values.shape, np.int64)
    for index, (row, wanted) in enumerate(zip(sorted_rows, values, strict=True)):
        positions[index] = _bisect(side, row, wanted) if has_nan else row.searchsorted(wanted, side)
    return positions


def _declare_search(name: str, side: Literal["left", "right"]) -> None:
    _ordered(
        f"{name}(sorted_inputs: T, values: T; out_type: type = int32) -> output: out_type",
        shape=_shape_of_second,
        types=dtypes.REALS | {"string"},
        native=lambda *, out_type: Search(dtypes.number_of(out_type), after_equals=side == "right"),
    )(functools.partial(_search_rows, side))


_declare_search("LowerBound", "left")
_declare_search("UpperBound", "right")


def _unique_shapes(x: Static, axis: Static | None = None) -> list[Sizes]:
    if axis is None:
        return [(None,), (operands.known_length(x),), (None,)]
    return [operands.same_rank(x), (None,), (None,)]


def _native_unique(has_axis: bool, has_counts: bool) -> Callable[..., Unique]:
    return lambda *, out_idx: Unique(
        dtypes.number_of(out_idx), has_axis=has_axis, has_counts=has_counts
    )


def _keys(parts: Array) -> Iterable[Hashable]:
    """For each item along the first axis, something that is equal where the items are."""
    rows = np.ascontiguousarray(parts.reshape(len(parts), math.prod(parts.shape[1:])))
    if rows.size and rows.dtype.kind in "iu":
        rows = rows.view(f"V{rows[0].nbytes}")
    keys: list[Hashable] = (
        rows.ravel().tolist() if rows.shape[1] == 1 else [*map(tuple, rows.tolist())]
    )
    return keys


_INDEX = "out_idx: type = int32) -> y: T, idx: out_idx"


@_hashed(
    f"UniqueWithCounts(x: T; {_INDEX}, count: out_idx",
    shape=_unique_shapes,
    native=_native_unique(has_axis=False, has_counts=True),
)
@_hashed(
    f"UniqueWithCountsV2(x: T, axis: Taxis; {_INDEX}, count: out_idx",
    shape=_unique_shapes,
    native=_native_unique(has_axis=True, has_counts=True),
)
def unique_with_counts(x: Array, axis: Array | None = None) -> tuple[Array, Array, Array]:
    """In order of first appearance. No NaN equals another."""
    if axis is None or axis.size == 0:
        require(x.ndim == 1, f"without an axis, the input must be a vector, not shape {x.shape}")
        along = 0
    else:
        along = normalize_axis(operands.integer(axis, "axis"), x.ndim)
    numbers: dict[Hashable, int] = {}
    keys = _keys(np.moveaxis(x, along, 0))
    inverse = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)
    firsts = np.maximum.accumulate(inverse).searchsorted(np.arange(len(numbers)))
    return x.take(firsts, along), inverse, np.bincount(inverse)


@_hashed(
    f"Unique(x: T; {_INDEX}",
    shape=lambda x: _unique_shapes(x)[:2],
    native=_native_unique(has_axis=False, has_counts=False),
)
@_hashed(
    f"UniqueV2(x: T, axis: Taxis; {_INDEX}",
    shape=lambda x, axis: _unique_shapes(x, axis)[:2],
    native=_native_unique(has_axis=True, has_counts=False),
)
def unique(x: Array, axis: Array | None = None) -> tuple[Array, Array]:
    return unique_with_counts(x, axis)[:2]


@_hashed(
    "ListDiff(x: T, y: T; out_idx: type = int32) -> out: T, idx: out_idx",
    shape=lambda x, y: [(None,)] * 2,
)
def list_diff(x: Array, y: Array) -> tuple[Array, Array]:
    require(x.ndim == y.ndim == 1, f"expected vectors, got shapes {x.shape} and {y.shape}")
    if x.dtype.hasobject:  # NumPy would compare each pair
        removed = set(y.tolist())
        kept = np.flatnonzero([item not in removed for item in x.tolist()])
    else:
        kept = np.flatnonzero(np.isin(x, y, invert=True))
    return x[kept], kept
