import numpy as np
import pytest
import tensorflow as tf
from array_checks import check
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_same, random_array, seeds

from tensorlet.engine.eager import call_op

POOLED_TYPES = ["float32", "float64", "float16", "int32", "int64", "uint8"]
paddings = st.sampled_from(["SAME", "VALID"])


def draw(rng, rank, padding, dtype="float32"):
    taps = rng.integers(1, 5, rank)
    sizes = rng.integers(1, 9, rank) + (taps - 1 if padding != "SAME" else 0)
    shape = (rng.integers(1, 4), *sizes, rng.choice([1, 3, 8, 16, 21, 70]))
    # Without oneDNN, TensorFlow's 3-D kernels pad by a negative amount for longer strides.
    strides = [1, *rng.integers(1, taps + 2 if rank == 3 else 4, rank).tolist(), 1]
    attrs = {"ksize": [1, *taps.tolist(), 1], "strides": strides, "padding": padding}
    if padding == "EXPLICIT":
        attrs["explicit_paddings"] = [0, 0, *rng.integers(0, taps.repeat(2)).tolist(), 0, 0]
    return random_array(rng, shape, dtype), attrs


@given(seeds, paddings | st.just("EXPLICIT"), st.sampled_from(POOLED_TYPES))
def test_max_pool(seed, padding, dtype):
    rng = np.random.default_rng(seed)
    images, attrs = draw(rng, 2, padding, dtype)
    pooled = check("MaxPool", input=images, **attrs)
    check("MaxPool", input=images[:0], **attrs)
    if padding == "EXPLICIT":
        return
    images = images.round()  # ties, whose gradient goes to the first
    pooled = check("MaxPool", input=images, **attrs)
    saved = {"orig_input": images, "orig_output": pooled}
    gradient = random_array(rng, pooled.shape, dtype)
    check("MaxPoolV2", input=images, **attrs)
    check("MaxPoolGrad", grad=gradient, **saved, **attrs)
    check("MaxPoolGradV2", grad=gradient, **saved, **attrs)
    check("MaxPoolWithArgmax", input=images, include_batch_in_index=seed % 2 == 0, **attrs)


@given(seeds, paddings)
def test_max_pool_3d(seed, padding):
    rng = np.random.default_rng(seed)
    images, attrs = draw(rng, 3, padding)
    images = np.float32(rng.permutation(images.size).reshape(images.shape))  # no near ties
    pooled = check("MaxPool3D", input=images, **attrs)
    gradient = random_array(rng, pooled.shape)
    check("MaxPool3DGrad", orig_input=images, orig_output=pooled, grad=gradient, **attrs)


@pytest.mark.parametrize(("name", "argument"), [("AvgPool", "value"), ("AvgPool3D", "input")])
@given(seed=seeds, padding=paddings, dtype=st.sampled_from(["float32", "float32", "float64"]))
def test_average_pool(name, argument, seed, padding, dtype):
    rng = np.random.default_rng(seed)
    images, attrs = draw(rng, 3, padding) if name == "AvgPool3D" else draw(rng, 2, padding, dtype)
    pooled = check(name, **{argument: images}, **attrs)
    gradient = random_array(rng, pooled.shape, pooled.dtype)
    check(f"{name}Grad", orig_input_shape=np.int32(images.shape), grad=gradient, **attrs)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_max_pool_of_values_that_are_not_finite(dtype):
    pairs = np.array([[np.nan, 1], [1, np.nan], [-np.inf, -np.inf], [np.inf, 0]], dtype)
    images = pairs.reshape(1, 4, 2, 1).repeat(16, axis=3)
    check("MaxPool", input=images, ksize=[1, 1, 2, 1], strides=[1] * 4, padding="VALID")


def test_max_pool_over_channels():
    images = random_array(np.random.default_rng(0), (2, 3, 4, 6))
    check("MaxPool", input=images, ksize=[1, 1, 1, 3], strides=[1, 1, 1, 3], padding="SAME")


def test_channels_first():
    images = random_array(np.random.default_rng(0), (2, 7, 6, 3))
    attrs = {"ksize": [1, 1, 3, 2], "strides": [1, 1, 2, 1], "padding": "SAME"}
    first = {"value": images.transpose(0, 3, 1, 2), "data_format": "NCHW"}
    got = call_op("AvgPool", first | attrs).transpose(0, 2, 3, 1)
    assert_same(got, tf.nn.avg_pool2d(images, [3, 2], [2, 1], "SAME"))


@pytest.mark.parametrize("rows", [1, 2, 3, 4])
def test_windows_larger_than_the_input(rows):
    images = np.ones((1, rows, 5, 2), np.float32)
    check("MaxPool", input=images, ksize=[1, 5, 2, 1], strides=[1, 2, 1, 1], padding="VALID")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_work_that_threads_share(dtype):
    rng = np.random.default_rng(0)
    images = random_array(rng, (3, 61, 47, 37), dtype)
    attrs = {"ksize": [1, 3, 3, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}
    pooled = check("MaxPool", input=images, **attrs)
    check("MaxPoolGrad", orig_input=images, orig_output=pooled, grad=pooled, **attrs)
    check("AvgPool", value=images, **attrs)
    check("MaxPoolWithArgmax", input=images, **attrs)
    check("LRN", input=np.float32(images), depth_radius=2, beta=0.75)


@given(seeds, paddings, st.sampled_from(["float32", "float64", "int32", "int64"]))
def test_dilation(seed, padding, dtype):
    rng = np.random.default_rng(seed)
    images, attrs = draw(rng, 2, padding, dtype)
    filters = random_array(rng, (*attrs.pop("ksize")[1:3], images.shape[3]), dtype).round()
    rates = [1, *rng.integers(1, 3 if padding == "SAME" else 2, 2).tolist(), 1]
    given = {"input": images.round(), "filter": filters, "rates": rates, **attrs}
    gradient = random_array(rng, check("Dilation2D", **given).shape, dtype)
    if min(images.shape[1:3]) > 1:  # or a window may hold only padding
        check("Dilation2DBackpropInput", out_backprop=gradient, **given)
        check("Dilation2DBackpropFilter", out_backprop=gradient, **given)
