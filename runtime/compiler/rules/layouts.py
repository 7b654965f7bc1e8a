"""Rules that bring images to channels-last, and then cancel the transposes that this leaves."""

from collections.abc import Sequence

from tensorlet.compiler.patterns import listed, made_by
from tensorlet.compiler.rewriting import PRELUDE, Rewriter, RuleSet
from tensorlet.core import dtypes
from tensorlet.graph.form import Node, Value

rule = RuleSet()

_CHANNELS_LAST = {"NCHW": "NHWC", "NCDHW": "NDHWC"}
_ELEMENTWISE = (
    "AddV2", "Sub", "Mul", "RealDiv", "Maximum", "Minimum", "Relu", "Relu6", "LeakyRelu", "Elu",
    "Sigmoid", "Tanh",
)  # fmt: skip


def permutation(value: Value) -> list[int] | None:
    """The axes of the Transpose behind a value, if they are known and valid."""
    node = made_by(value, "Transpose")
    axes: list[int] | None = listed(node.inputs[1], 1) if node else None
    return axes if axes and sorted(axes) == list(range(len(axes))) else None


def inverse(axes: Sequence[int]) -> list[int]:
    return sorted(range(len(axes)), key=axes.__getitem__)


def _transposed(rewriter: Rewriter, value: Value, axes: Sequence[int]) -> Value:
    return rewriter.emit("Transpose", value, rewriter.array(axes))


def _source(rewriter: Rewriter, transposed: Value) -> Value:
    """What was transposed. Its new user is not its only one if the Transpose has others."""
    source = transposed.node.inputs[0]
    rewriter.uses[source] = max(rewriter.uses[source], rewriter.uses[transposed])
    return source


@rule("Conv2D", "Conv3D", "DepthwiseConv2dNative", "MaxPool", "AvgPool", "MaxPool3D", "AvgPool3D")
@rule("Conv2DBackpropInput", "Conv3DBackpropInputV2")
def channels_last(rewriter: Rewriter, node: Node) -> Value | None:
    data_format = _CHANNELS_LAST.get(node.attrs["data_format"])
    if data_format is None or node.dtypes[0] != dtypes.FLOAT32:
        return None
    axes = [0, *range(2, len(data_format)), 1]
    attrs = node.attrs | {"data_format": data_format}
    for name, width in {"strides": 1, "dilations": 1, "ksize": 1, "explicit_paddings": 2}.items():
        if sizes := attrs.get(name):
            if len(sizes) != width * len(axes):
                return None
            attrs[name] = tuple(sizes[width * axis + end] for axis in axes for end in range(width))
    inputs, images = list(node.inputs), 2 if "Backprop" in node.op.name else 0
    if images:
        pack = made_by(inputs[0], "Pack")
        if ((len(pack.inputs),) if pack else rewriter.fixed_shape(inputs[0])) != (len(axes),):
            return None  # the result's shape may list only its spatial axes
        inputs[0] = rewriter.emit("GatherV2", inputs[0], rewriter.array(axes), rewriter.array(0))
    inputs[images] = _transposed(rewriter, inputs[images], axes)
    return _transposed(rewriter, rewriter.emit(node.op.name, *inputs, **attrs), inverse(axes))


@rule("Transpose")
def transpose_twice(rewriter: Rewriter, node: Node) -> Value | None:
    first, second = permutation(node.inputs[0]), permutation(Value(node))
    if first is None or second is None or len(first) != len(second):
        return None
    source, axes = _source(rewriter, node.inputs[0]), [first[axis] for axis in second]
    return source if axes == sorted(axes) else _transposed(rewriter, source, axes)


@rule(*_ELEMENTWISE)
def transpose_after_elementwise(rewriter: Rewriter, node: Node) -> Value | None:
    varying = [value for value in node.inputs if rewriter.level(value) > PRELUDE]
    axes = permutation(varying[0]) if varying else None
    if axes is None or any(permutation(value) != axes for value in varying):
        return None
    shapes = {value: rewriter.fixed_shape(value) for value in node.inputs if value not in varying}
    if any(shape is None or len(shape) not in (0, len(axes)) for shape in shapes.values()):
        return None

    def untransposed(value: Value) -> Value:
        if value in varying:
            return _source(rewriter, value)
        return _transposed(rewriter, value, inverse(axes)) if shapes[value] else value

    result = rewriter.emit(node.op.name, *map(untransposed, node.inputs), **node.attrs)
    return _transposed(rewriter, result, axes)


@rule("BiasAdd")
def transpose_after_bias(rewriter: Rewriter, node: Node) -> Value | None:
    axes = permutation(node.inputs[0])
    if node.attrs["data_format"] != "NCHW" or axes is None or axes[1:2] != [len(axes) - 1]:
        return None
    result = rewriter.emit("BiasAdd", _source(rewriter, node.inputs[0]), node.inputs[1])
    return _transposed(rewriter, result, axes)


@rule("Pad")
def transpose_after_padding(rewriter: Rewriter, node: Node) -> Value | None:
    axes, margins = permutation(node.inputs[0]), listed(node.inputs[1], 2)
    if axes is None or margins is None or len(margins) != len(axes):
        return None
    moved = rewriter.array([margins[axis] for axis in inverse(axes)], node.inputs[1].dtype)
    return _transposed(
        rewriter, rewriter.emit("Pad", _source(rewriter, node.inputs[0]), moved), axes
    )
