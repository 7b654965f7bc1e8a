"""Random graphs of elementwise ops, which fuse into steps with outputs of several shapes."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from oracle import random_array, seeds
from programs import Program, check, normal, steady_steps

import tensorlet as tl

# Each is exact or well conditioned, so that long chains stay comparable.
EXACT = [
    lambda a, b, c: a + b,
    lambda a, b, c: a - b,
    lambda a, b, c: tf.minimum(a, b) * 2,
    lambda a, b, c: tf.abs(-a),
    lambda a, b, c: tf.where(a < b, c, a),
    lambda a, b, c: tf.cast((a >= b) & tf.not_equal(b, c), a.dtype),
    lambda a, b, c: tf.cast(tf.cast(a, tf.int64) % 5 // 2, a.dtype),
    lambda a, b, c: tf.add_n([a, -a, a]),
    lambda a, b, c: tf.raw_ops.ClipByValue(t=a, clip_value_min=-3, clip_value_max=7),
    lambda a, b, c: tf.reduce_max(a) - b,
    lambda a, b, c: tf.reshape(a, tf.shape(a)),
]
SMOOTH = [
    *EXACT[:4],
    lambda a, b, c: tf.tanh(a) * tf.sigmoid(b),
    lambda a, b, c: tf.sin(a) / (tf.square(b) + 1),
    lambda a, b, c: tf.nn.softplus(a) - tf.nn.relu(b),
    lambda a, b, c: tf.nn.gelu(a) + tf.reduce_mean(c),
]


def random_program(rng, ops, length):
    choices = [(rng.choice(ops), rng.integers(-min(index + 4, 8), 0, 3)) for index in range(length)]
    outputs = [-1, *rng.integers(0, length + 4, rng.integers(4))]

    def body(*values):
        for op, operands in choices:
            values += (op(*(values[operand] for operand in operands)),)
        return [values[output] for output in outputs]

    return body


@given(seeds, st.sampled_from(["float32", "int32", "float64", "int64", "smooth"]))
def test_random_programs(seed, kind):
    rng = np.random.default_rng(seed)
    ops, dtype = (SMOOTH, "float32") if kind == "smooth" else (EXACT, kind)
    ranks = rng.integers(0, 4, 4)

    def arguments():
        full = rng.permutation(
            [rng.choice([1, 2, 3]), rng.choice([5, 16, 33]), rng.choice([7, 600])]
        )
        shapes = [np.where(rng.random(3) < 0.7, full, 1)[3 - rank :] for rank in ranks]
        return [random_array(rng, shape, dtype if ops is SMOOTH else "int8") for shape in shapes]

    examples = [[each.astype(dtype) for each in arguments()] for _ in range(3)]
    program = Program(random_program(rng, ops, rng.integers(2, 20)), *examples[0])
    for example in examples:
        assert program.check(*example) is not None


def test_a_chain_longer_and_wider_than_one_step():
    def body(x):
        for index in range(150):
            x = tf.abs(x - normal(5, seed=index))
        return x

    assert 1 < len(steady_steps(body, normal(200, 5))) < 10


def test_outputs_of_different_shapes_share_a_step():
    def body(row, column):
        return [left := tf.exp(row), right := column * 2, left + right, left * left]

    program = Program(body, normal(700), normal(3, 1))
    assert program.check(normal(700), normal(3, 1)) == ["FusedElementwise"]
    assert program.check(normal(0), normal(3, 1))
    assert program.check(normal(700), normal(3, 2)) is None


@pytest.mark.parametrize(
    "body",
    [
        lambda a, b: tf.raw_ops.AddN(inputs=[a * 2, b]),
        lambda a, b: tf.raw_ops.BiasAdd(value=a * 2, bias=b[0]),
        lambda a, b: tf.raw_ops.Select(condition=a > 0, x=a, y=b),
        lambda a, b: tf.raw_ops.Select(condition=a[0] > 0, x=a * 2, y=a),
    ],
)
@pytest.mark.parametrize("shape", [(4, 4), (1, 1)])
def test_ops_that_do_not_broadcast_still_do_not(body, shape):
    check(body, normal(4, 4), normal(*shape, seed=1))


def test_parts_that_are_much_smaller_than_the_result():
    def body(x, row, column):
        for index in range(20):
            x += tf.exp(row / (index + 1)) * tf.tanh(column + index)
        return x, tf.sin(row) * 2

    assert check(body, normal(3, 40, 50), normal(50), normal(3, 40, 1))


def test_strings_are_compared_and_selected():
    words = random_array(np.random.default_rng(0), (30, 40), "string")
    assert check(lambda a, b: tf.where(tf.equal(a, b), "same", a), words, words[0])


@pytest.mark.parametrize(
    "shape", [(3, 1, 7, 1), (3, 1, 1, 5), (3, 1, 1, 1), (7, 1), (211, 1, 5), (3, 1, 7, 5)]
)
def test_an_operand_that_repeats_within_each_image(shape):
    assert check(lambda x, other: x * other, normal(3, 211, 7, 5), normal(*shape))


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_narrow_operands_repeat_across_longer_blocks(dtype):
    rng = np.random.default_rng(0)
    for shape in (3, 41, 37, 3), (2, 9, 3, 500), (2, 3, 2, 2100):
        x = rng.integers(100, size=shape, dtype=dtype)
        for kept in itertools.product([slice(None), slice(1)], repeat=4):
            chain = tl.function(lambda x, y: np.maximum(x + y, y))
            np.testing.assert_array_equal(chain(x, x[kept]), np.maximum(x + x[kept], x[kept]))
