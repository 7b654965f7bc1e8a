"""Rules that move the work around a convolution's gradients from the images to the filters.

A batch norm with stored statistics scales each channel. Going back, that takes a pass over the
gradient, and the scale's own gradient takes one over the unscaled result, which keeps the forward
convolution from absorbing the norm. Both follow from the filters instead, which are often smaller.
"""

from typing import NamedTuple

from tensorlet.compiler.inference import element_count
from tensorlet.compiler.layers import window_settings
from tensorlet.compiler.patterns import fixed_shape, is_float32, made_by, reduced_axes, same_shape
from tensorlet.compiler.rewriting import Rewriter, RuleSet
from tensorlet.core.errors import OpError
from tensorlet.graph.form import Node, Value
from tensorlet.ops import symbols
from tensorlet.ops.layers.windows import Window

_FORWARD = ("Conv2D", "DepthwiseConv2dNative")
_BY_IMAGES = tuple(f"{name}BackpropInput" for name in _FORWARD)
_BY_FILTERS = tuple(f"{name}BackpropFilter" for name in _FORWARD)

rule = RuleSet(needs=[*_BY_IMAGES, *_BY_FILTERS])

_PIXELS = [0, 1, 2]


class _Split(NamedTuple):
    images: Value
    vector: Value  # with an element for each channel


def _split(value: Value, op: str) -> _Split | None:
    """The operands of a sum or product of float32 images, channels last, and such a vector."""
    node, shape = made_by(value, op), value.shape or ()
    if not node or not is_float32(node) or len(shape) != 4 or not isinstance(shape[3], int):
        return None
    for images, vector in (node.inputs, node.inputs[::-1]):
        if same_shape(images, value) and vector.shape in (shape[3:], (1, 1, 1, shape[3])):
            return _Split(images, vector)
    return None


def _channel_axes(node: Node, filters: Value, results: Value) -> tuple[int, ...] | None:
    """The sizes of the filters' axes that make up the results' channels, if they are small."""
    shape = symbols.numbers(filters.shape) or ()
    if node.attrs["data_format"] != "NHWC" or len(shape) != 4 or not results.shape:
        return None
    sizes = shape[2:] if "Depthwise" in node.op.name else shape[3:]
    is_small = element_count(shape) <= element_count(results.shape)
    return sizes if is_small and symbols.product(sizes) == results.shape[-1] else None


def _reshaped(rewriter: Rewriter, value: Value, sizes: tuple[int, ...]) -> Value:
    return rewriter.emit("Reshape", value, rewriter.array(sizes))


def _sum_of_pixels(rewriter: Rewriter, images: Value) -> Value:
    return rewriter.emit("Sum", images, rewriter.array(_PIXELS), keep_dims=True)


@rule("BiasAddGrad")
def scale_after_sum(rewriter: Rewriter, node: Node) -> Value | None:
    scaled = _split(node.inputs[0], "Mul")
    if not scaled or node.attrs["data_format"] != "NHWC":
        return None
    total = rewriter.emit("Mul", _sum_of_pixels(rewriter, scaled.images), scaled.vector)
    return _reshaped(rewriter, total, (-1,))


@rule(*_BY_FILTERS)
def scale_after_correlating(rewriter: Rewriter, node: Node) -> Value | None:
    scaled = _split(node.inputs[2], "Mul")
    if not scaled or not (sizes := _channel_axes(node, Value(node), scaled.images)):
        return None
    unscaled = rewriter.again(node, *node.inputs[:2], scaled.images)
    return rewriter.emit("Mul", unscaled, _reshaped(rewriter, scaled.vector, sizes))


@rule(*_BY_IMAGES)
def scale_the_filters(rewriter: Rewriter, node: Node) -> Value | None:
    """Not by a scale that changes more often than they do, or they would be packed each time."""
    shape, filters, gradient = node.inputs
    scaled = _split(gradient, "Mul")
    if not scaled or not (sizes := _channel_axes(node, filters, scaled.images)):
        return None
    if scaled.vector.node.level > filters.node.level:
        return None
    filters = rewriter.emit("Mul", filters, _reshaped(rewriter, scaled.vector, sizes))
    return rewriter.again(node, shape, filters, scaled.images)


def _correlation(rewriter: Rewriter, convolution: Node, gradient: Value) -> Node | None:
    """The node that takes this gradient, scaled or not, back to the convolution's filters."""
    images, filters = convolution.inputs
    for user in filter(None, rewriter.users(images)):
        if not made_by(Value(user), f"{convolution.op.name}BackpropFilter"):
            continue
        scaled = _split(user.inputs[2], "Mul")
        windows = {window_settings(each.op, each.attrs) for each in (user, convolution)}
        is_alike = len(windows) == 1 and same_shape(Value(user), filters)
        if is_alike and gradient in (user.inputs[2], scaled and scaled.images):
            return user
    return None


@rule("Sum")
def sum_over_the_filters(rewriter: Rewriter, node: Node) -> Value | None:
    """A result times its gradient sums to what the filters times their gradient do."""
    product = made_by(node.inputs[0], "Mul")
    if not product or reduced_axes(node) != _PIXELS or not same_shape(*product.inputs):
        return None
    for gradient, result in (product.inputs, product.inputs[::-1]):
        biased = _split(result, "AddV2")
        convolution = made_by(biased.images if biased else result, *_FORWARD)
        if not convolution or not (twin := _correlation(rewriter, convolution, gradient)):
            continue
        (images, filters), shape = convolution.inputs, symbols.numbers(Value(node).shape)
        if not shape or not (sizes := _channel_axes(convolution, filters, result)):
            continue
        sizes_given = rewriter.array(filters.shape)
        terms = rewriter.emit("Mul", filters, rewriter.again(twin, images, sizes_given, gradient))
        total = rewriter.emit("Sum", terms, rewriter.array(range(4 - len(sizes))))
        total = _reshaped(rewriter, total, (-1,))
        if biased:
            of_bias = rewriter.emit("Mul", _sum_of_pixels(rewriter, gradient), biased.vector)
            total = rewriter.emit("AddV2", total, of_bias)
        return _reshaped(rewriter, total, shape)
    return None


@rule(*_BY_IMAGES)
def with_turned_filters(rewriter: Rewriter, node: Node) -> Value | None:
    """Without strides, it is an ordinary convolution. Fixed filters are turned only once."""
    _, filters, gradient = node.inputs
    shape, attrs = fixed_shape(filters) or (), node.attrs
    is_depthwise = node.op.name != "Conv2DBackpropInput"
    images, results = Value(node).shape or (), gradient.shape or ()
    if {len(shape), len(images), len(results)} != {4} or attrs["data_format"] != "NHWC":
        return None
    plane = symbols.numbers((*images[1:], *results[1:]))
    if not plane or images[0] != results[0] or {*attrs["strides"], *attrs["dilations"]} != {1}:
        return None
    if plane[2] != shape[2] or (shape[3] != 1 if is_depthwise else shape[:2] == (1, 1)):
        return None
    try:
        window = Window(*window_settings(node.op, attrs))
        placements = window.placements((1, *plane[:3]), shape[:2])
    except OpError:
        return None
    margins = [
        taps - 1 - side for taps, each in zip(shape, placements, strict=False) for side in each[:2]
    ]
    if min(margins) < 0 or [each.steps for each in placements] != list(plane[3:5]):
        return None
    if plane[5] != shape[2 if is_depthwise else 3]:
        return None
    turned = rewriter.emit("ReverseV2", filters, rewriter.array([0, 1]))
    if not is_depthwise:
        turned = rewriter.emit("Transpose", turned, rewriter.array([0, 1, 3, 2]))
    padding = {"padding": "EXPLICIT", "explicit_paddings": (0, 0, *margins, 0, 0)}
    return rewriter.emit(
        node.op.name.removesuffix("BackpropInput"), gradient, turned, **attrs | padding
    )
