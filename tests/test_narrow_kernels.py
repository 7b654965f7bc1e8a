"""The products in integers, on odd shapes. Without TensorFlow, this runs under emulation too."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import tensorlet as tl
from tensorlet._ext import cpu, vector
from tensorlet._ext.vector import convolution, narrow, narrow_weights, products
from tensorlet._ext.vector.byte_products import ByteDense, BytePack
from tensorlet._ext.vector.quantized import QuantizedDense, QuantizedPack
from tensorlet._ext.vector.wide_products import WideProduct
from tensorlet.core.errors import OpError
from tensorlet.engine.eager import execute
from tensorlet.ops.layers.windows import Window
from tensorlet.ops.registry import Op

WIDTHS = [1, 2, 3, 5, 8, 15, 16, 17, 33, 48, 49, 64, 65, 130]
DEPTHS = [*WIDTHS, 383, 384, 385, 1000, 1537, 3100]
BOUNDS = {"bfloat16": 3e-3, "int8": 4e-2 if cpu.has_dot_products(vector.CHOSEN) else 7e-2}
seeds = st.integers(0, 2**32 - 1)
precisions = pytest.mark.parametrize("precision", BOUNDS)


def run(kernel, *inputs, dtype="float32"):
    """Raises OpError if the kernel declines."""

    def declined(*_):
        raise ValueError("declined")

    declared = ", ".join(f"x{index}: {x.dtype}" for index, x in enumerate(inputs))
    op = Op(f"Tested({declared}) -> y: {dtype}", declined, native=lambda: kernel)
    return execute(op, inputs, {})[0]


def finishing(kernel, terms=(False,) * 4, low=-np.inf):
    return kernel.finishing(*terms, low, np.inf, None)


def dense(x, weights, precision, transposed=False, terms=(), low=-np.inf):
    weights = np.ascontiguousarray(weights.T) if transposed else weights
    packed = run(narrow_weights.NarrowPack(1, transposed, precision), weights)
    kernel = finishing(products.Dense(1, 1, transposed, 2, 2), [bool(terms)] * 4, low)
    return run(kernel, x, weights, packed, *terms)


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def assert_near(got, want, size, precision):
    """`size` is that of a typical result."""
    assert got.shape == want.shape
    assert np.all(np.abs(got - want) <= 3 * BOUNDS[precision] * size)
    assert np.linalg.norm(got - want) <= BOUNDS[precision] * np.linalg.norm(size + 0 * want)


def typical(x, weights):
    return np.outer(np.linalg.norm(x, axis=1), np.abs(weights).max(0) + np.abs(weights).mean()) / 3


@precisions
@given(seed=seeds, transposed=st.booleans())
def test_dense_layers(precision, seed, transposed):
    rng = np.random.default_rng(seed)
    for rows in rng.choice([1, 2, 3, 4, 5, 6, 7, 9, 13, 50, 250], 3):
        depth, columns = rng.choice(DEPTHS), rng.choice(WIDTHS)
        x, weights = normal(rng, rows, depth) + int(rng.integers(2)), normal(rng, depth, columns)
        x *= np.float32(10.0 ** rng.integers(-6, 6, (rows, 1)))
        want = np.float64(x) @ weights
        assert_near(dense(x, weights, precision, transposed), want, typical(x, weights), precision)


@precisions
@pytest.mark.parametrize("depth", [20, 3100])
def test_the_epilogue_is_in_float32(precision, depth):
    rng = np.random.default_rng(depth)
    x, weights = normal(rng, 9, depth), normal(rng, depth, 70)
    offset, scale, shift, residual = terms = (*normal(rng, 3, 70), normal(rng, 9, 70))
    want = np.maximum((dense(x, weights, precision) + offset) * scale + shift + residual, 0)
    got = dense(x, weights, precision, terms=terms, low=0)
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-4)


@precisions
@pytest.mark.parametrize("depth", [1, 4, 1536, 40_000])
@pytest.mark.parametrize("size", [1, -1, 1e-25, 1e14])
def test_sums_of_equal_terms_do_not_overflow(precision, depth, size):
    x, weights = np.full((5, depth), size, np.float32), np.full((depth, 20), -3, np.float32)
    np.testing.assert_allclose(dense(x, weights, precision), -3 * size * depth, BOUNDS[precision])


@pytest.mark.parametrize("depth", [5, 100, 1001])
def test_a_lone_row_has_more_than_eight_bits(depth):
    rng = np.random.default_rng(depth)
    x, signs = normal(rng, 1, depth), np.sign(normal(rng, depth, 70))
    np.testing.assert_allclose(dense(x, signs, "int8"), x @ signs, atol=5e-4 * depth**0.5)


def test_the_rounding_errors_of_a_column_cancel():
    """With each weight at its nearest, this error would be 0.14 in the mean."""
    weights = normal(np.random.default_rng(0), 384, 200)
    errors = dense(np.ones((5, 384), np.float32), weights, "int8") - weights.sum(0)
    assert np.sqrt(np.mean(errors**2)) < 0.09


@precisions
def test_inputs_in_different_units(precision):
    rng = np.random.default_rng(0)
    x, weights, units = normal(rng, 9, 200), normal(rng, 200, 50), 10.0 ** rng.integers(-6, 7, 200)
    got = dense(np.float32(x * units), np.float32(weights / units[:, None]), precision)
    assert_near(got, x @ weights, typical(x, weights), precision)


@precisions
def test_zeros_stay_and_nan_fills_only_its_row(precision):
    rng = np.random.default_rng(0)
    x, weights = normal(rng, 7, 2000), normal(rng, 2000, 50)
    x[1], x[3, 1999], x[4, 0], weights[:, 7], weights[0] = 0, np.nan, np.nan, 0, 0
    got = dense(x, weights, precision)
    np.testing.assert_array_equal(np.isnan(got), np.isnan(x @ weights))
    np.testing.assert_array_equal(got == 0, x @ weights == 0)


@precisions
@pytest.mark.parametrize("value", [np.inf, -1e30])
def test_what_integers_cannot_hold(precision, value):
    ones, spoilt = np.ones((2, 40, 40), np.float32)
    spoilt[3, 39] = value
    with pytest.raises(OpError, match="declined"):
        dense(spoilt, ones, precision)
    spoilt[3, 39] *= np.inf
    np.testing.assert_array_equal(dense(ones, spoilt, precision), ones @ spoilt)


def convolved(images, filters, stride, dilation, margins):
    padded = np.pad(np.float64(images), [(0, 0), *margins, (0, 0)])
    reach = (np.array(filters.shape[:2]) - 1) * dilation + 1
    windows = sliding_window_view(padded, reach, (1, 2))
    windows = windows[:, ::stride, ::stride, :, ::dilation, ::dilation]
    groups = images.shape[3] // filters.shape[2]
    parts = zip(np.split(windows, groups, 3), np.split(filters, groups, 3), strict=True)
    return np.concatenate([np.tensordot(x, w, ((4, 5, 3), (0, 1, 2))) for x, w in parts], 3)


@precisions
@given(seed=seeds, groups=st.sampled_from([1, 1, 1, 2, 3]), is_pointwise=st.booleans())
def test_convolutions(precision, seed, groups, is_pointwise):
    rng = np.random.default_rng(seed)
    taps, margins = rng.choice([1, 2, 3, 3, 9], 2), rng.integers(0, 3, (2, 2))
    stride, dilation = rng.integers(1, 3, 2).tolist()
    if is_pointwise:
        taps, margins, stride = np.ones(2, int), 0 * margins, 1
    depth, columns = rng.choice([*WIDTHS[1:], 400]), rng.choice(WIDTHS)
    sizes = (taps - 1) * dilation + rng.integers(1, 9, 2)
    brightness = np.float32([1, 1e4, 1e-4]).reshape(3, 1, 1, 1)
    images = np.maximum(normal(rng, 3, *sizes, groups * depth), -0.5) * brightness
    filters = normal(rng, *taps, depth, groups * columns)
    padding = [0, 0, *margins.ravel().tolist(), 0, 0]
    window = Window(2, [1, stride, stride, 1], "EXPLICIT", padding, "NHWC", [1, *[dilation] * 2, 1])
    packed = run(narrow_weights.NarrowPack(1, False, precision, True), filters)
    got = run(finishing(convolution.Convolution(window)), images, filters, packed)
    want = convolved(images, filters, stride, dilation, margins)
    assert_near(got, want, brightness * np.sqrt(filters[..., 0].size), precision)


@given(seeds)
def test_transposed_convolutions(seed):
    rng = np.random.default_rng(seed)
    taps, stride = rng.integers(1, 5, 2), int(rng.integers(1, 4))
    depth, columns = rng.choice([*WIDTHS, 400], 2)
    images, filters = normal(rng, 2, 3, 5, depth), normal(rng, *taps, columns, depth)
    kernel = finishing(convolution.TransposedConvolution(Window(2, [1, stride, stride, 1], "SAME")))
    sizes = np.int32([2, 3 * stride, 5 * stride, columns])
    got, want = (
        run(kernel, images, filters, run(packer, filters), sizes)
        for packer in (narrow_weights.NarrowPack(1, True, "bfloat16"), products.Pack(1, True))
    )
    assert_near(got, want, np.sqrt(taps.prod() * depth), "bfloat16")


@precisions
@given(seed=seeds, is_tied=st.booleans())
def test_lookups(precision, seed, is_tied):
    rng = np.random.default_rng(seed)
    table = normal(rng, rng.choice(WIDTHS), rng.choice(DEPTHS))
    indices = rng.integers(len(table), size=rng.integers(4, size=rng.integers(3)))
    tied = narrow_weights.NarrowPack(1, True, precision)
    packed = run(tied if is_tied else narrow_weights.TablePack(precision), table)
    got = run(narrow_weights.Lookup(is_tied), np.asarray(indices), table, packed)
    assert_near(got, table[indices], 1, precision)
    for index in (-1, len(table)):
        with pytest.raises(OpError, match="declined"):
            run(narrow_weights.Lookup(is_tied), np.int32([0, index]), table, packed)


@given(seeds, st.booleans(), st.booleans())
def test_quantized_weights_stay_bytes_if_that_is_exact(seed, transposed, is_spoilt):
    rng = np.random.default_rng(seed)
    rows, depth, columns = rng.choice([1, 2, 5, 17, 250]), rng.choice(DEPTHS), rng.choice(WIDTHS)
    scales = normal(rng, depth // 32 + 1, columns).repeat(32, 0)[:depth]
    weights = scales * rng.integers(-128, 128, scales.shape, np.int8)
    weights[-1, -1] += is_spoilt * scales[-1, -1] / 100
    x, operands = normal(rng, rows, depth), (weights, scales)
    operands = [np.ascontiguousarray(each.T if transposed else each) for each in operands]
    packed = run(QuantizedPack(1, transposed), *operands)
    assert (packed.size == run(products.Pack(1, transposed), operands[0]).size) == is_spoilt
    got = run(finishing(QuantizedDense(1, 1, transposed, 2, 2)), x, operands[0], packed)
    assert np.all(np.abs(got - np.float64(x) @ weights) <= 1e-5 * (np.abs(x) @ np.abs(weights)))


def attended(queries, keys, values, bias):
    with np.errstate(invalid="ignore"):
        return scipy.special.softmax(np.float64(queries) @ keys.mT / 8 + bias, -1) @ values


def rounded_attention():
    def attend(queries, keys, values, bias):
        return tl.nn.softmax(queries @ keys.mT / 8 + bias) @ values

    return tl.Runtime(3, precision="bfloat16").function(attend)


@given(seeds)
def test_attention(seed):
    rng = np.random.default_rng(seed)
    sides = [16, 17, 33, 48, 49, 65, 130]
    rows, (length, depth, width) = rng.choice([96, 97, 150]), rng.choice(sides, 3)
    length += 1500 * (rng.random() < 0.2)
    queries, keys = normal(rng, 2, rows, depth), normal(rng, 2, length, depth)
    values = normal(rng, 2, length, width) * np.float32([1e-6, 1e6]).reshape(2, 1, 1)
    bias = normal(rng, *np.where(rng.random(2) < 0.5, (2, rows), 1), length)
    got, want = (f(queries, keys, values, bias) for f in (rounded_attention(), attended))
    errors = np.linalg.norm(got - want, axis=(1, 2)) / np.linalg.norm(want, axis=(1, 2))
    assert errors.max() < (8e-3 if cpu.has_bfloat_dots(vector.CHOSEN) else 2e-3)
    if min(length, depth, width) >= 48 and "bfloat16" in narrow.PRECISIONS:
        assert errors.min() > 1e-5


@pytest.mark.parametrize("operand", range(3))
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_attention_with_outliers_in_a_masked_row(operand, value):
    *operands, bias = *normal(np.random.default_rng(0), 3, 2, 100, 64), np.zeros(100, np.float32)
    operands[operand][1, 7, 3], bias[7] = value, -np.inf
    got = rounded_attention()(*operands, bias)
    np.testing.assert_allclose(got, attended(*operands, bias), atol=2e-2)


@precisions
def test_gelu_after_a_narrow_product_is_near_enough(precision):
    weights = tl.Variable(np.eye(256, dtype=np.float32))
    layer = tl.Runtime(precision=precision).function(lambda x, bias: tl.nn.gelu(x @ weights + bias))
    bias = np.float32([*np.linspace(-6, 6, 250), 1e-20, -1e20, 1e20, -np.inf, np.inf, np.nan])
    with np.errstate(invalid="ignore"):
        want = bias * scipy.special.ndtr(bias)
    got = layer(np.zeros((1, 256), np.float32), bias)[0]
    np.testing.assert_allclose(got, want, 1e-6, 2.2e-4)


def integers(rng, dtype, *shape):
    """Often the largest that there are."""
    limits = np.iinfo(dtype)
    values = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return np.where(rng.random(shape) < 0.5, values, dtype(limits.min or limits.max))


@given(seeds, *[st.sampled_from([np.int8, np.uint8])] * 2, st.booleans())
def test_products_of_bytes_are_exact(seed, left, right, transposed):
    rng = np.random.default_rng(seed)
    rows, depth, columns = rng.choice(WIDTHS), rng.choice(DEPTHS), rng.choice(WIDTHS)
    x, weights = integers(rng, left, 2, rows, depth), integers(rng, right, depth, columns)
    want = np.int32(np.float64(x) @ weights)
    weights = np.ascontiguousarray(weights.T) if transposed else weights
    packed = run(BytePack(transposed), weights)
    got = run(ByteDense(transposed), x, weights, packed, dtype="int32")
    np.testing.assert_array_equal(got, want, strict=True)


@given(seeds, st.sampled_from([np.int32, np.int64]), st.booleans(), st.booleans())
def test_products_of_wide_integers_wrap_around(seed, dtype, flips_x, flips_y):
    rng = np.random.default_rng(seed)
    rows, depth, columns = *rng.choice(WIDTHS, 2), rng.choice(WIDTHS[3:])
    x = integers(rng, dtype, *[2, 3] * rng.integers(2), rows, depth)
    y = integers(rng, dtype, *[2, 3] * rng.integers(2), depth, columns)
    operands = map(np.ascontiguousarray, (x.mT if flips_x else x, y.mT if flips_y else y))
    got = run(WideProduct(flips_x, flips_y), *operands, dtype=x.dtype)
    np.testing.assert_array_equal(got, x @ y, strict=True)


WAYS = [
    (isa, dots)
    for isa in vector.AVAILABLE
    for dots in range(1 + cpu.has_dot_products(isa))
    if (isa, dots) != (vector.CHOSEN, cpu.has_dot_products(isa))
]


@pytest.mark.skipif("TENSORLET_ISA" in os.environ, reason="the instruction set is already chosen")
@pytest.mark.parametrize(("isa", "dots"), WAYS)
def test_other_instructions(isa, dots, pytestconfig):
    child = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", __file__],
        cwd=pytestconfig.rootpath,
        env=os.environ | {"TENSORLET_ISA": isa, "TENSORLET_DOT_PRODUCTS": str(dots)},
        capture_output=True,
        text=True,
    )
    assert child.returncode == 0, child.stdout + child.stderr
