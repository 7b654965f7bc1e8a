"""Comparisons, logic, bits, selection and assertions."""

import functools
from typing import Any

import numpy as np

from tensorlet._ext.kernels.arrays.reshaping import Assert
from tensorlet._ext.kernels.numeric.formulas import Map
from tensorlet._ext.vector import maps
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, DType
from tensorlet.core.errors import InvalidArgumentError, require
from tensorlet.ops import shapes
from tensorlet.ops.formulas import loop_of
from tensorlet.ops.loops import on_integers
from tensorlet.ops.operands import merge_shapes, single
from tensorlet.ops.registry import Effect, Static, Trait, op
from tensorlet.ops.symbols import Sizes

_elementwise = functools.partial(op, shape=shapes.broadcast, traits=Trait.ELEMENTWISE)
_symmetric = functools.partial(_elementwise, traits=Trait.ELEMENTWISE | Trait.COMMUTATIVE)
_classify = functools.partial(_elementwise, types=dtypes.FLOATS)
_compare = functools.partial(_elementwise, types=dtypes.REALS)
_bitwise = functools.partial(_elementwise, types=dtypes.INTEGERS)
_check = functools.partial(op, shape=shapes.same, types=dtypes.FLOATS)

_classify("IsNan(x: T) -> y: bool")(np.isnan)
_classify("IsInf(x: T) -> y: bool")(np.isinf)
_classify("IsFinite(x: T) -> y: bool")(np.isfinite)

_compare("Less(x: T, y: T) -> z: bool")(np.less)
_compare("LessEqual(x: T, y: T) -> z: bool")(np.less_equal)
_compare("Greater(x: T, y: T) -> z: bool")(np.greater)
_compare("GreaterEqual(x: T, y: T) -> z: bool")(np.greater_equal)

_elementwise("LogicalNot(x: bool) -> y: bool")(np.logical_not)
_symmetric("LogicalAnd(x: bool, y: bool) -> z: bool")(np.logical_and)
_symmetric("LogicalOr(x: bool, y: bool) -> z: bool")(np.logical_or)

_bitwise("Invert(x: T) -> y: T")(np.invert)
_symmetric("BitwiseAnd(x: T, y: T) -> z: T", types=dtypes.INTEGERS)(np.bitwise_and)
_symmetric("BitwiseOr(x: T, y: T) -> z: T", types=dtypes.INTEGERS)(np.bitwise_or)
_symmetric("BitwiseXor(x: T, y: T) -> z: T", types=dtypes.INTEGERS)(np.bitwise_xor)


def _shift(declaration: str, direction: np.ufunc) -> None:
    @_bitwise(declaration, loops=on_integers(direction.__name__))
    def shift(x: Array, y: Array) -> Any:
        return direction(x, np.clip(y, 0, 8 * x.itemsize - 1))


_shift("LeftShift(x: T, y: T) -> z: T", np.left_shift)
_shift("RightShift(x: T, y: T) -> z: T", np.right_shift)


@_bitwise("PopulationCount(x: T) -> y: uint8", loops=on_integers("count_ones"))
def population_count(x: Array) -> Array:
    # NumPy counts the bits of a signed number's absolute value.
    return np.asarray(np.bitwise_count(x.view(f"u{x.itemsize}")))


def _equality_shape(x: Static, y: Static, *, incompatible_shape_error: bool) -> Sizes:
    if not incompatible_shape_error:  # then shapes that do not broadcast give a scalar
        pairs = zip(reversed(x.shape or ()), reversed(y.shape or ()), strict=False)
        if not all(1 in (a, b) or (a == b and a is not None) for a, b in pairs):
            return None
    return shapes.broadcast(x, y)


_equality = functools.partial(
    _symmetric, shape=_equality_shape, types=dtypes.NUMBERS | {"bool", "string"}
)


@_equality("Equal(x: T, y: T; incompatible_shape_error: bool = True) -> z: bool", ufunc=np.equal)
def equal(x: Array, y: Array, *, incompatible_shape_error: bool) -> Array:
    try:
        return np.asarray(np.equal(x, y))
    except ValueError:
        if incompatible_shape_error:
            raise
        return np.array(False)


@_equality(
    "NotEqual(x: T, y: T; incompatible_shape_error: bool = True) -> z: bool", ufunc=np.not_equal
)
def not_equal(x: Array, y: Array, *, incompatible_shape_error: bool) -> Array:
    return ~equal(x, y, incompatible_shape_error=incompatible_shape_error)


def _are_near(tolerance: float, x: Array, y: Array) -> Any:
    return abs(x - y) <= x.dtype.type(tolerance)


def _native_nearness(*, T: DType, tolerance: float) -> Map | None:
    loop = loop_of(functools.partial(_are_near, tolerance), [T, T])
    return None if loop is None else Map(loop, 2, dtypes.number_of(dtypes.BOOL))


@_check(
    "ApproximateEqual(x: T, y: T; tolerance: float = 1e-05) -> z: bool", native=_native_nearness
)
def approximate_equal(x: Array, y: Array, *, tolerance: float) -> Array:
    merge_shapes([x.shape, y.shape])
    return np.asarray(_are_near(tolerance, x, y))


_elementwise("SelectV2(condition: bool, t: T, e: T) -> output: T", loop=maps.SELECT)(np.where)


@op(
    "Select(condition: bool, t: T, e: T) -> output: T",
    shape=lambda condition, t, e: merge_shapes([t.shape, e.shape]),
)
def select(condition: Array, t: Array, e: Array) -> Array:
    """A vector condition picks whole rows."""
    merge_shapes([t.shape, e.shape])
    require(
        condition.shape in ((), t.shape[:1], t.shape),
        f"a condition of shape {condition.shape} cannot select from shape {t.shape}",
    )
    return np.where(condition.reshape(condition.shape + (1,) * (t.ndim - condition.ndim)), t, e)


@_check("CheckNumerics(tensor: T; message: string) -> output: T", effect=Effect.WRITES)
@_check("CheckNumericsV2(tensor: T; message: string) -> output: T", effect=Effect.WRITES)
def check_numerics(tensor: Array, *, message: str) -> Array:
    found = [name for name, test in (("Inf", np.isinf), ("NaN", np.isnan)) if test(tensor).any()]
    require(not found, f"{message} : Tensor had {' and '.join(found)} values")
    return tensor


def _summary(value: Any, limit: int) -> str:
    array = np.asarray(value)
    shown = array.ravel()[: limit if limit >= 0 else None]
    words = [
        item.decode(errors="backslashreplace") if isinstance(item, bytes) else str(item)
        for item in shown
    ]
    return f"[{' '.join(words)}{'...' if shown.size < array.size else ''}]"


@op("Assert(condition: bool, data: *T; summarize: int = 3)", effect=Effect.WRITES, native=Assert)
def assert_true(condition: Array, data: list[Any], *, summarize: int) -> None:
    if not single(condition, "condition"):
        details = " ".join(_summary(value, summarize) for value in data)
        raise InvalidArgumentError(f"assertion failed: {details}")
