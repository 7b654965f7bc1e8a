"""Rules that keep weights in 16 or 8 bits, for layers that are large enough to gain by it."""

import math
from dataclasses import replace
from typing import Any

from tensorlet.compiler.contraction import CONTRACT
from tensorlet.compiler.elementwise import GELU, ROUGH_GELU
from tensorlet.compiler.kernels import convolutions, products
from tensorlet.compiler.kernels.fused import PACKING, KernelSpec, emit_fused
from tensorlet.compiler.layers import FINISHED, Layer
from tensorlet.compiler.nodes import extract
from tensorlet.compiler.patterns import fixed_shape, is_fixed, listed, made_by, made_with
from tensorlet.compiler.rewriting import Rewriter, RuleSet
from tensorlet.core import dtypes
from tensorlet.graph.form import Node, Origin, Value
from tensorlet.ops.registry import Trait

rule = RuleSet()

_LEAST_SIDE = 32  # with fewer columns, rounding an input takes as long as multiplying it
_LEAST_DENSE = 1 << 16  # weights; fewer stay in the cache
_LEAST_FILTERS = 1 << 14  # weights, which many pixels meet
_LEAST_TABLE = 1 << 18


def _kernels() -> Any:
    from tensorlet._ext.vector import narrow_weights

    return narrow_weights


def _fastest(precision: str) -> str:
    from tensorlet._ext.vector.narrow import PRECISIONS

    return precision if precision in PRECISIONS else "float32"


def _asked_for(origin: Origin) -> str:
    return "float32" if origin.scope is None else _fastest(origin.scope.precision)


def _is_half(value: Value) -> bool:
    return dtypes.name_of(value.dtype) in dtypes.HALVES


def _was_half(value: Value) -> bool:
    while move := made_with(value, Trait.RESHAPES) or made_by(value, "Transpose"):
        value = move.inputs[0]
    cast = made_by(value, "Cast")
    return cast is not None and _is_half(cast.inputs[0])


def _will_be_half(rewriter: Rewriter, value: Value) -> bool:
    for user in rewriter.users(value):
        if user is None:
            return False
        if Trait.RESHAPES in user.op.traits or user.op.name == "Transpose":
            if not _will_be_half(rewriter, Value(user)):
                return False
        elif user.op.name != "Cast" or not _is_half(Value(user)):
            return False
    return True


def _packer(
    rewriter: Rewriter, node: Node, layout: tuple[int, bool, bool], takes_bytes: bool = True
) -> KernelSpec | None:
    """Packs at the runtime's precision, or in 16 bits if the model itself computes in as few."""
    column_axes, transposed, has_taps = layout
    precision = _asked_for(node.origin)
    if precision == "int8" and not takes_bytes:
        precision = _fastest("bfloat16")
    if precision != "float32":
        return KernelSpec(_kernels().NarrowPack, (column_axes, transposed, precision, has_taps))
    is_half = _was_half(node.inputs[1]) and _will_be_half(rewriter, Value(node))
    if is_half and _fastest("bfloat16") != "float32":
        return KernelSpec(_kernels().HalfPack, layout)
    return None


def _roughened(layer: Layer) -> Layer:
    """An exact GELU would add a third to the time of a narrow product."""
    if not layer.activation or _asked_for(layer.origin) == "float32":
        return layer
    activation, _ = extract(layer.activation.nodes, layer.activation.results)
    for node in activation.nodes:
        node.op = ROUGH_GELU if node.op is GELU else node.op
    return replace(layer, activation=activation)


@rule(CONTRACT, FINISHED)
def dense(rewriter: Rewriter, node: Node) -> Value | None:
    layer = Layer.of(node)
    if not layer or not (layout := products.weight_layout(layer)):
        return None
    (x, weights), (column_axes, transposed) = layer.operands, layout
    shape = fixed_shape(weights)
    if not shape or is_fixed(x) or math.prod(shape) < _LEAST_DENSE:
        return None
    columns = shape[0] if transposed else math.prod(shape[-column_axes:])
    if min(columns, math.prod(shape) // columns) < _LEAST_SIDE:
        return None
    packer = _packer(rewriter, node, (*layout, False))
    return packer and products.emit_dense(rewriter, _roughened(layer), packer)


def _has_large_filters(images: Value, filters: Value) -> bool:
    shape = fixed_shape(filters) or ()
    is_large = len(shape) > 2 and math.prod(shape) >= _LEAST_FILTERS
    return is_large and min(shape[-2:]) >= _LEAST_SIDE and not is_fixed(images)


@convolutions.layer_rule(rule, "Conv2D", "Conv3D")
def convolution(rewriter: Rewriter, node: Node, layer: Layer) -> Value | None:
    """Winograd's large tiles save more multiplications than 16 bits do."""
    if not _has_large_filters(*layer.operands):
        return None
    if _asked_for(layer.origin) != "int8" and convolutions.winograd_side(layer) == 4:
        return None
    packer = _packer(rewriter, node, (1, False, True))
    return packer and convolutions.emit_direct(rewriter, layer, packer)


@convolutions.layer_rule(rule, "Conv2DBackpropInput", "Conv3DBackpropInputV2")
def transposed_convolution(rewriter: Rewriter, node: Node, layer: Layer) -> Value | None:
    _, filters, images = layer.operands
    if not _has_large_filters(images, filters):
        return None
    packer = _packer(rewriter, node, (1, True, True), takes_bytes=False)
    return packer and convolutions.emit_transposed(rewriter, layer, packer)


@rule("FusedAttention")
def attention(rewriter: Rewriter, node: Node) -> Value | None:
    """It takes 16 bits at either precision: the softmax would magnify the errors of 8."""
    if node.attrs["may_round"] or "float32" in (_asked_for(node.origin), _fastest("bfloat16")):
        return None
    attrs = node.attrs | {"may_round": True}
    return rewriter.add(Node(node.op, node.inputs, attrs, node.dtypes, node.name, node.origin))[0]


@rule("GatherV2")
def embedding(rewriter: Rewriter, node: Node) -> Value | None:
    """A table that an output layer multiplies by is packed once, for both."""
    table, indices, axis = node.inputs
    shape = fixed_shape(table) or ()
    if len(shape) != 2 or math.prod(shape) < _LEAST_TABLE or min(shape) < _LEAST_SIDE:
        return None
    if table.dtype != dtypes.FLOAT32 or is_fixed(indices) or node.attrs["batch_dims"]:
        return None
    if listed(axis, 0) not in (0, -2) or (precision := _asked_for(node.origin)) == "float32":
        return None
    tied = KernelSpec(_kernels().NarrowPack, (1, True, precision, False))
    is_tied = any(
        user.attrs["kernel"] == tied if user.op is PACKING else user.op in (CONTRACT, FINISHED)
        for user in filter(None, rewriter.users(table))
    )
    packer = tied if is_tied else KernelSpec(_kernels().TablePack, (precision,))
    operands = [indices, table, rewriter.emit(PACKING, table, kernel=packer), axis]
    return emit_fused(rewriter, "Lookup", node, KernelSpec(_kernels().Lookup, (is_tied,)), operands)
