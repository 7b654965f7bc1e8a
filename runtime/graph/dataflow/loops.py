"""Turns the outermost frames of a graph into While nodes.

A loop variable is a cycle, Merge -> Switch -> body -> NextIteration -> Merge, that starts from an
Enter and ends in an Exit. All its Switches follow one LoopCond. A constant Enter passes in a value
that every iteration sees.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from tensorlet.graph.dataflow import regions
from tensorlet.graph.dataflow.regions import Region, dependencies, kind, unsupported
from tensorlet.graph.form import Graph, Node, Value
from tensorlet.ops.registry import Effect


class _Place(NamedTuple):
    """How many frames lie around a node, and the name of the outermost."""

    depth: int = 0
    frame: str = ""


class _Variable(NamedTuple):
    enter: Node
    merge: Node
    next_iteration: Node


def contract_loops(graph: Graph) -> list[Graph]:
    """Rewrites a graph in place. Returns the new functions, which may hold more to rewrite."""
    places: dict[Node, _Place] = {}
    frames: defaultdict[str, dict[Node, int]] = defaultdict(dict)
    for node in graph.nodes:
        known = [places[other] for other in dependencies(node) if other in places]
        depth, frame = max(known, default=_Place())
        if kind(node) == "Enter":
            depth, frame = depth + 1, frame if depth else node.attrs["frame_name"]
        if depth:
            frames[frame][node] = depth
        elif kind(node) in ("Exit", "NextIteration", "LoopCond"):
            raise unsupported(node, "is in no loop")
        places[node] = _Place(depth - (kind(node) == "Exit"), frame)
    return regions.contract(graph, [_Loop(depths).region() for depths in frames.values()])


class _Loop:
    def __init__(self, depths: dict[Node, int]) -> None:
        self.members = list(depths)
        own = defaultdict(list)
        for node in (node for node, depth in depths.items() if depth == 1):
            own[kind(node)].append(node)
        if len(own["LoopCond"]) != 1:
            raise unsupported(self.members[0], "enters a frame without exactly one LoopCond")
        (self.condition,) = own["LoopCond"]
        self.exits = own["Exit"]
        self.switches = [node for node in own["Switch"] if node.inputs[1].node is self.condition]
        self.variables = [
            _variable(node) for node in own["Merge"] if "NextIteration" in _input_kinds(node)
        ]
        merges = [variable.merge for variable in self.variables]
        inner = set(self.members) - {*own["Enter"], *merges, *self.switches, *self.exits}

        before_switches = [other for node in self.switches for other in node.control_inputs]
        self.in_condition = _ancestors([self.condition, *before_switches], inner)
        self.in_body = _ancestors([variable.next_iteration for variable in self.variables], inner)
        for node in inner - (self.in_condition ^ self.in_body):
            if node.op.effect is not Effect.PURE:
                raise unsupported(node, "belongs to neither or both of a loop's test and body")
        used = {value.node for node in self.in_condition | self.in_body for value in node.inputs}
        self.invariants = [
            node for node in own["Enter"] if node.attrs["is_constant"] and node in used
        ]
        self.carried = [Value(node) for node in (*merges, *self.invariants)]

    def region(self) -> Region:
        updates = [variable.next_iteration for variable in self.variables]
        for node in (self.condition, *updates):
            regions.forward(node, node.inputs[0])
        test = self._function(self.in_condition, [self.condition], switches=())
        body = self._function(self.in_body, [*updates, *self.invariants], self.switches)
        enters = [*(variable.enter for variable in self.variables), *self.invariants]
        loop = regions.build(
            "While",
            [enter.inputs[0] for enter in enters],
            self.condition,
            T=tuple(value.dtype for value in self.carried),
            cond=regions.callee(self.condition, "cond", test),
            body=regions.callee(self.condition, "body", body),
        )
        finals = _through(self.switches, 0, dict(zip(self.carried, loop.outputs, strict=True)))
        outputs = {
            Value(node): finals[node.inputs[0]] for node in self.exits if node.inputs[0] in finals
        }
        return Region(self.members, loop, outputs, [test, body])

    def _function(
        self, nodes: Collection[Node], results: Iterable[Node], switches: Sequence[Node]
    ) -> Graph:
        arguments = regions.parameters(self.carried)
        bindings = dict(zip(self.carried, arguments, strict=True))
        bindings |= _through(switches, 1, bindings)
        ordered = (node for node in self.members if node in nodes)
        return regions.extract(arguments, bindings, ordered, map(Value, results))


def _input_kinds(node: Node) -> list[str]:
    return [kind(value.node) for value in node.inputs]


def _variable(merge: Node) -> _Variable:
    if sorted(_input_kinds(merge)) != ["Enter", "NextIteration"]:
        raise unsupported(merge, "does not join an Enter with a NextIteration")
    enter, next_iteration = sorted((value.node for value in merge.inputs), key=kind)
    return _Variable(enter, merge, next_iteration)


def _through(switches: Iterable[Node], port: int, values: dict[Value, Value]) -> dict[Value, Value]:
    """Extends a mapping from the inputs of Switches to one of their outputs."""
    return {
        Value(node, port): values[node.inputs[0]] for node in switches if node.inputs[0] in values
    }


def _ancestors(roots: Iterable[Node], within: set[Node]) -> set[Node]:
    found: set[Node] = set()
    pending = list(roots)
    while pending:
        node = pending.pop()
        if node in within and node not in found:
            found.add(node)
            pending += dependencies(node)
    return found
