"""Gradients of special functions and Fourier transforms."""

import math

from tensorlet.core import dtypes
from tensorlet.ops.calculus import Gradients, Term, apply, gradient, ops
from tensorlet.ops.derivatives import broadcasting, cast, joined, shape, slopes, where

_STENCIL = {1: 3 / 4, 2: -3 / 20, 3: 1 / 60}
"""The weights of a central difference of sixth order."""


def _over(y: Term, x: Term, root: float, limit: float) -> Term:
    """`y / (x - root)`, and its limit where both are zero."""
    is_root = ops.Equal(x, root)
    return where(is_root, limit, y / where(is_root, 1, x - root))


slopes(
    {
        "BesselI0": lambda x, y: ops.BesselI1(x),
        "BesselI0e": lambda x, y: ops.BesselI1e(x) - ops.Sign(x) * y,
        "BesselI1": lambda x, y: ops.BesselI0(x) - _over(y, x, 0, 0.5),
        "BesselI1e": lambda x, y: ops.BesselI0e(x) - ops.Sign(x) * y - _over(y, x, 0, 0.5),
        "BesselJ0": lambda x, y: -ops.BesselJ1(x),
        "BesselJ1": lambda x, y: ops.BesselJ0(x) - _over(y, x, 0, 0.5),
        "BesselK0": lambda x, y: -ops.BesselK1(x),
        "BesselK0e": lambda x, y: y - ops.BesselK1e(x),
        "BesselK1": lambda x, y: -ops.BesselK0(x) - y / x,
        "BesselK1e": lambda x, y: y - ops.BesselK0e(x) - y / x,
        "BesselY0": lambda x, y: -ops.BesselY1(x),
        "BesselY1": lambda x, y: ops.BesselY0(x) - y / x,
        "Dawsn": lambda x, y: 1 - 2 * x * y,
        "Erfinv": lambda x, y: math.sqrt(math.pi) / 2 * ops.Exp(y * y),
        "Ndtri": lambda x, y: math.sqrt(2 * math.pi) * ops.Exp(y * y / 2),
        "Spence": lambda x, y: -_over(ops.Log(x), x, 1, 1),
        "Expint": lambda x, y: ops.Exp(x) / x,
        "FresnelSin": lambda x, y: ops.Sin(math.pi / 2 * x * x),
        "FresnelCos": lambda x, y: ops.Cos(math.pi / 2 * x * x),
        "Lgamma": lambda x, y: ops.Digamma(x),
        "Digamma": lambda x, y: ops.Polygamma(1, x),
    }
)


def _slope_by(position: int, op_name: str, inputs: list[Term], room: Term) -> Term:
    """For a parameter with no closed form: a central difference in float64, well within `room`."""
    wide = [cast(x, dtypes.FLOAT64) for x in inputs]
    step = 1e-3 * ops.Minimum(cast(room, dtypes.FLOAT64), 1)

    def moved(offset: int) -> Term:
        value: Term = apply(
            op_name, *wide[:position], wide[position] + offset * step, *wide[position + 1 :]
        )
        return value

    rises = [weight * (moved(offset) - moved(-offset)) for offset, weight in _STENCIL.items()]
    return cast(ops.AddN(rises) / step, inputs[0].dtype)


@broadcasting("Zeta")
def zeta(dz: Term, x: Term, q: Term, z: Term) -> Gradients:
    return dz * _slope_by(0, "Zeta", [x, q], x - 1), -dz * x * ops.Zeta(x + 1, q)


@broadcasting("Polygamma")
def polygamma(dz: Term, order: Term, x: Term, z: Term) -> Gradients:
    return None, dz * ops.Polygamma(order + 1, x)


@broadcasting("Igamma")
def lower_gamma(dz: Term, a: Term, x: Term, z: Term) -> Gradients:
    return dz * ops.IgammaGradA(a, x), dz * ops.Exp(ops.Xlogy(a - 1, x) - x - ops.Lgamma(a))


@broadcasting("Igammac")
def upper_gamma(dz: Term, a: Term, x: Term, z: Term) -> Gradients:
    return lower_gamma(-dz, a, x, z)


@broadcasting("Betainc")
def incomplete_beta(dz: Term, a: Term, b: Term, x: Term, z: Term) -> Gradients:
    log_beta = ops.Lgamma(a) + ops.Lgamma(b) - ops.Lgamma(a + b)
    density = ops.Exp(ops.Xlogy(a - 1, x) + ops.Xlog1py(b - 1, -x) - log_beta)
    by_a = _slope_by(0, "Betainc", [a, b, x], a)
    by_b = _slope_by(1, "Betainc", [a, b, x], b)
    return dz * by_a, dz * by_b, dz * density


def _fitted(x: Term, sizes: Term) -> Term:
    """Cropped, or padded with zeros, at the end of each axis."""
    origin, kept = ops.ZerosLike(sizes), ops.Minimum(shape(x), sizes)
    return ops.Pad(ops.Slice(x, origin, kept), ops.Pack([origin, sizes - kept], axis=1))


def _transforms(rank: int, suffix: str) -> None:
    def count(signal: Term) -> Term:
        return cast(ops.Prod(shape(signal)[-rank:], 0), signal.dtype)

    @gradient(f"FFT{suffix}")
    def forward(dy: Term, *_: Term) -> Term:
        return ops.Mul(count(dy), apply(f"IFFT{suffix}", dy))

    @gradient(f"IFFT{suffix}")
    def inverse(dy: Term, x: Term) -> Gradients:
        return apply(f"FFT{suffix}", dy) / count(dy)

    @gradient(f"RFFT{suffix}")
    def forward_real(dy: Term, x: Term, lengths: Term) -> Gradients:
        whole = _fitted(dy, joined(shape(dy)[:-rank], lengths))
        return _fitted(cast(forward(whole), x.dtype), shape(x))

    @gradient(f"IRFFT{suffix}")
    def inverse_real(dy: Term, x: Term, lengths: Term) -> Gradients:
        """A frequency stands for its mirror image too, unless it is its own."""
        frequencies = ops.Range(0, lengths[-1] // 2 + 1, 1)
        copies = 1 + cast(ops.NotEqual(2 * frequencies % lengths[-1], 0), dtypes.INT32)
        spectrum = apply(f"RFFT{suffix}", dy / count(dy), lengths, Tcomplex=x.dtype)
        return _fitted(spectrum * cast(copies, x.dtype), shape(x))


_transforms(1, "")
_transforms(2, "2D")
_transforms(3, "3D")
