"""The nearest falling sequence, and the greatest elements along any axis."""

from collections.abc import Sequence

import numpy as np

from tensorlet._ext.kernels.numeric.ranks import fit_falling
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array
from tensorlet.core.errors import UnimplementedError, require
from tensorlet.ops.operands import replace_size
from tensorlet.ops.registry import Static, op
from tensorlet.ops.shapes import normalize_axis
from tensorlet.ops.symbols import Sizes


@op(
    "IsotonicRegression(input: T; output_dtype: type = float32)"
    " -> output: output_dtype, segments: int32",
    shape=lambda x: (x.shape, x.shape),
    types=dtypes.REALS,
)
def isotonic_regression(x: Array) -> tuple[Array, Array]:
    require(x.ndim, "the input must have at least one axis")
    if not x.size:
        return x, x
    fitted = x.astype(np.float64, order="C")
    return fitted, fit_falling(fitted.reshape(-1, x.shape[-1])).reshape(x.shape)


def _top_shapes(x: Static, *, k: int, reduction_dimension: int) -> Sequence[Sizes]:
    if x.shape is None:
        return None, None
    return [replace_size(x.shape, normalize_axis(reduction_dimension, len(x.shape)), k)] * 2


@op(
    "ApproxTopK(input: T; k: int, reduction_dimension: int = -1, recall_target: float = 0.95, "
    "is_max_k: bool = True, reduction_input_size_override: int = -1, "
    "aggregate_to_topk: bool = True) -> values: T, indices: int32",
    shape=_top_shapes,
    types=dtypes.FLOATS,
    widen=True,
)
def approximate_top(
    x: Array, *, k: int, reduction_dimension: int, is_max_k: bool, aggregate_to_topk: bool
) -> tuple[Array, Array]:
    """Exact, as it is in TensorFlow on a CPU."""
    axis = normalize_axis(reduction_dimension, x.ndim)
    require(0 <= k <= x.shape[axis], f"k must be from 0 to {x.shape[axis]}, not {k}")
    if not aggregate_to_topk:
        raise UnimplementedError("ApproxTopK is supported only with aggregate_to_topk")
    rows = np.moveaxis(-x if is_max_k else x, axis, -1)
    if 0 < k < rows.shape[-1] // 4:
        # Only what ties with or beats the kth needs sorting, and equal keys sort quickly.
        rows = np.minimum(rows, np.nextafter(np.partition(rows, k - 1)[..., k - 1 : k], np.inf))
    indices = np.moveaxis(np.argsort(rows, kind="stable")[..., :k], -1, axis)
    return np.take_along_axis(x, indices, axis), indices
