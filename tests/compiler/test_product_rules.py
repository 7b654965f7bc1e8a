"""Products become one step together with the ops around them, and near misses keep the answer."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from oracle import seeds
from programs import Program, check, normal, steady_steps

X, IMAGES = normal(6, 5), normal(2, 7, 6, 5)
W, BIAS, GAIN = normal(5, 6), normal(6), normal(6, seed=1)
FILTERS = normal(3, 2, 5, 6)

PRODUCTS = {
    "MatMul": (X, lambda x: x @ W),
    "BatchMatMulV2": (IMAGES, lambda x: tf.matmul(x, W.T, adjoint_b=True)),
    "Einsum": (IMAGES, lambda x: tf.einsum("abcd,cde->abe", x, normal(6, 5, 6))),
    "Conv2D": (IMAGES, lambda x: tf.nn.conv2d(x, FILTERS, 2, "SAME")),
    "Conv3D": (IMAGES[None], lambda x: tf.nn.conv3d(x, FILTERS[None], [1] * 5, "VALID")),
    "Conv2DBackpropInput": (
        IMAGES,
        lambda x: tf.nn.conv2d_transpose(x, normal(3, 3, 6, 5), [2, 14, 12, 6], 2),
    ),
    "DepthwiseConv2dNative": (
        normal(2, 7, 6, 3),
        lambda x: tf.nn.depthwise_conv2d(x, normal(3, 3, 3, 2), [1] * 4, "SAME"),
    ),
}

EPILOGUES = {
    "bias and relu": lambda y, _: tf.nn.relu(tf.nn.bias_add(y, BIAS)),
    "shifts and scales": lambda y, _: (BIAS + (y - BIAS) * GAIN) * 0.5 + 1,
    "residual": lambda y, other: tf.nn.relu6(other + (y * GAIN + BIAS)),
    "nested clamps": lambda y, _: tf.clip_by_value(tf.minimum(tf.nn.relu(y), 2.0), -1.0, 1.0),
    "disjoint clamps": lambda y, _: tf.maximum(tf.minimum(y, -1.0), 3.0),
    "swish": lambda y, other: tf.nn.silu(y + BIAS + other),
    "hard swish": lambda y, _: y * tf.nn.relu6(y + 3) / 6,
    "gelu": lambda y, _: tf.nn.gelu(y + BIAS),
    "approximate gelu": lambda y, _: tf.nn.gelu(y, approximate=True),
    "mish": lambda y, _: y * tf.tanh(tf.nn.softplus(y)),
    "one function after another": lambda y, _: 1 - tf.nn.relu(tf.sin(tf.nn.relu(y) - 1)) * 2,
}


@pytest.mark.parametrize("epilogue", EPILOGUES)
@pytest.mark.parametrize("op", PRODUCTS)
def test_an_epilogue_joins_its_product(op, epilogue):
    x, product = PRODUCTS[op]
    residual = normal(*product(tf.constant(x)).shape, seed=2)
    steps = steady_steps(lambda x, other: EPILOGUES[epilogue](product(x), other), x, residual)
    assert steps == ["FusedMatMul" if op in ("BatchMatMulV2", "Einsum") else f"Fused{op}"]


NEAR_MISSES = {
    "bias for each row": lambda y: y + normal(6, 1),
    "bias for each element": lambda y: y + normal(6, 6),
    "bias that adds axes": lambda y: tf.nn.relu(y * GAIN + BIAS[None, None]),
    "bias of one element": lambda y: y * normal(1, 1, 1) - normal(1),
    "subtracted product": lambda y: BIAS - y,
    "divided product": lambda y: GAIN / y,
    "bias after a clamp": lambda y: (tf.nn.relu(y) + BIAS) * GAIN,
    "scale after a residual": lambda y: (y + tf.reverse(y, [0])) * GAIN,
    "bias after a residual": lambda y: y + tf.reverse(y, [0]) + BIAS,
    "two biases": lambda y: y + BIAS - GAIN,
    "added to itself": lambda y: y + y,
    "shared product": lambda y: [y, y + BIAS, tf.nn.relu(y)],
    "shared sum": lambda y: [biased := y + BIAS, tf.nn.relu(biased), biased * GAIN],
    "shared gate": lambda y: [gate := tf.sigmoid(y), gate * y],
    "shared source of a gate": lambda y: [y, tf.sigmoid(y) * y],
    "gate from another product": lambda y: tf.sigmoid(y @ normal(6, 6)) * y,
    "bias after an activation": lambda y: tf.nn.relu(tf.tanh(y) + BIAS) * GAIN,
    "residual after an activation": lambda y: tf.tanh(y) + tf.reverse(y, [0]),
    "activation that adds an axis": lambda y: tf.tanh(y) * normal(1, 1, 1),
    "long activation": lambda y: functools.reduce(lambda z, k: tf.sin(z) + k, range(30), y),
    "long gate": lambda y: functools.reduce(lambda z, k: tf.sin(z) + k, range(30), y) * y,
    "bounds for each column": lambda y: tf.maximum(y, BIAS),
    "crossed bounds": lambda y: tf.raw_ops.ClipByValue(t=y, clip_value_min=1, clip_value_max=0),
    "bound that adds an axis": lambda y: tf.minimum(y, np.ones((1, 1, 1), np.float32)),
    "reshaped across columns": lambda y: tf.reshape(y, [-1, 3]) + normal(3),
    "reshaped across rows": lambda y: tf.reshape(y, [-1, 2, 6]) + normal(2, 6),
    "channels first": lambda y: tf.nn.bias_add(tf.reshape(y, [1, 6, 1, 6]), BIAS, "NCHW"),
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_misses(name):
    assert check(lambda x: NEAR_MISSES[name](x @ W), X)


@pytest.mark.parametrize("shape", [(6,), (6, 1), (), (3, 6, 6), (1, 6, 6), (4, 6)])
def test_a_residual_that_broadcasts_or_does_not_fit(shape):
    check(lambda x, other: tf.nn.relu(x @ W + BIAS + other), X, normal(*shape))


def test_an_activation_follows_a_residual_that_broadcasts():
    assert check(lambda x, other: tf.nn.silu(x @ W + other), X, normal(3, 1, 6))


@pytest.mark.parametrize("rows", [1, 7, 300])
@pytest.mark.parametrize(("depth", "columns"), [(9, 3), (40, 64), (800, 150), (20, 1100)])
def test_an_activation_meets_each_result_once(rows, depth, columns):
    weights = normal(depth, columns) / depth
    assert steady_steps(lambda x: 3 - tf.exp(x @ weights), normal(rows, depth)) == ["FusedMatMul"]


@pytest.mark.parametrize(
    "layer",
    [
        lambda x: tf.nn.conv2d(x, normal(3, 3, 18, 21) / 12, 1, "SAME"),
        lambda x: tf.nn.conv2d(x, normal(2, 2, 6, 21), 1, "SAME"),
        lambda x: tf.nn.depthwise_conv2d(x, normal(3, 3, 18, 1), [1] * 4, "SAME"),
        lambda x: tf.einsum("abcd,abed->abce", x, x),
        lambda x: tf.nn.batch_normalization(x, *tf.nn.moments(x, -1, keepdims=True), 1, 2, 0.1),
    ],
)
def test_every_kind_of_product_applies_an_activation(layer):
    assert len(steady_steps(lambda x: 3 - tf.sin(layer(x)), normal(2, 11, 9, 18))) == 1


def test_a_single_column_is_broadcast_by_its_bias():
    assert check(lambda x: tf.nn.relu(x @ normal(5, 1) + BIAS), X)
    assert check(lambda x, w: x @ w * GAIN, X, normal(5, 1))


def test_clamps_keep_nan():
    x = np.where(X > 1, np.float32("nan"), X)
    assert steady_steps(lambda x: tf.nn.relu6(x @ W), x) == ["FusedMatMul"]


def test_empty_and_mismatched_operands():
    program = Program(lambda x, w: tf.nn.relu(x @ w + BIAS), X, W)
    assert program.check(X[:0], W)
    assert program.check(X[:, :0], W[:0])
    assert program.check(X, W[:4]) is None
    assert program.check(X, W[:, :4]) is None


def test_a_bias_and_an_activation_move_ahead_of_a_reshape():
    def heads(x):
        return tf.nn.gelu(tf.reshape(x @ W, [-1, 2, 3]) + normal(2, 3))

    assert steady_steps(heads, X) == ["FusedMatMul", "Reshape"]


def test_a_tensordot_over_the_last_axis_is_one_product():
    program = Program(lambda x: tf.nn.gelu(tf.tensordot(x, W, 1) + BIAS), IMAGES, sizes=[5])
    program.check(IMAGES)
    assert sorted(program.check(IMAGES)) == ["FusedMatMul", "Measure", "Reshape", "Reshape"]
    assert program.check(IMAGES[:0])


@pytest.mark.parametrize("axes", [[[1], [0]], [[3], [1]], [[2, 3], [0, 1]], [[3, 0], [0, 1]]])
@pytest.mark.parametrize("rank", [2, 3])
def test_other_tensordots(axes, rank):
    assert check(lambda x: tf.tensordot(x, normal(*[3] * rank), axes), normal(3, 3, 3, 3))


@pytest.mark.parametrize(
    ("margins", "padding", "is_absorbed"),
    [
        ([[0, 0], [1, 2], [4, 0], [0, 0]], "VALID", True),
        ([[0, 0], [1, 2], [4, 0], [0, 0]], "SAME", False),
        ([[1, 0], [1, 1], [1, 1], [0, 0]], "VALID", False),
    ],
)
@pytest.mark.parametrize("convolve", [tf.nn.conv2d, tf.nn.depthwise_conv2d])
def test_padding_joins_a_convolution(convolve, margins, padding, is_absorbed):
    def padded(x):
        return convolve(tf.pad(x, margins), FILTERS, [1, 2, 2, 1], padding)

    assert (len(steady_steps(padded, IMAGES)) == 1) == is_absorbed


def test_packed_and_folded_variables_follow_assignments():
    filters, mean = tf.Variable(FILTERS), tf.Variable(BIAS)

    def layer(x):
        y = tf.nn.conv2d(x, filters, 1, "SAME")
        return tf.compat.v1.nn.fused_batch_norm(y, GAIN, BIAS, mean, GAIN**2, is_training=False)[0]

    program = Program(layer, IMAGES)
    for variable in (filters, mean, filters):
        program.assign(variable, 1 - variable.numpy())
        assert len(program.check(IMAGES)) > 1
        assert program.check(IMAGES) == ["FusedConv2D"]


def test_variables_may_change_shape():
    weights, bias = (
        tf.Variable(W, shape=[None, None]),
        tf.Variable(BIAS, shape=tf.TensorShape(None)),
    )
    program = Program(lambda x: tf.nn.relu(x @ weights + bias), X)
    assert program.check(X)
    for variable, shape in [(bias, (6, 1)), (weights, (5, 40)), (bias, (2, 1, 40)), (bias, (7,))]:
        program.assign(variable, normal(*shape))
        assert bool(program.check(X)) == (shape != (7,))


def test_an_embedding_is_read_without_its_variable():
    table = tf.Variable(W)
    program = Program(lambda ids: tf.gather(table, ids), np.int32([4, 0]))
    program.check(np.int32([4, 0]))
    program.assign(table, -W)
    program.check(np.int32([4, 0]))
    assert program.check(np.int32([1])) == ["GatherV2"]
    assert program.check(np.int32([5])) is None


def test_gates_are_cut_out_in_one_step():
    def cell(x):
        y = x @ W + BIAS
        return y[:, :2] * y[:, 2:-2] + y[:, 4:]

    assert steady_steps(cell, X) == ["FusedMatMul", "Split", "FusedElementwise"]


@pytest.mark.parametrize("bias", [BIAS, BIAS[None, None]])
@pytest.mark.parametrize(
    "index",
    [
        np.s_[:, 1:4],
        np.s_[:, 3:99],
        np.s_[:, :-3],
        np.s_[1:, 3:],
        np.s_[:, ::2],
        np.s_[:3],
        np.s_[..., 3:],
        np.s_[None, 3:],
        np.s_[:, 3],
        np.s_[:, 4:2],
    ],
)
def test_other_slices_of_a_product(index, bias):
    assert check(lambda x: [(y := x @ W + bias)[index], y[:, :3]], X)


def recurrence(project):
    def run(sequence, length):
        inputs = tf.TensorArray(tf.float32, tf.shape(sequence)[0]).unstack(sequence)

        def step(index, state):
            return index + 1, tf.tanh(project(inputs.read(index)) + state)

        anything = tf.TensorShape([]), tf.TensorShape(None)
        return tf.while_loop(lambda index, _: index < length, step, (0, 0.0), anything)[1]

    return run


@pytest.mark.parametrize("transposed", [False, True])
def test_a_recurrent_layer_projects_all_steps_at_once(transposed):
    layer = recurrence(lambda x: tf.matmul(x, W.T if transposed else W, False, transposed) + BIAS)
    steps = steady_steps(layer, normal(4, 3, 5), np.int32(4))
    assert sum("MatMul" in step for step in steps) == 1


@pytest.mark.parametrize(
    "project",
    [
        lambda x: tf.matmul(x, W, transpose_a=True),
        lambda x: tf.matmul(W.T, x),
        lambda x: x @ x,
        lambda x: tf.nn.relu(x @ W + BIAS) * GAIN,
    ],
)
@pytest.mark.parametrize("length", [0, 3])
def test_other_projections_in_a_loop(project, length):
    assert check(recurrence(project), normal(4, 5, 5), np.int32(length))


def bottleneck(x, taps, padding):
    def layer(x, *shape, padding="VALID"):
        return tf.nn.conv2d(x, normal(*shape) / 8, 1, padding) + normal(shape[-1])

    x = layer(x, 1, 1, 5, 20)
    inner = tf.nn.silu(layer(layer(x, 1, 1, 20, 16), *taps, 16, 17, padding=padding))
    return tf.nn.relu(layer(inner, 1, 1, 17, 20) + (x if padding == "SAME" else 1))


@pytest.mark.parametrize("size", [(8, 8), (7, 10)])
@pytest.mark.parametrize("taps", [(3, 3), (2, 4), (1, 1)])
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("other_stride", [[2, 3], 1])
def test_pixels_that_a_stride_drops_are_not_computed(size, taps, padding, other_stride):
    def body(x):
        y = bottleneck(x, taps, padding)
        first = tf.nn.conv2d(y, normal(1, 1, 20, 3), [2, 3], "SAME")
        return first, tf.nn.conv2d(y, normal(1, 1, 20, 4), other_stride, "VALID")

    steps = steady_steps(body, normal(2, *size, 5))
    assert steps.count("FusedConv2D") == 6
    assert ("StridedSlice" in steps) == (padding == "SAME" and other_stride != 1)


@pytest.mark.parametrize("weight", [1.0, np.inf, np.nan])
def test_zeros_in_a_row_still_meet_weights_that_are_not_finite(weight):
    row, weights = np.maximum(normal(1, 150), 0), normal(150, 70)
    weights[row.argmin(), 3] = weight
    assert check(lambda x: x @ weights, row)


@pytest.mark.parametrize("size", [(1, 6, 5), (1, 101, 67), (3, 45, 60)])
@pytest.mark.parametrize(
    ("taps", "stride", "padding"),
    [
        (3, 1, "SAME"),
        (3, 2, "SAME"),
        (5, 2, "VALID"),
        (2, 3, "SAME"),
        (3, 1, [[0, 0], [9, 8], [0, 1], [0, 0]]),
    ],
)
@pytest.mark.parametrize("activate", [tf.nn.relu6, tf.nn.silu])
def test_an_expansion_runs_with_its_depthwise_convolution(activate, size, taps, stride, padding):
    def body(x):
        x = activate(tf.nn.conv2d(x, normal(1, 1, 7, 70), 1, "SAME") * normal(70) + 0.5)
        strides, filters = [1, stride, stride, 1], normal(taps, taps, 70, 1)
        return activate(tf.nn.depthwise_conv2d(x, filters, strides, padding) + normal(70))

    assert steady_steps(body, normal(*size, 7)) == ["FusedExpansion"]


@given(seeds, st.booleans())
def test_a_bottleneck_is_one_step(seed, has_residual):
    rng = np.random.default_rng(seed)
    taps, strides = rng.choice([1, 2, 5], 2), 1 + rng.integers(2, size=2) * (not has_residual)
    depth, width = rng.choice([1, 3, 24]), rng.choice([17, 70, 130])
    padding = "SAME" if has_residual else rng.choice(["SAME", "VALID"])
    columns = depth if has_residual else rng.choice([1, 24, 128])

    def body(x):
        y = tf.nn.conv2d(x, normal(*taps, depth, width) / 5, int(strides[0]), padding)
        y = tf.nn.relu6(y * normal(width) + 0.5)
        y = tf.nn.depthwise_conv2d(y, normal(3, 3, width, 1), [1, *[strides[1]] * 2, 1], padding)
        y = tf.nn.conv2d(tf.nn.relu(y - 1), normal(1, 1, width, columns), 1, "SAME") + 1
        return tf.nn.silu(y + x if has_residual else y)

    program = Program(body, normal(1, 9, 9, depth), sizes=[depth])
    program.check(normal(1, 9, 9, depth), tolerance=1e-4)
    for size in [(2, 9, 11), (1, 150, 140), (3, 70, 90)]:
        assert program.check(normal(*size, depth), tolerance=1e-4) == ["FusedBottleneck"]


@pytest.mark.parametrize("grouped", range(2))
def test_a_bottleneck_with_groups(grouped):
    depths = [(4, 32), (8, 16)][grouped]

    def body(x):
        y = tf.nn.conv2d(x, normal(1, 1, depths[0], 32), 1, "SAME")
        y = tf.nn.depthwise_conv2d(y, normal(3, 3, 32, 1), [1] * 4, "SAME")
        return tf.nn.conv2d(y, normal(1, 1, depths[1], 6), 1, "SAME")

    assert check(body, normal(2, 9, 9, 8), tolerance=1e-4)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("rate", [2, 3])
@pytest.mark.parametrize("size", [(23,), (24,), (13, 18)])
def test_dilation_through_the_batch_is_one_convolution(size, rate, padding):
    x, filters = normal(2, *size, 5), normal(*(2, 4)[-len(size) :], 5, 7)

    def body(x):
        y = tf.nn.convolution(
            tf.ensure_shape(x, (None, *size, 5)), filters, padding=padding, dilations=rate
        )
        return tf.nn.relu(y * normal(7, seed=1) + normal(7))

    reshapes = {"EnsureShape", "ExpandDims", "Squeeze"}
    assert [step for step in steady_steps(body, x) if step not in reshapes] == ["FusedConv2D"]


@pytest.mark.parametrize("crops", [[[0, 0], [0, 0]], [[1, 2], [0, 1]], [[3, 0], [0, 0]]])
def test_any_crop_after_a_depthwise_dilation(crops):
    def body(x):
        split = tf.space_to_batch(x, [2, 3], [[2, 2], [1, 2]])
        y = tf.nn.depthwise_conv2d(split, normal(3, 2, 5, 2), [1] * 4, "VALID")
        return tf.batch_to_space(y, [2, 3], crops)

    assert check(body, normal(2, 10, 9, 5))


def test_a_long_row_of_pointwise_convolutions_before_a_stride():
    filters = np.eye(4, dtype=np.float32)[None, None, ::-1]

    def body(x):
        for _ in range(1000):
            x = tf.nn.conv2d(x, filters, 1, "SAME")
        return tf.nn.conv2d(x, filters, 2, "SAME")

    assert check(body, normal(1, 4, 4, 4))


@pytest.mark.parametrize(
    "finish",
    [
        lambda y: (y - 1.7e6) * 1.3,
        lambda y: (y - 1.7e6) * np.inf,
        lambda y: y - 1.7e6 + 0.01,
        lambda y: y * 1e35 * 1e-35,
        lambda y: y + tf.reverse(-y, [0]) + 0.01,
        lambda y: tf.compat.v1.nn.fused_batch_norm(
            y[None, None],
            *np.float32([[1.3], [0.01], [1.7e6], [1]]).repeat(3, 1),
            is_training=False,
        )[0],
    ],
)
def test_no_term_is_moved_across_one_that_it_cancels(finish):
    x = np.float32([[1, 2, -1], [3, -2, 1]]) + np.float32(1.7e6)
    assert check(lambda x: finish(x @ np.eye(3, dtype=np.float32)), x, tolerance=1e-6)
