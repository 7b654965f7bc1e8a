"""Questions that rules ask of values, and a matcher for trees of nodes.

A pattern is a name, which binds a value and must bind the same one each time it appears, or a
tuple of an op and the patterns of its inputs. "name=Op" also binds that node's output.
"""

from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import Any, TypeAlias

from tensorlet.compiler.nodes import CONSTANT, FIXED
from tensorlet.core import dtypes
from tensorlet.graph.form import Node, Value
from tensorlet.ops import symbols
from tensorlet.ops.registry import Effect, Trait

Pattern: TypeAlias = "str | tuple[Pattern, ...]"
Bindings: TypeAlias = dict[str, Value]


def made_by(value: Value, *names: str) -> Node | None:
    """The node behind a value, if it is one of these ops and not a user's replacement."""
    node = value.node
    return node if node.op.name in names and node.op.effect is Effect.PURE else None


def made_with(value: Value, trait: Trait) -> Node | None:
    return value.node if trait in value.node.op.traits else None


def listed(value: Value, rank: int) -> Any:
    """A real constant as a Python number, or a few integers of this rank in lists, or None."""
    contents = value.node.statics[0].value if value.node.op is CONSTANT else None
    if contents is None or contents.ndim != rank:
        return None
    return contents.tolist() if contents.dtype.kind in ("iu" if rank else "biuf") else None


def is_fixed(value: Value) -> bool:
    return value.node.level == FIXED


def fixed_shape(value: Value) -> tuple[int, ...] | None:
    """The shape of weights: a value that is known ahead of calls."""
    return symbols.numbers(value.shape) if value.node.level == FIXED else None


def rank_of(value: Value) -> int | None:
    return None if value.shape is None else len(value.shape)


def same_shape(first: Value, second: Value) -> bool:
    """Whether that is certain."""
    return first == second or first.shape == second.shape is not None


def same_count(first: Value, second: Value) -> bool:
    """Whether they are certain to have as many elements."""
    if first.shape is None or second.shape is None:
        return False
    return symbols.product(first.shape) == symbols.product(second.shape)


def may_fill(shape: symbols.Sizes, target: symbols.Sizes) -> bool:
    """Whether two shapes are equal, or at least nothing shows that one is broadcast."""
    if shape is None or target is None or len(shape) != len(target):
        return False
    return all(
        symbols.may_equal(a, b) and (a == 1) == (b == 1) for a, b in zip(shape, target, strict=True)
    )


def is_float32(node: Node) -> bool:
    return node.dtypes[0] == dtypes.FLOAT32


def reduced_axes(node: Node) -> list[int] | None:
    """Those of a reduction, in order and counted from the front, if they are known and sound."""
    axes, rank = node.inputs[1].static.value, rank_of(node.inputs[0])
    if axes is None or rank is None or axes.ndim > 1:
        return None
    named = [axis % rank for axis in axes.ravel().tolist() if -rank <= axis < rank]
    return sorted(named) if len(set(named)) == axes.size else None


def is_along_rows(node: Node) -> bool:
    """Whether a reduction is along the last axis alone, and keeps it."""
    axes = reduced_axes(node)
    return (
        axes is not None
        and node.attrs["keep_dims"]
        and [len(node.inputs[0].shape or ()) - 1] == axes
    )


def match(pattern: Pattern, value: Value) -> Bindings | None:
    return next(matches(pattern, value, {}), None)


def matches(pattern: Pattern, value: Value, bound: Bindings) -> Iterator[Bindings]:
    if isinstance(pattern, str):
        if bound.get(pattern, value) == value:
            yield bound | {pattern: value}
        return
    name, _, op = str(pattern[0]).rpartition("=")
    node = made_by(value, op)
    if node and len(node.inputs) == len(pattern) - 1 and bound.get(name, value) == value:
        commutes = Trait.COMMUTATIVE in node.op.traits
        for inputs in permutations(node.inputs) if commutes else [node.inputs]:
            yield from _all_match(pattern[1:], inputs, bound | {name: value} if name else bound)


def _all_match(
    patterns: Sequence[Pattern], values: Sequence[Value], bound: Bindings
) -> Iterator[Bindings]:
    if not patterns:
        yield bound
        return
    for extended in matches(patterns[0], values[0], bound):
        yield from _all_match(patterns[1:], values[1:], extended)
