"""What we save must run in TensorFlow, and have the true derivative there."""

import numpy as np
import pytest
import tensorflow as tf

import tensorlet as tl


def slope_in_tensorflow(program, x, folder):
    """The gradient of the sum of the result, taken through the saved model."""
    module = tl.Module()
    module.f = tl.function(program, [tl.TensorSpec.from_tensor(x)])
    tl.save(module, folder)
    loaded, argument = tf.saved_model.load(str(folder)), tf.constant(x)
    with tf.GradientTape() as tape:
        tape.watch(argument)
        result = loaded.f(argument)
    return tf.convert_to_tensor(tape.gradient(result, argument)).numpy()


@pytest.mark.parametrize(("limit", "power"), [(None, 4), (2, 3)])
def test_a_loop(limit, power, tmp_path):
    def program(x):
        return tl.while_loop(
            lambda y, i: i < 3, lambda y, i: (y * x, i + 1), (x, 0), maximum_iterations=limit
        )[0]

    x = np.array([2.0, 3.0])
    assert slope_in_tensorflow(program, x, tmp_path).tolist() == (power * x ** (power - 1)).tolist()


def test_a_loop_whose_first_variables_look_like_a_counter_and_a_limit(tmp_path):
    def program(x):
        start = np.int32(3), np.int32(9), x
        return tl.while_loop(lambda i, n, y: i > 0, lambda i, n, y: (i - 1, n, y * x), start)[2]

    assert slope_in_tensorflow(program, np.array([2.0]), tmp_path).tolist() == [4 * 2**3]


@pytest.mark.parametrize(
    ("program", "point", "slope"),
    [(lambda w: np.logaddexp(0, w), 0.0, 0.5), (np.log2, 1.0, 1 / np.log(2))],
    ids=["logaddexp", "log2"],
)
def test_a_slope_does_not_vanish_at_a_special_point(program, point, slope, tmp_path):
    assert slope_in_tensorflow(program, np.array([point]), tmp_path) == pytest.approx(slope)


def halving(x):
    while x.sum() > 0.7:
        x = x * x / 3
    return x


# At the points where the obvious lowering has a corner that the function has not.
SMOOTH = [
    lambda x: np.logaddexp(1, x) + np.logaddexp2(x, 2),
    lambda x: np.log2(x) + np.log10(x) + np.cbrt(x),
    lambda x: np.sinc(x - 1) + np.fmod(x - 1, 7),
    lambda x: np.nanvar(np.append(x, np.nan)) + np.bincount([0, 0], x),
    lambda x: np.interp(x, [0, 1, 1.5], [0, 2, 3]),
    halving,
]


def test_slopes_where_a_lowering_could_have_a_corner(tmp_path):
    def program(x):
        return sum(np.sum(term(x)) * weight for weight, term in enumerate(SMOOTH, 1))

    x = np.array([1.0, 2.0])
    want = [(program(x + step) - program(x - step)) / 2e-6 for step in np.eye(2) * 1e-6]
    np.testing.assert_allclose(slope_in_tensorflow(program, x, tmp_path), want, rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint32])
def test_unsigned_arithmetic_survives_tensorflows_optimizer(dtype, tmp_path):
    def program(x):
        return -x, 0 - x, np.zeros(2, dtype) - x, x * x, x**2, x - x[::-1]

    x, module = np.array([0, 3], dtype), tl.Module()
    module.f = tl.function(program, [tl.TensorSpec.from_tensor(x)])
    tl.save(module, tmp_path)
    np.testing.assert_array_equal(tf.saved_model.load(str(tmp_path)).f(x), program(x))
