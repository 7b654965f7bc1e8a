"""Rules that undo the wrapping of dilated and one-dimensional convolutions."""

import numpy as np

from tensorlet.compiler.nodes import known
from tensorlet.compiler.patterns import listed, made_by
from tensorlet.compiler.rewriting import Rewriter, RuleSet
from tensorlet.compiler.rules.epilogues import is_per_column, open_product
from tensorlet.graph.form import Node, Value

rule = RuleSet()

_CONVOLUTIONS = ("Conv2D", "DepthwiseConv2dNative")
_HEIGHT = (1, -3)


def _without_height(value: Value) -> Value | None:
    """The image of height one that a 1-D convolution's result was squeezed from."""
    squeeze = made_by(value, "Squeeze")
    is_height = squeeze and squeeze.attrs["squeeze_dims"] in [(axis,) for axis in _HEIGHT]
    return value.node.inputs[0] if is_height else None


@rule("AddV2", "Sub", "Mul", "BiasAdd", "Relu", "Relu6")
def squeeze_afterwards(rewriter: Rewriter, node: Node) -> Value | None:
    """Lets a 1-D convolution absorb its bias and activation."""
    squeezed, *terms = node.inputs
    image = _without_height(squeezed) if rewriter.uses[squeezed] <= 1 else None
    product = image and open_product(rewriter, image)
    if not (image and product and product.name in _CONVOLUTIONS):
        return None
    for term in terms:
        if not is_per_column(rewriter, product, term) or len(rewriter.fixed_shape(term) or ()) > 3:
            return None
    if node.attrs.get("data_format", "NHWC") != "NHWC":
        return None
    result = rewriter.emit(node.op.name, image, *terms)
    return rewriter.emit("Squeeze", result, squeeze_dims=(1,))


@rule("BatchToSpaceND")
def dilate_directly(rewriter: Rewriter, node: Node) -> Value | None:
    """TensorFlow dilates by moving interleaved pixels into the batch, and back afterwards."""
    image = _without_height(node.inputs[0])
    product = open_product(rewriter, image or node.inputs[0])
    if not product or product.name not in _CONVOLUTIONS or not product.is_bare:
        return None
    attrs, (source, filters) = product.attrs, product.operands[:2]
    if attrs["padding"] != "VALID" or {*attrs["strides"], *attrs["dilations"]} != {1}:
        return None
    if image:
        expand = made_by(source, "ExpandDims")
        if not expand or listed(expand.inputs[1], 0) not in _HEIGHT:
            return None
        source = expand.inputs[0]
    if not (split := made_by(source, "SpaceToBatchND")):
        return None
    axes, rates = 1 if image else 2, listed(split.inputs[1], 1)
    paddings, crops = known(split.inputs[2]), known(node.inputs[2])
    if paddings is None or crops is None or not paddings.shape == crops.shape == (axes, 2):
        return None
    if not rates or rates != listed(node.inputs[1], 1) or len(rates) != axes or min(rates) < 1:
        return None
    if image and (rewriter.fixed_shape(filters) or ())[:1] != (1,):
        return None
    if not ((crops >= 0) & (crops <= paddings)).all():
        return None
    margins = np.pad(paddings - crops, [(3 - axes, 1), (0, 0)])
    dilated = attrs | {
        "dilations": (*[1] * (3 - axes), *rates, 1),
        "padding": "EXPLICIT",
        "explicit_paddings": tuple(margins.ravel().tolist()),
    }
    source = split.inputs[0]
    source = rewriter.emit("ExpandDims", source, rewriter.array(1)) if image else source
    result = rewriter.emit(product.name, source, filters, **dilated)
    return rewriter.emit("Squeeze", result, squeeze_dims=(1,)) if image else result
