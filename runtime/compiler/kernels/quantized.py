"""The rule that keeps a model's quantized weights as bytes, where it computes in float32."""

import math

from tensorlet.compiler.contraction import CONTRACT
from tensorlet.compiler.kernels import products
from tensorlet.compiler.kernels.fused import SCALED_PACKING, KernelSpec, emit_layer
from tensorlet.compiler.layers import FINISHED, Layer
from tensorlet.compiler.patterns import fixed_shape, is_fixed, made_by, made_with
from tensorlet.compiler.rewriting import Rewriter, RuleSet
from tensorlet.graph.form import Node, Value
from tensorlet.ops.registry import Trait

rule = RuleSet()

_LEAST_WEIGHTS = 1 << 16  # fewer stay in the cache


def _holds_integers(value: Value) -> bool:
    """Whether it is cast from integers, perhaps less a zero point."""
    while earlier := made_with(value, Trait.RESHAPES) or made_by(value, "Sub", "AddV2"):
        value = earlier.inputs[0]
    cast = made_by(value, "Cast")
    return cast is not None and cast.inputs[0].dtype.kind in "iu"


def _scales_of(rewriter: Rewriter, weights: Value) -> Value | None:
    """For weights that are integers times scales: the scale of each."""
    scaled = weights
    while view := made_with(scaled, Trait.RESHAPES):
        scaled = view.inputs[0]
    product = made_by(scaled, "Mul", "RealDiv")
    if not product or not (shape := fixed_shape(scaled)):
        return None
    integers, scales = product.inputs
    if product.op.name == "RealDiv":
        scales = rewriter.emit("Reciprocal", scales)
    elif not _holds_integers(integers):
        integers, scales = scales, integers
    if not _holds_integers(integers):
        return None
    scales = rewriter.emit("BroadcastTo", scales, rewriter.array(shape))
    return rewriter.emit("Reshape", scales, rewriter.array(weights.shape))


@rule(CONTRACT, FINISHED)
def dense(rewriter: Rewriter, node: Node) -> Value | None:
    layer = Layer.of(node)
    if not layer or not (layout := products.weight_layout(layer)):
        return None
    x, weights = layer.operands
    if is_fixed(x) or math.prod(fixed_shape(weights) or ()) < _LEAST_WEIGHTS:
        return None
    if not (scales := _scales_of(rewriter, weights)):
        return None
    from tensorlet._ext.vector.quantized import QuantizedDense, QuantizedPack

    packed = rewriter.emit(
        SCALED_PACKING, weights, scales, kernel=KernelSpec(QuantizedPack, layout)
    )
    kernel = KernelSpec(QuantizedDense, products.dense_settings(layer))
    return emit_layer(rewriter, "MatMul", layer, kernel, [x, weights, packed])
