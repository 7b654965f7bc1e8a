import numpy as np
import pytest
import tensorflow as tf
from array_checks import check
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_same, random_array, seeds

from tensorlet.core import errors
from tensorlet.engine.eager import call_op

floats = st.sampled_from(["float32", "float32", "float64"])
paddings = st.sampled_from(["SAME", "VALID"])


def draw(rng, rank, padding, dilate=True, equal_strides=False):
    """An image's shape without its channels, a window's taps, and attributes that fit both."""
    strides = rng.integers(1, 4, 1 if equal_strides else rank) * np.ones(rank, int)
    dilations = rng.integers(1, 3 if dilate else 2, rank)
    taps = rng.integers(1, 4, rank)
    if rank == 3 and padding == "SAME":
        # Without oneDNN, TensorFlow's 3-D kernels pad by a negative amount for longer strides.
        strides = np.minimum(strides, taps + 1)
    sizes = (taps - 1) * dilations + rng.integers(1, 8, rank)
    attrs = {
        "strides": [1, *strides.tolist(), 1],
        "dilations": [1, *dilations.tolist(), 1],
        "padding": padding,
    }
    if padding == "EXPLICIT":
        attrs["explicit_paddings"] = [0, 0, *rng.integers(0, 3, 2 * rank).tolist(), 0, 0]
    return (rng.choice([1, 2, 3, 0]), *sizes), tuple(taps), attrs


def check_gradients(rng, names, images, filters, result, attrs):
    gradient = random_array(rng, result.shape, result.dtype)
    for_input, for_filter = names
    sizes = np.int32(images.shape)
    check(for_input, input_sizes=sizes, filter=filters, out_backprop=gradient, **attrs)
    sizes = np.int32(filters.shape)
    check(for_filter, input=images, filter_sizes=sizes, out_backprop=gradient, **attrs)


@given(seeds, paddings | st.just("EXPLICIT"), floats, st.sampled_from([1, 1, 2, 3]))
def test_conv_2d(seed, padding, dtype, groups):
    rng = np.random.default_rng(seed)
    shape, taps, attrs = draw(rng, 2, padding)
    inputs, outputs = rng.choice([1, 3, 8, 17], 2)
    images = random_array(rng, (*shape, groups * inputs), dtype)
    filters = random_array(rng, (*taps, inputs, groups * outputs), dtype)
    check("Conv2D", input=images, filter=filters, **attrs)


@given(seeds, paddings | st.just("EXPLICIT"), floats)
def test_conv_2d_gradients(seed, padding, dtype):
    rng = np.random.default_rng(seed)
    shape, taps, attrs = draw(rng, 2, padding, dilate=False)
    inputs, outputs = rng.choice([1, 3, 17], 2)
    images = random_array(rng, (*shape, inputs), dtype)
    filters = random_array(rng, (*taps, inputs, outputs), dtype)
    result = check("Conv2D", input=images, filter=filters, **attrs)
    names = ("Conv2DBackpropInput", "Conv2DBackpropFilter")
    check_gradients(rng, names, images, filters, result, attrs)


@given(seeds, paddings | st.just("EXPLICIT"))
def test_grouped_and_dilated_gradients_are_transposes(seed, padding):
    """TensorFlow's CPU kernels lack these, but <conv(x, w), g> = <x, dx> = <w, dw> defines them."""
    rng = np.random.default_rng(seed)
    shape, taps, attrs = draw(rng, 2, padding)
    x, w = rng.standard_normal((*shape, 6)), rng.standard_normal((*taps, 2, 9))
    y = check("Conv2D", input=x, filter=w, **attrs)
    attrs["out_backprop"] = g = rng.standard_normal(y.shape)
    dx = call_op("Conv2DBackpropInput", {"input_sizes": x.shape, "filter": w} | attrs)
    dw = call_op("Conv2DBackpropFilter", {"input": x, "filter_sizes": w.shape} | attrs)
    np.testing.assert_allclose([np.vdot(x, dx), np.vdot(w, dw)], np.vdot(y, g), atol=1e-9)


@given(seeds, paddings, floats)
def test_conv_3d(seed, padding, dtype):
    rng = np.random.default_rng(seed)
    shape, taps, attrs = draw(rng, 3, padding, dilate=False)
    images, filters = random_array(rng, (*shape, 3), dtype), random_array(rng, (*taps, 3, 5), dtype)
    result = check("Conv3D", input=images, filter=filters, **attrs)
    if result.size:
        names = ("Conv3DBackpropInputV2", "Conv3DBackpropFilterV2")
        check_gradients(rng, names, images, filters, result, attrs)


@given(seeds, paddings | st.just("EXPLICIT"), floats)
def test_depthwise(seed, padding, dtype):
    rng = np.random.default_rng(seed)
    shape, taps, attrs = draw(rng, 2, padding, dilate=False, equal_strides=True)
    channels = rng.choice([1, 3, 16, 19])
    images = random_array(rng, (*shape, channels), dtype)
    filters = random_array(rng, (*taps, channels, rng.integers(1, 4)), dtype)
    result = check("DepthwiseConv2dNative", input=images, filter=filters, **attrs)
    if result.size:
        names = ("DepthwiseConv2dNativeBackpropInput", "DepthwiseConv2dNativeBackpropFilter")
        check_gradients(rng, names, images, filters, result, attrs)


def test_channels_first():
    rng = np.random.default_rng(0)
    images, filters = random_array(rng, (2, 7, 8, 3)), random_array(rng, (3, 2, 3, 4))
    want = tf.nn.conv2d(images, filters, [1, 2, 1, 1], [[0, 0], [1, 0], [2, 3], [0, 0]])
    got = call_op(
        "Conv2D",
        {
            "input": images.transpose(0, 3, 1, 2),
            "filter": filters,
            "strides": [1, 1, 2, 1],
            "padding": "EXPLICIT",
            "explicit_paddings": [0, 0, 0, 0, 1, 0, 2, 3],
            "data_format": "NCHW",
        },
    )
    assert_same(got.transpose(0, 2, 3, 1), want)


@given(seeds, paddings, st.sampled_from(["float32", "float64", "int32"]))
def test_dilation_and_patches(seed, padding, dtype):
    rng = np.random.default_rng(seed)
    shape, taps, attrs = draw(rng, 2, padding)
    attrs["rates"] = attrs.pop("dilations")
    images = random_array(rng, (*shape, 3), dtype)
    check("Dilation2D", input=images, filter=random_array(rng, (*taps, 3), dtype), **attrs)
    check("ExtractImagePatches", images=images, ksizes=[1, *taps, 1], **attrs)
    shape, taps, attrs = draw(rng, 3, padding, dilate=False)
    del attrs["dilations"]
    volumes = random_array(rng, (*shape, 2), dtype)
    check("ExtractVolumePatches", input=volumes, ksizes=[1, *taps, 1], **attrs)


@pytest.mark.parametrize(
    ("images", "filters", "strides", "cause"),
    [
        ((1, 5, 5), (3, 3, 2, 2), [1, 1, 1, 1], "4 axes"),
        ((1, 5, 5, 3), (3, 3, 2, 2), [1, 1, 1, 1], "3 channels"),
        ((1, 5, 5, 4), (3, 3, 2, 3), [1, 1, 1, 1], "2 groups"),
        ((1, 2, 5, 2), (4, 3, 2, 2), [1, 1, 1, 1], "does not fit"),
        ((1, 5, 5, 2), (3, 3, 2, 2), [1, 0, 1, 1], "strides"),
        ((1, 5, 5, 2), (3, 3, 2, 2), [2, 1, 1, 1], "batch and channels"),
    ],
)
def test_bad_convolution_names_its_cause(images, filters, strides, cause):
    arrays = {"input": np.ones(images, np.float32), "filter": np.ones(filters, np.float32)}
    with pytest.raises(errors.InvalidArgumentError, match=cause):
        call_op("Conv2D", arrays | {"strides": strides, "padding": "VALID"})


@pytest.mark.parametrize("largest", [2**20, 2**31])
def test_integer_sums_wrap_around(largest):
    rng = np.random.default_rng(0)
    images, filters = rng.integers(-largest, largest, (2, 3, 3, 4, 4), np.int32)
    got = call_op(
        "Conv2D", {"input": images, "filter": filters, "strides": [1] * 4, "padding": "SAME"}
    )
    assert_same(got, tf.nn.conv2d(images, filters, 1, "SAME"))
