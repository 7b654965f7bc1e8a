"""Products whose left operand is mostly zero take a kernel of their own."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from oracle import seeds
from programs import Program, check, normal


def sparse(*shape, seed=0):
    return np.maximum(normal(*shape, seed=seed) - 1, 0)


@given(seeds, st.integers(16, 300), st.integers(32, 200), st.integers(100, 340))
def test_a_dense_layer(seed, rows, depth, columns):
    weights, bias = normal(depth, columns), normal(columns)

    def layer(x, residual):
        return tf.nn.silu(tf.nn.relu6((x @ weights) * bias + bias + residual))

    assert check(layer, sparse(rows, depth, seed=seed), normal(rows, columns))


@pytest.mark.parametrize("columns", [64, 128, 160, 250])
@pytest.mark.parametrize(("taps", "stride"), [((1, 1), 1), ((1, 7), 1), ((7, 1), 1), ((3, 3), 2)])
def test_a_convolution(taps, stride, columns):
    filters = normal(*taps, 40, columns)
    assert check(lambda x: tf.nn.conv2d(x, filters, stride, "SAME"), sparse(2, 17, 15, 40))


def test_a_transposed_convolution():
    filters = normal(3, 1, 130, 70)
    x = sparse(1, 9, 11, 70)
    assert check(lambda x: tf.nn.conv2d_transpose(x, filters, [1, 18, 22, 130], 2) + 1, x)


def test_nan_on_the_left_is_not_skipped():
    x = sparse(64, 100)
    x[5, 77] = np.nan
    assert check(lambda x: x @ normal(100, 128), x)


@pytest.mark.parametrize("weight", [np.inf, np.nan])
def test_zeros_meet_weights_once_those_are_not_finite(weight):
    x, values = sparse(64, 100), normal(100, 256)
    weights = tf.Variable(values)
    program = Program(lambda x: x @ weights, x)
    assert program.check(x)
    values[99, 200] = weight
    program.assign(weights, values)
    assert program.check(x)
