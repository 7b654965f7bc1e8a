"""The work that is done ahead of calls, and done again in part when a variable is written."""

import contextlib
import sys
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tensorlet._ext.cell import Cell, Holder
from tensorlet._ext.executor import Limits, Schedule
from tensorlet._ext.memory import free_idle_buffers
from tensorlet.compiler import weights
from tensorlet.compiler.inference import element_count
from tensorlet.compiler.lowering import lower
from tensorlet.compiler.nodes import constant, known
from tensorlet.compiler.patterns import same_count
from tensorlet.compiler.weights import Derived, Literal, Source
from tensorlet.core.collector import collector_paused
from tensorlet.graph.form import Graph, Node, Value, argument
from tensorlet.ops.registry import Trait

_BATCH = 2 << 20  # elements that are packed before the plain ones are paged out
_LEAST_PAGED = 64 << 10  # bytes
_MOST_SCHEDULES = 4


class Prelude:
    """The entries of the weight store that one schedule needs.

    Args:
        nodes: Of the FIXED level, in order.
        reads: The values that stand for variables.
        wanted: The values that calls use.

    Attributes:
        holders: Where a call finds each of those.
        cells: The variables that anything is derived from.
    """

    def __init__(
        self,
        nodes: Sequence[Node],
        reads: Mapping[Cell, Value],
        wanted: Sequence[Value],
        limits: Limits,
    ) -> None:
        sources: dict[Value, Source] = {value: cell for cell, value in reads.items()}
        self._entries: dict[Derived, None] = {}
        self._packed_size: dict[Derived, float] = {}
        self._unlimited: set[Source] = set(reads)  # laying weights out is our cost, not a model's
        for node in nodes:
            inputs = [
                sources.get(value) or Literal(known(value), value.dtype) for value in node.inputs
            ]
            entries = weights.derived(node, inputs)
            sources.update(zip(node.outputs, entries, strict=True))
            self._entries.update(dict.fromkeys(entries))
            is_layout = (
                bool(node.inputs)
                and Trait.MOVES in node.op.traits
                and same_count(node.inputs[0], Value(node))
            )
            if Trait.PACKS in node.op.traits or (is_layout and inputs[0] in self._unlimited):
                self._unlimited.update(entries)
            if Trait.PACKS in node.op.traits:
                size = element_count(node.inputs[0].shape)
                self._packed_size.update(dict.fromkeys(entries, min(size, _BATCH)))
        self.holders = {
            value: holder for value in wanted if isinstance(holder := sources[value], Holder)
        }
        held = set(self.holders.values())
        self._results = [entry for entry in self._entries if entry in held]
        used = (source for entry in self._entries for source in entry.sources)
        self.cells = list(dict.fromkeys(source for source in used if isinstance(source, Cell)))
        self._limits = limits
        self._schedules: dict[tuple[Source, ...], Schedule] = {}

    @collector_paused()
    def refresh(self) -> None:
        """Derives whatever is missing or stale."""
        versions: dict[Source, int] = {cell: cell.version for cell in self.cells}
        for entry in self._entries:
            versions[entry] = max([versions.get(each, 0) for each in entry.sources], default=0)
        stale = [entry for entry in self._results if not _is_fresh(entry, versions)]
        is_large = sum(self._packed_size.values()) >= _BATCH
        is_first = any(entry.version is None for entry in stale)
        for batch in self._batches(stale):
            with contextlib.ExitStack() as locks:
                for entry in sorted(batch, key=id):
                    locks.enter_context(entry.lock)
                self._derive([entry for entry in batch if entry not in self._unlimited], versions)
                self._derive([entry for entry in batch if entry in self._unlimited], versions)
            if is_large:
                weights.page_out(
                    _large_sources([each for each in batch if each in self._packed_size])
                )
        if is_large and is_first:
            free_idle_buffers()

    def _batches(self, entries: Sequence[Derived]) -> Iterator[list[Derived]]:
        """So that weights are never all in memory twice."""
        batch, size = [], 0.0
        for entry in entries:
            batch.append(entry)
            size += self._packed_size.get(entry, 0)
            if size >= _BATCH or entry is entries[-1]:
                yield batch
                batch, size = [], 0

    def _derive(self, entries: Sequence[Derived], versions: Mapping[Source, int]) -> None:
        entries = [entry for entry in entries if not _is_fresh(entry, versions)]
        if not entries:
            return  # another thread came first
        steps, inputs = _steps_to(entries, versions)
        key = (*entries, *inputs)
        if (schedule := self._schedules.get(key)) is None:
            limits = self._limits
            if self._unlimited.issuperset(steps):
                limits = Limits(limits.threads, sys.maxsize, 0)
            schedule = lower(_graph_of(steps, inputs, entries), limits)
            if len(self._schedules) >= _MOST_SCHEDULES:
                self._schedules.clear()
            if entries[0].version is not None:  # what changed once may change before each call
                self._schedules[key] = schedule
        values = schedule(*(each.read() for each in inputs))
        for entry, value in zip(entries, values, strict=True):
            entry.hold(value)
            entry.version = versions[entry]


def _is_fresh(entry: Derived, versions: Mapping[Source, int]) -> bool:
    return entry.version is not None and entry.version >= versions[entry]


def _steps_to(
    targets: Sequence[Derived], versions: Mapping[Source, int]
) -> tuple[list[Derived], list[Cell | Derived]]:
    """The entries to compute, in order, and those at hand that they start from."""
    steps: dict[Derived, None] = {}
    inputs: dict[Cell | Derived, None] = {}
    pending: list[Source] = list(targets[::-1])
    opened: set[Derived] = set()
    while pending:
        source = pending.pop()
        if isinstance(source, Literal):
            continue
        if isinstance(source, Cell) or (source not in opened and _is_fresh(source, versions)):
            inputs[source] = None
        elif source in opened:
            steps[source] = None
        else:
            opened.add(source)
            pending += source, *(each for each in source.sources if each not in steps)
    return list(steps), list(inputs)


def _graph_of(
    steps: Sequence[Derived], inputs: Sequence[Cell | Derived], results: Sequence[Derived]
) -> Graph:
    values: dict[Source, Value] = {}
    for source in inputs:
        dtype = source.dtype if isinstance(source, Cell) else source.node.dtypes[source.port]
        values[source] = argument("weights", dtype, steps[0].node.origin)
    graph = Graph(list(values.values()))
    siblings: dict[int, Node] = {}  # the outputs of one node share their list of sources
    for step in steps:
        if id(step.sources) not in siblings:
            operands = [
                constant(each.value, each.dtype) if isinstance(each, Literal) else values[each]
                for each in step.sources
            ]
            like = step.node
            graph.nodes.append(
                Node(like.op, operands, like.attrs, like.dtypes, like.name, like.origin)
            )
            siblings[id(step.sources)] = graph.nodes[-1]
        values[step] = Value(siblings[id(step.sources)], step.port)
    graph.results = [values[entry] for entry in results]
    return graph


def _large_sources(packs: Sequence[Derived]) -> list[Cell | Derived]:
    """All that is held on the way to some packed weights."""
    found: dict[Cell | Derived, None] = {}
    pending = [source for entry in packs for source in entry.sources]
    while pending:
        source = pending.pop()
        if not isinstance(source, Literal) and source not in found:
            found[source] = None
            pending += source.sources if isinstance(source, Derived) else ()
    held = (each for each in found if isinstance(each, Cell) or each.version is not None)
    return [each for each in held if _is_worth_paging(each.read())]


def _is_worth_paging(value: object) -> bool:
    return (
        isinstance(value, np.ndarray) and value.nbytes >= _LEAST_PAGED and not value.dtype.hasobject
    )
