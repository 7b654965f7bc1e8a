"""Measures how much a trace gains from having its weights as constants, which are packed once."""

from tensorlet.functions.graph import Graph
from tensorlet.graph import form
from tensorlet.graph.effects import callees

_PRODUCTS = ("MatMul", "BatchMatMul", "Einsum", "Conv2D", "Conv3D", "DepthwiseConv2d")
_READS_SAVED = 2  # Packing on each call would read the weights and write them.


def weights_read(graph: Graph, body: form.Graph) -> int:
    """How many elements a call may read, to check constants, before that outweighs the gain.

    Weights that meet just one vector gain nothing, as they are read as quickly where they lie.
    """
    total, pending, seen = 0, [body], {body}
    while pending:
        block = pending.pop()
        used: set[form.Value] = set()
        sizes: dict[form.Node, int] = {}  # For what is computed from constants, the largest's.
        for node in block.nodes:
            bodies = {callee.function.graph(callee.attrs) for callee in callees(node.attrs)}
            pending += bodies - seen
            seen |= bodies
            fixed = [sizes[value.node] for value in node.inputs if value.node in sizes]
            if node.op.name == "Const":
                sizes[node] = node.attrs["value"].size
            elif len(fixed) == len(node.inputs):
                sizes[node] = max(fixed, default=0)
            elif fixed and node.op.name.startswith(_PRODUCTS):
                others = [value for value in node.inputs if value.node not in sizes]
                is_reused = block is not body or not used.isdisjoint(node.inputs)
                used.update(value for value in node.inputs if value.node in sizes)
                if is_reused or not all(_is_vector(graph, value) for value in others):
                    total += _READS_SAVED * max(fixed)
    return total


def _is_vector(graph: Graph, value: form.Value) -> bool:
    shape = graph.shapes_of(value.node)[value.port]
    return shape is not None and sum(size != 1 for size in shape) < 2
