"""Rules for normalisations, layouts and plainer spellings."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from oracle import assert_same
from programs import Program, check, normal, observed, steady_steps

X, GAIN, OFFSET = normal(3, 19, 19), normal(19), normal(19, seed=1)


def moments(x, axis):
    mean = tf.reduce_mean(x, axis, keepdims=True)
    return mean, tf.reduce_mean(tf.square(x - mean), axis, keepdims=True)


def divided(x, mean, variance):
    return (x - mean) / tf.sqrt(variance + 1e-3) * GAIN + OFFSET


def as_keras_3(x, mean, variance):
    gained = tf.math.rsqrt(variance + 1e-3) * GAIN
    return x * gained + (-mean * gained + OFFSET)


FORMS = [
    divided,
    as_keras_3,
    lambda x, mean, variance: (x - mean) * tf.math.rsqrt(variance + 1e-3),
    lambda x, mean, variance: (x - mean) * (GAIN * tf.math.rsqrt(1e-3 + variance)),
    lambda x, mean, variance: tf.nn.batch_normalization(x, mean, variance, OFFSET, GAIN, 1e-3),
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("statistics", [moments, lambda *args: tf.nn.moments(*args, keepdims=True)])
def test_layer_norm_is_one_step(form, statistics):
    assert steady_steps(lambda x: form(x, *statistics(x, [-1])), X) == ["FusedNormalization"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "statistics",
    [
        lambda x: moments(x, 1),
        lambda x: moments(x, [1, 2]),
        lambda x: moments(x * 2, -1),
        lambda x: (moments(x, 1)[0], moments(x, 2)[1]),
        lambda x: tf.nn.moments(x, [-1]),
    ],
)
def test_other_normalisations(form, statistics):
    assert check(lambda x: form(x, *statistics(x)), X[0][None])


def test_layer_norm_whose_parts_are_used_elsewhere():
    assert check(lambda x: [divided(x, *moments(x, -1)) + x, *moments(x, -1)], X)


def test_the_layer_norm_of_keras_2():
    layer = tf_keras.layers.LayerNormalization(gamma_initializer="random_normal")
    layer.build(X.shape)
    steps = steady_steps(layer, X)
    assert "FusedNormalization" in steps
    assert not any("BatchNorm" in step for step in steps)


def batch_norm(x, data_format, is_training=False):
    terms = [normal(5, seed=seed) ** 2 for seed in range(4)]
    return tf.compat.v1.nn.fused_batch_norm(x, *terms, 0.01, data_format, is_training)


@pytest.mark.parametrize("data_format", ["NHWC", "NCHW"])
def test_batch_norm_is_a_scale_and_a_shift(data_format):
    steps = steady_steps(lambda x: batch_norm(x, data_format)[0], normal(2, 5, 3, 5))
    assert [step for step in steps if step not in ("Transpose", "EnsureShape")] == [
        "FusedElementwise"
    ]
    assert check(lambda x: batch_norm(x, data_format, True), normal(2, 5, 3, 5))
    assert check(lambda x: batch_norm(x, data_format)[0], normal(2, 1, 3, 1)) is None


def first(x):
    return tf.transpose(x, [0, 3, 1, 2])


def last(x):
    return tf.transpose(x, [0, 2, 3, 1])


def test_padding_before_the_channels_are_moved_joins_the_convolution():
    def stem(x):
        padded = tf.pad(x, [[0, 0], [0, 0], [1, 0], [2, 3]])
        return tf.nn.conv2d(last(padded), normal(3, 3, 4, 5), 2, "VALID")

    assert steady_steps(stem, normal(2, 4, 6, 7)) == ["Transpose", "FusedConv2D"]


def test_transposes_between_layers_cancel():
    def network(x):
        y = first(tf.nn.conv2d(last(x), normal(3, 3, 4, 5), 1, "SAME"))
        y = tf.nn.leaky_relu(tf.nn.bias_add(y, normal(5), "NCHW") * normal(1, 5, 1, 1))
        y = tf.pad(tf.sigmoid(y) * y, [[0, 0], [0, 0], [1, 0], [2, 1]])
        return first(tf.nn.conv2d(last(y), normal(2, 2, 5, 3), 1, "VALID"))

    steps = steady_steps(network, normal(2, 4, 6, 7))
    assert steps == ["Transpose", "FusedConv2D", "FusedConv2D", "Transpose"]


def test_a_transposed_convolution_with_channels_first():
    x, filters = normal(2, 4, 3, 5), normal(3, 2, 6, 4)

    def spread(x):
        return tf.nn.conv2d_transpose(x, filters, [tf.shape(x)[0], 6, 6, 5], [2, 1], "SAME", "NCHW")

    (got,), steps = observed(Program(spread, x).plan, x)
    assert "FusedConv2DBackpropInput" in steps
    assert_same(got, first(tf.nn.conv2d_transpose(last(x), filters, [2, 6, 5, 6], [2, 1])))


@pytest.mark.parametrize(
    "body",
    [
        lambda x: first(x) + last(x),
        lambda x: first(x) + x,
        lambda x: first(x) * normal(4),
        lambda x: first(x) * normal(4, 1, 1),
        lambda x: first(x) - normal(2, 1, 1, 1, 4),
        lambda x: first(first(x)) / normal(1, 4, 1, 4),
        lambda x: tf.nn.bias_add(first(x), normal(4)),
        lambda x: tf.nn.bias_add(last(x), normal(4), "NCHW"),
        lambda x: tf.pad(last(x), [[1, 0], [2, 0], [0, 3], [1, 1]]),
        lambda x: [first(x), tf.nn.relu(first(x)), last(first(x))],
    ],
)
def test_transposes_that_do_not_cancel(body):
    assert check(body, normal(4, 4, 4, 4))


@pytest.mark.parametrize(
    "body",
    [
        lambda x: tf.raw_ops.Add(x=x, y=1.0) * x,
        lambda x: tf.raw_ops.Div(x=x, y=3.0) * x,
        lambda x: x**2 + x**3,
        lambda x: tf.nn.leaky_relu(x, 3.0) * x,
        lambda x: tf.raw_ops.Cast(x=x * x, DstT=tf.float32) * x,
    ],
)
def test_plainer_spellings_fuse(body):
    x = np.float32([0, -0.0, 1.5, -2, np.inf, -np.inf, np.nan])
    assert steady_steps(body, x) == ["FusedElementwise"]


@pytest.mark.parametrize(
    "body",
    [
        lambda x: tf.sigmoid(x) * x,
        lambda x: x[::-1, None] * tf.sigmoid(tf.split(x, 1)[0]),
        lambda x: [1.0 * x, x * np.ones((1, 1), np.float32)],
    ],
)
def test_shorter_products_keep_special_values(body):
    assert check(body, np.float32([0, -0.0, 1.5, -2, 100, -100, np.inf, -np.inf, np.nan]))


def test_spellings_that_must_stay():
    assert check(lambda x: [tf.raw_ops.Div(x=x, y=-2), x**2], np.int32([7, -7]))
    assert check(lambda x: tf.raw_ops.Add(x=x, y="b"), np.array([b"a"], object))
    assert check(lambda x: x ** np.float32([[2]]), normal(3))


def test_constants_fold_and_equal_nodes_merge():
    def body(x):
        return [tf.cumsum(x, tf.constant(3) - 3), tf.cumsum(x, 0), tf.cumsum(x, 0, reverse=True)]

    assert len(steady_steps(body, normal(4))) == 2
    assert check(
        lambda x: [1 / (x * zero) for zero in np.float32([[0.0, 0.0], [0.0, -0.0]])], normal(2)
    )


def test_a_mask_of_ones_is_dropped_only_from_its_own_tensor():
    assert steady_steps(lambda x: tf.sin(x) * tf.ones_like(tf.sin(x)), X) == ["Sin"]
    check(lambda x, gain: gain * tf.ones_like(x), X, GAIN)


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64])
@pytest.mark.parametrize("size", [19, 5, -1])
def test_indices_that_count_from_the_end_join_their_gather(dtype, size):
    def take(x, indices):
        return tf.gather(x, tf.where(indices < 0, indices + size, indices), axis=1)

    for indices in ([0, 18, 3], [2, -1, -19], [1, -20], [19], [], -2, 7):
        check(take, X, np.array(indices, dtype))
    assert steady_steps(take, X, np.array([0, 4])) == ["WrappedGather"]
