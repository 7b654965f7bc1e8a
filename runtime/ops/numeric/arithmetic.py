"""Elementwise arithmetic.

An op that is exactly a ufunc registers the ufunc itself, so that plans can call its inner loop.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlet._ext.kernel import Kernel
from tensorlet._ext.kernels.numeric import ufuncs
from tensorlet._ext.vector import maps
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, DType
from tensorlet.core.errors import require
from tensorlet.ops import loops, shapes
from tensorlet.ops.control import variants
from tensorlet.ops.formulas import widened
from tensorlet.ops.operands import merge_shapes
from tensorlet.ops.registry import AnyFunction, Decorated, Static, Trait, op
from tensorlet.ops.symbols import Sizes

_unary = functools.partial(op, shape=shapes.same, types=dtypes.INEXACT, traits=Trait.ELEMENTWISE)
_binary = functools.partial(_unary, shape=shapes.broadcast, types=dtypes.NUMBERS)
_symmetric = functools.partial(_binary, traits=Trait.ELEMENTWISE | Trait.COMMUTATIVE)

_unary("Abs(x: T) -> y: T", types=dtypes.REALS, loop=maps.ABSOLUTE)(np.absolute)
_unary("Neg(x: T) -> y: T", types=dtypes.NUMBERS, loop=maps.NEGATE)(np.negative)
_unary("Sign(x: T) -> y: T", types=dtypes.NUMBERS)(np.sign)
_unary("Square(x: T) -> y: T", types=dtypes.NUMBERS)(np.square)
_unary("Floor(x: T) -> y: T", types=dtypes.FLOATS)(np.floor)
_unary("Ceil(x: T) -> y: T", types=dtypes.FLOATS)(np.ceil)
_unary("Rint(x: T) -> y: T", types=dtypes.FLOATS)(np.rint)
_unary("Reciprocal(x: T) -> y: T")(np.reciprocal)
_unary("Inv(x: T) -> y: T")(np.reciprocal)
_unary("Sqrt(x: T) -> y: T", loop=maps.ROOT)(np.sqrt)
_unary("Exp(x: T) -> y: T", loop=maps.EXP)(np.exp)
_unary("Expm1(x: T) -> y: T")(np.expm1)
_unary("Log(x: T) -> y: T", loop=maps.LOG)(np.log)
_unary("Log1p(x: T) -> y: T", loop=maps.LOG1P)(np.log1p)
_unary("Sin(x: T) -> y: T", loop=maps.SIN)(np.sin)
_unary("Cos(x: T) -> y: T", loop=maps.COS)(np.cos)
_unary("Tan(x: T) -> y: T")(np.tan)
_unary("Asin(x: T) -> y: T")(np.arcsin)
_unary("Acos(x: T) -> y: T")(np.arccos)
_unary("Atan(x: T) -> y: T")(np.arctan)
_unary("Sinh(x: T) -> y: T")(np.sinh)
_unary("Cosh(x: T) -> y: T")(np.cosh)
_unary("Tanh(x: T) -> y: T", loop=maps.TANH)(np.tanh)
_unary("Asinh(x: T) -> y: T")(np.arcsinh)
_unary("Acosh(x: T) -> y: T")(np.arccosh)
_unary("Atanh(x: T) -> y: T")(np.arctanh)
_special = functools.partial(_unary, types=dtypes.FLOATS, widen=True)
_special("Erf(x: T) -> y: T", loop=maps.ERF)(ufuncs.erf)
_special("Erfc(x: T) -> y: T", loop=maps.ERFC)(ufuncs.erfc)

_symmetric("Add(x: T, y: T) -> z: T", types=dtypes.NUMBERS | {"string"})(np.add)
_symmetric("AddV2(x: T, y: T) -> z: T", types=dtypes.NUMBERS | {"string"}, loop=maps.ADD)(np.add)
_binary("Sub(x: T, y: T) -> z: T", loop=maps.SUBTRACT)(np.subtract)
_symmetric("Mul(x: T, y: T) -> z: T", loop=maps.MULTIPLY)(np.multiply)
_binary("RealDiv(x: T, y: T) -> z: T", types=dtypes.INEXACT, loop=maps.DIVIDE)(np.divide)
_symmetric("Maximum(x: T, y: T) -> z: T", types=dtypes.REALS, loop=maps.MAXIMUM)(np.maximum)
_symmetric("Minimum(x: T, y: T) -> z: T", types=dtypes.REALS, loop=maps.MINIMUM)(np.minimum)
_binary("Pow(x: T, y: T) -> z: T", loops=loops.on_integers("power"), refuses=lambda y: y < 0)(
    np.power
)
_binary("Atan2(y: T, x: T) -> z: T", types=dtypes.FLOATS)(np.arctan2)
_binary("NextAfter(x1: T, x2: T) -> output: T", types=dtypes.FLOATS)(np.nextafter)


def _is_integer(x: Array) -> bool:
    return x.dtype.kind in "iu"


@_unary("Round(x: T) -> y: T", types=dtypes.REALS, ufunc=np.rint)
def round_to_even(x: Array) -> Array:
    # TensorFlow's CPU kernel gives zero for every integer. tf.round never passes it one.
    return np.zeros_like(x) if _is_integer(x) else np.rint(x)


@_unary("Rsqrt(x: T) -> y: T", loop=maps.RSQRT, widen=True)
def rsqrt(x: Array) -> Any:
    return 1 / np.sqrt(x)


@_unary("Sigmoid(x: T) -> y: T", loop=maps.SIGMOID, widen=True)
def sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def _common_shape(inputs: Sequence[Static]) -> Sizes:
    return merge_shapes(operand.shape for operand in inputs)


@op("AddN(inputs: N*T) -> sum: T", shape=_common_shape, types=dtypes.NUMBERS | {"variant"})
@op("AccumulateNV2(inputs: N*T; shape: shape) -> sum: T", shape=_common_shape, types=dtypes.NUMBERS)
def add_n(inputs: list[Array]) -> Array:
    return functools.reduce(variants.add, inputs)


def _checked_divisor(x: Array, y: Array) -> Array:
    require(not _is_integer(y) or not x.size or y.all(), "Integer division by zero")
    return y


def _division(declaration: str, loop_name: str, **options: Any) -> Callable[[Decorated], Decorated]:
    options = {"types": dtypes.REALS, "loops": loops.on_integers(loop_name)} | options
    return _binary(declaration, refuses=lambda y: y == 0, **options)


@_division("Mod(x: T, y: T) -> z: T", "fmod")
@_division("TruncateMod(x: T, y: T) -> z: T", "fmod")
def truncate_mod(x: Array, y: Array) -> Any:
    return np.fmod(x, _checked_divisor(x, y))


@_division("FloorMod(x: T, y: T) -> z: T", "remainder", widen=True)
def floor_mod(x: Array, y: Array) -> Any:
    # A zero keeps the sign of x, where NumPy's remainder gives it that of y.
    rest = truncate_mod(x, y)
    return np.where((rest != 0) & ((rest < 0) ^ (y < 0)), rest + y, rest)


@_division("FloorDiv(x: T, y: T) -> z: T", "floor_divide")
def floor_div(x: Array, y: Array) -> Any:
    # The rounded quotient is floored, so 1 // 0.1 is 10, where NumPy's floor_divide gives 9.
    return x // _checked_divisor(x, y) if _is_integer(x) else np.floor(x / y)


@_division("TruncateDiv(x: T, y: T) -> z: T", "truncate_divide")
def truncate_div(x: Array, y: Array) -> Any:
    return (x - truncate_mod(x, y)) // y if _is_integer(x) else np.trunc(x / y)


@_division("Div(x: T, y: T) -> z: T", "truncate_divide", types=dtypes.NUMBERS)
def div(x: Array, y: Array) -> Any:
    return truncate_div(x, y) if _is_integer(x) else x / y


@_symmetric("SquaredDifference(x: T, y: T) -> z: T", loop=maps.SQUARED_DIFFERENCE)
def squared_difference(x: Array, y: Array) -> Any:
    difference = x - y
    return np.conj(difference) * difference


@_binary("DivNoNan(x: T, y: T) -> z: T", types=dtypes.INEXACT, loop=maps.DIVIDE_NO_NAN, widen=True)
def div_no_nan(x: Array, y: Array) -> Array:
    return np.where(y == 0, 0, x / y)


@_binary("MulNoNan(x: T, y: T) -> z: T", types=dtypes.INEXACT, widen=True)
def mul_no_nan(x: Array, y: Array) -> Array:
    return np.where(y == 0, 0, x * y)


@_binary("Xdivy(x: T, y: T) -> z: T", types=dtypes.INEXACT, widen=True)
def xdivy(x: Array, y: Array) -> Array:
    return np.where(x == 0, 0, x / y)


@_binary("Xlogy(x: T, y: T) -> z: T", types=dtypes.INEXACT, widen=True)
def xlogy(x: Array, y: Array) -> Array:
    return np.where(x == 0, 0, x * np.log(y))


@_binary("Xlog1py(x: T, y: T) -> z: T", types=dtypes.INEXACT, widen=True)
def xlog1py(x: Array, y: Array) -> Array:
    return np.where(x == 0, 0, x * np.log1p(y))


@op(
    "ClipByValue(t: T, clip_value_min: T, clip_value_max: T) -> output: T",
    shape=shapes.same,
    types=dtypes.REALS,
)
def clip_by_value(t: Array, low: Array, high: Array) -> Array:
    require(
        {low.shape, high.shape} <= {(), t.shape},
        f"the bounds must be scalars or have shape {t.shape}, not {low.shape} and {high.shape}",
    )
    return np.asarray(np.maximum(np.minimum(t, high), low))


def paired(declaration: str, types: frozenset[str]) -> Callable[[AnyFunction], None]:
    """Declares an op that applies a formula to two inputs of one shape, which do not broadcast.

    The op's `alpha`, if it has one, is a third argument.
    """

    def declare(formula: AnyFunction) -> None:
        def bound(alpha: float | None) -> AnyFunction:
            return formula if alpha is None else lambda x, y: formula(x, y, alpha)

        def native(*, T: DType, alpha: float | None = None) -> Kernel | None:
            return loops.map_kernel(bound(alpha), 2, T)

        @op(declaration, shape=lambda *pair: _common_shape(pair), types=types, native=native)
        def kernel(x: Array, y: Array, *, alpha: float | None = None) -> Any:
            merge_shapes([x.shape, y.shape])
            return bound(alpha)(widened(x), widened(y))

    return declare


def _gradient(declaration: str, derivative: Callable[[Array], Array]) -> None:
    """Declares the gradient of a function whose derivative can be written in its result."""

    paired(declaration, dtypes.INEXACT)(lambda y, dy: dy * derivative(y))


# For these two, TensorFlow's graphs conjugate a complex result beforehand.
_gradient("TanhGrad(y: T, dy: T) -> z: T", lambda y: 1 - y * y)
_gradient("SigmoidGrad(y: T, dy: T) -> z: T", lambda y: y * (1 - y))

_gradient("SqrtGrad(y: T, dy: T) -> z: T", lambda y: np.conj(0.5 / y))
_gradient("RsqrtGrad(y: T, dy: T) -> z: T", lambda y: np.conj(-0.5 * y * y * y))
_gradient("ReciprocalGrad(y: T, dy: T) -> z: T", lambda y: np.conj(-y * y))
_gradient("InvGrad(y: T, dy: T) -> z: T", lambda y: np.conj(-y * y))
