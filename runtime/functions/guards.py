"""Turns a snapshot of a function's surroundings into the checks that precede each call."""

import array
import contextlib
import copy
import pickle
import types
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from tensorlet._ext.watch import Access, Check, Step, Watch
from tensorlet.core.dtypes import Array
from tensorlet.core.locks import new_lock
from tensorlet.functions.surroundings import (
    MISSING,
    PLAIN_TYPES,
    SEQUENCES,
    Place,
    is_library_data,
    look_up,
)

substitution_lock = new_lock()
"""Held while a trace has put tensors in the place of arrays that other threads can reach."""


NEVER_CURRENT = Watch([Step(Access.ROOT, 0, None, Check.SAME, MISSING)], [])
"""For a trace that serves only the call that it was made for."""


def make_watch(
    checked: Sequence[Place],
    inputs: Sequence[Place],
    weak_roots: Collection[int],
    frozen: Callable[[Array], Array],
) -> Watch | None:
    """Reports the values of the inputs, and then the arrays that are constants of the trace.

    Args:
        checked: The places that must not have changed, parents first.
        weak_roots: The ids of the objects that the watch must not keep alive.
        frozen: Gives a copy of an array to compare it with.
    """
    steps: list[Step] = []
    numbers: dict[Place, int] = {}
    checks = {place: _likeness(place.value) for place in inputs}
    for place in checked:
        if place.parent is not None and place not in checks and _says_something(place):
            is_twin = place.first is not None and place.first in checks
            checks[place] = (Check.TWIN, place.first) if is_twin else _check_of(place)

    def way_to(place: Place) -> tuple[Access, int, Any]:
        if place.parent is None:
            root = _reference(place.value, weak_roots)
            return Access.ROOT if root is place.value else Access.WEAK_ROOT, 0, root
        access = Access.ITEM if place.is_item else Access.ATTRIBUTE
        return access, number_of(place.parent), place.key

    def number_of(place: Place) -> int:
        if place in numbers:
            return numbers[place]
        check, expected = checks.get(place, (Check.NOTHING, None))
        expected = number_of(expected) if check is Check.TWIN else expected
        steps.append(Step(*way_to(place), check, expected))
        return numbers.setdefault(place, len(steps) - 1)

    for place in checks:
        number_of(place)
    first_constant = len(steps)  # The dearest checks come last.
    for place in constant_arrays(checked, inputs):
        steps.append(Step(*way_to(place), Check.CONTENTS, frozen(np.asarray(place.value))))
    reported = [*(numbers[place] for place in inputs), *range(first_constant, len(steps))]
    return Watch(steps, reported) if steps else None


def constant_arrays(checked: Sequence[Place], inputs: Sequence[Place]) -> list[Place]:
    """A place for each array whose contents the trace may have taken for granted."""
    live = {id(place.value) for place in inputs}
    arrays = (place for place in checked if isinstance(place.value, np.ndarray))
    return list({id(each.value): each for each in arrays if id(each.value) not in live}.values())


def _says_something(place: Place) -> bool:
    """Some places are only on the way to others, or cannot change by themselves."""
    is_passage = place.key in ("__dict__", "__closure__") or type(place.value) is types.CellType
    return not is_passage and place.name != "__class__"


def _likeness(value: Any) -> tuple[Check, Any]:
    return Check.ALIKE, (type(value), getattr(value, "dtype", None), np.shape(value))


def _check_of(place: Place) -> tuple[Check, Any]:
    value = place.value
    if type(value) in PLAIN_TYPES or isinstance(value, np.generic):
        return Check.EQUAL, value
    if isinstance(value, set | bytearray | array.array):
        return Check.EQUAL, copy.copy(value)
    if is_library_data(value) and (contents := _pickled(value)):
        return Check.TEST, lambda found: is_library_data(found) and _pickled(found) == contents
    if isinstance(value, dict):
        return Check.ITEMS, (
            type(value),
            list(value),
            list(value.values() if place.is_whole else ()),
        )
    if isinstance(value, SEQUENCES) and not place.is_whole:
        return Check.LENGTH, (type(value), len(value))
    if isinstance(value, SEQUENCES) and not isinstance(value, tuple):
        return Check.ITEMS, (type(value), list(value), [])
    if type(value).__weakrefoffset__ and not isinstance(value, type | types.ModuleType):
        return Check.REFERENT, weakref.ref(value)
    return Check.SAME, value


def _pickled(value: Any) -> bytes | None:
    try:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, AttributeError, TypeError):
        return None


def _reference(root: Any, weak_roots: Collection[int]) -> Any:
    is_weak = id(root) in weak_roots and type(root).__weakrefoffset__
    return weakref.ref(root) if is_weak else root


class Route:
    """The way to a place from its root, by which it is found again on each call."""

    def __init__(self, place: Place, weak_roots: Collection[int]) -> None:
        root, *steps = reversed(list(place.lineage()))
        self.name = place.name
        self._root = _reference(root.value, weak_roots)
        self._is_weak = self._root is not root.value
        self._steps = [(step.key, step.is_item) for step in steps]

    def read(self) -> Any:
        with substitution_lock:
            return self._follow(self._steps)

    def write(self, value: Any) -> None:
        holder, (key, is_item) = self._follow(self._steps[:-1]), self._steps[-1]
        if holder is not MISSING:
            holder.__setitem__(key, value) if is_item else object.__setattr__(holder, key, value)

    def _follow(self, steps: Sequence[tuple[Any, bool]]) -> Any:
        value = self._root() if self._is_weak else self._root
        with contextlib.suppress(TypeError):
            for key, is_item in steps:
                value = look_up(value, key, is_item)
            return MISSING if value is None else value
        return MISSING
