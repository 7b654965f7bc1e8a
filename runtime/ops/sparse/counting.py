"""Ops that sort values into bins."""

import itertools

import numpy as np

from tensorlet._ext.kernels.numeric import ordering as kernels
from tensorlet._ext.kernels.sparse.segments import Bincount
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array
from tensorlet.core.errors import require
from tensorlet.ops import operands, shapes, symbols
from tensorlet.ops.registry import Static, op
from tensorlet.ops.sparse.sparse import Sparse
from tensorlet.ops.symbols import Size, Sizes


def _bincount_shape(values: Static, size: Static, _: Static) -> Sizes:
    return None if values.shape is None else (*values.shape[:-1], operands.known_size(size))


@op(
    "DenseBincount(input: Tidx, size: Tidx, weights: T; binary_output: bool = False) -> output: T",
    shape=_bincount_shape,
    native=lambda *, binary_output: Bincount(is_ragged=False, binary=binary_output, most_axes=2),
    types=dtypes.NUMBERS,
)
def dense_bincount(values: Array, size: Array, weights: Array, *, binary_output: bool) -> Array:
    """Counts each row's values, and ignores those of `size` and above."""
    (bins,) = operands.sizes(operands.single(size, "size"), "size")
    require(values.ndim <= 2, f"the input must have rank 2 at most, but has shape {values.shape}")
    require((values >= 0).all(), "the input must not be negative")
    if weights.size:
        operands.merge_shapes([values.shape, weights.shape])
    rows = np.atleast_2d(values)
    counted = rows < bins
    places = (rows + np.arange(len(rows))[:, None] * bins)[counted]
    counts = np.zeros(len(rows) * bins, weights.dtype)
    if binary_output:
        counts[places] = 1
    elif weights.size:
        np.add.at(counts, places, np.atleast_2d(weights)[counted])
    else:
        counts = np.bincount(places, minlength=counts.size)
    return counts.reshape(*values.shape[:-1], bins)


@op(
    "Bincount(arr: int32, size: int32, weights: T) -> bins: T",
    shape=lambda values, size, weights: (operands.known_size(size),),
    native=lambda: Bincount(is_ragged=False, binary=False, most_axes=1),
    types=dtypes.NUMBERS,
)
def bincount(values: Array, size: Array, weights: Array) -> Array:
    return dense_bincount(values.ravel(), size, weights.ravel(), binary_output=False)


_COUNTING = (
    "weights: output_type; minlength: int = -1, maxlength: int = -1, binary_output: bool) "
    "-> output_indices: int64, output_values: output_type, output_dense_shape: int64"
)


def _counts_shapes(rank: Size) -> tuple[Sizes, ...]:
    return shapes.sparse(symbols.least(rank, 2))


@op(
    f"SparseCountSparseOutput(indices: int64, values: T, dense_shape: int64, {_COUNTING}",
    shape=lambda indices, values, shape, _: _counts_shapes(operands.known_length(shape)),
)
def count_sparse(
    indices: Array,
    values: Array,
    shape: Array,
    weights: Array,
    *,
    minlength: int,
    maxlength: int,
    binary_output: bool,
) -> tuple[Array, Array, list[int]]:
    """Counts each row's values into a sparse tensor. Rows and values are its coordinates."""
    entries = Sparse.checked(indices, values, shape)
    entries.require_in_bounds()
    require(len(shape) and (values >= 0).all(), "the input must have axes and not be negative")
    require(not weights.size or weights.shape == values.shape, "weights must match the values")
    rows = shape[:1].tolist() if len(shape) > 1 else []
    counted = (values < maxlength) | (maxlength < 0)
    places = np.column_stack([indices[:, : len(rows)], values])[counted]
    places, bins = np.unique(places, axis=0, return_inverse=True)
    counts = np.full(len(places), binary_output, weights.dtype)
    if not binary_output:
        np.add.at(counts, bins.ravel(), weights[counted] if weights.size else 1)
    width = max(int(values.max(initial=0)) + 1, minlength) if maxlength < 0 else maxlength
    return places, counts, [*rows, width]


@op(
    f"DenseCountSparseOutput(values: T, {_COUNTING}",
    shape=lambda values, _: _counts_shapes(None if values.shape is None else len(values.shape)),
)
def count_dense(
    values: Array, weights: Array, *, minlength: int, maxlength: int, binary_output: bool
) -> tuple[Array, Array, list[int]]:
    require(values.ndim in (1, 2), f"the input must have 1 or 2 axes, but is {values.shape}")
    require(not weights.size or weights.shape == values.shape, "weights must match the values")
    indices = np.argwhere(np.ones(values.shape, bool))
    return count_sparse(
        indices, values.ravel(), np.array(values.shape), weights.ravel(),
        minlength=minlength, maxlength=maxlength, binary_output=binary_output,
    )  # fmt: skip


@op(
    "HistogramFixedWidth(values: T, value_range: T, nbins: int32; dtype: type = int32)"
    " -> out: dtype",
    shape=lambda values, value_range, nbins: (operands.known_size(nbins),),
    types=dtypes.REALS,
    native=lambda *, dtype: kernels.Histogram(dtypes.number_of(dtype)),
)
def histogram_fixed_width(values: Array, value_range: Array, nbins: Array) -> Array:
    bins = operands.integer(nbins, "nbins")
    require(bins > 0, f"nbins must be positive, but is {bins}")
    require(value_range.shape == (2,), f"value_range must be a pair, not shape {value_range.shape}")
    low, high = value_range
    require(low < high, f"value_range must ascend, but is {value_range.tolist()}")
    require(not np.isnan(values).any(), "the values must not contain NaN")
    width = (float(high) - float(low)) / bins
    offsets = (np.maximum(values.ravel(), low) - low).astype(np.float64)
    return np.bincount(np.minimum(offsets / width, bins - 1).astype(np.int64), minlength=bins)


def _ascend(boundaries: tuple[float, ...]) -> bool:
    return all(a <= b for a, b in itertools.pairwise(boundaries))


@op(
    "Bucketize(input: T; boundaries: list(float)) -> output: int32",
    shape=shapes.same,
    types=dtypes.REALS,
    native=lambda *, boundaries: kernels.Bucketize(boundaries) if _ascend(boundaries) else None,
)
def bucketize(x: Array, *, boundaries: tuple[float, ...]) -> Array:
    require(_ascend(boundaries), "boundaries must be sorted")
    # As in C, an integer is rounded to float32 before it is compared with one.
    values = x if x.dtype == dtypes.FLOAT64 else x.astype(np.float32)
    return np.searchsorted(np.array(boundaries, np.float32), values, side="right")
