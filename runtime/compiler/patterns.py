"""Matches trees of nodes.

A pattern is a name, which binds a value and must bind the same one each time it appears, or a
tuple of an op and the patterns of its inputs. "name=Op" also binds that node's output.
"""

from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import Any, TypeAlias

from tensorlet.compiler.nodes import known_small
from tensorlet.graph.form import Node, Value
from tensorlet.ops.registry import Effect

Pattern: TypeAlias = "str | tuple[Pattern, ...]"
Bindings: TypeAlias = dict[str, Value]

_COMMUTATIVE = {"AddV2", "Mul", "SquaredDifference"}


def made_by(value: Value, *names: str) -> Node | None:
    """The node behind a value, if it is one of these ops and not a user's replacement."""
    node = value.node
    return node if node.op.name in names and node.op.effect is Effect.PURE else None


def listed(value: Value, rank: int) -> Any:
    """A real constant as a Python number, or a few integers of this rank in lists, or None."""
    contents = known_small(value)
    if contents is None or contents.ndim != rank:
        return None
    return contents.tolist() if contents.dtype.kind in ("iu" if rank else "biuf") else None


def matches(pattern: Pattern, value: Value, bound: Bindings) -> Iterator[Bindings]:
    if isinstance(pattern, str):
        if bound.get(pattern, value) == value:
            yield bound | {pattern: value}
        return
    name, _, op = str(pattern[0]).rpartition("=")
    node = made_by(value, op)
    if node and len(node.inputs) == len(pattern) - 1 and bound.get(name, value) == value:
        for inputs in permutations(node.inputs) if op in _COMMUTATIVE else [node.inputs]:
            yield from _all_match(pattern[1:], inputs, bound | {name: value} if name else bound)


def _all_match(
    patterns: Sequence[Pattern], values: Sequence[Value], bound: Bindings
) -> Iterator[Bindings]:
    if not patterns:
        yield bound
        return
    for extended in matches(patterns[0], values[0], bound):
        yield from _all_match(patterns[1:], values[1:], extended)
