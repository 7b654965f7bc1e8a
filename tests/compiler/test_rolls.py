"""Rolls of one tensor share their copies, and give the answers of separate ones."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from oracle import seeds
from programs import Program, normal, steps_of

import tensorlet as tl

NEIGHBOURS = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]


def test_eight_neighbours_take_three_copies():
    steps = steps_of(lambda x: sum(np.roll(x, each, (0, 1)) for each in NEIGHBOURS), normal(80, 70))
    assert (steps.count("ConcatV2"), steps.count("Roll")) == (1, 2)


def test_a_lone_roll_stays_one_copy():
    assert steps_of(lambda x: np.roll(x, (1, 1), (0, 1)), normal(80, 70)) == ["Roll"]


@given(seeds, st.sampled_from([(5000,), (32, 130), (4100, 1), (40, 3, 50), (31, 200)]))
def test_random_rolls(seed, shape):
    rng = np.random.default_rng(seed)
    sizes = [[(), (1,), (2,), (3,)][index] for index in rng.integers(4, size=6)]
    moves = [(rng.integers(-3, 4, n), rng.integers(-len(shape), len(shape), n)) for n in sizes]
    x = normal(*shape)
    program = Program(lambda x: [tf.roll(x, *move) for move in moves], x, is_static=True)
    assert program.check(x, tolerance=0)


def test_results_share_no_memory():
    rolled = tl.function(lambda x: (np.roll(x, 1, 0), np.roll(x, -1, 0)))
    assert not np.shares_memory(*rolled(normal(80, 70)))


@pytest.mark.parametrize(("shift", "axis"), [([1], [2]), ([1, 1], [0])])
def test_a_bad_roll_beside_good_ones_raises(shift, axis):
    def body(x):
        return np.roll(x, 1, 0), np.roll(x, -1, 0), tl.raw_ops.Roll(input=x, shift=shift, axis=axis)

    with pytest.raises(tl.errors.InvalidArgumentError):
        tl.function(body)(normal(80, 70))
