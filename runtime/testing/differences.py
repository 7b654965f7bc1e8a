"""Measures how far one array is from another."""

from typing import NamedTuple

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array


class Difference(NamedTuple):
    """How two arrays differ.

    Attributes:
        largest: The largest absolute difference, or None unless both hold numbers of one shape.
            It is infinite where only one of them has a NaN.
        complaint: Why they do not agree, or None if they do.
    """

    largest: float | None
    complaint: str | None


def difference(actual: Array, expected: Array, rtol: float, atol: float) -> Difference:
    """Floats agree within `atol + rtol * abs(expected)`, and NaN with NaN. The rest are exact."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return Difference(None, f"got {_describe(actual)}, expected {_describe(expected)}")
    if actual.dtype == dtypes.STRING:
        is_wrong = np.asarray(actual != expected)
        return Difference(None, _complaint(actual, expected, is_wrong, is_wrong))
    wide = np.complex128 if actual.dtype.kind == "c" else np.float64
    ours, theirs = actual.astype(wide), expected.astype(wide)
    with np.errstate(all="ignore"):
        is_equal = np.isclose(ours, theirs, 0, 0, equal_nan=True)
        gaps = np.where(is_equal, 0, np.nan_to_num(abs(ours - theirs), nan=np.inf, posinf=np.inf))
        if "float" in actual.dtype.name or actual.dtype.kind == "c":
            is_wrong = ~np.isclose(ours, theirs, rtol, atol, equal_nan=True)
        else:
            is_wrong = actual != expected
    return Difference(float(gaps.max(initial=0)), _complaint(actual, expected, is_wrong, gaps))


def _complaint(actual: Array, expected: Array, is_wrong: Array, gaps: Array) -> str | None:
    if not is_wrong.any():
        return None
    worst = int(np.where(is_wrong, gaps, -1).argmax())
    values = f"got {actual.flat[worst]!s:.200}, expected {expected.flat[worst]!s:.200}"
    if actual.ndim == 0:
        return values
    index = [int(each) for each in np.unravel_index(worst, actual.shape)]
    return f"{is_wrong.sum():,} of {actual.size:,} values differ; at {index} {values}"


def _describe(array: Array) -> str:
    return f"{dtypes.name_of(array.dtype)} of shape {array.shape}"
