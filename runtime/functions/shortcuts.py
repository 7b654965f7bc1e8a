"""Remembers the nodes that a call on tensors comes to, so that a repeat only adds those."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from tensorlet._ext.recording import Remembering, Shortcut, Symbolic, SymbolicView
from tensorlet.graph.effects import callees
from tensorlet.graph.form import PLACEHOLDER, Node, Value
from tensorlet.ops.registry import Effect

Function = TypeVar("Function", bound=Callable[..., Any])

_MOST_STEPS = 64
_LARGEST_CONSTANT = 64  # elements


def remembering(function: Function) -> Function:
    """For a function that knows no more of tensors than their classes, dtypes, shapes and layouts.

    A call that has an effect, or that writes to an argument or returns one, is never remembered.
    """
    return cast(Function, Remembering(function, _learn))


def _learn(
    function: Callable[..., Any], args: Any, options: dict[str, Any], tensors: Sequence[Any]
) -> tuple[Any, Shortcut | None]:
    graph, sources = tensors[0].graph, [tensor.value for tensor in tensors]
    outer, graph.journal = graph.journal, []
    try:
        result = function(*args, **options)
    finally:
        journal = graph.journal
        graph.journal = None if outer is None else outer + journal
    results = result if isinstance(result, tuple) else (result,)
    is_written = any(x.value is not source for x, source in zip(tensors, sources, strict=True))
    if is_written or len(journal) > _MOST_STEPS or not _are_new(results, tensors):
        return result, None
    view = None
    if any(isinstance(each, SymbolicView) for each in results):
        if results is result or len(tensors) > 1 or result.base is not tensors[0]:
            return result, None
        view = result.select, result.store, result.key

    values: list[Value] = sources
    steps: list[tuple[Any, ...]] = []
    for node, name, key in journal:
        if not (_can_repeat(node) and all(value in values for value in node.inputs)):
            return result, None
        if key is None:
            inputs = tuple(map(values.index, node.inputs))
            steps.append((node.op, inputs, node.attrs, node.dtypes, graph.shapes_of(node), name))
        else:
            steps.append((key, node.attrs["value"], node.dtypes[0]))
        values += node.outputs
    if not all(x.value in values for x in results):
        return result, None
    made = [(type(x), values.index(x.value), x.dtype, x.static_shape, x.layout) for x in results]
    return result, Shortcut(steps, made, type(result) if results is result else None, view)


def _are_new(results: Sequence[Any], arguments: Sequence[Any]) -> bool:
    """Whether they are separate tensors, with nothing to them beyond a tensor's fields."""
    if len({*map(id, results)} - {*map(id, arguments)}) < len(results):
        return False
    return all(isinstance(x, Symbolic) and not (x.kin or _has_more_fields(x)) for x in results)


def _has_more_fields(tensor: Any) -> bool:
    return bool(type(tensor).__slots__)


def _can_repeat(node: Node) -> bool:
    is_large = node.op.name == "Const" and node.attrs["value"].size > _LARGEST_CONSTANT
    is_pure = node.op.effect is Effect.PURE and not any(callees(node.attrs))
    return is_pure and not is_large and node.op is not PLACEHOLDER and bool(node.dtypes)
