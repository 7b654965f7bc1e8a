"""Lays a graph out as steps over slots."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np

from tensorlet._ext.cell import Holder
from tensorlet._ext.control import Branch, Loop, Once
from tensorlet._ext.executor import Limits, Schedule
from tensorlet._ext.steps import Block, Compute, Step
from tensorlet.compiler.elementwise import native_kernel
from tensorlet.compiler.loops import written_in_replay
from tensorlet.compiler.nodes import CALL, ONCE, is_loop, operands
from tensorlet.compiler.sites import REJECTIONS, Site
from tensorlet.core import dtypes
from tensorlet.core.errors import InvalidArgumentError, OpError, ResourceExhaustedError
from tensorlet.graph.form import Graph, Node, Value


def lower(
    graph: Graph, limits: Limits, borrowed: Mapping[Value, Holder] = MappingProxyType({})
) -> Schedule:
    """`borrowed` says where each call finds the values that the graph does not define."""
    layout = _Layout(graph, list(borrowed), limits)
    block = layout.block(graph, graph.arguments)
    return Schedule(
        block,
        [(_describe_argument(value.node), value.dtype) for value in graph.arguments],
        layout.slot_count,
        layout.widest_step,
        layout.constants,
        list(borrowed.values()),
        limits,
    )


def _describe_argument(node: Node) -> str:
    return f"argument {node.name!r} of function {node.origin.function!r}"


def _python_kernel(limits: Limits, node: Node) -> Callable[..., Sequence[Any]]:
    if isinstance(body := node.attrs.get("body"), Graph):
        schedule, count = lower(body, limits), len(body.arguments)
        return lambda *inputs: schedule(*inputs[:count])  # the others are the body's constants
    kernel = node.op.python_kernel(node.attrs, node.origin.scope, node.full_name)
    if kernel is None:
        raise InvalidArgumentError(f"{node.op.name} cannot take inputs of this kind or rank")
    return kernel


class _Layout:
    def __init__(self, graph: Graph, borrowed: Sequence[Value], limits: Limits) -> None:
        self.prepare = partial(_python_kernel, limits)
        self.widest_step = 0
        self.repeated_bytes = 0  # of the constants that a file gives as one value
        self.constants: list[tuple[Any, dtypes.DType]] = []
        self.first_slot = {value.node: index for index, value in enumerate(graph.arguments)}
        self.slot_count = len(graph.arguments)
        self.kept: list[list[int]] = []  # for each loop around a step, the slots that it empties
        used = list(graph.results)
        for node in graph.walk():
            self._reserve(node)
            used += node.inputs
            for block in node.blocks:
                used += block.results
        self.shared = dict.fromkeys(borrowed, 0)
        for value in used:
            if value.node not in self.first_slot and value not in self.shared:
                self._add_constant(value, limits)
        self.shared.update((value, self.slot_count + index) for index, value in enumerate(borrowed))
        self.slot_count += len(borrowed)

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
            if node.op is ONCE:
                self.kept[node.level - CALL] += range(first, first + len(node.dtypes))
            else:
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
        site = Site(node, self.prepare)
        if node.blocks and is_loop(node):
            condition, body = node.blocks
            self.kept.append([])
            blocks = self.block(condition, ()), self.block(body, body.arguments)
            read_inside = self.slots(operands(node)[len(inputs) :])
            moved = set(inputs).intersection(releases).difference(read_inside)
            releases = releases + self.kept.pop()
            return Loop(site, inputs, first, releases, *blocks, [*moved], written_in_replay(node))
        if node.blocks:
            kind = Once if node.op is ONCE else Branch
            return kind(site, inputs, first, releases, *(self.block(b, ()) for b in node.blocks))
        self.widest_step = max(self.widest_step, len(inputs))
        try:
            kernel = native_kernel(node)
        except (OpError, *REJECTIONS) as error:
            site.explain(error)
            raise
        input_dtypes = [source.dtypes[port] for source, port in node.inputs]
        return Compute(site, inputs, first, releases, kernel, input_dtypes, node.dtypes)
