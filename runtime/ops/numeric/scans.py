"""Running totals along an axis."""

import functools
import math

import numpy as np

from tensorlet._ext.kernels.numeric.ordering import Scan
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array
from tensorlet.ops import operands, shapes
from tensorlet.ops.registry import op


def _scan(
    combine: np.ufunc, start: float, x: Array, axis: Array, *, exclusive: bool, reverse: bool
) -> Array:
    along = shapes.normalize_axis(operands.integer(axis, "axis"), x.ndim)
    result = np.empty(x.shape, x.dtype)
    source, target = (np.moveaxis(array, along, 0) for array in (x, result))
    if reverse:
        source, target = source[::-1], target[::-1]
    if exclusive:
        target[:1] = start
        source, target = source[:-1], target[1:]
    combine.accumulate(source, dtype=x.dtype, out=target)
    return result


def _declare(name: str, combine: np.ufunc, start: float, types: frozenset[str]) -> None:
    op(
        f"{name}(x: T, axis: Tidx; exclusive: bool = False, reverse: bool = False) -> out: T",
        shape=shapes.same,
        native=lambda *, exclusive, reverse: Scan(combine, exclusive=exclusive, reverse=reverse),
        types=types,
        widen=True,
        native_types=operands.NARROW_AS_INT32,
    )(functools.partial(_scan, combine, start))


_declare("Cumsum", np.add, 0, dtypes.NUMBERS)
_declare("Cumprod", np.multiply, 1, dtypes.NUMBERS)
_declare("CumulativeLogsumexp", np.logaddexp, -math.inf, dtypes.FLOATS)
