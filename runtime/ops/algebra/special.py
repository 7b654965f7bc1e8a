"""Special functions, from SciPy, with TensorFlow's values at poles and outside their domains."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tensorlet._ext.kernels.numeric import ufuncs
from tensorlet._ext.vector import bessel
from tensorlet.core import dtypes
from tensorlet.core.dtypes import FLOAT64, Array
from tensorlet.core.errors import UnimplementedError, require
from tensorlet.core.extras import require_extra
from tensorlet.ops import loops, shapes
from tensorlet.ops.formulas import NoLoopError, Term, widened
from tensorlet.ops.registry import Trait, op

_special_op = partial(
    op, shape=shapes.broadcast, types=dtypes.FLOATS, widen=True, traits=Trait.ELEMENTWISE,
    needs=["scipy"],
)  # fmt: skip


def _scipy(name: str, *operands: Any) -> Any:
    """Without SciPy there is no loop, so that only a node that really runs reports its absence."""
    try:
        function = getattr(require_extra("scipy.special"), name)
    except UnimplementedError:
        if isinstance(operands[0], Term):
            raise NoLoopError from None
        raise
    return function(*operands)


def _unary(name: str, kernel: Callable[[Array], Any], growth: np.ufunc | None = None) -> None:
    loop = bessel.LOOPS.get(name.removeprefix("Bessel").lower())
    _special_op(f"{name}(x: T) -> y: T", loop=loop, loops=loops.from_table(kernel, growth))(kernel)


def _of_second_kind(name: str, x: Array) -> Any:
    """TensorFlow extends the pole at zero to all negative arguments."""
    return _scipy(name, np.maximum(x, 0))


def _within(low: float, high: float, name: str, x: Array) -> Any:
    """NaN outside the domain, where SciPy is up to a hundred times slower."""
    return np.where((x < low) | (x > high), np.nan, _scipy(name, np.clip(x, low, high)))


def digamma(x: Array) -> Any:
    """Negative arguments are reflected, as in TensorFlow. SciPy spends microseconds on some."""
    x = x.astype(FLOAT64)
    fraction = x - np.rint(x)
    reflection = np.where(fraction == 0, np.nan, np.pi / np.tan(np.pi * fraction))
    return _scipy("digamma", np.where(x > 0, x, 1 - x)) - np.where(x > 0, 0, reflection)


for _name, _domain in {"Erfinv": (-1, 1), "Ndtri": (0, 1), "Spence": (0, np.inf)}.items():
    _unary(_name, partial(_within, *_domain, _name.lower()))
for _name in ("I0", "I0e", "I1", "I1e", "J0", "J1"):
    _unary(f"Bessel{_name}", partial(_scipy, _name.lower()))
for _name in ("K0", "K0e", "K1", "K1e", "Y0", "Y1"):
    _unary(f"Bessel{_name}", partial(_of_second_kind, _name.lower()))
_unary("Dawsn", partial(_scipy, "dawsn"))
_unary("Digamma", digamma)
_unary("Lgamma", lambda x: np.where(np.isinf(x), np.inf, _scipy("gammaln", x)))
_unary("Expint", partial(_within, 0, np.inf, "expi"), growth=np.exp)
_unary("FresnelSin", lambda x: _scipy("fresnel", x)[0])
_unary("FresnelCos", lambda x: _scipy("fresnel", x)[1])

_special_op("Zeta(x: T, q: T) -> z: T", needs=())(ufuncs.zeta)


@_special_op("Polygamma(a: T, x: T) -> z: T")
def polygamma(order: Array, x: Array) -> Any:
    order = np.where((order >= 0) & (order == np.floor(order)), order, np.nan)
    factor = (np.fmod(order, 2) * 2 - 1) * _scipy("gamma", order + 1)
    first = digamma(np.where(order == 0, x, 1))
    return np.where(order == 0, first, factor * ufuncs.zeta(order + 1, x))


def _lower_gamma(a: Array, x: Array) -> Array:
    return np.where(a <= 0, np.nan, _scipy("gammainc", a, x))


@_special_op("Igamma(a: T, x: T) -> z: T")
def igamma(a: Array, x: Array) -> Array:
    return np.where(x == 0, 0, _lower_gamma(a, x))


@_special_op("Igammac(a: T, x: T) -> z: T")
def igammac(a: Array, x: Array) -> Array:
    """SciPy's own is many times slower than the complement, which serves unless it cancels."""
    a, x = a.astype(FLOAT64), x.astype(FLOAT64)
    upper = 1 - _lower_gamma(a, x)
    is_small = upper < 0.01
    return np.where(is_small, _scipy("gammaincc", a, np.where(is_small, x, 0)), upper)


@_special_op("IgammaGradA(a: T, x: T) -> z: T")
def igamma_by_a(a: Array, x: Array) -> Array:
    a, x = np.where(a > 0, a.astype(FLOAT64), np.nan), x.astype(FLOAT64)
    logarithm = np.log(x)
    scale = np.exp(a * logarithm - x - _scipy("gammaln", a + 1))
    slope = scale * ufuncs.gamma_slope(a, x, logarithm - _scipy("digamma", a + 1))
    return np.where(x == 0, 0, slope)


def _incomplete_beta(a: Array, b: Array, x: Array) -> Any:
    """SciPy's is several times slower, and is kept for where the logarithms here would cancel."""
    a, b, x = (operand.astype(FLOAT64) for operand in (a, b, x))
    is_valid = (a > 0) & (b > 0) & (x >= 0) & (x <= 1)
    a, b = np.where(is_valid, a, np.nan), np.where(is_valid, b, np.nan)
    is_large = a + b > 500
    exact = _scipy("betainc", a, b, np.where(is_large, x, np.nan))
    log_beta = _scipy("gammaln", a) + _scipy("gammaln", b) - _scipy("gammaln", a + b)
    scale = np.exp(a * np.log(x) + b * np.log1p(-x) - log_beta)
    is_upper = x * (a + b + 2) > a + 1
    a, b, x = np.where(is_upper, b, a), np.where(is_upper, a, b), np.where(is_upper, 1 - x, x)
    tail = scale / a * ufuncs.beta_fraction(a, b, np.where(is_large, 0, x))
    return np.where(is_large, exact, np.where(is_upper, 1 - tail, tail))


@_special_op(
    "Betainc(a: T, b: T, x: T) -> z: T",
    native=lambda *, T: loops.map_kernel(_incomplete_beta, 3, T),
    widen=False,
)
def betainc(a: Array, b: Array, x: Array) -> Any:
    given = {operand.shape for operand in (a, b, x) if operand.ndim}
    require(len(given) <= 1, f"the inputs must be scalars or have one shape, not {sorted(given)}")
    return _incomplete_beta(*map(widened, (a, b, x)))
