"""Rules that put the padding and the dilation around a convolution into its attributes."""

from typing import Any

import numpy as np

from tensorlet.compiler.canonical.layouts import permutation, transposed
from tensorlet.compiler.layers import is_layer
from tensorlet.compiler.patterns import is_float32, listed, made_by, made_with
from tensorlet.compiler.rewriting import Rewriter, RuleSet
from tensorlet.graph.form import Node, Value
from tensorlet.ops import symbols
from tensorlet.ops.registry import Trait

rule = RuleSet()

_PLANAR = ("Conv2D", "DepthwiseConv2dNative")


def _explicit(margins: Any) -> dict[str, Any]:
    return {"padding": "EXPLICIT", "explicit_paddings": tuple(np.ravel(margins).tolist())}


def _is_unpadded(node: Node) -> bool:
    attrs = node.attrs
    return is_float32(node) and (attrs["padding"], attrs["data_format"]) == ("VALID", "NHWC")


def _with_margins(rewriter: Rewriter, node: Node, margins: Any, *inputs: Value) -> Value | None:
    if np.shape(margins) != (4, 2) or np.min(margins) < 0 or any([*margins[0], *margins[3]]):
        return None
    return rewriter.emit(node.op, *inputs, **node.attrs | _explicit(margins))


@rule(*_PLANAR, *(f"{name}BackpropFilter" for name in _PLANAR))
def absorb_padding(rewriter: Rewriter, node: Node) -> Value | None:
    """It may have been added before the channels were moved last."""
    axes = permutation(node.inputs[0])
    pad = made_by(node.inputs[0].node.inputs[0] if axes else node.inputs[0], "Pad")
    if not pad or not _is_unpadded(node):
        return None
    images, margins = pad.inputs[0], listed(pad.inputs[1], 2)
    if axes and len(axes) == len(margins or ()):
        images, margins = transposed(rewriter, images, axes), [margins[axis] for axis in axes]
    elif axes:
        return None
    return _with_margins(rewriter, node, margins, images, *node.inputs[1:])


@rule("Slice")
def absorb_cropping(rewriter: Rewriter, node: Node) -> Value | None:
    """Cropping is the gradient of padding."""
    whole, before = node.inputs[0], listed(node.inputs[1], 1)
    gradient = made_by(whole, *(f"{name}BackpropInput" for name in _PLANAR))
    if not gradient or not _is_unpadded(gradient) or not rewriter.has_one_user(whole):
        return None
    outer, inner = symbols.numbers(whole.shape), symbols.numbers(Value(node).shape)
    if not outer or not inner or 0 in inner or len(before or ()) != len(outer):
        return None
    margins = np.column_stack([before, np.subtract(outer, inner) - before])
    return _with_margins(rewriter, gradient, margins, rewriter.array(inner), *gradient.inputs[1:])


def _across_height(value: Value) -> Value | None:
    """The other side of a view between sequences and images of height one."""
    if not (view := made_with(value, Trait.RESHAPES)):
        return None
    sequences, images = sorted((value.shape or (), view.inputs[0].shape or ()), key=len)
    is_height = len(sequences) == 3 and images == (sequences[0], 1, *sequences[1:])
    return view.inputs[0] if is_height else None


@rule("BatchToSpaceND")
def dilate_directly(rewriter: Rewriter, node: Node) -> Value | None:
    """TensorFlow dilates by moving interleaved pixels into the batch, and back afterwards."""
    image = _across_height(node.inputs[0])
    convolution = made_by(image or node.inputs[0], *_PLANAR)
    if not convolution or not is_layer(convolution):
        return None
    attrs, (source, filters) = convolution.attrs, convolution.inputs
    if attrs["padding"] != "VALID" or {*attrs["strides"], *attrs["dilations"]} != {1}:
        return None
    sequences = _across_height(source) if image and (filters.shape or ())[:1] == (1,) else None
    if not (split := made_by(sequences or source, "SpaceToBatchND")) or bool(image) != bool(
        sequences
    ):
        return None
    axes, rates = 1 if image else 2, listed(split.inputs[1], 1)
    paddings, crops = split.inputs[2].static.value, node.inputs[2].static.value
    if paddings is None or crops is None or not paddings.shape == crops.shape == (axes, 2):
        return None
    if not rates or rates != listed(node.inputs[1], 1) or len(rates) != axes or min(rates) < 1:
        return None
    if not ((crops >= 0) & (crops <= paddings)).all():
        return None
    margins = np.pad(paddings - crops, [(3 - axes, 1), (0, 0)])
    dilated = attrs | _explicit(margins) | {"dilations": (*[1] * (3 - axes), *rates, 1)}
    source = split.inputs[0]
    source = rewriter.emit("ExpandDims", source, rewriter.array(1)) if image else source
    result = rewriter.emit(convolution.op, source, filters, **dilated)
    return rewriter.emit("Squeeze", result, squeeze_dims=(1,)) if image else result
