"""Rules for `x[i]` and `x[i, j] = value` in a loop, whose kernels let the loop be replayed."""

from tensorlet.compiler.items import GET_ITEM, SET_ITEM
from tensorlet.compiler.nodes import CALL
from tensorlet.compiler.patterns import listed, made_by, made_with, rank_of, same_count
from tensorlet.compiler.rewriting import Rewriter, RuleSet
from tensorlet.graph.form import Node, Value
from tensorlet.ops.arrays.slicing import Masks
from tensorlet.ops.registry import Trait

rule = RuleSet()


def _indices(rewriter: Rewriter, node: Node) -> list[Value] | None:
    """Those of a slice that takes one position on each of the first axes, and the others whole."""
    x, begin, end, strides = node.inputs[:4]
    steps = listed(strides, 1)
    if rewriter.depth == CALL or not steps or min(steps) < 1 or x.dtype.kind not in "biufc":
        return None
    count = len(steps)
    masks = Masks(*(node.attrs[f"{name}_mask"] for name in Masks._fields))
    if masks != Masks(0, 0, 0, 0, 2**count - 1) or not begin.shape == end.shape == (count,):
        return None
    if count > (rank_of(x) or 0):
        return None
    if constants := listed(begin, 1):
        return [rewriter.array(index, begin.dtype) for index in constants]
    if count > 1:
        return list(begin.node.inputs) if made_by(begin, "Pack") else None
    is_view = made_with(begin, Trait.RESHAPES) and same_count(begin, begin.node.inputs[0])
    return [begin.node.inputs[0] if is_view else begin]


@rule("StridedSlice")
def get_item(rewriter: Rewriter, node: Node) -> Value | None:
    indices = _indices(rewriter, node)
    return rewriter.emit(GET_ITEM, node.inputs[0], *indices, N=len(indices)) if indices else None


@rule("TensorStridedSliceUpdate")
def set_item(rewriter: Rewriter, node: Node) -> Value | None:
    indices, x, value = _indices(rewriter, node), node.inputs[0], node.inputs[4]
    if not indices or value.shape != (x.shape or ())[len(indices) :]:
        return None
    return rewriter.emit(SET_ITEM, x, value, *indices, N=len(indices))
