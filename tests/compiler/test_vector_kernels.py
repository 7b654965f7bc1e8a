"""The float32 kernels at sizes that reach every tile, remainder and block."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_same, random_array, seeds
from programs import Program, normal, observed
from scipy import special

from tensorlet._ext import vector
from tensorlet.engine.eager import call_op

WIDTHS = [1, 2, 3, 4, 7, 8, 15, 16, 17, 31, 33, 48, 49, 64, 65, 130]


def natively(op, **arguments):
    result, steps = observed(call_op, op, arguments)
    assert not any(step.endswith("*") for step in steps)
    return result


def operands(rng, *shapes):
    """Small integers, whose sums are exact in any order."""
    return [rng.integers(-4, 5, shape).astype(np.float32) for shape in shapes]


@pytest.fixture(scope="module")
def layer():
    return Program(lambda x, w, other: tf.nn.relu(x @ w * 2 - 1 + other), *[normal(1, 1)] * 3)


@pytest.mark.parametrize("depth", [1, 3, 6, 769, 1600])
@pytest.mark.parametrize("rows", [1, 2, 3, 4, 5, 7, 9, 14, 25, 50, 250])
def test_every_tile_with_an_epilogue(layer, rows, depth):
    rng = np.random.default_rng([rows, depth])
    for columns in WIDTHS:
        x, w, other = operands(rng, (rows, depth), (depth, columns), (rows, columns))
        (got,), steps = observed(layer.plan, x, w, other)
        assert steps[-1] == "FusedMatMul"
        np.testing.assert_array_equal(got, np.maximum(x @ w * 2 - 1 + other, 0))


@given(seeds, st.booleans(), st.booleans())
def test_transposed_and_batched_products(seed, flips_x, flips_y):
    rng = np.random.default_rng(seed)
    rows, depth, columns = rng.choice(WIDTHS, 3)
    batches = [rng.choice([1, size], rng.integers(3))[:2] for size in [rng.integers(2, 5)] * 2]
    x, y = operands(rng, (*batches[0], rows, depth), (*batches[1], depth, columns))
    want = x @ y
    x, y = x.mT if flips_x else x, y.mT if flips_y else y
    assert_same(natively("BatchMatMulV2", x=x, y=y, adj_x=flips_x, adj_y=flips_y), want, 0)
    a, b, first = (each.reshape(-1, *each.shape[-2:])[0] for each in (x, y, want))
    assert_same(natively("MatMul", a=a, b=b, transpose_a=flips_x, transpose_b=flips_y), first, 0)


@given(seeds)
def test_random_einsums(seed):
    rng = np.random.default_rng(seed)
    for _ in range(20):
        sizes = dict(zip("abcde", rng.permutation([1, 2, 3, 5, rng.choice(WIDTHS)]), strict=True))
        terms = [
            "".join(rng.choice(list(sizes), rng.integers(5), rng.random() < 0.1)) for _ in "xy"
        ]
        output = "".join(label for label in sizes if label in "".join(terms) and rng.random() < 0.7)
        dots, batch = ("...", (2,)) if rng.random() < 0.3 else ("", ())
        equation = f"{dots}{terms[0]},{terms[1]}{dots}->{dots}{''.join(rng.permutation([*output]))}"
        left, right = ([sizes[label] for label in term] for term in terms)
        inputs = operands(rng, (*batch, *left), (*right, *batch))
        got = call_op("Einsum", {"inputs": inputs, "equation": equation})
        assert_same(got, np.einsum(equation, *inputs), 0)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("abc,cde->abde", [(2, 9, 20), (20, 3, 7)]),
        ("abcd,cde->abe", [(2, 9, 3, 7), (3, 7, 20)]),
        ("...c,cd->...d", [(2, 9, 20), (20, 5)]),
        ("abc,dc->abd", [(2, 9, 20), (5, 20)]),
        ("abcd,dce->abe", [(2, 9, 4, 4), (4, 4, 5)]),
        ("abc,cde->abed", [(2, 9, 20), (20, 4, 4)]),
        ("a,ab->b", [(20,), (20, 5)]),
    ],
)
def test_einsums_with_weights(equation, shapes):
    x, w = operands(np.random.default_rng(0), *shapes)
    assert Program(lambda x: tf.einsum(equation, x, w) + 1, x).check(x, tolerance=0)


class Geometry:
    """A random window, and convolution by its definition, since TensorFlow lacks some windows."""

    def __init__(self, rng, rank, equal_strides=False):
        self.strides = rng.choice([1, 1, 2, 3], 1 if equal_strides else rank) * np.ones(rank, int)
        self.dilations = rng.choice([1, 1, 1, 2, 3], rank)
        self.taps = rng.choice([1, 2, 3, 3, 5, 7] if rank == 2 else [1, 2, 3], rank)
        reach = (self.taps - 1) * self.dilations + 1
        self.padding = str(rng.choice(["SAME", "VALID", "EXPLICIT"][: 5 - rank]))
        self.sizes = rng.integers(1, 24 if rank == 2 else 7, rank)
        if self.padding == "SAME":
            total = np.maximum(
                (self.sizes - 1) // self.strides * self.strides + reach - self.sizes, 0
            )
            self.margins = np.stack([total // 2, total - total // 2], 1)
        else:
            self.sizes += reach - 1
            self.margins = rng.integers(0, 5, (rank, 2)) * (self.padding == "EXPLICIT")
        self.steps = (self.sizes + self.margins.sum(1) - reach) // self.strides + 1

    def attrs(self, channels_first=False):
        def spread(spatial, one):
            return np.ravel(
                [one, one, *spatial] if channels_first else [one, *spatial, one]
            ).tolist()

        attrs = {"strides": spread(self.strides, 1), "dilations": spread(self.dilations, 1)}
        if channels_first:
            attrs["data_format"] = "NCHW" if len(self.sizes) == 2 else "NCDHW"
        if self.padding == "EXPLICIT":
            attrs["explicit_paddings"] = spread(self.margins, (0, 0))
        return attrs | {"padding": self.padding}

    def padded(self, images):
        return np.pad(images, [(0, 0), *self.margins, (0, 0)])

    def windows(self):
        """Each tap, and the index of the padded pixels that it meets."""
        for tap in np.ndindex(*self.taps):
            starts = tap * self.dilations
            stops = starts + (self.steps - 1) * self.strides + 1
            yield tap, (slice(None), *map(slice, starts, stops, self.strides))

    def convolve(self, images, filters, groups):
        parts = np.split(self.padded(images), groups, -1), np.split(filters, groups, -1)
        sums = [
            sum(x[pixels] @ w[tap] for tap, pixels in self.windows())
            for x, w in zip(*parts, strict=True)
        ]
        return np.concatenate(sums, -1)


@given(seeds, st.sampled_from([2, 2, 3]), st.sampled_from([1, 1, 2, 3]), st.booleans())
def test_convolutions(seed, rank, groups, channels_first):
    rng = np.random.default_rng(seed)
    window, (depth, columns) = Geometry(rng, rank), rng.choice(WIDTHS, 2)
    shapes = (
        (rng.integers(1, 3), *window.sizes, groups * depth),
        (*window.taps, depth, groups * columns),
    )
    images, filters = operands(rng, *shapes)
    want = window.convolve(images, filters, groups)
    if channels_first:
        images, want = np.moveaxis(images, -1, 1), np.moveaxis(want, -1, 1)
    got = natively(f"Conv{rank}D", input=images, filter=filters, **window.attrs(channels_first))
    assert_same(got, want, 0)


@given(seeds, st.sampled_from([1, 1, 2, 3]))
def test_depthwise_convolutions(seed, multiplier):
    rng = np.random.default_rng(seed)
    window, channels = Geometry(rng, 2, equal_strides=True), rng.choice(WIDTHS[:11])
    images, filters = operands(
        rng, (2, *window.sizes, channels), (*window.taps, channels, multiplier)
    )
    grouped = filters.reshape(*window.taps, 1, -1)
    want = window.convolve(images, grouped, channels)
    assert_same(natively("Conv2D", input=images, filter=grouped, **window.attrs()), want, 0)
    got = natively("DepthwiseConv2dNative", input=images, filter=filters, **window.attrs())
    assert_same(got, want, 0)


@given(seeds, st.sampled_from([2, 2, 3]))
def test_transposed_convolutions(seed, rank):
    rng = np.random.default_rng(seed)
    window, (depth, columns) = Geometry(rng, rank), rng.choice(WIDTHS, 2)
    images, filters = operands(rng, (2, *window.steps, depth), (*window.taps, columns, depth))
    sizes = np.int32([2, *window.sizes, columns])
    canvas = window.padded(np.zeros(sizes, np.float32))
    for tap, pixels in window.windows():
        canvas[pixels] += images @ filters[tap].T
    want = canvas[:, *map(slice, window.margins[:, 0], window.margins[:, 0] + window.sizes)]
    op = "Conv2DBackpropInput" if rank == 2 else "Conv3DBackpropInputV2"
    got = natively(op, input_sizes=sizes, filter=filters, out_backprop=images, **window.attrs())
    assert_same(got, want, 0)


@pytest.mark.parametrize("rank", [2, 3])
def test_outputs_that_no_tap_of_a_transposed_convolution_reaches(rank):
    x, w = normal(1, *[3] * rank, 4), normal(*[1] * rank, 5, 4)

    def spread(x):
        return tf.nn.conv_transpose(x, w, [1, *[6] * rank, 5], 2) + normal(5)

    assert Program(spread, x).check(x)


@pytest.mark.parametrize(("depth", "columns"), [(3, 8), (16, 17), (70, 50), (130, 130), (200, 161)])
@pytest.mark.parametrize("shape", [(1, 30, 30), (2, 7, 9), (3, 1, 200)])
def test_the_usual_convolution_with_fixed_weights(shape, depth, columns):
    x, w = normal(*shape, depth), normal(3, 3, depth, columns) / (3 * depth**0.5)

    def block(x, other):
        return tf.nn.relu(tf.nn.conv2d(x, w, 1, "SAME") + normal(columns) + other)

    assert Program(block, x, x).check(x, normal(*shape, columns), tolerance=3e-5)


@pytest.mark.parametrize("padding", ["VALID", [[0, 0], [0, 3], [2, 1], [0, 0]]])
def test_winograd_with_other_padding_groups_and_infinities(padding):
    x, w = normal(2, 9, 6, 48), tf.Variable(normal(3, 3, 48, 50) / 20)
    program = Program(lambda x: tf.nn.conv2d(x, w, 1, padding), x)
    assert program.check(x)
    program.assign(w, -w.numpy())
    assert program.check(normal(1, 3, 3, 48))
    assert program.check(normal(2, 9, 6, 96))
    x[0, 4, 3, 7], x[1, 0, 0, 0] = np.inf, np.nan
    assert program.check(x)


@pytest.mark.parametrize("length", [*WIDTHS, 5000])
def test_rows(length):
    x = random_array(np.random.default_rng(length), (40, length)) * 10
    x[0, -1], x[1, 0], x[2, -1], x[3] = np.nan, -np.inf, np.inf, -np.inf
    assert_same(natively("Softmax", logits=x), tf.nn.softmax(x), 1e-5)
    assert_same(natively("LogSoftmax", logits=x), tf.nn.log_softmax(x), 1e-5)

    def standardize(x):
        mean, variance = tf.nn.moments(x, -1, keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + 1e-5) * normal(length)

    assert Program(standardize, x).check(x + 30)


def elu(x):
    return np.where(x < 0, np.expm1(x), x)


FUNCTIONS = {
    "Exp": np.exp,
    "Log": np.log,
    "Log1p": np.log1p,
    "Sqrt": np.sqrt,
    "Rsqrt": lambda x: 1 / np.sqrt(x),
    "Sin": np.sin,
    "Cos": np.cos,
    "Tanh": np.tanh,
    "Expm1": np.expm1,
    "Sign": np.sign,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Sigmoid": special.expit,
    "Erf": special.erf,
    "Erfc": special.erfc,
    "Elu": elu,
    "Selu": lambda x: 1.0507009873554805 * elu(x) * np.where(x < 0, 1.6732632423543772, 1),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Softsign": lambda x: x / (1 + np.abs(x)),
}


@pytest.mark.parametrize("op", FUNCTIONS)
def test_accuracy_and_special_values(op):
    """Subnormal results may be zero, as they are in TensorFlow."""
    rng = np.random.default_rng(0)
    anywhere = rng.integers(0, 0x7F800000, 100_000, np.uint32).view(np.float32)
    nearby = rng.random(100_000) * rng.choice([1, 4, 12, 110, 7000], 100_000)
    edges = [0, 1, np.inf, np.nan, 1e-45, 3.4028235e38, 88.72, 88.73, *np.arange(4000) * np.pi / 2]
    x = np.concatenate([anywhere, nearby, edges], dtype=np.float32)
    x = np.concatenate([x, -x])
    got = natively(op, **{"features" if op in ("Elu", "Selu") or "Soft" in op else "x": x})
    with np.errstate(all="ignore"):
        exact = FUNCTIONS[op](x.astype(np.float64))
        want = exact.astype(np.float32)
    is_special = ~np.isfinite(want) | (exact == 0)
    np.testing.assert_array_equal(got[is_special], want[is_special])
    np.testing.assert_array_equal(np.signbit(got[exact == 0]), np.signbit(want[exact == 0]))
    error = np.abs(got[~is_special] - exact[~is_special])
    ulps = np.where(error < 1.2e-38, 0, error / np.ldexp(1.0, np.frexp(exact[~is_special])[1] - 24))
    bound = 8 if op.startswith("Erf") else 4
    assert ulps.max() <= bound, f"{ulps.max()} ULP at {x[~is_special][ulps.argmax()]}"


def assert_within(ulps, got, want):
    """NumPy's functions are themselves within about one."""
    np.testing.assert_allclose(got, want, ulps * np.finfo(got.dtype).eps, np.finfo(got.dtype).tiny)
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@pytest.mark.parametrize(
    "op", ["Sign", "Exp", "Expm1", "Log", "Log1p", "Sin", "Cos", "Tanh", "Atan", "Atanh"]
)
def test_accuracy_in_float64(op):
    rng = np.random.default_rng(0)
    anywhere = rng.integers(0, 0x7FF << 52, 30_000).view(np.float64)
    nearby = rng.random(50_000) * rng.choice([1e-3, 1, 4, 40, 750], 50_000)
    turns = rng.integers(1 << 20, size=10_000) * (np.pi / 2)
    x = np.concatenate([anywhere, nearby, turns, [0, 1, np.inf, np.nan, 5e-324, 709.78, 709.79]])
    x = np.concatenate([x, -x])
    with np.errstate(all="ignore"):
        assert_within(1 if op in ("Exp", "Log") else 3, natively(op, x=x), FUNCTIONS[op](x))


@pytest.mark.parametrize(("op", "exact"), [("Erf", math.erf), ("Erfc", math.erfc)])
def test_error_functions_in_float64(op, exact):
    x = np.random.default_rng(0).uniform(-1, 1, 30_000) * np.repeat([1e-3, 2, 30], 10_000)
    x = np.concatenate([x, [np.nan, 1, -1, 0, -0.0, np.inf, -np.inf, 1e300]])
    got = natively(op, x=x)
    want = np.array(list(map(exact, x)))  # SciPy's erfc rounds the square
    assert_within(8, got, want)
    np.testing.assert_array_equal(got[-5:], want[-5:])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_angles_in_every_quadrant(dtype):
    sizes = [0, 1, np.inf, np.nan, np.finfo(dtype).max, np.finfo(dtype).max * 0.7, 1e-30]
    x = np.concatenate([sizes, np.random.default_rng(0).lognormal(size=100)], dtype=dtype)
    x = np.concatenate([x, -x])
    for y, other in (x[:, None], x), (x, x[9]), (x[9], x):
        want = np.arctan2(y, other, dtype=np.float64).astype(dtype)
        assert_within(3, natively("Atan2", y=y, x=other), want)


@pytest.mark.skipif("TENSORLET_ISA" in os.environ, reason="the instruction set is already chosen")
@pytest.mark.parametrize("isa", [isa for isa in vector.AVAILABLE if isa != vector.CHOSEN])
def test_other_instruction_sets(isa, pytestconfig):
    others = ["array_kernels", "pooling", "quantization", "shortcuts", "wide_kernels"]
    files = [__file__, "tests/compiler/test_skipping_zeros.py"]
    files += [f"tests/ops/test_{name}.py" for name in others]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", *files],
        cwd=pytestconfig.rootpath,
        env=os.environ | {"TENSORLET_ISA": isa},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
