"""Elementwise ops. XLA defines what TensorFlow leaves open or refuses, such as division by zero."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import UnimplementedError
from tensorlet.stablehlo.arrays import broadcast_to, unbroadcast
from tensorlet.stablehlo.rules.spelled_out import as_erfc, as_sigmoid
from tensorlet.stablehlo.rules.table import RULES, Translate, Translation, rule
from tensorlet.stablehlo.sizes import sizes_of
from tensorlet.stablehlo.tensors import (
    Tensor,
    apply,
    cast,
    emit,
    equal,
    known,
    select,
)

_COMPARISONS = {
    "EQ": "Equal", "NE": "NotEqual", "GE": "GreaterEqual", "GT": "Greater", "LE": "LessEqual",
    "LT": "Less",
}  # fmt: skip


def is_integer(dtype: DType) -> bool:
    return "int" in dtypes.name_of(dtype)


def is_float(dtype: DType) -> bool:
    return "float" in dtypes.name_of(dtype)


def _is_tiny(dtype: DType) -> bool:
    """Such as float8 and int4, which core ops only move and convert."""
    return dtypes.name_of(dtype) not in dtypes.NUMBERS and dtype != dtypes.BOOL


def _widened(x: Tensor) -> Tensor:
    if not _is_tiny(x.dtype):
        return x
    return cast(x, dtypes.INT32 if is_integer(x.dtype) else dtypes.FLOAT32)


def pointwise(kind: str, *, widens: bool = True) -> Callable[[Translate], Translate]:
    """Declares a rule whose operands come without their broadcasts, since core ops broadcast."""

    def register(translate: Translate) -> Translate:
        rule(kind)(translate)
        keywords = RULES[kind].keywords

        def on_compact_operands(*operands: Tensor, **attrs: Any) -> Tensor:
            compact = [unbroadcast(each) for each in operands]
            result: Any = translate(
                *(map(_widened, compact) if widens else compact),
                **{name: value for name, value in attrs.items() if name in keywords},
            )
            narrowed = cast(result, attrs["dtype"]) if _is_tiny(attrs["dtype"]) else result
            rank = max(each.rank for each in operands)
            whole = [each for each in operands if each.rank == rank]
            if narrowed.rank == rank and any(each.op != "BroadcastTo" for each in whole):
                return narrowed
            return broadcast_to(narrowed, sizes_of(whole[0]))

        RULES[kind] = Translation(on_compact_operands, (*keywords, "dtype"))
        return translate

    return register


def _same_as(name: str, on_booleans: str = "") -> Callable[..., Tensor]:
    return lambda *operands: apply(
        on_booleans if on_booleans and operands[0].dtype == dtypes.BOOL else name, *operands
    )


for _kind, _name in {
    "subtract": "Sub", "negate": "Neg", "ceil": "Ceil", "floor": "Floor", "cosine": "Cos",
    "sine": "Sin", "tan": "Tan", "tanh": "Tanh", "exponential": "Exp", "log": "Log",
    "exponential_minus_one": "Expm1", "log_plus_one": "Log1p", "logistic": "Sigmoid",
    "sqrt": "Sqrt", "rsqrt": "Rsqrt", "round_nearest_even": "Rint", "is_finite": "IsFinite",
}.items():  # fmt: skip
    pointwise(_kind)(_same_as(_name))
pointwise("add")(_same_as("AddV2", "LogicalOr"))
pointwise("multiply")(_same_as("Mul", "LogicalAnd"))
pointwise("and")(operator.and_)
pointwise("or")(operator.or_)
pointwise("xor")(operator.xor)
pointwise("not")(operator.invert)


@pointwise("select", widens=False)
def choose(condition: Tensor, chosen: Tensor, otherwise: Tensor) -> Tensor:
    result = select(condition, chosen, otherwise)
    return as_erfc(result) or result


def _of_complex(name: str, z: Tensor) -> Tensor:
    return apply(name, z, Tout=np.finfo(z.dtype).dtype)


@pointwise("real")
def real(x: Tensor) -> Tensor:
    return _of_complex("Real", x) if x.dtype.kind == "c" else x


@pointwise("imag")
def imag(x: Tensor) -> Tensor:
    return _of_complex("Imag", x) if x.dtype.kind == "c" else emit("ZerosLike", x)


@pointwise("complex")
def make_complex(x: Tensor, y: Tensor) -> Tensor:
    return apply("Complex", x, y, Tout=np.result_type(x.dtype, np.complex64))


@pointwise("abs")
def absolute(x: Tensor) -> Tensor:
    return _of_complex("ComplexAbs", x) if x.dtype.kind == "c" else abs(x)


@pointwise("sign")
def sign(x: Tensor) -> Tensor:
    """Zero keeps its own sign."""
    return select(equal(x, 0), x, apply("Sign", x)) if is_float(x.dtype) else apply("Sign", x)


@pointwise("round_nearest_afz")
def round_away_from_zero(x: Tensor) -> Tensor:
    whole = apply("Floor", abs(x))
    return select(abs(x) - whole >= 0.5, whole + 1, whole) * sign(x)


@pointwise("cbrt")
def cube_root(x: Tensor) -> Tensor:
    if x.dtype.kind == "c":
        return apply("Pow", x, 1 / 3)
    # A third is not exact, and a narrow one would give no exact root of any cube.
    return cast(apply("Pow", cast(abs(x), dtypes.FLOAT64), 1 / 3), x.dtype) * sign(x)


@pointwise("atan2")
def atan2(y: Tensor, x: Tensor) -> Tensor:
    if x.dtype.kind != "c":
        return apply("Atan2", y, x)
    return apply("Log", (x + y * 1j) / apply("Sqrt", x * x + y * y)) * -1j


def _safe_divisor(y: Tensor) -> tuple[Tensor, Tensor | None]:
    """A divisor that is never zero, and where the real one is, if it may be."""
    contents = known(y)
    if contents is not None and contents.all():
        return y, None
    return select(equal(y, 0), 1, y), equal(y, 0)


@pointwise("divide")
def divide(x: Tensor, y: Tensor) -> Tensor:
    """Integers round towards zero, and dividing one by zero sets every bit."""
    if not is_integer(x.dtype):
        return as_sigmoid(x / y) or x / y
    divisor, is_zero = _safe_divisor(y)
    quotient = apply("Div", x, divisor)
    all_ones = np.iinfo(x.dtype).max if x.dtype.kind == "u" else -1
    return quotient if is_zero is None else select(is_zero, all_ones, quotient)


@pointwise("remainder")
def remainder(x: Tensor, y: Tensor) -> Tensor:
    if not is_integer(x.dtype):
        return apply("Mod", x, y)
    divisor, is_zero = _safe_divisor(y)
    rest = apply("Mod", x, divisor)
    return rest if is_zero is None else select(is_zero, x, rest)


@pointwise("power")
def power(x: Tensor, y: Tensor) -> Tensor:
    """A negative power of an integer is zero, unless the integer is 1 or -1."""
    if x.dtype.kind != "i":
        return apply("Pow", x, y)
    result = apply("Pow", x, select(y < 0, y & 1, y))
    return select((y < 0) & ~equal(abs(x), 1), 0, result)


def total_order(x: Tensor) -> Tensor:
    """Integers that order as floats do, with -NaN first, -0 before 0, and NaN last."""
    signed = np.dtype(f"i{x.dtype.itemsize}")
    bits = emit("Bitcast", x, type=signed)
    return select(bits < 0, bits ^ np.iinfo(signed).max, bits)


@pointwise("compare")
def compare(x: Tensor, y: Tensor, *, comparison_direction: str, compare_type: str = "") -> Tensor:
    """Complex numbers order by their real parts, and then by their imaginary ones."""
    name = _COMPARISONS[comparison_direction]
    if compare_type == "TOTALORDER" and is_float(x.dtype):
        return apply(name, total_order(x), total_order(y))
    if comparison_direction in ("EQ", "NE"):
        return apply(name, x, y)
    if x.dtype.kind == "c":
        by_real, by_imag = (apply(name, part(x), part(y)) for part in (real, imag))
        return select(equal(real(x), real(y)), by_imag, by_real)
    if x.dtype == dtypes.BOOL:
        x, y = cast(x, dtypes.INT32), cast(y, dtypes.INT32)
    return apply(name, x, y)


@pointwise("maximum")
def maximum(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.kind == "c":
        return select(compare(x, y, comparison_direction="GE"), x, y)
    return x | y if x.dtype == dtypes.BOOL else apply("Maximum", x, y)


@pointwise("minimum")
def minimum(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.kind == "c":
        return select(compare(x, y, comparison_direction="LE"), x, y)
    return x & y if x.dtype == dtypes.BOOL else apply("Minimum", x, y)


@pointwise("clamp")
def clamp(low: Tensor, x: Tensor, high: Tensor) -> Tensor:
    return minimum(maximum(x, low), high)


@pointwise("convert", widens=False)
def convert(x: Tensor, *, dtype: DType) -> Tensor:
    """A float saturates as an integer, and NaN becomes zero."""
    if x.dtype == dtype:
        return x
    x = _widened(x if dtype.kind == "c" else real(x))
    if not (is_float(x.dtype) and is_integer(dtype)):
        return cast(x, dtype)
    x = x if x.dtype == dtypes.FLOAT64 else cast(x, dtypes.FLOAT32)
    unsigned, _, bits = dtypes.name_of(dtype).partition("int")
    limit = 1 << int(bits) - (not unsigned)  # just past the largest, and exact as a float
    inside = select(x < float(limit), apply("Maximum", x, 0.0 if unsigned else -float(limit)), 0)
    return select(x >= float(limit), limit - 1, cast(inside, dtype))


@pointwise("reduce_precision")
def reduce_precision(x: Tensor, *, exponent_bits: int, mantissa_bits: int) -> Tensor:
    return emit("XlaReducePrecision", x, exponent_bits=exponent_bits, mantissa_bits=mantissa_bits)


@rule("bitcast_convert")
def bitcast(x: Tensor, *, dtype: DType) -> Tensor:
    if x.dtype == dtype:
        return x
    if dtypes.BOOL in (x.dtype, dtype) or _is_tiny(x.dtype):
        raise UnimplementedError(f"from {x.dtype} to {dtype}")
    if _is_tiny(dtype) and not dtypes.name_of(dtype).startswith("float8"):
        raise UnimplementedError(f"to {dtype}")
    return emit("Bitcast", x, type=dtype)


def _as_kind(kind: str, x: Tensor) -> Tensor:
    """The same bits, signed ("i") or unsigned ("u")."""
    if x.dtype.kind not in "iu":
        raise UnimplementedError(f"on {x.dtype}")
    return cast(x, np.dtype(f"{kind}{x.dtype.itemsize}"))


def _shift(name: str, kind: str, x: Tensor, amount: Tensor) -> Tensor:
    """Amounts are unsigned. TensorFlow's shifts stop one bit short of the width; XLA's do not."""
    bits = 8 * x.dtype.itemsize
    is_inside = _as_kind("u", amount) < bits
    is_sure = (contents := known(is_inside)) is not None and contents.all()
    amount = amount if is_sure else select(is_inside, amount, bits - 1)
    shifted = cast(apply(name, _as_kind(kind, x), _as_kind(kind, amount)), x.dtype)
    return shifted if is_sure or kind == "i" else select(is_inside, shifted, 0)


pointwise("shift_left", widens=False)(functools.partial(_shift, "LeftShift", "u"))
pointwise("shift_right_logical", widens=False)(functools.partial(_shift, "RightShift", "u"))
pointwise("shift_right_arithmetic", widens=False)(functools.partial(_shift, "RightShift", "i"))


@pointwise("popcnt", widens=False)
def count_ones(x: Tensor) -> Tensor:
    return cast(apply("PopulationCount", _as_kind("u", x)), x.dtype)


@pointwise("count_leading_zeros", widens=False)
def count_leading_zeros(x: Tensor) -> Tensor:
    """Sets every bit below the highest, and counts the rest."""
    smeared = _as_kind("u", x)
    for step in range((4 * x.dtype.itemsize).bit_length()):
        smeared |= apply("RightShift", smeared, 1 << step)
    return cast(count_ones(~smeared), x.dtype)
