"""Whole networks, whose backward passes the compiler rewrites."""

import exports
import jax
import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import tensorlet as tl


def convolutional(x):
    x = layers.Conv2D(100, 3, padding="same", activation="swish")(x)
    x = layers.DepthwiseConv2D(3, padding="same")(layers.BatchNormalization()(x))
    x = layers.DepthwiseConv2D((2, 3), strides=2, padding="same", activation="tanh")(x)
    x = layers.Conv2D(12, (2, 3))(layers.Conv2D(20, 1, activation="elu")(x))
    return layers.Conv2D(4, 3, strides=2, padding="same")(x)


def attentive(x):
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x))
    return layers.Dense(3)(layers.Dense(20, "gelu")(x))


def recurrent(x):
    return layers.LSTM(3)(layers.GRU(48, return_sequences=True)(x))


@pytest.mark.parametrize(
    ("network", "shape"), [(convolutional, (21, 23, 3)), (attentive, (9, 6)), (recurrent, (5, 2))]
)
def test_by_the_input_and_the_weights(network, shape, tmp_path):
    keras.utils.set_random_seed(0)
    model = keras.Model(given := keras.Input(shape), network(given))
    root = tf.Module()
    root.f = tf.function(lambda x: model(x), [tf.TensorSpec([None, *shape])])
    root.weights = list(root.f.get_concrete_function().variables)
    tf.saved_model.save(root, tmp_path)
    x = np.random.default_rng(0).standard_normal((3, *shape), np.float32)
    with tf.GradientTape() as tape:
        tape.watch(watched := tf.constant(x))
        y = tf.sin(root.f(watched))
    wanted = tape.gradient(y, [watched, *(w for w in root.weights if w.trainable)])

    loaded = tl.load(tmp_path)
    weights = [w for w in loaded.weights if w.trainable]
    for signature in None, [tl.TensorSpec([None, *shape], np.float32)]:
        found = tl.function(lambda x: tl.gradients(np.sin(loaded.f(x)), [x, *weights]), signature)(
            x
        )
        for ours, theirs in zip(found, wanted, strict=True):
            np.testing.assert_allclose(ours, theirs, 1e-3, 1e-4 * (1 + np.abs(theirs).max()))


def test_through_stablehlo():
    def loss(x, w):
        def turn(h, row):
            h = jax.numpy.tanh(h @ w + row)
            return h, jax.nn.softmax(h)

        _, chances = jax.lax.scan(turn, x[0], x)
        return jax.lax.cond(x[0, 0] > 0, lambda: chances.max(0).sum(), lambda: chances[:, 0].sum())

    x, w = exports.normal(4, 3), exports.normal(3, 3)
    module = exports.exported(loss, x, w)
    gradient = tl.grad(lambda x, w: module(x, w)[0], (0, 1))
    for each in x, -x:
        exports.assert_close(gradient(each, w), jax.grad(loss, (0, 1))(each, w))


def test_a_tf1_signature_with_many_paths_by_its_own_variables(tmp_path):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder(tf.float32, [])
        weight = tf.Variable(3.0)
        y = x * weight
        for _ in range(40):
            y = (y + y) / 2
        session.run(weight.initializer)
        tf.compat.v1.saved_model.simple_save(session, str(tmp_path), {"x": x}, {"y": y})
    function = tl.load(tmp_path).signatures["serving_default"]
    step = tl.function(lambda x: tl.gradients(function(x), function.trainable_variables))
    assert step(np.float32(2)) == [2]
