"""Finds and numbers the objects that are saved with a root."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tensorlet.core import nest
from tensorlet.functions.concrete import ConcreteFunction
from tensorlet.functions.polymorphic import PolymorphicFunction
from tensorlet.functions.traced import TracedFunction
from tensorlet.functions.variable import Variable
from tensorlet.saved_model import revived_types
from tensorlet.saved_model.module import Module
from tensorlet.saved_model.objects import (
    Asset,
    CallableObject,
    LoadedObject,
    Resource,
    Saveable,
    SignatureMap,
    Unavailable,
)
from tensorlet.saved_model.saveables import escape

SIGNATURES = "signatures"
_LONGEST_PATH = 1000
_LEAVES = (Variable, Asset, PolymorphicFunction, ConcreteFunction, Unavailable)
_PLAIN = (str, bytes, int, float, type(None), np.ndarray, np.generic)


class Part(NamedTuple):
    """A node of the object graph. Its `path` is unique, and begins its checkpoint keys."""

    value: Any
    path: str
    children: dict[str, int]

    @property
    def saveables(self) -> Mapping[str, Saveable]:
        return self.value._saveables if isinstance(self.value, LoadedObject) else {}


class Tracked:
    """The parts of a model, breadth first from the root, which is number 0."""

    def __init__(self, root: Any, signatures: SignatureMap) -> None:
        if not is_trackable(root) or isinstance(root, list | tuple) or type(root) is dict:
            raise ValueError(
                f"cannot save a {type(root).__name__}: expected a tl.Module, a loaded TF2 model, "
                "or an object of a registered revived type"
            )
        self.signatures = signatures
        self.parts: list[Part] = []
        self._numbers: dict[Hashable, int] = {}
        self._walk(root)
        # Tracing may create variables and functions, on objects that were already visited.
        while untraced := [part.value for part in self.parts if _awaits_tracing(part.value)]:
            for function in untraced:
                function.get_concrete_function()
            self._walk(root)

    def number_of(self, value: Any) -> int | None:
        """The number of a part, given as itself or as what a function captures of it."""
        return self._numbers.get(_identity(value))

    def add(self, value: Any, path: str = "") -> int:
        """The number of a part, which is added if it is new."""
        number = self._numbers.setdefault(_identity(value), len(self.parts))
        if number == len(self.parts):
            unique = path if len(path) < _LONGEST_PATH else f".NODE/{number}"
            self.parts.append(Part(value, unique, {}))
        return number

    def _walk(self, root: Any) -> None:
        self.parts, self._numbers = [], {}
        self.add(root)
        for part in self.parts:
            children = children_of(part.value, part.path)
            if part.value is root:
                children[SIGNATURES] = self.signatures
            prefix = "" if part.value is root else f"{part.path}/"
            for name, child in children.items():
                part.children[name] = self.add(child, prefix + escape(name))


def is_trackable(value: Any) -> bool:
    if isinstance(value, (*_LEAVES, Module, LoadedObject, list, Mapping)):
        return True
    if isinstance(value, tuple):
        return any(map(is_trackable, value))
    return not isinstance(value, _PLAIN) and revived_types.serialize(value) is not None


def children_of(value: Any, path: str = "") -> dict[str, Any]:
    """The trackable items or attributes of an object, its traced methods among them."""
    items: dict[Any, Any]
    if isinstance(value, _LEAVES):
        return {}
    if isinstance(value, Mapping):
        items = dict(value)
    elif isinstance(value, list | tuple):
        items = {str(index): item for index, item in enumerate(value)}
        items.update(zip(nest.field_names(type(value)) or (), value, strict=False))
    else:
        items = _methods(value) | getattr(value, "__dict__", {})
    children = {name: item for name, item in items.items() if is_trackable(item)}
    for name in [name for name in children if not isinstance(name, str)]:
        if _holds_state(children.pop(name)):
            raise ValueError(f"cannot save the dict {path!r}: its key {name!r} is not a string")
    return children


def _methods(value: Any) -> dict[str, Any]:
    if isinstance(value, CallableObject):
        return {"__call__": value.__call__}
    members = {
        name: member for kind in type(value).mro()[::-1] for name, member in vars(kind).items()
    }
    return {
        name: getattr(value, name)
        for name, member in members.items()
        if isinstance(member, _LEAVES)
    }


def _holds_state(value: Any) -> bool:
    return any(map(is_trackable, nest.flatten(value)))


def _awaits_tracing(value: Any) -> bool:
    is_declared = isinstance(value, TracedFunction) and value.input_signature is not None
    return is_declared and not value.tracing_count


def _identity(value: Any) -> Hashable:
    match value:
        case Variable():
            return id(value.handle)
        case Resource():
            return id(value._handle)
        case Asset():
            return id(value.file)
        case TracedFunction():  # Each access to a method makes a new object, equal to the others.
            return value
    return id(value)
