"""Turns the outermost Switches and Merges of a graph without loops into If and Case nodes.

A node's guard lists the decisions, outermost first, under which it is live. Guarded nodes that are
connected form one conditional, together with the Merges that lead out of it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from tensorlet.core import dtypes
from tensorlet.core.errors import ResourceExhaustedError
from tensorlet.graph.dataflow import regions
from tensorlet.graph.dataflow.regions import Region, dependencies, kind, unsupported
from tensorlet.graph.form import Graph, Node, Value

_MAX_BRANCHES = 1000


class _Decision(NamedTuple):
    """A Switch takes one of its ports: by a bool, or by an int32 in the lowered form of Case."""

    predicate: Value
    port_count: int
    port: int


_Guard: TypeAlias = tuple[_Decision, ...]


def split_value_indices(graph: Graph) -> None:
    """Computes each `value_index` that is used by a Merge of its own, over constants."""
    used = {*graph.results, *(value for node in graph.nodes for value in node.inputs)}
    indices = {}
    nodes = []
    for node in graph.nodes:
        nodes.append(node)
        if kind(node) != "Merge" or Value(node, 1) not in used:
            continue
        if any(kind(value.node) == "NextIteration" for value in node.inputs):
            raise unsupported(node, "has its value_index used in a loop")
        pivots = [regions.build("Identity", [value], node) for value in node.inputs]
        numbers = [regions.constant(index, node, pivot) for index, pivot in enumerate(pivots)]
        merge = regions.build("Merge", list(map(Value, numbers)), node, N=len(numbers))
        nodes += [*pivots, *numbers, merge]
        indices[Value(node, 1)] = Value(merge)
    for node in nodes:
        node.inputs = [indices.get(value, value) for value in node.inputs]
    graph.nodes = nodes
    graph.results = [indices.get(value, value) for value in graph.results]


def contract_conditionals(graph: Graph) -> list[Graph]:
    """Rewrites a graph in place. Returns the new functions, which may hold more to rewrite."""
    liveness = _Liveness(graph.nodes)
    for value in graph.results:
        if liveness.guard(value):
            raise unsupported(value.node, "gives a result that only one branch computes")
    conditionals = [_conditional(members, liveness) for members in _components(liveness)]
    for node in graph.nodes:
        if kind(node) == "Switch" and not liveness.guards[node]:
            regions.forward(node, node.inputs[0])
    return regions.contract(graph, conditionals)


class _Liveness:
    """The guards of a graph's nodes.

    Attributes:
        members: The nodes that belong to a conditional, in order.
    """

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.guards: dict[Node, _Guard] = {}
        self.members: list[Node] = []
        self._sources: dict[Node, Value] = {}
        for node in nodes:
            self._visit(node)

    def source(self, value: Value) -> Value:
        """The value that this one merely passes on, by which equal predicates are recognised."""
        return self._sources.get(value.node, value)

    def guard(self, value: Value) -> _Guard:
        guard = self.guards.get(value.node, ())
        if kind(value.node) != "Switch":
            return guard
        if len(guard) == regions.MAX_NESTING:
            raise ResourceExhaustedError(regions.TOO_DEEP)
        switch = value.node
        return (*guard, _Decision(self.source(switch.inputs[1]), len(switch.dtypes), value.port))

    def _visit(self, node: Node) -> None:
        guards = [self.guard(value) for value in node.inputs]
        if kind(node) == "Merge":
            self._visit_merge(node, guards)
        elif kind(node) == "ControlTrigger":
            self.guards[node] = ()
            regions.overwrite(node, regions.build("NoOp", [], node))
        else:
            guards += [self.guards.get(other, ()) for other in node.control_inputs]
            self.guards[node] = innermost = max(guards, key=len, default=())
            if any(guard != innermost[: len(guard)] for guard in guards):
                raise unsupported(node, "depends on branches that are not nested")
            if innermost:
                self.members.append(node)
        if kind(node) in ("Identity", "Switch"):
            self._sources[node] = self.source(node.inputs[0])

    def _visit_merge(self, node: Node, guards: list[_Guard]) -> None:
        if not guards:
            raise unsupported(node, "has no live input in some branch")
        self.guards[node] = _shared_prefix(guards)
        if all(guards):
            self.members.append(node)
        else:
            node.control_inputs = dependencies(node)
            regions.forward(node, node.inputs[guards.index(())])


def _shared_prefix(guards: Sequence[_Guard]) -> _Guard:
    shortest = min(guards, key=len)
    for length, decision in enumerate(shortest):
        if any(guard[length] != decision for guard in guards):
            return shortest[:length]
    return shortest


def _components(liveness: _Liveness) -> Iterator[list[Node]]:
    """The members of each conditional, in order."""
    neighbours: defaultdict[Node, list[Node]] = defaultdict(list)
    for node in liveness.members:
        for other in dependencies(node):
            if liveness.guards.get(other):
                neighbours[node].append(other)
                neighbours[other].append(node)
    position = {node: index for index, node in enumerate(liveness.members)}
    unassigned = set(position)
    for first in liveness.members:
        component, pending = [], [first]
        while pending:
            if (node := pending.pop()) in unassigned:
                unassigned.remove(node)
                component.append(node)
                pending += neighbours[node]
        if component:
            yield sorted(component, key=position.__getitem__)


def _conditional(members: list[Node], liveness: _Liveness) -> Region:
    first = members[0]
    inputs = [value for node in members for value in node.inputs]
    guards = [*map(liveness.guards.__getitem__, members), *map(liveness.guard, inputs)]
    (predicate, port_count), *others = {guard[0][:2] for guard in guards if guard}
    if others:
        raise unsupported(first, "is in a branch that two predicates decide")
    if port_count > _MAX_BRANCHES:
        raise unsupported(first, f"is in one of more than {_MAX_BRANCHES} branches")
    merges = [node for node in members if not liveness.guards[node]]
    captured = [value for value in inputs if not liveness.guards.get(value.node)]
    sources = list(dict.fromkeys(map(liveness.source, captured)))

    def branch(port: int) -> Graph:
        taken = (_Decision(predicate, port_count, port),)
        arguments = dict(zip(sources, regions.parameters(sources), strict=True))
        bindings = {value: arguments[liveness.source(value)] for value in captured}
        nodes = [node for node in members if liveness.guards[node][:1] == taken]
        results = [_narrowed(merge, taken, liveness) for merge in merges]
        return regions.extract(
            list(arguments.values()), bindings, [*nodes, *results], map(Value, results)
        )

    bodies = [branch(port) for port in range(port_count)]
    callees = tuple(
        regions.callee(first, f"branch_{port}", body) for port, body in enumerate(bodies)
    )
    attrs = {
        "Tin": tuple(value.dtype for value in sources),
        "Tout": tuple(merge.dtypes[0] for merge in merges),
    }
    operands = [predicate, *sources]
    if predicate.dtype == dtypes.INT32 or port_count != 2:
        node = regions.build("Case", operands, first, branches=callees, **attrs)
    else:
        otherwise, then = callees
        node = regions.build(
            "If", operands, first, then_branch=then, else_branch=otherwise, **attrs
        )
    outputs = dict(zip(map(Value, merges), node.outputs, strict=True))
    return Region(members, node, outputs, bodies)


def _narrowed(merge: Node, taken: _Guard, liveness: _Liveness) -> Node:
    """A Merge of those inputs that may be live in one branch."""
    live = [value for value in merge.inputs if liveness.guard(value)[:1] == taken]
    return regions.build("Merge", live, merge, N=len(live), T=merge.dtypes[0])
