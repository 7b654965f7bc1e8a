"""What neural networks need and NumPy lacks, as in `tf.nn`. Everything runs eagerly or traced."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorlet.core.conversion import to_array
from tensorlet.functions.array_like import ArrayLike
from tensorlet.functions.binding import apply
from tensorlet.functions.shortcuts import remembering

_Sizes = int | Sequence[int]
_Padding = str | Sequence[Sequence[int]]


def _array(value: Any) -> Any:
    return value if isinstance(value, ArrayLike) else to_array(value)


def relu(features: Any) -> Any:
    return apply("Relu", features)


def relu6(features: Any) -> Any:
    return apply("Relu6", features)


def leaky_relu(features: Any, alpha: float = 0.2) -> Any:
    x = _array(features)
    return apply("LeakyRelu", x.astype(np.float32) if x.dtype.kind in "iu" else x, alpha=alpha)


def elu(features: Any) -> Any:
    return apply("Elu", features)


def selu(features: Any) -> Any:
    return apply("Selu", features)


@remembering
def gelu(features: Any, approximate: bool = False) -> Any:
    x = _array(features)
    number = x.dtype.type
    if approximate:
        inner = number(math.sqrt(2 / math.pi)) * (x + number(0.044715) * x ** number(3))
        return apply("Mul", number(0.5) * x, number(1) + tanh(inner))
    return apply("Mul", number(0.5) * x, apply("Erfc", -x * number(math.sqrt(0.5))))


def silu(features: Any, beta: float = 1.0) -> Any:
    x = _array(features)
    return apply("Mul", x, sigmoid(x if beta == 1 else apply("Mul", x, beta)))


swish = silu


def sigmoid(x: Any) -> Any:
    return apply("Sigmoid", x)


def tanh(x: Any) -> Any:
    return apply("Tanh", x)


def softplus(features: Any) -> Any:
    return apply("Softplus", features)


def softsign(features: Any) -> Any:
    return apply("Softsign", features)


def softmax(logits: Any, axis: int | None = None) -> Any:
    return _along("Softmax", logits, axis)


def log_softmax(logits: Any, axis: int | None = None) -> Any:
    return _along("LogSoftmax", logits, axis)


@remembering
def _along(op_name: str, logits: Any, axis: int | None) -> Any:
    if axis is None or axis == -1:
        return apply(op_name, logits)
    return np.swapaxes(apply(op_name, np.swapaxes(_array(logits), axis, -1)), axis, -1)


def softmax_cross_entropy_with_logits(labels: Any, logits: Any, axis: int = -1) -> Any:
    return apply("Sum", apply("Mul", -log_softmax(logits, axis), labels), axis)


def sparse_softmax_cross_entropy_with_logits(labels: Any, logits: Any) -> Any:
    labels, logits = _array(labels), _array(logits)
    rows = np.reshape(logits, (-1, np.shape(logits)[-1]))
    losses, _ = apply("SparseSoftmaxCrossEntropyWithLogits", rows, np.ravel(labels))
    return np.reshape(losses, np.shape(labels))


def sigmoid_cross_entropy_with_logits(labels: Any, logits: Any) -> Any:
    x = _array(logits)
    return apply("AddV2", relu(x) - apply("Mul", x, labels), softplus(-abs(x)))


def bias_add(value: Any, bias: Any, data_format: str | None = None) -> Any:
    return apply("BiasAdd", value, bias, data_format="NCHW" if _is_first(data_format) else "NHWC")


@remembering
def l2_normalize(x: Any, axis: Any = None, epsilon: float = 1e-12) -> Any:
    x = _array(x)
    squares = np.sum(np.square(x), axis, keepdims=True)
    return apply("Mul", x, apply("Rsqrt", apply("Maximum", squares, epsilon)))


@remembering
def moments(x: Any, axes: Sequence[int], *, keepdims: bool = False) -> tuple[Any, Any]:
    """The mean and the variance."""
    mean = apply("Mean", x, axes, keep_dims=True)
    variance = apply("Mean", apply("SquaredDifference", x, mean), axes, keep_dims=keepdims)
    return mean if keepdims else np.squeeze(mean, tuple(axes)), variance


@remembering
def batch_normalization(
    x: Any, mean: Any, variance: Any, offset: Any, scale: Any, variance_epsilon: float
) -> Any:
    factor = apply("Rsqrt", apply("AddV2", variance, variance_epsilon))
    factor = factor if scale is None else apply("Mul", factor, scale)
    shift = -apply("Mul", factor, mean)
    shift = shift if offset is None else apply("AddV2", shift, offset)
    return apply("AddV2", apply("Mul", x, factor), shift)


def embedding_lookup(params: Any, ids: Any) -> Any:
    return apply("GatherV2", params, ids, 0)


class TopK(NamedTuple):
    values: Any
    indices: Any


def top_k(input: Any, k: Any = 1, sorted: bool = True) -> TopK:
    return TopK(*apply("TopKV2", input, k, sorted=sorted))


def _is_first(data_format: str | None) -> bool:
    """Whether channels come before the spatial axes."""
    if data_format not in (None, "NWC", "NHWC", "NDHWC", "NCW", "NCHW", "NCDHW"):
        raise ValueError(f"unknown data_format {data_format!r}")
    return data_format is not None and data_format.startswith("NC")


class _Layout:
    """Adapts a caller's layout to TensorFlow's CPU kernels: channels last, and at least 2-D."""

    def __init__(self, rank: int, data_format: str | None) -> None:
        self.rank = rank
        self.channels_first = _is_first(data_format)

    def apply(self, op_name: str, x: Any, *others: Any, **attrs: Any) -> Any:
        return self.restore(apply(op_name, self.adapt(x), *others, **attrs))

    def adapt(self, x: Any) -> Any:
        x = np.moveaxis(_array(x), 1, -1) if self.channels_first else _array(x)
        return np.expand_dims(x, 1) if self.rank == 1 else x

    def restore(self, x: Any) -> Any:
        x = np.squeeze(x, 1) if self.rank == 1 else x
        return np.moveaxis(x, -1, 1) if self.channels_first else x

    def filters(self, filters: Any, dilations: _Sizes | None = None) -> Any:
        """Only Conv2D has a CPU kernel that dilates, so others get filters with gaps of zeros."""
        filters = np.expand_dims(_array(filters), 0) if self.rank == 1 else _array(filters)
        for axis, rate in enumerate(self.sizes(dilations)[1:-1]):
            if rate != 1:
                shape = list(np.shape(filters))
                shape[axis] *= rate
                gaps = [np.zeros_like(filters)] * (rate - 1)
                spread = np.stack([filters, *gaps], axis + 1).reshape(shape)
                filters = spread[(*[slice(None)] * axis, slice(1 - rate))]
        return filters

    def sizes(self, given: _Sizes | None) -> list[int]:
        """One for each axis, from one for all spatial axes, for each of them, or for each axis."""
        sizes = np.ravel(1 if given is None else given).tolist()
        if len(sizes) in (1, self.rank):
            spatial = sizes * self.rank if len(sizes) == 1 else sizes
            sizes = [1, 1, *spatial] if self.channels_first else [1, *spatial, 1]
        return self.per_axis(sizes, 1)

    def per_axis(self, items: Sequence[Any], filler: Any) -> list[Any]:
        if len(items) != self.rank + 2:
            raise ValueError(f"{items} does not fit an input with {self.rank} spatial dimensions")
        batch, *rest = [items[0], *items[2:], items[1]] if self.channels_first else items
        return [batch, filler, *rest] if self.rank == 1 else [batch, *rest]

    def window(self, strides: _Sizes, padding: _Padding) -> dict[str, Any]:
        attrs: dict[str, Any] = {"strides": self.sizes(strides)}
        if not isinstance(padding, str):
            explicit = np.ravel(self.per_axis(padding, (0, 0))).tolist()
            return attrs | {"padding": "EXPLICIT", "explicit_paddings": explicit}
        if padding.upper() not in ("SAME", "VALID"):
            raise ValueError(f"padding must be 'SAME', 'VALID' or a list of pairs, not {padding!r}")
        return attrs | {"padding": padding.upper()}


def _convolve(
    layout: _Layout, x: Any, filters: Any, strides: _Sizes, padding: _Padding, dilations: Any
) -> Any:
    window = layout.window(strides, padding)
    if layout.rank == 3:
        return layout.apply("Conv3D", x, layout.filters(filters, dilations), **window)
    rates = layout.sizes(dilations)
    return layout.apply("Conv2D", x, layout.filters(filters), dilations=rates, **window)


@remembering
def conv1d(
    input: Any,
    filters: Any,
    stride: _Sizes,
    padding: _Padding,
    data_format: str = "NWC",
    dilations: _Sizes | None = None,
) -> Any:
    return _convolve(_Layout(1, data_format), input, filters, stride, padding, dilations)


@remembering
def conv2d(
    input: Any,
    filters: Any,
    strides: _Sizes,
    padding: _Padding,
    data_format: str = "NHWC",
    dilations: _Sizes | None = None,
) -> Any:
    return _convolve(_Layout(2, data_format), input, filters, strides, padding, dilations)


@remembering
def conv3d(
    input: Any,
    filters: Any,
    strides: _Sizes,
    padding: str,
    data_format: str = "NDHWC",
    dilations: _Sizes | None = None,
) -> Any:
    return _convolve(_Layout(3, data_format), input, filters, strides, padding, dilations)


@remembering
def depthwise_conv2d(
    input: Any,
    filter: Any,
    strides: _Sizes,
    padding: _Padding,
    data_format: str | None = None,
    dilations: _Sizes | None = None,
) -> Any:
    layout = _Layout(2, data_format)
    filters = layout.filters(filter, dilations)
    return layout.apply("DepthwiseConv2dNative", input, filters, **layout.window(strides, padding))


def separable_conv2d(
    input: Any,
    depthwise_filter: Any,
    pointwise_filter: Any,
    strides: _Sizes,
    padding: _Padding,
    data_format: str | None = None,
    dilations: _Sizes | None = None,
) -> Any:
    x = depthwise_conv2d(input, depthwise_filter, strides, padding, data_format, dilations)
    return conv2d(x, pointwise_filter, 1, "VALID", data_format or "NHWC")


def _transposed_convolution(rank: int) -> Any:
    def convolve(
        input: Any,
        filters: Any,
        output_shape: Any,
        strides: _Sizes,
        padding: _Padding = "SAME",
        data_format: str | None = None,
        dilations: _Sizes | None = None,
    ) -> Any:
        """The gradient of a convolution with respect to an input of `output_shape`."""
        layout = _Layout(rank, data_format)
        inputs = layout.per_axis(list(output_shape), 1), layout.filters(filters, dilations)
        window = layout.window(strides, padding)
        return layout.restore(apply("Conv2DBackpropInput", *inputs, layout.adapt(input), **window))

    return remembering(convolve)


conv1d_transpose = _transposed_convolution(1)
conv2d_transpose = _transposed_convolution(2)


def _pooling(op_name: str, fixed_rank: int | None) -> Any:
    def pool(
        input: Any,
        ksize: _Sizes,
        strides: _Sizes,
        padding: _Padding,
        data_format: str | None = None,
    ) -> Any:
        """Reduces each window of `ksize`, channel by channel."""
        layout = _Layout(fixed_rank or np.ndim(input) - 2, data_format)
        window = layout.window(strides, padding)
        variant = f"{op_name}3D" if layout.rank == 3 else op_name
        return layout.apply(variant, input, ksize=layout.sizes(ksize), **window)

    return remembering(pool)


_RANKS = (None, 1, 2, 3)
max_pool, max_pool1d, max_pool2d, max_pool3d = (_pooling("MaxPool", rank) for rank in _RANKS)
avg_pool, avg_pool1d, avg_pool2d, avg_pool3d = (_pooling("AvgPool", rank) for rank in _RANKS)
