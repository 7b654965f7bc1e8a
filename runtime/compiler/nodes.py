"""The nodes that exist only in the compiler, and questions that its passes share."""

import functools
import math
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tensorlet.core.dtypes import Array, DType
from tensorlet.graph.form import Graph, Node, Origin, Value, argument
from tensorlet.ops.registry import Effect, Op, Static

CONSTANT = Op("Constant()")
"""Holds an array or a resource in `value`. Constants belong to no graph's list of nodes."""

LOOP = {effect: Op("While()", effect=effect) for effect in (Effect.READS, Effect.WRITES)}
"""Its blocks, the condition and the body, share their arguments: the loop variables."""

BRANCH = {effect: Op("Branch()", effect=effect) for effect in (Effect.READS, Effect.WRITES)}
"""Its one input picks one of its blocks, which take no arguments."""

ONCE = Op("Once()")
"""Its block runs when first reached. The results last as long as values of its `level` do."""

FIXED = 0
"""The level of what depends only on constants, and on variables that the function just reads."""

CALL = 1
"""The level of what may change with each call. Each loop around a value's cause adds one."""

SMALL = 64  # elements
_MOST_LISTED = 1024
_NOWHERE = Origin("")


def constant(value: Any, dtype: DType) -> Value:
    static = Static(None)
    if isinstance(value, np.ndarray):
        # A few bytes of a file can declare a vast constant, which must never be listed.
        is_listed = (value.size or math.prod(filter(None, value.shape))) <= _MOST_LISTED
        static = Static(value.shape, value if is_listed else None)
    attrs = {"value": value}
    return Value(Node(CONSTANT, (), attrs, (dtype,), "constant", _NOWHERE, statics=(static,)))


class Constants:
    """Gives equal small constants one value, so that nodes which use them can be merged."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Value] = {}

    def get(self, value: Any, dtype: DType) -> Value:
        is_plain = isinstance(value, np.ndarray) and value.size <= SMALL and not dtype.hasobject
        key = (dtype, value.shape, value.tobytes()) if is_plain else id(value)
        if key not in self._values:
            self._values[key] = constant(value, dtype)
        return self._values[key]


def known(value: Value) -> Array | None:
    """The contents of a constant."""
    return value.node.attrs["value"] if value.node.op is CONSTANT else None


def yields(node: Node, marker: DType) -> bool:
    """Whether an output is a resource, or a variant. Comparing those by value is slow."""
    types = node.dtypes
    return types[0] is marker if len(types) == 1 else id(marker) in map(id, types)


def is_loop(node: Node) -> bool:
    return bool(node.blocks) and node.op.name == "While"


def effect_of(blocks: Sequence[Graph]) -> Effect:
    writes = any(node.op.effect is Effect.WRITES for block in blocks for node in block.nodes)
    return Effect.WRITES if writes else Effect.READS


def free_values(graph: Graph) -> list[Value]:
    """What a graph uses but does not define, constants aside."""
    defined = {value.node for value in graph.arguments}.union(graph.nodes)
    used = [value for node in graph.nodes for value in operands(node)] + graph.results
    free = (value for value in used if value.node not in defined and value.node.op is not CONSTANT)
    return list(dict.fromkeys(free))


def operands(node: Node) -> Sequence[Value]:
    """A node's inputs, and whatever its blocks take from outside."""
    if not node.blocks:
        return node.inputs
    return [*node.inputs, *(value for block in node.blocks for value in free_values(block))]


def graphs(graph: Graph) -> Iterator[Graph]:
    """A graph and every block within it, the outer ones first."""
    yield graph
    for node in graph.nodes:
        for block in node.blocks:
            yield from graphs(block)


def rename(graph: Graph, replacements: Mapping[Value, Value]) -> None:
    for block in graphs(graph) if replacements else ():
        block.results = [replacements.get(value, value) for value in block.results]
        for node in block.nodes:
            node.inputs = [replacements.get(value, value) for value in node.inputs]


def count_uses(graph: Graph) -> Counter[Value]:
    uses: Counter[Value] = Counter()
    for block in graphs(graph):
        uses.update([value for node in block.nodes for value in node.inputs])
        uses.update(block.results)
    return uses


def used_outside(nodes: Sequence[Node], uses: Mapping[Value, int]) -> list[Value]:
    """The outputs of some nodes, which have no blocks, that others use too."""
    inside = Counter([value for node in nodes for value in node.inputs])
    return [value for node in nodes for value in node.outputs if uses[value] > inside[value]]


def extract(nodes: Sequence[Node], results: Sequence[Value]) -> tuple[Graph, list[Value]]:
    """A copy of some nodes as the body of a fused one, and the values that it takes.

    Constants stay in the body. It refers to nothing else, so it does not keep the graph alive.
    """
    copies: dict[Node, list[Value]] = {}
    arguments: dict[Value, Value] = {}

    def within(value: Value) -> Value:
        source, port = value
        if source in copies:
            return copies[source][port]
        if source.op is CONSTANT:
            return value
        if value not in arguments:
            arguments[value] = stand_in(len(arguments), value.dtype)
        return arguments[value]

    body = Graph()
    for node in nodes:
        inputs = [*map(within, node.inputs)]
        body.nodes.append(Node(node.op, inputs, node.attrs, node.dtypes, node.name, node.origin))
        copies[node] = body.nodes[-1].outputs
    body.results = [*map(within, results)]
    body.arguments = [*arguments.values()]
    return body, [*arguments]


@functools.cache
def stand_in(index: int, dtype: DType) -> Value:
    """An argument of a fused node's body."""
    return argument(f"input {index}", dtype, _NOWHERE)


def constants_in(body: Graph) -> list[Value]:
    used = [value for node in body.nodes for value in node.inputs if value.node.op is CONSTANT]
    return list(dict.fromkeys(used))


def followed_by(first: Graph, second: Graph) -> Graph:
    """Passes the one result of a body to a copy of another, which has one argument."""
    copy, _ = extract(second.nodes, second.results)
    rename(copy, dict(zip(copy.arguments, first.results, strict=True)))
    return Graph(first.arguments, first.nodes + copy.nodes, copy.results)
