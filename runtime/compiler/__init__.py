"""Turns a graph into a plan: inline and simplify, fuse, hoist, lower."""

from collections.abc import Sequence

from tensorlet._ext.executor import Limits, Plan
from tensorlet.compiler.inlining import inline
from tensorlet.compiler.lowering import lower
from tensorlet.compiler.pruning import prune
from tensorlet.compiler.support import is_supported, refuse_unsupported
from tensorlet.graph.form import Callee, Graph, Node
from tensorlet.graph.function import Function


def reached(function: Function, captures: Sequence[object] = ()) -> Graph:
    """All that a call of the function may run, as one graph."""
    graph = inline(Callee(function), captures)
    prune(graph)
    return graph


def unsupported_nodes(function: Function) -> list[Node]:
    return [node for node in reached(function).walk() if not is_supported(node)]


def compile_plan(function: Function, captures: Sequence[object], limits: Limits) -> Plan:
    graph = reached(function, captures)
    refuse_unsupported(graph)
    return lower(graph, limits)


def compile_node(node: Node, limits: Limits) -> Plan:
    """A plan for one node, whose inputs are arguments."""
    graph = Graph(list(node.inputs), [node], node.outputs)
    return compile_plan(Function.from_graph(node.origin.function, graph), (), limits)
