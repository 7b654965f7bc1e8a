"""The one rewrite engine. It offers each node to the rules for its op, and hoists what it can.

A pure node is placed as far out as its inputs allow: ahead of the loops that do not change them,
or in the prelude if it depends only on constants and on variables that the function just reads.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tensorlet._ext.cell import Cell
from tensorlet.compiler.builder import Builder
from tensorlet.compiler.nodes import (
    CONSTANT,
    count_uses,
    graphs,
    is_loop,
    known,
    known_small,
    yields,
)
from tensorlet.compiler.sites import explain
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType, Shape
from tensorlet.core.errors import OpError
from tensorlet.graph.form import Graph, Node, Value, argument, make_node
from tensorlet.ops import registry
from tensorlet.ops.registry import Effect, Static

Rule: TypeAlias = Callable[["Rewriter", Node], Value | None]
"""Returns a replacement for the node's first output, or declines."""

PRELUDE = 0
BODY = 1


class RuleSet(defaultdict[str, list[Rule]]):
    """Rules by the op that they apply to. Calling it with op names gives a decorator."""

    def __init__(self, *others: "RuleSet") -> None:
        super().__init__(list)
        for other in others:
            for name, rules in other.items():
                self[name] += rules

    def __call__(self, *names: str) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            for name in names:
                self[name].append(rule)
            return rule

        return register


class Rewriter(Builder):
    """Levels number the blocks around the current node, from the prelude inwards.

    Attributes:
        early: The nodes that were moved out of a block which may never run, with that block.
        reads: The variables that are read ahead of calls, with the values that stand for them.
        notes: The product that a rule put behind a value, for later rules.
        formulas: For a value that is elementwise in one other, that one and the nodes between.
    """

    def __init__(
        self, rules: Mapping[str, Sequence[Rule]], graph: Graph, unsteady: Collection[Cell]
    ) -> None:
        """`unsteady` variables change shape, so nothing may be derived from them ahead of time."""
        super().__init__()
        self.rules = rules
        self.uses = count_uses(graph)
        self.op_names = {node.op.name for node in graph.walk()}
        self.fellow_convolutions = _convolutions_by_input(graph)
        self.is_constant_cell = _constant_cells(graph, unsteady)
        self.prelude: list[Node] = []
        self.early: dict[Node, Graph] = {}
        self.reads: dict[Cell, Value] = {}
        self.notes: dict[Value, Any] = {}
        self.formulas: dict[Value, tuple[Value, list[Node]]] = {}
        self._open = [self.prelude, self.nodes]
        self._block = graph
        self._floor = BODY  # the innermost branch, which only the prelude may take nodes from
        self._levels: dict[Node, int] = {value.node: BODY for value in graph.arguments}
        self._shapes: dict[Value, Shape] = {}
        self._replaced: dict[Value, Value] = {}
        self._current: Node

    def rewrite(self, graph: Graph) -> None:
        replaced = self._replaced
        for node in graph.nodes:
            self._current = node
            if replaced:
                node.inputs = [replaced.get(value, value) for value in node.inputs]
            for block in node.blocks:
                self._rewrite_block(block, is_loop(node))
            try:
                outputs = self.add(node)
            except Exception as error:
                explain(node, error)
                raise
            for port, new in enumerate(outputs):
                if new.node is not node:
                    replaced[Value(node, port)] = new
                    self.uses[new] += self.uses[Value(node, port)] - (new in node.inputs)
        graph.nodes = self.nodes
        graph.results = [replaced.get(value, value) for value in graph.results]

    def _rewrite_block(self, block: Graph, repeats: bool) -> None:
        outer, floor = self._block, self._floor
        with self.block() as nodes:
            self._open.append(nodes)
            self._block, self._floor = block, floor if repeats else self.depth
            self._levels.update((value.node, self.depth) for value in block.arguments)
            self.rewrite(block)
            self._open.pop()
        self._block, self._floor = outer, floor

    @property
    def depth(self) -> int:
        return len(self._open) - 1

    def level(self, value: Value) -> int:
        return self._levels.get(value.node, PRELUDE)

    def fixed_shape(self, value: Value) -> Shape:
        """The shape of a value in the prelude, for as long as the variables keep theirs."""
        contents = known(value)
        return self._shapes.get(value) if contents is None else np.shape(contents)

    def would_hoist(self, *inputs: Value) -> bool:
        """Whether a node with these inputs would leave the loop that is being rewritten."""
        return max(*map(self.level, inputs), self._floor) < self.depth

    def once(self, key: Hashable, build: Callable[[], Sequence[Value]]) -> Sequence[Value]:
        """Builds values, unless earlier ones in view had the same key."""
        if key not in self._seen:
            self._seen[key] = build()
        return self._seen[key]

    def emit(self, op: str, *inputs: Value, **attrs: Any) -> Value:
        """Adds a node in the name of the one being rewritten, and applies the rules to it."""
        current = self._current
        return self.add(make_node(registry.get(op), inputs, attrs, current.name, current.origin))[0]

    def array(self, values: Any, dtype: DType = dtypes.INT32) -> Value:
        return self.constant(np.array(values, dtype), dtype)

    def add(self, node: Node) -> Sequence[Value]:
        if node.op.effect is Effect.READS and (read := self._read_ahead(node)):
            return [read]
        return super().add(node)

    def place(self, node: Node) -> Sequence[Value]:
        for rule in self.rules.get(node.op.name, ()):
            if replacement := rule(self, node):
                return [replacement, *(self._hoist(node)[1:] if len(node.dtypes) > 1 else ())]
        return self._hoist(node)

    def append(self, node: Node) -> Sequence[Value]:
        self._levels[node] = self.depth
        return super().append(node)

    def _hoist(self, node: Node) -> Sequence[Value]:
        levels = self._levels
        level = max([levels.get(source, PRELUDE) for source, _ in node.inputs], default=PRELUDE)
        if level > PRELUDE or yields(node, dtypes.VARIANT):
            level = max(level, self._floor)
        if self.depth > max(level, BODY):
            if node.op.kernel is None and "unfused" not in node.attrs:
                level = self.depth  # only errors raised in Python can wait
            else:
                self.early[node] = self._block
        if level > PRELUDE:
            levels[node] = level
        else:
            self._note_shapes(node)
        self._open[level].append(node)
        return node.outputs

    def _note_shapes(self, node: Node) -> None:
        inputs = [Static(self.fixed_shape(value), known_small(value)) for value in node.inputs]
        if node.op.shape_rule is not None:
            try:
                shapes = node.op.infer_shapes(node.attrs, inputs)
                self._shapes.update(zip(node.outputs, shapes, strict=True))
            except (OpError, ValueError, TypeError, LookupError, ArithmeticError):
                pass  # running the node will say what is wrong

    def _read_ahead(self, node: Node) -> Value | None:
        """A variable that the function never writes is read ahead, with the prelude."""
        name = node.op.name
        if name not in ("ReadVariableOp", "ResourceGather") or node.op is not registry.get(name):
            return None
        cell: object = known(node.inputs[0])
        dtype = node.dtypes[0]
        if not (isinstance(cell, Cell) and self.is_constant_cell(cell) and cell.is_initialized):
            return None
        if cell.dtype != dtype or dtype == dtypes.VARIANT:
            return None
        if (value := self.reads.get(cell)) is None:
            value = self.reads[cell] = argument(node.name, dtype, node.origin)
            self._shapes[value] = cell.read().shape
        if name == "ReadVariableOp":
            return value
        axis = node.attrs["batch_dims"]
        return self.emit("GatherV2", value, node.inputs[1], self.array(axis), batch_dims=axis)


def _convolutions_by_input(graph: Graph) -> dict[Node, list[Node]]:
    """For each convolution, all those that read the same images."""
    readers: dict[Value, list[Node]] = defaultdict(list)
    for node in graph.walk():
        if node.op.name == "Conv2D" and node.op.effect is Effect.PURE:
            readers[node.inputs[0]].append(node)
    return {node: group for group in readers.values() for node in group}


def _constant_cells(graph: Graph, unsteady: Collection[Cell]) -> Callable[[Cell], bool]:
    """A write through a handle that is not known until the call could be to any variable."""
    written = set(map(id, unsteady))
    for node in _writers(graph):
        for value in node.inputs:
            if value.dtype == dtypes.RESOURCE:
                if value.node.op is not CONSTANT:
                    return lambda cell: False
                written.add(id(known(value)))
    return lambda cell: id(cell) not in written


def _writers(graph: Graph) -> Iterator[Node]:
    for block in graphs(graph):
        yield from (n for n in block.nodes if n.op.effect is Effect.WRITES and not n.blocks)
