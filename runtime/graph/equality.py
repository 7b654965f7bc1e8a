"""Compares GraphDefs."""

import math
from typing import Any

from google.protobuf.message import Message

from tensorlet import protos


def graph_defs_equal(a: Any, b: Any, treat_nan_as_equal: bool = False) -> bool:
    """Whether two GraphDefs, ours or TensorFlow's, differ at most in the order of their nodes,
    their functions and the nodes of those.

    As in TensorFlow, a NaN in a float field differs from itself unless `treat_nan_as_equal`.
    """
    first, second = _in_canonical_order(a), _in_canonical_order(b)
    return _encode(first) == _encode(second) and (treat_nan_as_equal or not _holds_nan(first))


def _encode(message: Message) -> bytes:
    return message.SerializeToString(deterministic=True)


def _in_canonical_order(given: Any) -> protos.GraphDef:
    if not isinstance(given, Message) or given.DESCRIPTOR.name != "GraphDef":
        raise TypeError(f"expected a GraphDef, got {type(given).__name__}")
    graph = protos.GraphDef.FromString(given.SerializeToString())
    library = graph.library
    library.SetInParent()  # An empty library equals none.
    for function in library.function:
        function.node_def.sort(key=_encode)
    for unordered in (graph.node, library.function, library.gradient, library.registered_gradients):
        unordered.sort(key=_encode)
    return graph


def _holds_nan(value: Any) -> bool:
    if isinstance(value, int | float | str | bytes):
        return isinstance(value, float) and math.isnan(value)
    if isinstance(value, Message):
        return any(_holds_nan(field) for _, field in value.ListFields())
    return any(map(_holds_nan, value.values() if hasattr(value, "values") else value))
