"""The loops that replace NumPy's and SciPy's, at the edges of their methods."""

import numpy as np
import pytest
import tensorflow as tf
from oracle import check_op
from scipy import special

import tensorlet as tl
from tensorlet.core import dtypes, errors
from tensorlet.engine.eager import call_op
from tensorlet.ops import registry

INTEGERS = sorted(dtypes.INTEGERS)
EDGES = [0.0, -0.0, 1, -1, 0.5, -3, 1e-30, 1e30, -1e30, 89, -110, np.inf, -np.inf, np.nan]


def integers(rng, dtype, count, bits=64):
    """Of every length up to `bits`, and with many at the ends of their ranges."""
    width = np.iinfo(dtype).bits
    x = rng.integers(256, size=count * width // 8, dtype=np.uint8).view(dtype)
    x = np.where(rng.random(count) < 0.2, rng.choice(ends(dtype), count), x)
    return x >> np.maximum(rng.integers(-width, width, count), max(width - bits, 0)).astype(dtype)


def ends(dtype):
    limits = np.iinfo(dtype)
    return np.array([limits.min, limits.min + 1, limits.max - 1, limits.max], dtype)


def check_pairs(name, x, y):
    """Elementwise, and with either operand repeated."""
    for left, right in (x, y), (x, y[0]), (x, y[1]), (x[0], y):
        check_op(name, x=left, y=right)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("name", ["Div", "TruncateDiv", "FloorDiv", "FloorMod", "Mod"])
def test_integer_division(name, dtype):
    if name == "Mod" and dtype not in ("int32", "int64"):
        return  # TensorFlow has no kernel
    rng = np.random.default_rng(0)
    for bits in (64, 50, 49, 48) if dtype.endswith("64") else (64,):
        x, y = (integers(rng, dtype, 3000, bits) for _ in range(2))
        y[y == 0] = 7
        # Multiples and their neighbours are where a quotient in floats could go wrong.
        x[1000:] += (rng.integers(-1, 2, 3000).astype(dtype) - x % y)[1000:]
        y[0] = -1 if dtype.startswith("i") else 1
        if bits == 64:
            x[0] = ends(dtype)[0]
        check_pairs(name, x, y)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_shifts_counts_and_extremes(dtype):
    rng = np.random.default_rng(0)
    x, y = (integers(rng, dtype, 1100) for _ in range(2))
    for name in ("LeftShift", "RightShift", "Maximum", "Minimum"):
        check_pairs(name, x, y)
        check_pairs(name, x, y % 70)
    check_op("PopulationCount", x=x)
    check_op("Relu6", features=x)
    if dtype.startswith("i"):
        check_pairs("Pow", x, y & np.iinfo(dtype).max)
        check_pairs("Pow", x % 9 - 4, y % 20)


@pytest.mark.parametrize(("name", "bad"), [("Div", 0), ("FloorMod", 0), ("Pow", -1)])
def test_one_bad_integer_is_an_error(name, bad):
    x, y = np.ones((2, 100_000), np.int32)
    y[-1] = bad
    assert check_op(name, x=x, y=y) is None
    op = getattr(tl.raw_ops, name)
    for function in lambda x, y: op(x=x + 1, y=y * x) + 1, lambda x, y: op(x=x, y=bad) + y:
        with pytest.raises(errors.InvalidArgumentError):
            tl.function(function)(x, y)


def assert_identical(got, want):
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(want[got == 0]))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["Mod", "FloorMod"])
def test_float_remainders_are_exact(name, dtype):
    rng = np.random.default_rng(0)
    x, y = (rng.standard_normal((2, 5000)) * 2.0 ** rng.integers(-30, 30, (2, 5000))).astype(dtype)
    x[:2000] = y[:2000] * rng.integers(-99, 99, 2000) / 2
    edges = np.array(EDGES, dtype)
    for left, right in (x, y), (x, y[0]), (x[0], y), (edges[:, None], edges):
        want = getattr(tf.raw_ops, name)(x=left, y=right).numpy()
        assert_identical(call_op(name, {"x": left, "y": right}), want)


def test_a_patched_loop_may_overwrite_its_input():
    x = np.resize(np.float32([1e30, 7, np.inf, -2]), 5000)
    remainder = tl.function(lambda x: tl.raw_ops.Mod(x=x[::-1], y=np.float32(3)))
    with np.errstate(invalid="ignore"):
        assert_identical(remainder(x), np.fmod(x[::-1], np.float32(3)))


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64", "complex128"])
def test_selection_with_any_operands_repeated(dtype):
    rng = np.random.default_rng(0)
    t, e = rng.integers(99, size=(2, 700)).astype(dtype)
    for repeats in np.ndindex(2, 2, 2):
        operands = zip(("condition", "t", "e"), (t.real > 50, t, e), repeats, strict=True)
        check_op("SelectV2", **{key: x[0] if is_one else x for key, x, is_one in operands})


COMPLEX_FUNCTIONS = {
    "Exp": np.exp, "Log": np.log, "Sqrt": np.sqrt, "Sign": np.sign, "Sin": np.sin, "Cos": np.cos,
    "Tan": np.tan, "Sinh": np.sinh, "Cosh": np.cosh, "Tanh": np.tanh, "Atan": np.arctan,
    "Atanh": np.arctanh, "Reciprocal": np.reciprocal,
}  # fmt: skip


def complex_numbers(rng, count, dtype="complex64"):
    parts = rng.standard_normal((2, count)) * 10 ** rng.uniform(-4, 1.3, (2, count))
    return (parts[0] + 1j * parts[1]).astype(dtype)


def complex_edges(dtype="complex64"):
    limits = np.finfo(dtype)
    parts = np.array([*EDGES, limits.max / 2, limits.tiny**0.5 / 1e3], limits.dtype)
    return np.stack(np.meshgrid(parts, parts), -1).view(dtype).ravel()


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("name", COMPLEX_FUNCTIONS)
def test_complex_functions(name, dtype):
    z, limits = complex_numbers(np.random.default_rng(0), 3000, dtype), np.finfo(dtype)
    check_op(name, x=z[abs(z) < 3])
    z = np.concatenate([z, np.exp(1j * z.real), complex_edges(dtype)])
    with np.errstate(all="ignore"):
        want = COMPLEX_FUNCTIONS[name](z).view(limits.dtype)
    got = call_op(name, {"x": z}).view(limits.dtype)
    # Each part is accurate by itself, and zeros tell the sides of a branch cut apart.
    least = 2e-16 if name == "Log" else 10 * limits.tiny
    np.testing.assert_allclose(got, want, rtol=16 * limits.eps, atol=least)
    if name not in ("Log", "Reciprocal"):
        np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_parts_and_casts(dtype):
    z = complex_edges(dtype)
    for name in ("Equal", "NotEqual"):
        check_pairs(name, z, np.roll(z, 16))
    check_op("Neg", 0, x=z)
    check_op("Conj", 0, input=z)
    for name in ("Real", "Imag", "Angle"):
        check_op(name, input=z, Tout=z.real.dtype)
    for real, imaginary in (z.real, z.imag), (z.real[2], z.imag), (z.real, z.imag[2]):
        check_op("Complex", 0, real=real, imag=imaginary, Tout=z.dtype)
    z = complex_numbers(np.random.default_rng(0), 640, dtype)
    for other in map(dtypes.from_name, ["complex64", "complex128", "bfloat16", "float64", "int32"]):
        check_op("Cast", 0, x=check_op("Cast", 0, x=z, DstT=other), DstT=z.dtype)
    check_op("Cast", 0, x=z, DstT=np.dtype("complex64"), Truncate=True)


@pytest.mark.parametrize("target", ["uint32", "uint64"])
@pytest.mark.parametrize("source", ["float32", "float64", "bfloat16"])
def test_floats_fill_wide_unsigned_integers(source, target):
    x = np.linspace(0, 0.99, 640) * np.iinfo(target).max
    check_op("Cast", x=x.astype(dtypes.from_name(source)), DstT=np.dtype(target))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_division(dtype):
    x, y = complex_numbers(np.random.default_rng(0), 2000, dtype).reshape(2, -1)
    for name in ("RealDiv", "DivNoNan", "Xdivy"):
        check_pairs(name, x, y)
    z, limits = complex_edges(dtype), np.finfo(dtype)
    with np.errstate(all="ignore"):
        want = (z[:, None].astype(complex) / z).astype(z.dtype)
    got = call_op("RealDiv", {"x": z[:, None], "y": z})
    np.testing.assert_array_equal(np.isfinite(got), np.isfinite(want))
    got, want = got[np.isfinite(got)], want[np.isfinite(got)]
    np.testing.assert_allclose(got, want, 8 * limits.eps, 8 * limits.smallest_subnormal)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("name", ["Expm1", "Log1p"])
def test_complex_functions_that_keep_small_arguments(name, dtype):
    z = complex_numbers(np.random.default_rng(0), 3000, dtype)
    z = np.concatenate([z, z * 1e-12])
    want = getattr(special, name.lower())(z.astype(complex))
    np.testing.assert_allclose(call_op(name, {"x": z}), want, 16 * np.finfo(dtype).eps)


TABULATED = [name for name in registry.families() if "from_table" in repr(registry.get(name).loops)]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1.3e-7), ("float64", 1e-14)])
@pytest.mark.parametrize("name", TABULATED)
def test_tables_keep_the_accuracy_of_their_functions(name, dtype, tolerance):
    op = registry.get(name)
    if dtype == "float32" and op.loop:
        return
    sizes = 2 ** np.random.default_rng(0).uniform(-18, 9, 10_000)
    x = np.concatenate([sizes, -sizes, np.arange(-300, 300) / 32, EDGES]).astype(dtype)
    with np.errstate(all="ignore"):
        want = op.kernel(x.astype(np.float64)).astype(dtype)
    got = call_op(name, {"x": x})
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=np.finfo(dtype).tiny)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-7), ("float64", 1e-13)])
def test_zeta_over_its_range(dtype, tolerance):
    x = np.array([1.0001, 1.5, 2, 3, 4, 7.7, 8, 9, 20, 45.5, 130, 1e4], dtype)[:, None]
    q = np.concatenate([np.geomspace(1e-3, 1e7, 200), -np.geomspace(0.11, 900.1, 30)]).astype(dtype)
    with np.errstate(all="ignore"):
        want = special.zeta(x.astype(float), q.astype(float)).astype(dtype)
    got = call_op("Zeta", {"x": x, "q": q})
    np.testing.assert_allclose(got, want, tolerance, 1e-300)
    far = call_op("Zeta", {"x": 2.0 * np.ones(1), "q": np.array([-1e15 - 0.5])})
    np.testing.assert_allclose(far, np.pi**2)


def test_slope_of_the_incomplete_gamma_function():
    a = np.geomspace(1e-3, 3e3, 40)[:, None]
    x = np.concatenate([a * np.geomspace(0.01, 9, 30), a + np.sqrt(a) * np.linspace(0, 4, 9)], 1)
    got = call_op("IgammaGradA", {"a": a, "x": x})
    np.testing.assert_allclose(got, tf.raw_ops.IgammaGradA(a=a, x=x), 1e-9, 1e-300)
    # TensorFlow's series stops too early here, where the distribution is all but normal.
    peak = call_op("IgammaGradA", {"a": np.array(1e7), "x": np.array(1e7)})
    np.testing.assert_allclose(peak, -1 / np.sqrt(2e7 * np.pi), 1e-6)


def test_incomplete_beta_function_over_its_range():
    rng = np.random.default_rng(0)
    a, b = 10 ** rng.uniform(-3, 4, (2, 5000))
    x = np.where(rng.random(5000) < 0.5, rng.random(5000), rng.beta(a, b))
    x[x < 1e-300] = 0  # SciPy loses digits on subnormal numbers
    got = call_op("Betainc", {"a": a, "b": b, "x": x})
    np.testing.assert_allclose(got, special.betainc(a, b, x), 1e-9, 1e-300)
