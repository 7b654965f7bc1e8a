"""Rules that choose the kernels of a backward pass."""

import math

from tensorlet._ext.vector import channels
from tensorlet.compiler.kernels.fused import KernelSpec, fused_op
from tensorlet.compiler.nodes import extract
from tensorlet.compiler.patterns import (
    Pattern,
    is_float32,
    listed,
    made_by,
    match,
    rank_of,
    reduced_axes,
    same_shape,
)
from tensorlet.compiler.rewriting import Rewriter, RuleSet
from tensorlet.core import dtypes
from tensorlet.graph.form import Node, Value, make_node
from tensorlet.ops import registry, symbols

rule = RuleSet(needs=["SelectV2"])

_ABOVE: Pattern = ("above=Greater", "y", "low")
_GATES: list[Pattern] = [_ABOVE, ("inside=LogicalAnd", _ABOVE, ("below=Less", "y", "high"))]
_CLAMP_GRADIENT = fused_op("ClampGradient")


def _sums_rows(node: Node | None) -> bool:
    """Whether it leaves one sum for each element of the last axis."""
    if not node or not made_by(Value(node), "Sum", "BiasAddGrad"):
        return False
    rank = rank_of(node.inputs[0]) or 0
    if node.op.name == "Sum":
        return rank > 1 and reduced_axes(node) == list(range(rank - 1))
    return rank > 1 and node.attrs["data_format"] == "NHWC"


@rule("SelectV2")
def with_its_sums(rewriter: Rewriter, node: Node) -> Value | None:
    """The gradient of a ReLU, and in the same pass that of the bias before it."""
    gate, gradient, otherwise = node.inputs
    found = match(_GATES[0], gate) or match(_GATES[1], gate)
    if not found or not is_float32(node) or found["y"].dtype != dtypes.FLOAT32:
        return None
    bounds = [listed(found[name], 0) for name in ("low", "high") if name in found]
    zero = listed(otherwise, 0)
    if None in bounds or zero != 0 or math.copysign(1, zero) < 0:
        return None
    if not same_shape(found["y"], gradient):
        return None
    if not any(map(_sums_rows, rewriter.users(Value(node)))):
        return None
    tests = [found[name].node for name in ("above", "below", "inside") if name in found]
    sums = make_node(registry.get("BiasAddGrad"), node.outputs, {}, node.name, node.origin)
    body, operands = extract([*tests, node, sums], [Value(node), Value(sums)])
    if len(operands) != 2:
        return None
    attrs = {"kernel": KernelSpec(channels.ClampGradient, tuple(bounds)), "body": body}
    fused = Node(_CLAMP_GRADIENT, operands, attrs, [*node.dtypes] * 2, node.name, node.origin)
    return rewriter.add(fused)[0]


@rule("Sum", "BiasAddGrad")
def already_summed(rewriter: Rewriter, node: Node) -> Value | None:
    source, shape = node.inputs[0], Value(node).shape
    if source.node.op is not _CLAMP_GRADIENT or source.port or not _sums_rows(node) or not shape:
        return None
    sizes = [*(symbols.numbers(shape[:-1]) or ()), -1]
    return rewriter.emit("Reshape", source.node.outputs[1], rewriter.array(sizes))
