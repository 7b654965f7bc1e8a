"""Runs one op at a time, as a plan of one step."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from tensorlet._ext.cell import Cell
from tensorlet._ext.executor import Plan
from tensorlet.compiler import compile_node
from tensorlet.core import dtypes
from tensorlet.core.conversion import to_array
from tensorlet.core.dtypes import DType
from tensorlet.engine.scope import DEFAULT_SCOPE
from tensorlet.graph.form import Node, Origin, argument
from tensorlet.ops import registry
from tensorlet.ops.arguments import bind, package_results
from tensorlet.ops.registry import Op
from tensorlet.ops.signature import Attrs

_ORIGIN = Origin("eager", DEFAULT_SCOPE)


def execute(op: Op, inputs: Sequence[Any], attrs: Attrs) -> list[Any]:
    """Runs an op on flat, converted inputs with complete attributes."""
    is_plain = not any(attr.kind in ("tensor", "func") for attr in op.signature.attrs.values())
    return (_cached_plan if is_plain else _plan)(op, tuple(attrs.items()))(*inputs)


def _plan(op: Op, attr_items: tuple[tuple[str, Any], ...]) -> Plan:
    attrs = dict(attr_items)
    inputs = [
        argument(declared.name, dtypes.RESOURCE if declared.is_reference else dtype, _ORIGIN)
        for declared in op.signature.inputs
        for dtype in declared.dtypes(attrs)
    ]
    node = Node(op, inputs, attrs, op.signature.output_dtypes(attrs), op.name, _ORIGIN)
    return compile_node(node, DEFAULT_SCOPE.settings.limits)


_cached_plan = functools.lru_cache(1024)(_plan)


def convert_operand(value: Any, dtype: DType | None) -> tuple[Any, DType]:
    if dtype is not None and dtype in (dtypes.RESOURCE, dtypes.VARIANT):
        return value, dtype
    if isinstance(value, Cell):
        return value, value.dtype
    array = to_array(value, dtype)
    return array, array.dtype


def call_op(name: str, keywords: Mapping[str, Any]) -> Any:
    op = registry.get(name)
    inputs, attrs = bind(op, keywords, convert_operand)
    return package_results(op, attrs, execute(op, inputs, attrs))
