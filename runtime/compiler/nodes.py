"""The nodes that exist only in the compiler, and questions that its passes share."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tensorlet.core.dtypes import Array, DType
from tensorlet.graph.form import Graph, Node, Origin, Value, argument
from tensorlet.ops.registry import Effect, Op

CONSTANT = Op("Constant()")
"""Holds an array or a resource in `value`. Constants belong to no graph's list of nodes."""

LOOP = {effect: Op("While()", effect=effect) for effect in (Effect.READS, Effect.WRITES)}
"""Its blocks, the condition and the body, share their arguments: the loop variables."""

BRANCH = {effect: Op("Branch()", effect=effect) for effect in (Effect.READS, Effect.WRITES)}
"""Its one input picks one of its blocks, which take no arguments."""

_NOWHERE = Origin("")
_MOST_LISTED = 1024


def constant(value: Any, dtype: DType) -> Value:
    return Value(Node(CONSTANT, (), {"value": value}, (dtype,), "constant", _NOWHERE))


def known(value: Value) -> Array | None:
    """The contents of a constant."""
    return value.node.attrs["value"] if value.node.op is CONSTANT else None


def known_small(value: Value) -> Array | None:
    """As `known`, if it is cheap to list. A few bytes of a file can declare a vast constant."""
    contents = known(value)
    if not isinstance(contents, np.ndarray):
        return None
    return contents if math.prod(filter(None, contents.shape)) <= _MOST_LISTED else None


def yields(node: Node, marker: DType) -> bool:
    """Whether an output is a resource, or a variant. Comparing those by value is slow."""
    return id(marker) in map(id, node.dtypes)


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


def extract(nodes: Sequence[Node], inputs: Sequence[Value], results: Sequence[Value]) -> Graph:
    """A copy of some nodes, as a function of `inputs`."""
    arguments = [argument(value.node.name, value.dtype, _NOWHERE) for value in inputs]
    copies = dict(zip(inputs, arguments, strict=True))
    graph = Graph(arguments)
    for node in nodes:
        copied_inputs = [copies.get(value, value) for value in node.inputs]
        copy = Node(node.op, copied_inputs, node.attrs, node.dtypes, node.name, node.origin)
        copies.update(zip(node.outputs, copy.outputs, strict=True))
        graph.nodes.append(copy)
    graph.results = [copies[value] for value in results]
    return graph


def detached(
    nodes: Sequence[Node], inputs: Sequence[Value], results: Sequence[Value]
) -> Callable[[], Graph]:
    """Puts off `extract` for nodes that leave their graph, without keeping the rest of it alive."""
    stand_ins = {value: _stand_in(index, value.dtype) for index, value in enumerate(inputs)}
    for node in nodes:
        node.inputs = tuple(map(stand_ins.get, node.inputs, node.inputs))
    return functools.partial(extract, nodes, list(stand_ins.values()), results)


@functools.cache
def _stand_in(index: int, dtype: DType) -> Value:
    return argument(f"input {index}", dtype, _NOWHERE)


def followed_by(first: Graph, second: Graph) -> Graph:
    """Passes the results of one graph to a copy of another."""
    copy = extract(second.nodes, second.arguments, second.results)
    rename(copy, dict(zip(copy.arguments, first.results, strict=True)))
    return Graph(first.arguments, first.nodes + copy.nodes, copy.results)
