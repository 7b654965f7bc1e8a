"""Arithmetic, logic and casts."""

import numpy as np
import pytest
from array_checks import SPECIAL_FLOATS, broadcastable, check, generators, movable_types
from hypothesis import given
from hypothesis import strategies as st
from oracle import random_array, shapes

from tensorlet.core import dtypes, errors
from tensorlet.engine.eager import call_op

FLOATS = ["float32", "float64", "float16", "bfloat16"]
INEXACT = [*FLOATS, "complex64"]
SIGNED = ["int32", "int64", "int8"]
INTEGERS = [*SIGNED, "uint8"]


def table(*rows):
    return [(name, types) for names, types in rows for name in names.split()]


UNARY = table(
    ("Abs", FLOATS + SIGNED),
    ("Round", [*FLOATS, "int32"]),
    ("Neg Sign Square", INEXACT + SIGNED),
    ("Floor Ceil Erfc IsNan IsInf IsFinite", FLOATS),
    ("Erf Rint", ["float32"]),
    ("Reciprocal Inv Sqrt Rsqrt Exp Expm1 Log Log1p Sigmoid Sin Cos Tan Sinh Cosh Tanh", INEXACT),
    ("Asin Acos Atan Asinh Acosh Atanh", ["float32", "float64"]),
    ("Invert PopulationCount", INTEGERS),
    ("LogicalNot", ["bool"]),
)
BINARY = table(
    ("AddV2 Sub Mul Div", INEXACT + INTEGERS),
    ("Add", ["float32", "int32", "string"]),
    ("Equal NotEqual", [*INEXACT, *INTEGERS, "string", "bool"]),
    ("RealDiv DivNoNan MulNoNan Xdivy Xlogy Xlog1py", INEXACT),
    ("Maximum Minimum Less LessEqual Greater GreaterEqual FloorDiv FloorMod", FLOATS + INTEGERS),
    ("Mod TruncateMod TruncateDiv", ["float32", "float64", "int32", "int64"]),
    ("Pow SquaredDifference", [*INEXACT, "int32", "int64"]),
    ("Atan2", FLOATS),
    ("BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift", INTEGERS),
    ("LogicalAnd LogicalOr", ["bool"]),
)


@pytest.mark.parametrize(("name", "types"), UNARY)
def test_unary(name, types):
    rng = np.random.default_rng(0)
    for dtype in types:
        for shape in [(), (0, 2), (3, 37)]:
            check(name, x=random_array(rng, shape, dtype))
        if dtype in FLOATS:
            check(name, x=SPECIAL_FLOATS.astype(dtypes.from_name(dtype)))


@pytest.mark.parametrize(("name", "types"), BINARY)
def test_binary(name, types):
    rng = np.random.default_rng(0)
    pairs = [((), ()), ((0, 2), (2,)), ((3, 1, 19), (2, 1)), ((5,), ()), ((2,), (3,))]
    for dtype in types:
        for left, right in pairs:
            x, y = random_array(rng, left, dtype), random_array(rng, right, dtype)
            check(name, x=x, y=y)
            if dtype in INTEGERS:
                check(name, x=x, y=np.asarray(abs(y) | 1))
        if dtype in ("float32", "float64"):
            specials = SPECIAL_FLOATS.astype(dtype)
            check(name, x=specials[:, None], y=specials)


def test_next_after():
    specials = SPECIAL_FLOATS.astype(np.float32)[[0, 1, 2, 5, 6, 7]]
    check("NextAfter", 0, x1=specials[:, None], x2=specials)


@pytest.mark.parametrize("name", ["Equal", "NotEqual"])
def test_equality_of_incompatible_shapes(name):
    check(name, x=np.ones(2), y=np.ones(3), incompatible_shape_error=False)


@pytest.mark.parametrize("name", ["Tanh", "Sigmoid", "Sqrt", "Rsqrt", "Reciprocal", "Inv"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "complex64"])
def test_gradients(name, dtype):
    y, dy = random_array(np.random.default_rng(0), (2, 3, 5), dtype)
    check(f"{name}Grad", y=y, dy=dy)


@given(generators, shapes(), st.sampled_from(["float32", "int32", "float64"]))
def test_clip_add_n_and_approximate_equal(rng, shape, dtype):
    x, y, z = (random_array(rng, shape, dtype) for _ in range(3))
    check("AddN", inputs=[x, y, z][: rng.integers(1, 4)])
    check("ClipByValue", t=x, clip_value_min=np.asarray(-abs(y)), clip_value_max=np.asarray(abs(z)))
    check("ClipByValue", t=x, clip_value_min=x.dtype.type(-1), clip_value_max=x.dtype.type(2))
    if dtype != "int32":
        check("ApproximateEqual", x=x, y=y, tolerance=0.7)


def test_add_n_does_not_broadcast():
    assert check("AddN", inputs=[np.ones(2), np.ones(1)]) is None


@given(generators, shapes(), movable_types)
def test_select(rng, shape, dtype):
    t, e = random_array(rng, shape, dtype), random_array(rng, shape, dtype)
    for condition in {(), shape[:1], shape, (*shape, 2)}:
        check("Select", condition=random_array(rng, condition, "bool"), x=t, y=e)
    condition = random_array(rng, broadcastable(rng, shape), "bool")
    check(
        "SelectV2", condition=condition, t=t, e=random_array(rng, broadcastable(rng, shape), dtype)
    )


@pytest.mark.parametrize("source", [*INEXACT, *INTEGERS, "bool"])
def test_cast(source):
    x = random_array(np.random.default_rng(0), (3, 7), source)
    for target in [*INEXACT, *SIGNED, "bool"]:
        check("Cast", 0, x=x, DstT=dtypes.from_name(target))


@pytest.mark.parametrize("types", [("f8", "float32"), ("f4", "float16"), ("f4", "bfloat16")])
def test_truncating_cast(types):
    x = np.append(np.random.default_rng(0).uniform(1, 9, 50), SPECIAL_FLOATS).astype(types[0])
    check("Cast", 0, x=x, DstT=dtypes.from_name(types[1]), Truncate=True)


def test_cast_of_strings_is_refused():
    with pytest.raises(errors.UnimplementedError, match="string to float32"):
        call_op("Cast", {"x": [b"1"], "DstT": np.float32})


@pytest.mark.parametrize("shape", [(), (4,), (3, 2), (0, 4)])
@pytest.mark.parametrize("types", [("f4", "i4"), ("i8", "u1"), ("u1", "i4"), ("i2", "i4")])
def test_bitcast(shape, types):
    x = random_array(np.random.default_rng(0), shape, types[0])
    check("Bitcast", input=x, type=np.dtype(types[1]))


def test_complex_parts():
    z = random_array(np.random.default_rng(0), (2, 3), "complex64")
    for name in ("Real", "Imag", "Angle", "Conj"):
        check(name, input=z)
    check("ComplexAbs", x=z)
    check("Complex", real=z.real, imag=np.float32([1, np.inf, 0]))


def test_check_numerics():
    check("CheckNumerics", tensor=np.float32([1, 2]), message="loss")
    with pytest.raises(errors.InvalidArgumentError, match="loss : Tensor had Inf and NaN values"):
        call_op("CheckNumerics", {"tensor": [np.nan, np.inf], "message": "loss"})


def test_assert():
    data = [b"too big:", np.arange(5)]
    assert call_op("Assert", {"condition": True, "data": data}) is None
    with pytest.raises(errors.InvalidArgumentError, match=r"failed: \[too big:\] \[0 1 2...\]"):
        call_op("Assert", {"condition": False, "data": data})
