"""Runs one op at a time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorlet._ext.cell import Cell
from tensorlet.core import dtypes
from tensorlet.core.conversion import to_array
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, UnsupportedOpError
from tensorlet.ops import registry
from tensorlet.ops.arguments import bind, package_results
from tensorlet.ops.registry import NodeName, Op
from tensorlet.ops.signature import Attrs


class _Scope:
    def __init__(self):
        self.all = {}

    def resource(self, key, create):
        if key not in self.all:
            self.all[key] = create()
        return self.all[key]


_SCOPE = _Scope()


def execute(op: Op, inputs: Sequence[Any], attrs: Attrs) -> list[Any]:
    """Runs an op on flat, converted inputs with complete attributes."""
    op.check_types(attrs)
    try:
        with np.errstate(all="ignore"):
            results = op.python_kernel(attrs, _SCOPE, NodeName("eager", op.name))(*inputs)
            return [
                result
                if dtype == dtypes.RESOURCE or isinstance(result, Cell)
                else np.array(result, object if dtype == dtypes.VARIANT else dtype)
                if dtype.kind in "OV" and dtype.itemsize == 8
                else np.asarray(result).astype(dtype)
                for result, dtype in zip(results, op.signature.output_dtypes(attrs), strict=True)
            ]
    except (ValueError, IndexError, TypeError, ArithmeticError) as error:
        raise InvalidArgumentError(str(error)) from error


def convert_operand(value: Any, dtype: DType | None) -> tuple[Any, DType]:
    if dtype is not None and dtype in (dtypes.RESOURCE, dtypes.VARIANT):
        return value, dtype
    if isinstance(value, Cell):
        return value, value.dtype
    array = to_array(value, dtype)
    return array, array.dtype


def call_op(name: str, keywords: Mapping[str, Any]) -> Any:
    op = registry.find(name)
    if op is None:
        raise UnsupportedOpError(f"op {name} is not supported")
    inputs, attrs = bind(op, keywords, convert_operand)
    return package_results(op, attrs, execute(op, inputs, attrs))
