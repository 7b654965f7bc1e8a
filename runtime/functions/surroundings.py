"""What a function can reach besides its arguments: globals, closures, and what objects hold.

A snapshot of that serves to notice when a trace is out of date, and to find out what a body, a
branch or a loop has changed. It follows only the names that the reachable code mentions.
"""

import collections
import contextlib
import functools
import operator
import sys
import types
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from tensorlet._ext.dispatch import Dispatcher
from tensorlet._ext.watch import MISSING as MISSING
from tensorlet.core import dtypes, nest
from tensorlet.functions.array_like import ArrayLike
from tensorlet.functions.user_code import is_users, mentions

PLAIN_TYPES = frozenset([type(None), bool, int, float, complex, str, bytes, range])
_MOST_ITEMS = 1000
"""A larger container is taken as a whole, if its items cannot change by themselves."""

SEQUENCES = (list, tuple, collections.deque)
_INTROSPECTION = frozenset(["getattr", "hasattr", "vars", "__dict__"])
_WRAPPERS = (collections.ChainMap, collections.UserDict, collections.UserList)
_DATA_LIBRARIES = ("numpy.ma", "pandas", "scipy.sparse")
_PARTS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    types.BuiltinMethodType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),  # noqa: TID251
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}


def is_same(first: Any, second: Any) -> bool:
    """Whether two values are one object, or are Python values that nothing can tell apart."""
    if first is second:
        return True
    return (
        type(first) is type(second) and type(first) in PLAIN_TYPES and repr(first) == repr(second)
    )


def is_library_data(value: Any) -> bool:
    """Whether it keeps numbers in ways that only its library knows, as a DataFrame does."""
    kind = type(value)
    is_data = hasattr(kind, "__array__") or hasattr(kind, "toarray")
    return is_data and (kind is np.poly1d or kind.__module__.startswith(_DATA_LIBRARIES))


def look_up(holder: Any, key: Any, is_item: bool) -> Any:
    if isinstance(holder, dict):  # Not by subscript, which would add to a defaultdict.
        return holder.get(key, MISSING) if is_item else getattr(holder, key, MISSING)
    try:
        return holder[key] if is_item else getattr(holder, key)
    except (LookupError, AttributeError, ValueError):  # The last is for an empty cell.
        return MISSING


class Place:
    """An item or attribute of the value in another place, or else a root.

    Attributes:
        value: What it held when the snapshot was taken.
        expected: The same, or the tensor that has been put in its stead.
        name: The variable or attribute through which code reaches it, if any.
        is_held: It belongs to an object, and not merely to a module or a closure.
        is_whole: It holds a container whose items have no places of their own.
        first: The place in which the same object was found before, if any.
    """

    __slots__ = (
        "expected",
        "first",
        "is_held",
        "is_item",
        "is_whole",
        "key",
        "name",
        "parent",
        "value",
    )

    def __init__(self, parent: "Place | None", key: Any, is_item: bool, value: Any) -> None:
        self.parent, self.key, self.is_item = parent, key, is_item
        self.value = self.expected = value
        self.name: str | None = None if parent is None else parent.name
        self.is_held: bool = parent is not None and parent.is_held
        self.is_whole = False
        self.first: Place | None = None

    @property
    def holder(self) -> Any:
        return None if self.parent is None else self.parent.expected

    @property
    def identity(self) -> Hashable:
        return None if self.parent is None else id(self.parent.value), self.key

    @property
    def can_be_input(self) -> bool:
        value = self.value
        if type(value) in (np.ndarray, np.memmap) or isinstance(value, np.generic):
            is_data = value.dtype.isnative and value.dtype.name in (*dtypes.NUMBERS, "bool")
        else:
            is_data = type(value) is float or (type(value) is int and abs(value) < 2**63)
        return is_data and self._is_assignable

    @property
    def _is_assignable(self) -> bool:
        if self.parent is None or type(self.holder) in (types.FunctionType, *_PARTS):
            return False
        return self.parent._is_assignable if isinstance(self.holder, tuple) else True

    def lineage(self) -> Iterator["Place"]:
        """Itself, and each place on the way back to its root."""
        place: Place | None = self
        while place is not None:
            yield place
            place = place.parent

    def read(self) -> Any:
        return look_up(self.holder, self.key, self.is_item)

    def write(self, value: Any) -> None:
        holder = self.holder
        if value is MISSING:
            with contextlib.suppress(LookupError, AttributeError, ValueError):
                holder.__delitem__(self.key) if self.is_item else delattr(holder, self.key)
        elif self.is_item:
            holder[self.key] = value
        else:
            setattr(holder, self.key, value)

    def substitute(self, value: Any) -> None:
        """Writes a value that is not to count as a change. A tuple is replaced as a whole."""
        self.expected = value
        if self.parent is None or not isinstance(self.holder, tuple):
            self.write(value)
            return
        items = [*self.holder[: self.key], value, *self.holder[self.key + 1 :]]
        self.parent.substitute(nest.rebuild(self.holder, dict(enumerate(items))))


class Snapshot:
    """The places that code can reach from some functions and objects, parents first."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.places: list[Place] = []
        self.loads: collections.Counter[str] = collections.Counter()
        self.fills: collections.Counter[str] = collections.Counter()
        self.attributes: set[str] = set()
        self._found: dict[int, Place] = {}
        self._pending: collections.deque[Place] = collections.deque()
        self._namespaces: list[tuple[Place, set[str]]] = []
        self._globals: dict[int, tuple[Place, set[str]]] = {}
        self._copies: list[tuple[Place, Any]] = []
        for root in roots:
            self._add_root(root)
        self._given = set(self.places)
        while self._pending:
            while self._pending:
                self._explore(self._pending.popleft())
            for place, followed in self._namespaces:
                self._follow_attributes(place, followed)

    @property
    def is_introspective(self) -> bool:
        """Whether the code may reach attributes that it does not name."""
        return bool(self.attributes & _INTROSPECTION)

    def name_of(self, value: Any) -> str | None:
        """The name by which code reaches an object, if it does."""
        place = self._found.get(id(value))
        return None if place is None else place.name

    def changes(self) -> dict[Place, Any]:
        """The places that hold something else now, new keys of dicts included, with that."""
        for parent, copy in self._copies:
            if parent.is_whole and not _has_same_items(parent.value, copy):
                parent.is_whole = False
                for key in _keys(copy):
                    self._add(parent, key, True, None, copy[key]).is_whole = True
        known = {place.identity for place in self.places}
        for parent, copy in self._copies:
            if isinstance(copy, dict) and not parent.is_whole:
                for key in [key for key in parent.value if key not in copy]:
                    if (id(parent.value), key) not in known:
                        name = key if parent.key == "__dict__" else None
                        self._add(parent, key, True, name, MISSING)
        resized = {place for place in self.resized() if not isinstance(place.value, dict)}
        places = (each for each in self.places if each.parent and each.parent not in resized)
        found = ((place, place.read()) for place in places if _can_change(place))
        return {place: value for place, value in found if not is_same(value, place.expected)}

    def resized(self) -> list[Place]:
        """The containers whose changes cannot be told place by place."""
        return [place for place, copy in self._copies if _is_rearranged(place.value, copy)]

    def restore(self) -> None:
        """Undoes all changes, but leaves what `Place.substitute` has put there."""
        for place, copy in self._copies:
            if _is_rearranged(place.value, copy):
                place.value.clear()
                (getattr(place.value, "update", None) or place.value.extend)(copy)
        for place in self.changes():
            place.write(place.expected)

    def withdraw_substitutes(self) -> None:
        substituted = [place for place in self.places if place.expected is not place.value]
        for place in substituted:
            place.expected = place.value
        for place in filter(_can_change, substituted):
            place.write(place.value)

    def _add_root(self, value: Any) -> None:
        if id(value) not in self._found:
            self._enter(Place(None, None, False, value))

    def _add_members(self, members: Iterable[Any]) -> None:
        """Of a container that is checked as a whole, but not for what changes within them."""
        for member in () if _are_immutable(members) else members:
            self._add_root(member)

    def _add(
        self, parent: Place, key: Any, is_item: bool, name: str | None = None, *value: Any
    ) -> Place:
        found = value[0] if value else look_up(parent.value, key, is_item)
        place = Place(parent, key, is_item, found)
        place.name = name or place.name
        self._enter(place)
        return place

    def _enter(self, place: Place) -> None:
        self.places.append(place)
        value = place.value
        if type(value) in PLAIN_TYPES or value is MISSING or isinstance(value, np.generic):
            return
        first = self._found.setdefault(id(value), place)
        if first is place:
            self._pending.append(place)
        else:
            place.first = first

    def _explore(self, place: Place) -> None:
        value = place.value
        kind = type(value)
        if isinstance(value, ArrayLike) or is_library_data(value):
            return
        if isinstance(value, np.ndarray):
            self._add_members(value.ravel() if value.dtype == object else ())
        elif kind is types.FunctionType:
            self._explore_function(place)
            if value.__dict__:
                self._namespaces.append((place, set()))
        elif kind in _PARTS:
            for name in _PARTS[kind]:
                self._add(place, name, False)
        elif kind is types.ModuleType:
            if is_users(vars(value)):
                self._namespaces.append((place, set()))
        elif isinstance(value, type):
            self._explore_class(place)
        elif isinstance(value, (dict, set, *SEQUENCES)):
            self._explore_container(place)
            if kind.__module__ != "builtins":
                self._explore_object(place)
        elif not (
            isinstance(value, Dispatcher) or kind.__module__.startswith("tensorlet.functions.")
        ):
            self._explore_object(place)
        elif hasattr(value, "python_function"):
            self._add(place, "__wrapped__", False)
            self._add(place, "_owner", False)

    def _explore_function(self, place: Place) -> None:
        function = place.value
        if function.__closure__:
            closure = self._add_unexplored(place, "__closure__", False)
            for index, name in enumerate(function.__code__.co_freevars):
                cell = self._add_unexplored(closure, index, True)
                if self._found.setdefault(id(cell.value), cell) is cell:
                    self._add(cell, "cell_contents", False, name).is_held = False
        if not is_users(function.__globals__):
            return
        if place not in self._given:  # whose defaults are among the arguments
            for name in ("__defaults__", "__kwdefaults__"):
                if not _is_immutable(getattr(function, name)):
                    self._add(place, name, False)
        names = mentions(function.__code__)
        self.loads.update(names.loads)
        self.fills.update(names.fills)
        for name in sorted(names.imports & sys.modules.keys()):
            self._add_root(sys.modules[name])
        self.attributes |= names.attributes | (names.globals & _INTROSPECTION)
        if id(function.__globals__) not in self._globals:
            self.places.append(Place(None, None, False, function.__globals__))
            self._globals[id(function.__globals__)] = self.places[-1], set()
        module, followed = self._globals[id(function.__globals__)]
        for name in sorted(names.globals - followed):
            if name in function.__globals__ or name not in function.__builtins__:
                self._add(module, name, True, name)
        followed |= names.globals

    def _add_unexplored(self, parent: Place, key: Any, is_item: bool) -> Place:
        self.places.append(Place(parent, key, is_item, look_up(parent.value, key, is_item)))
        return self.places[-1]

    def _explore_container(self, place: Place) -> None:
        container = place.value
        if not isinstance(container, tuple):
            kind = next((kind for kind in (dict, set) if isinstance(container, kind)), list)
            self._copies.append((place, kind(container)))
        if isinstance(container, set):
            self._add_members(container)
            return
        items = container.values() if isinstance(container, dict) else container
        place.is_whole = len(container) > _MOST_ITEMS and _are_immutable(items)
        for key in () if place.is_whole else _keys(container):
            self._add(place, key, True)

    def _explore_object(self, place: Place) -> None:
        self._add_class(type(place.value))
        if isinstance(place.value, _WRAPPERS):
            contents = "maps" if isinstance(place.value, collections.ChainMap) else "data"
            self._add(place, contents, False)
        self._namespaces.append((place, set()))

    def _add_class(self, kind: type) -> None:
        module = sys.modules.get(kind.__module__)
        if module is None or is_users(vars(module)):
            self._add_root(kind)

    def _explore_class(self, place: Place) -> None:
        module = sys.modules.get(place.value.__module__)
        if module is not None and not is_users(vars(module)):
            return
        self._namespaces.append((place, set()))
        for base in place.value.__bases__:
            self._add_class(base)
        for name, member in vars(place.value).items():
            if name.startswith("__") and name not in ("__init__", "__repr__") and callable(member):
                self._add_root(member)

    def _follow_attributes(self, place: Place, followed: set[str]) -> None:
        """Called again whenever more code, and so more names, have been found."""
        value = place.value
        own = getattr(value, "__dict__", {})
        names = self.attributes - followed
        if isinstance(value, type | types.ModuleType):
            for name in sorted(names & own.keys()):
                if isinstance(value, type) and not _is_default(own[name]):
                    self._add_root(own[name])
                else:
                    self._add(place, name, False, name)
            followed |= names
            return
        if self.is_introspective:
            names |= own.keys() - followed
        if "__dict__" not in followed and hasattr(value, "__dict__"):
            self._found[id(own)] = self._add_unexplored(place, "__dict__", False)
            self._found[id(own)].is_held = True
            self._copies.append((self._found[id(own)], dict(own)))
        for name in sorted(names - {"__dict__"}):
            inherited = getattr(type(value), name, MISSING)
            if isinstance(inherited, types.MemberDescriptorType):
                self._add(place, name, False, name).is_held = True
            elif name in own or (id(own) in self._found and _is_default(inherited)):
                self._add(self._found[id(own)], name, True, name)
        followed |= names | {"__dict__"}


def _is_default(member: Any) -> bool:
    """Whether a class attribute is data or a method, which an instance may come to override."""
    is_data = member is not MISSING and not hasattr(type(member), "__get__")
    return is_data or type(member) is types.FunctionType


def _can_change(place: Place) -> bool:
    fixed = (tuple, types.FunctionType, *_PARTS)
    return not isinstance(place.holder, fixed) and place.key != "__dict__"


def _keys(container: Any) -> Iterable[Any]:
    return list(container) if isinstance(container, dict) else range(len(container))


def _is_immutable(value: Any) -> bool:
    if isinstance(value, tuple | frozenset):
        return _are_immutable(value)
    return type(value) in PLAIN_TYPES or isinstance(value, np.generic)


def _are_immutable(items: Iterable[Any]) -> bool:
    return PLAIN_TYPES.issuperset(map(type, items)) or all(map(_is_immutable, items))


def _has_same_items(container: Any, copy: Any) -> bool:
    pairs = [(container, copy)]
    if isinstance(copy, dict):
        pairs.append((container.values(), copy.values()))
    return len(container) == len(copy) and all(all(map(operator.is_, *pair)) for pair in pairs)


def _is_rearranged(container: Any, copy: Any) -> bool:
    if isinstance(copy, set):
        return bool(container != copy)
    return not isinstance(copy, dict) and len(container) != len(copy)
