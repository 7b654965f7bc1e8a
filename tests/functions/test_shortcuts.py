"""A call that tracing has met before records just what it did the first time."""

import pickle

import numpy as np
import pytest

import tensorlet as tl

X = np.linspace(-1, 1, 30, dtype=np.float32).reshape(1, 3, 5, 2)


def test_every_trace_of_a_function_has_the_same_nodes():
    def body(x, w):
        y = tl.nn.conv2d(x, w, 1, "SAME").transpose(0, 2, 1, 3)[:, ::-1].var(1) * 0.5
        best = tl.raw_ops.TopKV2(input=y, k=2, name="best")
        return tl.raw_ops.Sum(input=best.values, axis=[0]).reshape(-1), best.indices, x * x - x

    def nodes():
        concrete = tl.function(body).get_concrete_function(X, np.ones((1, 1, 2, 7), np.float32))
        return list(concrete.function_def.node_def)

    first = nodes()
    assert [nodes() for _ in range(4)] == [first] * 4


@pytest.mark.parametrize(
    "numbers", [(0.0, -0.0), (1, 1.0, True), (np.float32(2), np.float64(2), np.int8(2))]
)
def test_numbers_that_are_equal_are_told_apart(numbers):
    def body(x):
        return [np.copysign(x * number, number) for number in numbers for _ in range(4)]

    x = np.int8([1, 2])
    assert repr(tl.function(body)(x)) == repr(body(x))


def test_repeated_views_follow_writes():
    def body(x):
        order = [0, 2, 1, 3]
        views = [x.transpose(order)[0, 1:] for _ in range(4)] + [x.reshape(-1) for _ in range(4)]
        order.reverse()
        for view in views:
            view += 1
        return views

    ours, plain = X.copy(), X.copy()
    for result, expected in zip(tl.function(body)(ours), body(plain), strict=True):
        np.testing.assert_array_equal(result, expected)


def test_repeated_effects_all_happen():
    def body(x):
        return [tl.raw_ops.RandomUniform(shape=x, dtype=np.float32) for _ in range(4)]

    assert len({each.tobytes() for each in tl.function(body)(np.int32([8]))}) == 4


def test_functions_that_remember_can_be_pickled():
    for function in (tl.nn.conv2d, tl.nn.gelu):
        assert pickle.loads(pickle.dumps(function)) is function
