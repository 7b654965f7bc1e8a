"""Rules that choose the kernels of contractions."""

from tensorlet._ext.vector import contraction, products
from tensorlet.compiler.contraction import CONTRACT, Labels, is_dense
from tensorlet.compiler.kernels.fused import PACKING, KernelSpec, emit_layer
from tensorlet.compiler.layers import FINISHED, Layer
from tensorlet.compiler.rewriting import Rewriter, RuleSet
from tensorlet.graph.form import Node, Value

rule = RuleSet()

_ANY_RANK = 64


def weight_layout(layer: Layer) -> tuple[int, bool] | None:
    """For a dense layer: how many axes of its weights are columns, and whether those come first."""
    if layer.op is not CONTRACT or not is_dense(layer.attrs["terms"]):
        return None
    _, _, depth, columns = Labels.of(layer.attrs["terms"])
    return len(columns), layer.attrs["terms"][1] != depth + columns


def dense_settings(layer: Layer) -> tuple[int, int, bool, int, int]:
    left, right, _ = layer.attrs["terms"]
    column_axes, transposed = weight_layout(layer) or (0, False)
    ranks = (len(left) - 1, _ANY_RANK) if "." in left else (len(left), len(left))
    return len(right) - column_axes, column_axes, transposed, *ranks


def emit_dense(rewriter: Rewriter, layer: Layer, packer: KernelSpec | None) -> Value:
    operands = list(layer.operands)
    if packer:
        operands.append(rewriter.emit(PACKING, operands[1], kernel=packer))
    kernel = KernelSpec(products.Dense if packer else products.UnpackedDense, dense_settings(layer))
    return emit_layer(rewriter, "MatMul", layer, kernel, operands)


@rule(CONTRACT, FINISHED)
def dense(rewriter: Rewriter, node: Node) -> Value | None:
    """Packing is a step of its own if the weights change less often than the layer runs."""
    layer = Layer.of(node)
    if not layer or not (layout := weight_layout(layer)):
        return None
    is_steady = layer.operands[1].node.level < node.level
    return emit_dense(rewriter, layer, KernelSpec(products.Pack, layout) if is_steady else None)


@rule(CONTRACT, FINISHED)
def batched(rewriter: Rewriter, node: Node) -> Value | None:
    layer = Layer.of(node)
    if not layer or layer.op is not CONTRACT:
        return None
    kernel = KernelSpec(contraction.Contraction, (*layer.attrs["terms"], layer.attrs["broadcasts"]))
    return emit_layer(rewriter, "Einsum", layer, kernel, layer.operands)
