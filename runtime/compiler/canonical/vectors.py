"""Rules for products that no layer's kernel serves: those of float64, and those with a vector."""

from tensorlet.compiler.canonical.layouts import permutation
from tensorlet.compiler.canonical.views import reshaped
from tensorlet.compiler.patterns import is_fixed, is_float32, rank_of
from tensorlet.compiler.rewriting import Rewriter, RuleSet
from tensorlet.core import dtypes
from tensorlet.graph.form import Node, Value

rule = RuleSet()

_FLAGS = {"MatMul": ("transpose_a", "transpose_b"), "BatchMatMulV2": ("adj_x", "adj_y")}


def _is_served_here(node: Node) -> bool:
    """In float32, weights are packed, and a row on the left has a kernel of its own."""
    if node.op.name == "MatMul" and is_float32(node):
        return (Value(node).shape or ())[1:] == (1,) and not any(map(is_fixed, node.inputs))
    return node.dtypes[0] == dtypes.FLOAT64


@rule(*_FLAGS)
def read_flipped(rewriter: Rewriter, node: Node) -> Value | None:
    for side, flag in enumerate(_FLAGS[node.op.name] if _is_served_here(node) else ()):
        axes, inputs = permutation(node.inputs[side]), list(node.inputs)
        if axes and axes == [*range(len(axes) - 2), len(axes) - 1, len(axes) - 2]:
            inputs[side] = inputs[side].node.inputs[0]
            return rewriter.emit(node.op, *inputs, **node.attrs | {flag: not node.attrs[flag]})
    return None


@rule("MatMul")
def as_weighted_sum(rewriter: Rewriter, node: Node) -> Value | None:
    """It is bound by reading the matrix, so it gains from joining the work that makes that."""
    shape = Value(node).shape
    if not _is_served_here(node) or not shape or set(map(rank_of, node.inputs)) != {2}:
        return None
    depth_axes = [1 - node.attrs["transpose_a"], int(node.attrs["transpose_b"])]
    operands = list(zip(node.inputs, depth_axes, strict=True))
    depth, other_depth = ((value.shape or ())[axis] for value, axis in operands)
    if 1 not in shape or depth != other_depth:
        return None
    (matrix, axis), (vector, _) = operands if shape[1] == 1 else reversed(operands)
    weights = reshaped(rewriter, vector, (1, depth) if axis else (depth, 1))
    if not weights:
        return None
    terms = rewriter.emit("Mul", matrix, weights)
    total = rewriter.emit("Sum", terms, rewriter.array([axis]), keep_dims=True)
    return reshaped(rewriter, total, shape)
