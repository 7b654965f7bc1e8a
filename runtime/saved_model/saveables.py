"""Moves the state of objects other than variables, such as mutable tables, through a checkpoint."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tensorlet.core import dtypes
from tensorlet.core.conversion import to_array
from tensorlet.core.dtypes import Array
from tensorlet.functions.concrete import ConcreteFunction
from tensorlet.functions.polymorphic import PolymorphicFunction

ATTRIBUTES = ".ATTRIBUTES/"
"""Lies between an object's path and the name of its attribute, in a checkpoint key."""

BY_DICT = ".TENSORS"
"""The name of a saveable whose functions return and take a dict."""


class Entry(NamedTuple):
    """A tensor of an object's state. Its name follows the object's prefix in the checkpoint key."""

    name: str
    slice_spec: str
    tensor: Array


def escape(name: str) -> str:
    return name.replace(".", "..").replace("/", ".S")


def only_trace(function: ConcreteFunction | PolymorphicFunction) -> ConcreteFunction:
    return function if isinstance(function, ConcreteFunction) else function.concrete_functions[0]


def save_arguments(name: str) -> list[Array]:
    return [] if name == BY_DICT else [to_array(escape(name), dtypes.STRING)]


def records(name: str, results: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Each name, slice and tensor that a save function gave, in the restore function's order."""
    if name != BY_DICT:
        yield from ((each["name"], each["slice_spec"], each["tensor"]) for each in results)
        return
    for key, value in sorted(results.items()):
        slices = value if isinstance(value, Mapping) else {"": value}
        yield from ((escape(key), spec, tensor) for spec, tensor in sorted(slices.items()))


def current_state(name: str, save: ConcreteFunction) -> list[Entry]:
    results = save(*save_arguments(name))
    return [Entry(_text(key), _text(spec), tensor) for key, spec, tensor in records(name, results)]


def call_flat(function: ConcreteFunction, *tensors: Array) -> None:
    plan, _ = function.compiled()
    plan(*tensors)


def _text(value: Array | str) -> str:
    return value if isinstance(value, str) else str(value.item(), errors="surrogateescape")
