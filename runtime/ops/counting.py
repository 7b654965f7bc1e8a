"""Ops that sort values into bins."""

import itertools

import numpy as np

from tensorlet._ext.kernels import ordering as kernels
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, Shape
from tensorlet.core.errors import require
from tensorlet.ops import operands, shapes
from tensorlet.ops.registry import Static, op


def _bincount_shape(values: Static, size: Static, _: Static) -> Shape:
    return None if values.shape is None else (*values.shape[:-1], operands.known_integer(size))


@op(
    "DenseBincount(input: Tidx, size: Tidx, weights: T; binary_output: bool = False) -> output: T",
    shape=_bincount_shape,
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
    places = counted.nonzero()[0] * bins + rows[counted]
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
    shape=lambda values, size, weights: (operands.known_integer(size),),
    types=dtypes.NUMBERS,
)
def bincount(values: Array, size: Array, weights: Array) -> Array:
    return dense_bincount(values.ravel(), size, weights.ravel(), binary_output=False)


@op(
    "HistogramFixedWidth(values: T, value_range: T, nbins: int32; dtype: type = int32)"
    " -> out: dtype",
    shape=lambda values, value_range, nbins: (operands.known_integer(nbins),),
    types=dtypes.REALS,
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
