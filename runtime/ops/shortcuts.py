"""Loops that are quick for the usual arguments of a function, and leave the rest to a slow one.

A shortcut gives NaN or an infinity wherever it is unsure, so every edge case stays the slow loop's.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from tensorlet._ext.kernels.numeric.elementwise import ElementLoop
from tensorlet._ext.vector import complexes, elementary
from tensorlet._ext.vector.shortcuts import (
    EXPONENTS,
    LEAST_EXPONENT,
    PIECE_BITS,
    TERMS,
    Patched,
    Table,
)
from tensorlet.core.dtypes import FLOAT32, FLOAT64, Array, DType
from tensorlet.ops.formulas import Term, arithmetic_loop, joined, loop_of, numpy_loop

_TOLERANCES = {FLOAT32: 2.0**-26, FLOAT64: 2.0**-49}
"""The relative error that a table may add: an eighth of float32's last bit, or 8 of float64's."""

# Functions of a + bi, as their real and imaginary parts.


def _wide(*parts: Any) -> list[Any]:
    """For sums that cancel."""
    return [part.astype(FLOAT64) for part in parts]


def _norm(a: Any, b: Any) -> Any:
    """The square of the magnitude, or NaN where that overflows or loses bits."""
    limits, norm = np.finfo(a.dtype), a * a + b * b
    return np.where(norm > limits.tiny / limits.eps, norm + 0 * norm, np.nan)


def _exp(a: Any, b: Any) -> tuple[Any, Any]:
    size = np.exp(a)
    return size * np.cos(b), size * np.sin(b)


def _expm1(a: Any, b: Any) -> tuple[Any, Any]:
    sine = np.sin(0.5 * b)
    return np.expm1(a) * np.cos(b) - 2 * sine * sine, np.exp(a) * np.sin(b)


def _log_of_magnitude(norm: Any, excess: Any) -> Any:
    """Near one, the norm's excess over one restores what rounding it has lost."""
    return 0.5 * (np.log(norm) + np.where(abs(excess) < 0.5, (excess - (norm - 1)) / norm, 0))


def _log(a: Any, b: Any) -> tuple[Any, Any]:
    x, y = _wide(a, b)
    return _log_of_magnitude(_norm(x, y), (x - 1) * (x + 1) + y * y), np.arctan2(b, a)


def _log1p(a: Any, b: Any) -> tuple[Any, Any]:
    x, y = _wide(a, b)
    return _log_of_magnitude(_norm(1 + x, y), x * (x + 2) + y * y), np.arctan2(b, 1 + a)


def _sqrt(a: Any, b: Any) -> tuple[Any, Any]:
    larger = np.sqrt(0.5 * (np.sqrt(_norm(a, b)) + abs(a)))
    smaller, is_left = b / (larger + larger), a < 0
    real = np.where(is_left, abs(smaller), larger)
    return real, np.where(is_left, np.copysign(larger, b), smaller)


def _sign(a: Any, b: Any) -> tuple[Any, Any]:
    size = np.sqrt(_norm(a, b))
    return a / size, b / size


def _sinh(a: Any, b: Any) -> tuple[Any, Any]:
    return np.sinh(a) * np.cos(b), np.cosh(a) * np.sin(b)


def _cosh(a: Any, b: Any) -> tuple[Any, Any]:
    return np.cosh(a) * np.cos(b), np.sinh(a) * np.sin(b)


def _tanh(a: Any, b: Any) -> tuple[Any, Any]:
    sinh, cos = np.sinh(a), np.cos(b)
    square = sinh * sinh
    below = square + cos * cos
    return sinh * np.sqrt(1 + square) / below, np.sin(b) * cos / below


def _arctanh(a: Any, b: Any) -> tuple[Any, Any]:
    x, y = _wide(abs(a), b)
    real = 0.25 * np.log1p(4 * x / _norm(1 - x, y))
    return np.copysign(real.astype(a.dtype), a), 0.5 * np.arctan2(y + y, (1 - x) * (1 + x) - y * y)


_COMPLEX_FORMS: dict[np.ufunc, Callable[[Any, Any], tuple[Any, Any]]] = {
    np.exp: _exp, np.expm1: _expm1, np.log: _log, np.log1p: _log1p, np.sqrt: _sqrt,
    np.sign: _sign, np.sinh: _sinh, np.cosh: _cosh, np.tanh: _tanh, np.arctanh: _arctanh,
    np.sin: lambda a, b: _sinh(b, a)[::-1], np.cos: lambda a, b: _cosh(-b, a),
    np.tan: lambda a, b: _tanh(b, a)[::-1], np.arctan: lambda a, b: _arctanh(b, a)[::-1],
}  # fmt: skip


def _by_parts(ufunc: np.ufunc, z: Term) -> Any:
    a, b = z.real, z.imag
    real, imaginary = _COMPLEX_FORMS[ufunc](a, b)
    return joined(real.astype(a.dtype), imaginary)


@functools.cache
def shortened(ufunc: np.ufunc, dtype: DType) -> ElementLoop | None:
    """A quicker loop than the ufunc's own, if there is one."""
    quick = None
    if ufunc is np.fmod and dtype.kind == "f":
        quick = arithmetic_loop("fmod", dtype)
    elif dtype == FLOAT64:
        quick = elementary.QUICK_LOOPS.get(ufunc.__name__)
    elif dtype.kind == "c" and ufunc is np.divide:
        quick = complexes.QUICK_DIVISIONS[dtype.itemsize // 2]
    elif dtype.kind == "c" and ufunc is np.reciprocal:
        quick = loop_of(lambda z: 1 / z, [dtype])
    elif dtype.kind == "c" and ufunc in _COMPLEX_FORMS:
        quick = loop_of(functools.partial(_by_parts, ufunc), [dtype])
    exact = numpy_loop(ufunc, [dtype] * ufunc.nin, dtype)
    return Patched(quick, exact, ufunc.nin, dtype) if quick and exact else None


def tabulated(
    function: Callable[[Any], Any], growth: np.ufunc | None, dtype: DType
) -> ElementLoop | None:
    """A loop for a smooth function of one float, which interpolates it wherever that is exact."""
    exact = loop_of(function, [FLOAT64]) if dtype in _TOLERANCES else None
    if exact is None:
        return None
    fitted = function if growth is None else lambda x: function(x) / growth(x)
    with np.errstate(all="ignore"):
        table = Table(_polynomials(fitted, _TOLERANCES[dtype]).tobytes())
    grown = growth and loop_of(lambda x: Term(FLOAT64, table, x) * growth(x), [FLOAT64])
    patched = Patched(grown or table, exact, 1, FLOAT64)
    return loop_of(lambda x: Term(FLOAT64, patched, x.astype(FLOAT64)).astype(dtype), [dtype])


def _polynomials(function: Callable[[Array], Array], tolerance: float) -> Array:
    """As `Table` takes them. A piece is NaN if it holds a root, or errs between its nodes."""
    exponents, places = np.divmod(np.arange(EXPONENTS << PIECE_BITS), 1 << PIECE_BITS)
    radii = np.ldexp(1.0, exponents + LEAST_EXPONENT - PIECE_BITS - 1)[:, None, None]
    middles = radii * (2 * (places + (1 << PIECE_BITS)) + 1)[:, None, None] * [[1], [-1]]
    # With few bits, so that the function's arguments are not rounded.
    nodes, probes = (
        np.round(points * 2**20) / 2**20
        for points in (chebyshev.chebpts1(TERMS), chebyshev.chebpts2(TERMS + 1))
    )
    values, wanted = (function(middles + radii * points) for points in (nodes, probes))
    level = wanted[..., TERMS // 2, None]  # taken out, so that rounding errors are small beside it
    fitting = np.linalg.inv(polynomial.polyvander(nodes, TERMS - 1))
    terms = np.einsum("tn,...n", fitting, values - level)
    errors = polynomial.polyval(probes, np.moveaxis(terms, -1, 0)) - (wanted - level)
    least = (wanted * np.sign(level)).min(-1, keepdims=True)
    is_exact = abs(errors).max(-1, keepdims=True) < tolerance * least
    terms[..., :1] += level
    inside = np.where(is_exact, terms / radii ** np.arange(TERMS), np.nan)
    return np.concatenate([inside, np.full_like(inside[:1], np.nan)])
