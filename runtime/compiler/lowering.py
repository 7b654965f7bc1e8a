"""Lays a graph out as steps over slots."""

from collections.abc import Callable, Container, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tensorlet._ext.cell import Cell
from tensorlet._ext.control import Branch, Loop
from tensorlet._ext.executor import Derivation, Limits, Plan
from tensorlet._ext.steps import Block, Compute, Step
from tensorlet.compiler.elementwise import single_op_kernel
from tensorlet.compiler.loops import is_regular
from tensorlet.compiler.nodes import is_loop, operands
from tensorlet.compiler.sites import EarlySite, Site
from tensorlet.core import dtypes
from tensorlet.core.errors import InvalidArgumentError, OpError, ResourceExhaustedError
from tensorlet.graph.form import Graph, Node, Value


class Prelude(NamedTuple):
    """Work that is done ahead of calls, and again whenever a variable in `reads` changes."""

    graph: Graph
    """Takes some of the variables' values as its arguments."""
    reads: Mapping[Cell, Value]
    shapes: Sequence[dtypes.Shape]
    """Of each variable, as the rules relied on it."""
    recompile: Callable[[list[Cell]], Plan]
    """Makes a plan that does without the given cells, for when they have changed shape."""


def lower(
    graph: Graph, limits: Limits, prelude: Prelude | None = None, early: Container[Node] = ()
) -> Plan:
    """`early` nodes run ahead of need, so their errors must wait until they are used."""
    derived = [*prelude.reads.values(), *prelude.graph.results] if prelude else []
    layout = _Layout(graph, derived, limits, early)
    block = layout.block(graph, graph.arguments)
    return Plan(
        block,
        [(_describe_argument(value.node), value.dtype) for value in graph.arguments],
        layout.slot_count,
        layout.widest_step,
        layout.constants,
        limits,
        prelude and _derivation(prelude, limits, early),
    )


def _derivation(prelude: Prelude, limits: Limits, early: Container[Node]) -> Derivation:
    graph, reads, shapes, recompile = prelude
    positions = {value: position for position, value in enumerate(reads.values())}
    return Derivation(
        list(reads),
        shapes,
        lower(graph, limits, early=early),
        [positions[value] for value in graph.arguments],
        [value.dtype for value in (*positions, *graph.results)],
        recompile,
    )


def _describe_argument(node: Node) -> str:
    return f"argument {node.name!r} of function {node.origin.function!r}"


def _python_kernel(limits: Limits, node: Node) -> Callable[..., Sequence[Any]]:
    if "unfused" in node.attrs:
        return lower(node.attrs["unfused"](), limits).views
    kernel = node.op.python_kernel(node.attrs, node.origin.scope, node.full_name)
    if kernel is None:
        raise InvalidArgumentError(f"{node.op.name} cannot take inputs of this kind or rank")
    return kernel


class _Layout:
    def __init__(
        self, graph: Graph, derived: Sequence[Value], limits: Limits, early: Container[Node]
    ) -> None:
        self.early = early
        self.prepare = partial(_python_kernel, limits)
        self.widest_step = 0
        self.repeated_bytes = 0  # of the constants that a file gives as one value
        self.constants: list[tuple[Any, dtypes.DType]] = []
        self.first_slot = {value.node: index for index, value in enumerate(graph.arguments)}
        self.slot_count = len(graph.arguments)
        used = list(graph.results)
        for node in graph.walk():
            self._reserve(node)
            used += node.inputs
            for block in node.blocks:
                used += block.results
        self.shared: dict[Value, int] = {}
        from_prelude = set(derived)
        for value in used:
            is_constant = value.node not in self.first_slot and value not in from_prelude
            if is_constant and value not in self.shared:
                self._add_constant(value, limits)
        self.shared.update((value, self.slot_count + index) for index, value in enumerate(derived))
        self.slot_count += len(derived)

    def _reserve(self, node: Node) -> None:
        self.first_slot[node] = self.slot_count
        if node.blocks and is_loop(node):
            for index, variable in enumerate(node.blocks[1].arguments):
                self.first_slot[variable.node] = self.slot_count + index
        self.slot_count += len(node.dtypes)

    def _add_constant(self, value: Value, limits: Limits) -> None:
        contents = value.node.attrs["value"]
        if isinstance(contents, np.ndarray) and 0 in contents.strides:
            self.repeated_bytes += contents.nbytes
        if self.repeated_bytes > limits.memory:
            raise ResourceExhaustedError(
                f"constants expand to {self.repeated_bytes:,} bytes, which is over the limit"
            )
        self.shared[value] = self.slot_count
        self.constants.append((contents, value.dtype))
        self.slot_count += 1

    def slots(self, values: Sequence[Value]) -> list[int]:
        first, shared = self.first_slot, self.shared
        return [
            first[value[0]] + value[1] if value[0] in first else shared[value] for value in values
        ]

    def block(self, graph: Graph, owned_arguments: Sequence[Value]) -> Block:
        """Walks backwards, so that a slot is emptied by the first step seen to use it."""
        unreleased = set(self.slots(owned_arguments))
        for node in graph.nodes:
            first = self.first_slot[node]
            unreleased.update(range(first, first + len(node.dtypes)))
        results = self.slots(graph.results)
        leftovers = unreleased.intersection(results)
        unreleased -= leftovers
        steps = []
        for node in reversed(graph.nodes):
            first, inputs = self.first_slot[node], self.slots(node.inputs)
            touched = self.slots(operands(node)) if node.blocks else inputs
            releases = unreleased.intersection([*touched, *range(first, first + len(node.dtypes))])
            unreleased -= releases
            steps.append(self._step(node, inputs, first, list(releases)))
        return Block(steps[::-1], results, list(leftovers | unreleased))

    def _step(self, node: Node, inputs: list[int], first: int, releases: list[int]) -> Step:
        site = (EarlySite if node in self.early else Site)(node, self.prepare)
        if node.blocks and is_loop(node):
            condition, body = node.blocks
            blocks = self.block(condition, ()), self.block(body, body.arguments)
            return Loop(site, inputs, first, releases, *blocks, is_regular(node))
        if node.blocks:
            branches = [self.block(block, ()) for block in node.blocks]
            return Branch(site, inputs, first, releases, *branches)
        self.widest_step = max(self.widest_step, len(inputs))
        try:
            kernel = node.op.native_kernel(node.attrs) or single_op_kernel(node)
        except (OpError, ValueError, TypeError, LookupError, ArithmeticError) as error:
            site.explain(error)
            raise
        input_dtypes = [source.dtypes[port] for source, port in node.inputs]
        return Compute(site, inputs, first, releases, kernel, input_dtypes, node.dtypes)
