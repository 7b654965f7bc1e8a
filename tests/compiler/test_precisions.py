"""Which layers a lower precision reaches, and the kernels of models that are already narrow."""

import numpy as np
import pytest
import tensorflow as tf
from programs import Program, normal, observed

import tensorlet as tl

BOUNDS = {"bfloat16": 2e-3, "int8": 3e-2}
precisions = pytest.mark.parametrize("precision", BOUNDS)


def weights(*shape):
    return normal(*shape) / np.float32(np.prod(shape[:-1]) ** 0.5)


def error(got, want):
    return np.linalg.norm(np.float32(got) - np.float32(want)) / np.linalg.norm(np.float32(want))


@pytest.fixture
def saved(tmp_path):
    """Makes a model of a function of one input and some variables."""

    def save(body, x, *arrays):
        root = tf.Module()
        root.w = [tf.Variable(array) for array in arrays]
        spec = tf.TensorSpec([None, *x.shape[1:]], x.dtype)
        root.f = tf.function(lambda x: body(x, *root.w), [spec], autograph=False)
        tf.saved_model.save(root, tmp_path)
        return lambda precision: tl.Runtime(3, precision=precision).load(tmp_path)

    return save


def tied(ids, table):
    return tf.matmul(tf.gather(table, ids), table, transpose_b=True)


def transposed(x, w):
    return tf.nn.conv2d_transpose(x, w, [tf.shape(x)[0], 10, 12, 70], 2)


IMAGES, IDS = normal(2, 5, 6, 64), np.int32([[0, 3999, 7], [7, 1, 2]])
LAYERS = {
    "dense": (lambda x, w: tf.nn.gelu(x @ w + 1), normal(7, 300), weights(300, 250)),
    "one row": (lambda x, w: tf.matmul(x, w, transpose_b=True), normal(1, 300), weights(250, 300)),
    "heads": (lambda x, w: tf.einsum("abc,cde->abde", x, w), IMAGES[0], weights(64, 40, 30)),
    "merge": (lambda x, w: tf.einsum("abcd,cde->abe", x, w), IMAGES, weights(6, 64, 200)),
    "pointwise": (lambda x, w: tf.nn.conv2d(x, w, 1, "SAME"), IMAGES, weights(1, 1, 64, 300)),
    "window": (lambda x, w: tf.nn.conv2d(x, w, 2, "SAME") + 1, IMAGES, weights(3, 3, 64, 40)),
    "transposed": (transposed, IMAGES, weights(3, 3, 70, 64)),
    "embedding": (lambda ids, table: tf.gather(table, ids), IDS, normal(4000, 70)),
    "tied": (tied, IDS, normal(4000, 70)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers_are_rounded_and_their_variables_are_not(saved, name):
    body, x, w = LAYERS[name]
    load = saved(body, x, w)
    assert error(load("float32").f(x), body(x, w)) < 1e-5
    for precision, bound in BOUNDS.items():
        model = load(precision)
        got, steps = observed(model.f, x)
        assert got.dtype == np.float32
        assert 1e-5 < error(got, body(x, w)) < bound
        assert not any(step.endswith("*") for step in steps)
        np.testing.assert_array_equal(model.w[0].numpy(), w)
        model.w[0].assign(w[::-1])
        assert error(model.f(x), body(x, w[::-1])) < bound


@precisions
def test_small_layers_and_products_of_inputs_stay_exact(saved, precision):
    x, w = normal(300, 300), weights(300, 20)
    load = saved(lambda x, w: x @ x @ w, x, w)
    np.testing.assert_array_equal(load(precision).f(x), load("float32").f(x))


@pytest.mark.parametrize("name", ["dense", "pointwise", "window"])
def test_nan_and_infinity_propagate(saved, name):
    body, x, w = LAYERS[name]
    load = saved(body, x, w)
    for value in (np.nan, np.inf):
        x = x.copy()
        x.flat[-1] = value
        for precision in BOUNDS:
            np.testing.assert_allclose(load(precision).f(x), load("float32").f(x), atol=0.2)


def test_an_index_beyond_a_narrow_table_is_refused(saved):
    model = saved(*LAYERS["embedding"])("int8")
    with pytest.raises(tl.errors.InvalidArgumentError, match="4000"):
        model.f(IDS + 1)


def test_gradients_are_taken_in_float32(saved):
    body, x, w = LAYERS["dense"]
    load = saved(body, x, w)
    models = load("int8"), load("float32")
    got, want = (tl.grad(lambda x, model=model: model.f(x).sum())(x) for model in models)
    np.testing.assert_array_equal(got, want)


def test_a_traced_function_of_a_runtime():
    x, w = normal(7, 300), weights(300, 300)
    inner = tl.function(lambda x: x @ w)

    @tl.Runtime(precision="int8").function(input_signature=[tl.TensorSpec([None, 300])])
    def outer(x):
        return tl.cond(np.sum(x * x) > 0, lambda: inner(x), lambda: x)

    assert 1e-3 < error(outer(x), x @ w) < BOUNDS["int8"]
    assert 1e-3 < error(tl.function(lambda x: outer(x) + 0)(x), x @ w) < BOUNDS["int8"]
    assert error(inner(x), x @ w) < 1e-5
    with pytest.raises(tl.errors.ResourceExhaustedError):
        tl.Runtime(memory_limit=1000).function(lambda x: x @ w)(x)


@pytest.mark.parametrize("taps", [(3, 3), (1, 5), (2, 3)])
def test_a_transposed_convolution_without_strides(taps):
    x, w = normal(2, 9, 7, 16), weights(*taps, 20, 16)
    program = Program(lambda x: tf.nn.conv2d_transpose(x, w, [2, 9, 7, 20], 1), x, is_static=True)
    assert "FusedConv2D" in program.check(x)
    assert program.check(x[:, 1:]) is None


@pytest.mark.parametrize("depth", [40, 1000])
def test_a_residual_is_overwritten_only_if_nothing_else_needs_it(depth):
    x, w = normal(2, 5, 5, depth), weights(1, 1, depth, depth)

    def blocks(x):
        first = tf.nn.conv2d(x, w, 1, "SAME") + x
        second = tf.nn.conv2d(first, w, 1, "SAME") + first
        return tf.nn.conv2d(tf.tanh(x), w, 1, "SAME") + second

    assert Program(blocks, x, is_static=True).check(x, tolerance=1e-4)


@pytest.mark.parametrize("half", [tf.bfloat16, tf.float16])
def test_products_of_halves(half):
    x = tf.cast(normal(9, 300), half).numpy()
    dense, selecting = (tf.Variable(tf.cast(w, half)) for w in (weights(300, 250), np.eye(300)))
    (got,) = Program(lambda x: x @ dense, x).plan(x)
    exact = np.float32(x) @ np.float32(dense.numpy())
    assert error(got, exact) < 2 * error(exact.astype(x.dtype), exact)
    x[:, 0] = 6e4
    np.testing.assert_array_equal(Program(lambda x: x @ selecting, x).plan(x)[0], x)


def in_groups(integers, scales):
    return tf.repeat(scales, 64, 0)[: integers.shape[0]] * (tf.cast(integers, tf.float32) - 3)


DEQUANTIZED = {
    "in groups": in_groups,
    "by column": lambda integers, scales: tf.cast(integers, tf.float32) / (1 / scales[0]),
    "whole": lambda integers, scales: tf.cast(integers, tf.float32) * scales[0, 0],
    "too fine": lambda integers, scales: (tf.cast(integers, tf.float32) + 0.5) * scales[0],
    "too wide": lambda integers, scales: (tf.cast(integers, tf.float32) - 99) * scales[0],
    "infinite": lambda integers, scales: tf.cast(integers, tf.float32) / (scales[0] * 0),
}


@pytest.mark.parametrize("name", DEQUANTIZED)
@pytest.mark.parametrize("shape", [(700, 100), (129, 530), (8200, 8)])
def test_quantized_weights_give_float32s_results(name, shape):
    dequantize = DEQUANTIZED[name]
    integers = tf.Variable(np.random.default_rng(0).integers(-100, 100, shape, np.int8))
    scales = tf.Variable(normal(shape[0] // 64 + 1, shape[1]) / 1000)
    program = Program(lambda x: tf.nn.relu(x @ dequantize(integers, scales) + 1), normal(1, 1))
    for rows in (1, 3, 17, 300):
        assert program.check(normal(rows, shape[0]), tolerance=1e-4)[-1] == "FusedMatMul"
    program.assign(integers, integers[::-1])
    assert "ScaledPacking" in program.check(normal(2, shape[0]), tolerance=1e-4)


@pytest.mark.parametrize("shape", [(20, 9), (3, 20, 9)])
@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_integer_products_are_native(dtype, shape):
    x, w = ((50 * normal(*each)).astype(dtype) for each in ((3, 5, 20), shape))
    output_type = tf.int32 if dtype == np.int8 else None
    program = Program(lambda x: tf.matmul(x, w, output_type=output_type), x)
    assert program.check(x)[-1] == "FusedMatMul"
    assert program.check(x[..., 1:]) is None


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("rows", range(6))
def test_few_rows_times_weights_that_change(rows, transposed):
    def layer(x, w, other):
        return tf.nn.relu(tf.matmul(x, w, transpose_b=transposed) * 2 + other)

    program = Program(layer, *[normal(1, 1)] * 3)
    for depth, columns in [(1, 1), (3, 70), (70, 3), (40, 1), (129, 333), (600, 1000)]:
        x, w = np.round(3 * normal(rows, depth)), np.round(3 * normal(depth, columns))
        steps = program.check(x, w.T if transposed else w, normal(rows, columns), tolerance=0)
        assert not rows or steps == ["FusedMatMul"]
