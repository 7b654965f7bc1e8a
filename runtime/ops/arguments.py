"""Reads an op's arguments as `tf.raw_ops` takes them: inputs and attributes, all by name."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.conversion import as_bytes, to_array
from tensorlet.core.dtypes import DType, Shape
from tensorlet.core.specs import as_shape
from tensorlet.ops.aliases import with_declared_names
from tensorlet.ops.registry import Op
from tensorlet.ops.signature import Argument, Attrs, group

Converter = Callable[[Any, DType | None], tuple[Any, DType]]
"""Turns an input into an operand of the given dtype, or of its own; also returns that dtype."""


def read_shape(value: Any) -> Shape:
    """As `as_shape`, but -1 too stands for an unknown size, as it does in attributes."""
    if isinstance(value, list | tuple | np.ndarray):
        value = [None if size == -1 else size for size in value]
    return as_shape(value)


_ATTRIBUTE_READERS: dict[str, Callable[[Any], Any]] = {
    "int": operator.index,
    "float": lambda value: float(np.float32(value)),
    "bool": bool,
    "string": lambda value: value.decode() if isinstance(value, bytes) else value,
    "bytes": as_bytes,
    "type": dtypes.as_dtype,
    "shape": read_shape,
    "tensor": to_array,
    "func": lambda value: value,
}


def bind(op: Op, keywords: Mapping[str, Any], convert: Converter) -> tuple[list[Any], Attrs]:
    """The flat operands and the complete attributes of a call."""
    signature = op.signature
    keywords = with_declared_names(op.name, keywords)
    input_names = [argument.name for argument in signature.inputs]
    if unknown := keywords.keys() - signature.attrs.keys() - {*input_names, "name"}:
        raise TypeError(f"{op.name} has no argument {min(unknown)!r}")
    if missing := [name for name in input_names if name not in keywords]:
        raise TypeError(f"{op.name} needs the input {missing[0]!r}")
    attrs = {
        name: _read_attribute(attr.kind, keywords[name])
        for name, attr in signature.attrs.items()
        if keywords.get(name) is not None
    }
    given = [
        (argument, list(keywords[argument.name]) if argument.is_list else [keywords[argument.name]])
        for argument in signature.inputs
    ]
    # Values that have a dtype settle the type attributes before Python numbers are converted.
    for argument, values in given:
        typed = (value for value in values if hasattr(value, "dtype"))
        if argument.type_attr and (value := next(typed, None)) is not None:
            attrs.setdefault(argument.type_attr, dtypes.as_dtype(value.dtype))
    operands = [
        pair for argument, values in given for pair in _convert(argument, values, attrs, convert)
    ]
    attrs = signature.complete(attrs, [dtype for _, dtype in operands])
    return [operand for operand, _ in operands], attrs


def package_results(op: Op, attrs: Attrs, flat: Sequence[Any]) -> Any:
    """Nothing, the only output, or a tuple of outputs."""
    if len(flat) == len(op.signature.outputs) == 1 and not op.signature.outputs[0].is_list:
        return flat[0]
    outputs = group(op.signature.outputs, attrs, flat)
    return tuple(outputs) if len(outputs) > 1 else next(iter(outputs), None)


def _read_attribute(kind: str, value: Any) -> Any:
    if kind.startswith("list("):
        return tuple(map(_ATTRIBUTE_READERS[kind[5:-1]], value))
    return _ATTRIBUTE_READERS[kind](value)


def _convert(
    argument: Argument, values: list[Any], attrs: Attrs, convert: Converter
) -> list[tuple[Any, DType]]:
    if argument.type_list_attr:
        declared = attrs.get(argument.type_list_attr, [None] * len(values))
        operands = [convert(value, dtype) for value, dtype in zip(values, declared, strict=True)]
        attrs[argument.type_list_attr] = tuple(dtype for _, dtype in operands)
        return operands
    if argument.count_attr:
        attrs[argument.count_attr] = len(values)
    operands = []
    for value in values:
        operands.append(convert(value, attrs.get(argument.type_attr, argument.dtype)))
        if argument.type_attr:
            attrs.setdefault(argument.type_attr, operands[-1][1])
    return operands
