"""Reductions run together with the elementwise work around them, a slab at a time."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from oracle import seeds
from programs import Program, normal, steady_steps, steps_of

import tensorlet as tl

REDUCTIONS = [tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min]
SHAPES = [
    (3, 5, 7),
    (70, 33, 40),
    (2, 3, 20_000),
    (3, 9000, 5),
    (1, 1, 50_000),
    (40_000, 1, 2),
    (0, 3, 4),
]


@given(seeds, st.sampled_from(["float32", "float64"]))
def test_random_regions(seed, dtype):
    rng = np.random.default_rng(seed)
    first, second = rng.choice(REDUCTIONS, 2)
    inner, outer = (np.flatnonzero(rng.integers(1, 8) & np.array([1, 2, 4])) for _ in range(2))
    surrounds, keeps, returns_terms = rng.random(3) < 0.5

    def body(x, y):
        terms = tf.tanh(x - y)
        if surrounds:
            terms = terms - first(tf.abs(terms), inner, keepdims=True) / 1e3
        return [
            second(terms * 0.5 + 1, outer, keepdims=bool(keeps)),
            *[terms][: int(returns_terms)],
        ]

    program = Program(body, *[np.zeros((1, 1, 1), dtype)] * 2)
    for index in rng.choice(len(SHAPES), 3):
        shapes = [np.where(rng.random(3) < 0.8, SHAPES[index], 1) for _ in range(2)]
        arguments = [normal(*shape, seed=seed).astype(dtype) for seed, shape in enumerate(shapes)]
        assert program.check(*arguments, tolerance=2e-3)


def test_a_formula_that_ends_in_a_reduction_stores_no_terms(tmp_path):
    @tl.function(input_signature=[tl.TensorSpec([None, 32])] * 2)
    def distances(x, y):
        return np.sqrt(((x[:, None] - y) ** 2).sum(-1))

    tl.save(distances, tmp_path)
    limited = tl.Runtime(memory_limit=4 << 20).load(tmp_path)
    x, y = normal(400, 32), normal(500, 32)  # whose differences would take 26 MB
    np.testing.assert_allclose(limited(x, y), np.linalg.norm(x[:, None] - y, axis=-1), rtol=1e-5)


def test_work_around_reductions_is_one_step():
    def scaled(x):
        centered = x - tf.reduce_mean(x, [1, 2], keepdims=True)
        return centered / (tf.reduce_max(tf.abs(centered), [1, 2], keepdims=True) + 1)

    assert steady_steps(scaled, normal(90, 30, 40)) == ["FusedRegion"]


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_counts_and_tests(dtype):
    x = np.random.default_rng(0).integers(0, 100, (300, 400), dtype)
    steps = steady_steps(lambda x: [tf.reduce_sum(x * 3 + 1), tf.reduce_any(x - 1 > 97, 1)], x)
    assert steps.count("FusedRegion") == 2


@pytest.mark.parametrize("dtype", [np.uint8, np.uint32, np.uint64])
def test_unsigned_totals(dtype):
    x = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (300, 400), dtype)
    assert "FusedRegion" in steps_of(lambda x: (x | 1).sum(), x)
    assert "FusedRegion" in steps_of(lambda x: (x | 1).prod(0, dtype=np.uint32), x)


def test_shapes_that_do_not_broadcast():
    program = Program(lambda x, y: tf.reduce_sum(x * y, 1), normal(1, 1), normal(1, 1))
    assert program.check(normal(300, 400), normal(200, 400)) is None
