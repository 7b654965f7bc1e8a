"""Replaces a branch between a few operations on scalars with all of them, and selects.

That is less work than a step for the branch, joins the chains around it, and lets a loop that has
such branches be replayed.
"""

from tensorlet.compiler.elementwise import instructions
from tensorlet.compiler.nodes import graphs, is_loop, rename
from tensorlet.core import dtypes
from tensorlet.graph.form import Graph, Node, Value, make_node
from tensorlet.ops import registry
from tensorlet.ops.registry import Static

_MOST_NODES = 12

# Arithmetic on floats never fails. On integers, a division or a power may.
_SAFE_ON_INTEGERS = {"AddV2", "Sub", "Mul", "Neg", "Abs", "Minimum", "Maximum", "Cast", "SelectV2"}


def flatten_branches(graph: Graph) -> None:
    renamed: dict[Value, Value] = {}
    for block in reversed(list(graphs(graph))):
        nodes = []
        for node in block.nodes:
            if not (node.blocks and _is_trifling(node)):
                nodes.append(node)
                continue
            yes, no = node.blocks
            selects = [_select(node, *pair) for pair in zip(yes.results, no.results, strict=True)]
            nodes += yes.nodes + no.nodes + selects
            renamed.update(zip(node.outputs, map(Value, selects), strict=True))
        block.nodes = nodes
    rename(graph, renamed)


def _is_trifling(branch: Node) -> bool:
    if is_loop(branch) or len(branch.blocks) != 2 or branch.inputs[0].dtype != dtypes.BOOL:
        return False
    nodes = [node for block in branch.blocks for node in block.nodes]
    values = [*branch.inputs, *(value for block in branch.blocks for value in block.results)]
    values += [value for node in nodes for value in node.inputs]
    return (
        len(nodes) <= _MOST_NODES
        and all(value.shape == () and value.dtype.kind in "biuf" for value in values)
        and all(map(_cannot_fail, nodes))
    )


def _cannot_fail(node: Node) -> bool:
    found = instructions(node)
    if found is None or found.checks:
        return False
    return node.dtypes[0].kind in "bf" or node.op.name in _SAFE_ON_INTEGERS


def _select(branch: Node, yes: Value, no: Value) -> Node:
    inputs = [branch.inputs[0], yes, no]
    select = make_node(registry.get("SelectV2"), inputs, {}, branch.name, branch.origin)
    select.statics, select.level = [Static(())], branch.level
    return select
