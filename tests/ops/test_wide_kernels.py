"""Training, recurrent and Fourier kernels run natively, at sizes that reach each block and tail."""

import numpy as np
import pytest
import tensorflow as tf
from array_checks import check, with_specials
from oracle import assert_same, random_array
from programs import Program, normal, observed

import tensorlet as tl
from tensorlet.engine.eager import _cached_plan, call_op


def check_natively(name, tolerance=None, **arguments):
    _cached_plan.cache_clear()  # a step that has ever declined keeps its star
    _, steps = observed(call_op, name, arguments)
    assert steps == [name]
    return check(name, tolerance, **arguments)


@pytest.mark.parametrize(("depth", "columns"), [(1, 8), (3, 32), (17, 70), (80, 64), (150, 5)])
@pytest.mark.parametrize(("size", "stride"), [(1, 1), (23, 1), (23, 2)])
def test_convolution_gradients(depth, columns, size, stride):
    steps = -(-size // stride)
    images, gradient = normal(3, size, size, depth), normal(3, steps, steps, columns) / 8
    window = {"strides": [1, stride, stride, 1], "padding": "SAME"}
    sizes = np.int32([3, 5, depth, columns])
    check_natively(
        "Conv2DBackpropFilter", input=images, filter_sizes=sizes, out_backprop=gradient, **window
    )
    window["out_backprop"], filters = normal(3, steps, steps, depth) / 8, normal(3, 5, depth, 1)
    name = "DepthwiseConv2dNativeBackprop"
    check_natively(f"{name}Filter", input=images, filter_sizes=np.int32(filters.shape), **window)
    check_natively(f"{name}Input", input_sizes=np.int32(images.shape), filter=filters, **window)


@pytest.mark.parametrize("threads", [1, 2, 6])
@pytest.mark.parametrize(
    ("pixels", "depth", "columns"), [(1100, 20, 9), (300, 410, 70), (270, 50, 850), (3, 700, 600)]
)
def test_filter_gradient_is_shared_out_along_any_side(pixels, depth, columns, threads, tmp_path):
    x, dy = normal(pixels, depth), normal(pixels, columns, seed=1)
    function = tl.function(
        lambda x, dy: tl.raw_ops.Conv2DBackpropFilter(
            input=x[None, None],
            filter_sizes=[1, 1, depth, columns],
            out_backprop=dy[None, None],
            strides=[1] * 4,
            padding="VALID",
        )
    )
    tl.save(tl.Module(), tmp_path, signatures=function.get_concrete_function(x, dy))
    (found,) = (
        tl.Runtime(threads=threads)
        .load(tmp_path)
        .signatures["serving_default"](x=x, dy=dy)
        .values()
    )
    np.testing.assert_allclose(found[0, 0], np.float64(x).T @ dy, atol=2e-4)


@pytest.mark.parametrize("special", [0, np.inf, np.nan])
@pytest.mark.parametrize(("side", "taps", "columns"), [(9, 1, 256), (25, 1, 250), (18, 3, 384)])
def test_filter_gradient_of_images_with_many_zeros(side, taps, columns, special):
    """Zeros may be skipped, but zero times infinity is NaN."""
    images, gradient = (
        np.maximum(normal(1, side, side, 110) - 0.5, 0),
        normal(1, side, side, columns),
    )
    gradient[0, -1, -1, -1] = special
    settings = {"filter_sizes": [taps, taps, 110, columns], "strides": [1] * 4, "padding": "SAME"}
    found = tl.raw_ops.Conv2DBackpropFilter(input=images, out_backprop=gradient, **settings)
    padded = np.pad(np.float64(images[0]), [[taps // 2] * 2] * 2 + [[0, 0]])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (side, side), (0, 1))
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(found, np.tensordot(windows, gradient[0]), atol=2e-4)


@pytest.mark.parametrize("name", ["Conv2DBackpropFilter", "DepthwiseConv2dNativeBackpropFilter"])
def test_dilated_filter_gradients(name):
    """TensorFlow's CPU kernels lack these, so the float64 kernel is the reference."""
    window = {"strides": [1, 2, 2, 1], "dilations": [1, 2, 3, 1], "padding": "SAME"}
    window["filter_sizes"] = [3, 2, 5, 5 if name.startswith("Conv") else 1]
    arrays = {"input": normal(2, 9, 7, 5), "out_backprop": normal(2, 5, 4, 5)}
    want = call_op(name, window | {key: np.float64(array) for key, array in arrays.items()})
    assert_same(call_op(name, window | arrays), np.float32(want))


@pytest.mark.parametrize("channels", [1, 16, 37])
def test_batch_norm_far_from_zero(channels):
    x, gradient = normal(3, 21, 20, channels) + 50, normal(3, 21, 20, channels, seed=1)
    scale, offset, mean, variance = abs(normal(4, channels))
    running = {"mean": mean, "variance": variance, "exponential_avg_factor": 0.1}
    results = check_natively("FusedBatchNormV3", 1e-3, x=x, scale=scale, offset=offset, **running)
    saved = {f"reserve_space_{index}": value for index, value in enumerate(results[3:], 1)}
    check_natively("FusedBatchNormGradV3", 1e-3, y_backprop=gradient, x=x, scale=scale, **saved)
    check_natively("BiasAddGrad", out_backprop=gradient)


@pytest.mark.parametrize(
    "name",
    ["Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Sqrt", "Rsqrt", "Reciprocal"],
)
def test_gradients_join_a_chain(name):
    op, rng = getattr(tf.raw_ops, f"{name}Grad"), np.random.default_rng(0)
    keywords = ["dy", "y"] if name in ("Sqrt", "Rsqrt", "Reciprocal") else ["gradients", "features"]
    keywords[1] = "outputs" if name in ("Elu", "Selu") else keywords[1]
    gradient, x = normal(9, 40), with_specials(rng, 4 * normal(9, 40, seed=1))
    program = Program(lambda *inputs: op(**dict(zip(keywords, inputs, strict=True))), gradient, x)
    assert program.check(gradient, x) == ["FusedElementwise"]
    assert program.check(gradient[:1], x) is None


@pytest.mark.parametrize(("batch", "units"), [(1, 16), (30, 37)])
def test_lstm(batch, units):
    peepholes = dict(zip(["wci", "wcf", "wco"], normal(3, units), strict=True))
    states = dict(zip(["cs_prev", "h_prev"], normal(2, batch, units), strict=True))
    weights = {"w": normal(20 + units, 4 * units) / 5, "b": normal(4 * units)}
    inputs = peepholes | states | weights | {"x": normal(4, batch, 20)}
    check_natively("BlockLSTM", seq_len_max=np.int64(4), use_peephole=True, **inputs)


@pytest.mark.parametrize("length", [2, 6, 16, 154, 400, 512, 2048])
@pytest.mark.parametrize("rows", [4, 37])
def test_fourier_transforms(rows, length):
    signal = normal(rows, length + 3) / np.float32(np.sqrt(length))
    spectrum = check_natively("RFFT", 2e-6, input=signal, fft_length=np.int32([length]))
    assert not spectrum[:, [0, -1]].imag.any()
    for name in ("FFT", "IFFT"):
        points = random_array(np.random.default_rng(0), (rows, length), "complex64")
        check_natively(name, 2e-6 * np.sqrt(length), input=points)
