"""Reductions over segments of rows: sorted, unsorted, and of gathered rows."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tensorlet._ext.kernels.sparse.segments import GatheredGradient, ReduceSegments, Reduction
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, DType
from tensorlet.core.errors import require
from tensorlet.ops.arrays.scattering import scatter_rows
from tensorlet.ops.operands import NARROW_AS_INT32, check_indices, integer, known_size
from tensorlet.ops.registry import Static, op
from tensorlet.ops.symbols import Sizes

_UNKNOWN = Static(None)
_COMBINERS: dict[Reduction, np.ufunc] = {
    Reduction.SUM: np.add,
    Reduction.MEAN: np.add,
    Reduction.SQRT_N: np.add,
    Reduction.PRODUCT: np.multiply,
    Reduction.MAXIMUM: np.maximum,
    Reduction.MINIMUM: np.minimum,
}


def read_count(name: str, count: Array) -> int:
    require(integer(count, name) >= 0, f"{name} must not be negative")
    return integer(count, name)


def run_starts(ids: Array) -> Array:
    """Where each run of equal items, or equal rows, begins."""
    is_start = np.zeros(len(ids), bool)
    is_start[:1] = True
    for column in np.atleast_2d(ids.T):
        is_start[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(is_start)


def divide(dividend: Array, divisor: Array) -> Array:
    """Integers round towards zero, as in C."""
    quotient: Array
    if dividend.dtype.kind in "iu":
        require(divisor.all(), "integer division by zero")
        quotient = (dividend - np.fmod(dividend, divisor)) // divisor
    else:
        quotient = dividend / divisor
    return quotient


def _per_row(values: Array, like: Array) -> Array:
    return values.reshape(-1, *[1] * (like.ndim - 1))


def _reduce_sorted(
    reduction: Reduction, data: Array, ids: Array, num_segments: Array | None = None
) -> Array:
    require(data.ndim and ids.shape == data.shape[:1], "need one segment id for each row")
    require(np.all(ids[1:] >= ids[:-1]), "segment ids are not sorted")
    count = int(ids.max(initial=-1)) + 1
    if num_segments is not None:
        count = read_count("num_segments", num_segments)
    check_indices(ids, count, "segment_ids")

    starts = run_starts(ids)
    totals = _COMBINERS[reduction].reduceat(data, starts, dtype=data.dtype)
    lengths = _per_row(np.diff(starts, append=len(ids)), data)
    if reduction == Reduction.MEAN:
        totals = divide(totals, lengths.astype(data.dtype))
    elif reduction == Reduction.SQRT_N:
        totals = totals / np.sqrt(lengths)
    output = np.full((count, *data.shape[1:]), reduction == Reduction.PRODUCT, data.dtype)
    output[ids[starts]] = totals
    return output


def _reduce_gathered(
    reduction: Reduction, data: Array, indices: Array, ids: Array, num_segments: Array | None = None
) -> Array:
    require(data.ndim and indices.ndim == 1, "data must have rows, and indices must be a vector")
    check_indices(indices, len(data))
    return _reduce_sorted(reduction, data[indices], ids, num_segments)


def _reduce_unsorted(
    reduction: Reduction, data: Array, ids: Array, num_segments: Array, *, T: DType
) -> Array:
    """Rows with a negative id are dropped."""
    count = read_count("num_segments", num_segments)
    require(
        data.shape[: ids.ndim] == ids.shape,
        f"data of shape {data.shape} does not start with the shape of the ids, {ids.shape}",
    )
    output = np.full((count, *data.shape[ids.ndim :]), _identity(reduction, T), data.dtype)
    if data.size:
        kept = ids >= 0
        check_indices(ids[kept], count, "segment_ids")
        scatter_rows(output, ids[kept], data[kept], _COMBINERS[reduction])
    return output


def _identity(reduction: Reduction, dtype: DType) -> float:
    if reduction not in (Reduction.MAXIMUM, Reduction.MINIMUM):
        return int(reduction == Reduction.PRODUCT)
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if reduction == Reduction.MAXIMUM else np.iinfo(dtype).max
    largest = np.nextafter(dtype.type(np.inf), dtype.type(0))  # np.finfo does not know bfloat16
    return float(-largest if reduction == Reduction.MAXIMUM else largest)


def _sorted_shape(data: Static, _ids: Static, count: Static = _UNKNOWN) -> Sizes:
    return None if data.shape is None else (known_size(count), *data.shape[1:])


def _gathered_shape(data: Static, _indices: Static, *others: Static) -> Sizes:
    return _sorted_shape(data, *others)


def unsorted_shape(data: Static, ids: Static, count: Static) -> Sizes:
    if data.shape is None or ids.shape is None:
        return None
    return known_size(count), *data.shape[len(ids.shape) :]


def _native(
    kernel: object, reduction: Reduction, has_count: bool, *, T: DType
) -> ReduceSegments | None:
    if T.kind == "c" or np.uint64 == T:
        return None
    return ReduceSegments(
        reduction,
        _identity(reduction, T),
        is_sorted=kernel is not _reduce_unsorted,
        has_indices=kernel is _reduce_gathered,
        has_count=has_count,
        narrow_range=(np.iinfo(T).min, np.iinfo(T).max) if T.name in NARROW_AS_INT32 else (0, 0),
    )


def _declare(
    kernel: Callable[..., Array], shape: Callable[..., Sizes], declarations: dict[str, Reduction]
) -> None:
    for declaration, reduction in declarations.items():
        is_ordering = reduction in (Reduction.MAXIMUM, Reduction.MINIMUM)
        native = partial(_native, kernel, reduction, "num_segments" in declaration)
        narrow = None if reduction == Reduction.SQRT_N else NARROW_AS_INT32
        types = dtypes.REALS if is_ordering else dtypes.NUMBERS
        op(declaration, shape=shape, native=native, types=types, widen=True, native_types=narrow)(
            partial(kernel, reduction)
        )


_IDS = "segment_ids: Tindices"
_COUNT = "num_segments: Tnumsegments"
_GATHERED = "indices: Tidx, segment_ids: Tsegmentids"
_END = "sparse_gradient: bool = False) -> output: T"

_declare(
    _reduce_sorted,
    _sorted_shape,
    {
        f"SegmentSum(data: T, {_IDS}) -> output: T": Reduction.SUM,
        f"SegmentMean(data: T, {_IDS}) -> output: T": Reduction.MEAN,
        f"SegmentProd(data: T, {_IDS}) -> output: T": Reduction.PRODUCT,
        f"SegmentMax(data: T, {_IDS}) -> output: T": Reduction.MAXIMUM,
        f"SegmentMin(data: T, {_IDS}) -> output: T": Reduction.MINIMUM,
    },
)
_declare(
    _reduce_unsorted,
    unsorted_shape,
    {
        f"UnsortedSegmentSum(data: T, {_IDS}, {_COUNT}) -> output: T": Reduction.SUM,
        f"UnsortedSegmentProd(data: T, {_IDS}, {_COUNT}) -> output: T": Reduction.PRODUCT,
        f"UnsortedSegmentMax(data: T, {_IDS}, {_COUNT}) -> output: T": Reduction.MAXIMUM,
        f"UnsortedSegmentMin(data: T, {_IDS}, {_COUNT}) -> output: T": Reduction.MINIMUM,
    },
)
_declare(
    _reduce_gathered,
    _gathered_shape,
    {
        f"SparseSegmentSum(data: T, {_GATHERED}; {_END}": Reduction.SUM,
        f"SparseSegmentMean(data: T, {_GATHERED}; {_END}": Reduction.MEAN,
        f"SparseSegmentSqrtN(data: T, {_GATHERED}; {_END}": Reduction.SQRT_N,
        f"SparseSegmentSumWithNumSegments(data: T, {_GATHERED}, {_COUNT}; {_END}": Reduction.SUM,
        f"SparseSegmentMeanWithNumSegments(data: T, {_GATHERED}, {_COUNT}; {_END}": Reduction.MEAN,
        f"SparseSegmentSqrtNWithNumSegments(data: T, {_GATHERED}, {_COUNT}; {_END}": (
            Reduction.SQRT_N
        ),
    },
)


def _gathered_gradient(
    power: float, grad: Array, indices: Array, ids: Array, row_count: Array
) -> Array:
    """Shares each segment's gradient among its rows, divided by a power of its length."""
    require(grad.ndim and indices.ndim == 1, "grad must have rows, and indices must be a vector")
    check_indices(ids, len(grad), "segment_ids")
    check_indices(indices, read_count("output_dim0", row_count))
    shares = grad[ids] / _per_row(np.bincount(ids)[ids] ** power, grad).astype(grad.dtype)
    return _reduce_unsorted(Reduction.SUM, shares, indices, row_count, T=grad.dtype)


_GRADIENT = f"{_GATHERED}, output_dim0: int32) -> output: T"

for _name, _power in {"Sum": 0, "Mean": 1, "SqrtN": 0.5}.items():
    op(
        f"SparseSegment{_name}Grad(grad: T, {_GRADIENT}",
        shape=_gathered_shape,
        native=partial(GatheredGradient, _power),
        types=dtypes.FLOATS,
        widen=True,
    )(partial(_gathered_gradient, _power))
