"""Moves the state of objects other than variables, such as mutable tables, through a checkpoint."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tensorlet.core import dtypes
from tensorlet.core.conversion import to_array
from tensorlet.core.dtypes import Array
from tensorlet.functions.concrete import ConcreteFunction
from tensorlet.saved_model.objects import Saveable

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


def current_state(name: str, saveable: Saveable) -> Iterator[Entry]:
    """The entries, in the order in which the restore function takes their tensors."""
    if name != BY_DICT:
        for record in saveable.save(to_array(escape(name), dtypes.STRING)):
            yield Entry(_text(record["name"]), _text(record["slice_spec"]), record["tensor"])
        return
    for key, value in sorted(saveable.save().items()):
        slices = value if isinstance(value, Mapping) else {"": value}
        for slice_spec, tensor in sorted(slices.items()):
            yield Entry(escape(key), slice_spec, tensor)


def call_flat(function: ConcreteFunction, *tensors: Array) -> None:
    plan, _ = function.compiled()
    plan(*tensors)


def _text(value: Array | str) -> str:
    return value if isinstance(value, str) else str(value.item(), errors="surrogateescape")
