import numpy as np
import pytest
import tensorflow as tf
from array_checks import check
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_same, random_array, seeds, shapes, sizes

from tensorlet.engine.eager import call_op

floats = st.sampled_from(["float32", "float32", "float64", "float16", "bfloat16"])
ACTIVATIONS = ["Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign"]


@pytest.mark.parametrize("name", ACTIVATIONS)
@given(seed=seeds, shape=shapes(), dtype=floats)
def test_activation_and_gradient(name, seed, shape, dtype):
    rng = np.random.default_rng(seed)
    x = np.asarray(4 * rng.standard_normal(shape)).astype(dtype)
    y = check(name, features=x)
    known = {"outputs": y} if name in ("Elu", "Selu") else {"features": x}
    check(f"{name}Grad", gradients=random_array(rng, shape, dtype), **known)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_extreme_values(name):
    x = np.float32([np.nan, np.inf, -np.inf, 1e30, -1e30, 100, -100, 0] * 4)
    check(name, features=x)


@pytest.mark.parametrize("name", ["Relu", "Relu6"])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64"])
def test_integer_rectifiers(name, dtype):
    check(name, features=random_array(np.random.default_rng(0), (3, 7), dtype))


@pytest.mark.parametrize("name", ["Softmax", "LogSoftmax"])
@given(seed=seeds, shape=shapes(), dtype=floats)
def test_softmax(name, seed, shape, dtype):
    check(name, logits=random_array(np.random.default_rng(seed), shape, dtype))


@pytest.mark.parametrize("name", ["Softmax", "LogSoftmax"])
def test_softmax_of_masked_and_large_logits(name):
    check(name, logits=np.float32([[0, -np.inf, 1], [1e4, 0, -1e4], [np.nan, 0, 0]]))


@given(seeds, shapes(2, 5), st.sampled_from(["float32", "float64", "int32"]), st.booleans())
def test_bias(seed, shape, dtype, first):
    rng, data_format = np.random.default_rng(seed), "NCHW" if first else "NHWC"
    value, bias = (
        random_array(rng, shape, dtype),
        random_array(rng, shape[1 if first else -1], dtype),
    )
    check("BiasAdd", value=value, bias=bias, data_format=data_format)
    check("BiasAddV1", value=value, bias=bias)
    check("BiasAddGrad", out_backprop=value, data_format=data_format)


@given(seeds, sizes, sizes, st.sampled_from(["float32", "float64"]))
def test_losses(seed, batch, classes, dtype):
    rng = np.random.default_rng(seed)
    logits = random_array(rng, (batch, classes), dtype)
    check("L2Loss", t=logits)
    labels = rng.integers(0, max(classes, 1), batch)
    check("SparseSoftmaxCrossEntropyWithLogits", features=logits, labels=labels)
    check("SparseSoftmaxCrossEntropyWithLogits", features=logits, labels=labels - 1)
    weights = rng.random((rng.choice([1, batch]), classes + 1)).astype(dtype)
    logits = random_array(rng, (batch, classes + 1), dtype)
    check("SoftmaxCrossEntropyWithLogits", features=logits, labels=weights)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_large_halves_are_computed_as_singles(dtype):
    x, y = random_array(np.random.default_rng(0), (2, 67, 31), dtype)
    for name, inputs in (
        ("L2Loss", {"t": x}),
        ("SoftmaxCrossEntropyWithLogits", {"features": x, "labels": y}),
    ):
        singles = call_op(name, {key: np.float32(value) for key, value in inputs.items()})
        assert_same(
            call_op(name, inputs), tf.nest.map_structure(lambda each: each.astype(dtype), singles)
        )
