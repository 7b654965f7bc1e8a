import numpy as np
import pytest
import tensorflow as tf
from traces import check_traced, run_in_tensorflow

import tensorlet as tl

X = np.array([1.0, -2.0, 4.0], np.float32)


@pytest.mark.parametrize("x", [X, -X])
def test_cond_with_structures_and_captures(x):
    def program(x):
        y = x * 2
        chosen = tl.cond(
            x.sum() > 0,
            lambda: {"a": x + 1, "b": (0, y[:2]), "scale": 0.1},
            lambda: {"b": (y[0] * 0, x[1:] * 0), "a": -y, "scale": 3},
        )
        return chosen["a"], chosen["b"][1], x * chosen["b"][0], x * chosen["scale"]

    check_traced(program, x)


def test_nested_loops_and_branches():
    def collatz_steps(n):
        def step(n, count):
            return tl.cond(n % 2, lambda: 3 * n + 1, lambda: n // 2), count + 1

        return tl.while_loop(lambda n, _: n != 1, step, (n, 0))[1]

    def program(numbers):
        return tl.while_loop(
            lambda i, _: i < np.shape(numbers)[0],
            lambda i, total: (i + 1, total + collatz_steps(numbers[i])),
            [0, 0],
        )

    check_traced(program, np.array([6, 27, 1], np.int32), unknown=True)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_python_numbers_take_the_dtype_that_the_body_gives_them(dtype):
    def program(x):
        return tl.while_loop(lambda i, _: i < 3, lambda i, t: (i + 1, t + x[i] * i), (0, 0.1))

    check_traced(program, X.astype(dtype))


def test_shape_invariants_and_maximum_iterations():
    def program(x, limit):
        return tl.while_loop(
            lambda state: True,
            lambda state: {"rows": np.concatenate([state["rows"], x[:1]])},
            [{"rows": x}],
            shape_invariants=[{"rows": [None]}],
            maximum_iterations=limit,
        )

    assert check_traced(program, X, np.array(2, np.int32)).structured_outputs[0].shape == (None,)


def test_a_body_may_work_in_place():
    def body(i, out):
        out[i] = i * 2
        return i + 1, out

    check_traced(lambda x: (x, tl.while_loop(lambda i, _: i < 3, body, (0, x))), X)


def test_effects_keep_their_order_here_and_in_tensorflow():
    def program(v, x):
        before = v.read_value()
        tl.cond(x > 0, lambda: v.assign(v * 10), lambda: v.assign_sub(1.0))
        middle = tl.function(lambda: v + 0)()

        def body(i):
            v.assign_add(x)
            return i + 1

        tl.while_loop(lambda i: v < 25, body, [0])
        after = v.read_value()
        v.assign(v * 2)
        return [before, middle, after]

    ours, theirs, x = tl.Variable(2.0), tf.Variable(2.0), np.float32(2)
    concrete = tl.function(lambda x: program(ours, x)).get_concrete_function(x)
    assert program(tl.Variable(2.0), x) == [2, 20, 26]
    assert concrete(x) == [2, 20, 26]
    assert run_in_tensorflow(concrete.function, [x, theirs.handle]) == [2, 20, 26]
    assert ours.numpy() == theirs.numpy() == 52


@pytest.mark.parametrize(
    ("program", "error", "message"),
    [
        (lambda x: tl.cond(x > 0, lambda: x, lambda: x), ValueError, "single value"),
        (lambda x: tl.cond(x.any(), lambda: x, lambda: (x, x)), ValueError, "same structure"),
        (lambda x: tl.cond(x.any(), lambda: x, lambda: None), ValueError, "same structure"),
        (lambda x: tl.cond(x.any(), lambda: x, lambda: x > 0), TypeError, "float32 in true_fn"),
        (lambda x: tl.while_loop(np.any, lambda y: y[1:], [x]), ValueError, "shape_invariants"),
        (lambda x: tl.while_loop(np.any, lambda y: y > 0, [x]), TypeError, "leaves it with bool"),
        (lambda x: tl.while_loop(np.any, abs, [x], [[2]]), ValueError, "does not cover"),
        (lambda x: tl.while_loop(np.any, abs, x), TypeError, "list or tuple"),
    ],
)
def test_errors(program, error, message):
    with pytest.raises(error, match=message):
        tl.function(program)(X)
