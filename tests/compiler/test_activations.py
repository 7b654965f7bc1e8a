"""An activation that a graph spells with several ops is one op of a plan."""

import math

import numpy as np
import pytest
import scipy.special
import tensorflow as tf
from programs import Program, normal, steady_steps

GELUS = {
    "TensorFlow": tf.nn.gelu,
    "Keras": lambda x: 0.5 * x * (1 + tf.math.erf(x / math.sqrt(2))),
    "Hugging Face": lambda x: x * (0.5 * (1 + tf.math.erf(x / tf.sqrt(2.0)))),
    "JAX": lambda x: 0.5 * x * tf.math.erfc(-x * math.sqrt(0.5)),
    "PyTorch": lambda x: x * (tf.math.erf(x * 0.70710678) + 1) * 0.5,
}


@pytest.mark.parametrize("spelling", GELUS)
def test_gelu_is_one_op_and_exact(spelling):
    x = np.linspace(-12, 12, 5001, dtype=np.float32)
    assert steady_steps(GELUS[spelling], x) == ["Gelu"]
    (got,) = Program(GELUS[spelling], x).plan(x)
    np.testing.assert_allclose(got, x * scipy.special.ndtr(np.float64(x)), 3e-5, 1e-30)


def test_gelu_of_extremes():
    x = np.float32([0, -0.0, 1e-30, -1e-30, 20, -20, 1e30, -1e30, np.inf, -np.inf, np.nan])
    assert Program(tf.nn.gelu, x).check(x)


@pytest.mark.parametrize(
    "body",
    [
        lambda x: 0.5 * x * (1 + tf.math.erf(x * 0.7071)),
        lambda x: 0.5 * x * (1 + tf.math.erf((x + 1) / math.sqrt(2))),
        lambda x: [0.5, 0.5, 1] * x * (1 + tf.math.erf(x / math.sqrt(2))),
        lambda x: 0.5 * x * tf.math.erfc(x * math.sqrt(0.5)),
    ],
)
def test_what_only_looks_like_gelu(body):
    assert "Gelu" not in steady_steps(body, normal(20, 3))
