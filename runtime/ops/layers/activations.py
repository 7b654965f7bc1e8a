"""Activations, bias, softmax and losses, with their gradients."""

from functools import partial
from typing import Any

import numpy as np

from tensorlet._ext.kernel import Kernel
from tensorlet._ext.vector import maps, rows
from tensorlet._ext.vector.channels import BiasGradient
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, DType
from tensorlet.core.errors import require
from tensorlet.ops import loops, operands, shapes
from tensorlet.ops.compounds import Emitter, compound
from tensorlet.ops.formulas import widened
from tensorlet.ops.halves import is_half
from tensorlet.ops.layers.windows import is_channels_first
from tensorlet.ops.numeric.arithmetic import paired
from tensorlet.ops.registry import Static, Trait, op
from tensorlet.ops.symbols import Sizes

SELU_SCALE = 1.0507009873554805
SELU_SATURATION = 1.7580993408473768

_float_op = partial(op, shape=shapes.same, types=dtypes.FLOATS, widen=True)
_activation = partial(_float_op, traits=Trait.ELEMENTWISE)


@_activation("Relu(features: T) -> activations: T", types=dtypes.REALS, loop=maps.RELU)
def relu(x: Array) -> Array:
    return np.maximum(x, 0)


@_activation("Relu6(features: T) -> activations: T", types=dtypes.REALS, loop=maps.RELU6)
def relu6(x: Array) -> Array:
    return np.clip(x, 0, 6)


def _native_leaky_relu(*, T: DType, alpha: float) -> Kernel | None:
    return loops.map_kernel(partial(leaky_relu, alpha=alpha), 1, T)


@_activation(
    "LeakyRelu(features: T; alpha: float = 0.2) -> activations: T",
    native=_native_leaky_relu,
    widen=False,  # its loop does, a block at a time
)
def leaky_relu(x: Array, *, alpha: float) -> Array:
    return np.where(x > 0, x, widened(x) * alpha)


@_activation("Elu(features: T) -> activations: T", loop=maps.ELU)
def elu(x: Array) -> Array:
    return np.where(x < 0, np.expm1(x), x)


@_activation("Selu(features: T) -> activations: T", loop=maps.SELU)
def selu(x: Array) -> Array:
    return np.where(x < 0, SELU_SATURATION * np.expm1(x), SELU_SCALE * x)


@_activation("Softplus(features: T) -> activations: T", loop=maps.SOFTPLUS)
def softplus(x: Array) -> Array:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


@_activation("Softsign(features: T) -> activations: T", loop=maps.SOFTSIGN)
def softsign(x: Array) -> Any:
    return x / (np.abs(x) + 1)


@paired("ReluGrad(gradients: T, features: T) -> backprops: T", dtypes.REALS)
def relu_gradient(gradients: Array, x: Array) -> Any:
    return gradients * (x > 0)


@paired("Relu6Grad(gradients: T, features: T) -> backprops: T", dtypes.REALS)
def relu6_gradient(gradients: Array, x: Array) -> Any:
    return gradients * ((x > 0) & (x < 6))


@paired(
    "LeakyReluGrad(gradients: T, features: T; alpha: float = 0.2) -> backprops: T", dtypes.FLOATS
)
def leaky_relu_gradient(gradients: Array, x: Array, alpha: float) -> Any:
    return np.where(x > 0, gradients, gradients * alpha)


@paired("EluGrad(gradients: T, outputs: T) -> backprops: T", dtypes.FLOATS)
def elu_gradient(gradients: Array, y: Array) -> Any:
    return gradients * np.where(y < 0, y + 1, 1)


@paired("SeluGrad(gradients: T, outputs: T) -> backprops: T", dtypes.FLOATS)
def selu_gradient(gradients: Array, y: Array) -> Any:
    return gradients * np.where(y < 0, y + SELU_SATURATION, SELU_SCALE)


@paired("SoftplusGrad(gradients: T, features: T) -> backprops: T", dtypes.FLOATS)
def softplus_gradient(gradients: Array, x: Array) -> Any:
    return gradients / (1 + np.exp(-x))


@paired("SoftsignGrad(gradients: T, features: T) -> backprops: T", dtypes.FLOATS)
def softsign_gradient(gradients: Array, x: Array) -> Any:
    return gradients / np.square(np.abs(x) + 1)


def _below_maximum(logits: Array) -> Array:
    require(logits.ndim >= 1, "logits must have at least one axis")
    shifted: Array = logits - logits.max(-1, keepdims=True, initial=-np.inf)
    return shifted


@_float_op("Softmax(logits: T) -> softmax: T", native=lambda: rows.Softmax(False))
def softmax(logits: Array) -> Array:
    powers = np.exp(_below_maximum(logits))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


@_float_op("LogSoftmax(logits: T) -> logsoftmax: T", native=lambda: rows.Softmax(True))
def log_softmax(logits: Array) -> Array:
    shifted = _below_maximum(logits)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))


def _channel_axis(rank: int, data_format: str) -> int:
    require(rank >= 2, f"the input must have at least 2 axes, not {rank}")
    return 1 if is_channels_first(data_format) else rank - 1


def _biased_shape(value: Static, bias: Static, *, data_format: str = "NHWC") -> Sizes:
    if value.shape is None:
        return None
    axis = _channel_axis(len(value.shape), data_format)
    channels = operands.merge_shapes([value.shape[axis : axis + 1], bias.shape])
    return operands.replace_size(value.shape, axis, *channels or ())


@op(
    "BiasAdd(value: T, bias: T; data_format: string = 'NHWC') -> output: T",
    shape=_biased_shape,
    types=dtypes.NUMBERS,
)
@op("BiasAddV1(value: T, bias: T) -> output: T", shape=_biased_shape, types=dtypes.NUMBERS)
def bias_add(value: Array, bias: Array, *, data_format: str = "NHWC") -> Array:
    axis = _channel_axis(value.ndim, data_format)
    require(
        bias.shape == (value.shape[axis],),
        f"a bias of shape {bias.shape} does not match axis {axis} of shape {value.shape}",
    )
    return value + bias.reshape(len(bias), *[1] * (value.ndim - 1 - axis))


def _bias_shape(gradient: Static, *, data_format: str) -> Sizes:
    if gradient.shape is None:
        return (None,)
    return (gradient.shape[_channel_axis(len(gradient.shape), data_format)],)


@op(
    "BiasAddGrad(out_backprop: T; data_format: string = 'NHWC') -> output: T",
    shape=_bias_shape,
    native=lambda *, data_format: None if is_channels_first(data_format) else BiasGradient(),
    types=dtypes.NUMBERS,
    widen=True,
)
def bias_gradient(gradient: Array, *, data_format: str) -> Array:
    channels = _channel_axis(gradient.ndim, data_format)
    for _ in range(channels):  # an axis at a time, which leaves NumPy long rows to add
        gradient = gradient.sum(0)
    return np.asarray(gradient.sum(tuple(range(1, gradient.ndim))))


@compound("L2Loss(t: T) -> output: T", types=dtypes.FLOATS)
def l2_loss(graph: Emitter, x: Any, *, T: DType) -> Any:
    wide = dtypes.FLOAT32 if is_half(T) else T
    flat = graph.emit("Reshape", x, graph.array([-1], dtypes.INT32))
    squares = graph.emit("Square", graph.emit("Cast", flat, DstT=wide))
    total = graph.emit("Sum", squares, graph.array(0, dtypes.INT32))
    return graph.emit("Cast", graph.emit("Mul", total, graph.array(0.5, wide)), DstT=T)


def _softmax_parts(logits: Array) -> tuple[Array, Array, Array]:
    """Two arrays whose difference is the softmax's logarithm, and the softmax."""
    shifted = _below_maximum(logits)
    powers = np.exp(shifted)
    totals = powers.sum(-1, keepdims=True)
    powers /= totals
    return shifted, np.log(totals), powers


def _loss_shapes(logits: Sizes) -> tuple[Sizes, Sizes]:
    logits = logits or (None, None)
    return logits[:1], logits


@op(
    "SoftmaxCrossEntropyWithLogits(features: T, labels: T) -> loss: T, backprop: T",
    shape=lambda logits, labels: _loss_shapes(shapes.broadcast(logits, labels)),
    types=dtypes.FLOATS,
    widen=True,
)
def cross_entropy(logits: Array, labels: Array) -> tuple[Array, Array]:
    logits, labels = np.broadcast_arrays(logits, labels)
    require(logits.ndim == 2, f"logits and labels must broadcast to a matrix, not {logits.shape}")
    shifted, log_totals, gradient = _softmax_parts(logits)
    losses = np.subtract(log_totals, shifted, out=shifted)
    losses *= labels
    gradient -= labels
    return losses.sum(1), gradient


@op(
    "SparseSoftmaxCrossEntropyWithLogits(features: T, labels: Tlabels) -> loss: T, backprop: T",
    shape=lambda logits, labels: _loss_shapes(logits.shape),
    types=dtypes.FLOATS,
    widen=True,
)
def sparse_cross_entropy(logits: Array, labels: Array) -> tuple[Array, Array]:
    require(
        logits.ndim == 2 and labels.shape == logits.shape[:1] and logits.shape[1],
        f"expected logits (batch, classes) and labels (batch,), got {logits.shape}, {labels.shape}",
    )
    classes = logits.shape[1]
    require(((labels >= 0) & (labels < classes)).all(), f"a label is outside [0, {classes})")
    shifted, log_totals, gradient = _softmax_parts(logits)
    labelled = (np.arange(len(labels)), labels)
    gradient[labelled] -= 1
    return log_totals[:, 0] - shifted[labelled], gradient
