"""Decides what part the things around a function play in its trace.

Each is an input that every call reads, a constant that every call checks, or something that the
body assigns, which every call then assigns too.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorlet.core import nest
from tensorlet.core.dtypes import Array
from tensorlet.functions.attempt import Attempt, Lessons, Restart
from tensorlet.functions.graph import current_graph
from tensorlet.functions.guards import constant_arrays
from tensorlet.functions.surroundings import MISSING, PLAIN_TYPES, Place
from tensorlet.functions.tensor import Number, Scalar, Tensor
from tensorlet.functions.weights import weights_read
from tensorlet.graph.function import Function

_ALWAYS_COMPARED = 64 << 10  # bytes, which take about a microsecond


def is_live(place: Place, lessons: Lessons) -> bool:
    """The arrays that objects hold are inputs. Those of modules and closures are constants, unless
    they are written, or are tables too dear to compare."""
    is_array = place.is_held and isinstance(place.value, np.ndarray | np.floating)
    is_liberty = is_array or place.identity in lessons.tables
    is_wanted = (is_liberty and not lessons.is_literal) or place.identity in lessons.inputs
    return is_wanted and place.can_be_input


class Lent(Tensor):
    """Takes the place of an array that other threads can reach. To them it is still that array."""

    __slots__ = ("array",)

    def __init__(self, tensor: Tensor, array: Array) -> None:
        super().__init__(tensor.graph, tensor.source, tensor.dtype, tensor.static_shape)
        self.array = array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if current_graph() is None:
            return np.array(self.array, dtype, copy=copy)
        return super().__array__(dtype, copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if current_graph() is None:
            return getattr(ufunc, method)(*_real(inputs), **_real(options))
        return super().__array_ufunc__(ufunc, method, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if current_graph() is None:
            return function(*_real(args), **_real(kwargs))
        return super().__array_function__(function, types, args, kwargs)

    def __getitem__(self, key: Any) -> Any:
        return self.array[key] if current_graph() is None else super().__getitem__(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if current_graph() is None:
            self.array[key] = value
        else:
            super().__setitem__(key, value)


def _real(structure: Any) -> Any:
    return nest.map_structure(lambda leaf: leaf.array if type(leaf) is Lent else leaf, structure)


class HeldState:
    """The surroundings of one attempt.

    Attributes:
        inputs: The places that each call reads.
        is_spent: The body has changed what it reads, in a way that a call would not repeat.
    """

    def __init__(self, attempt: Attempt) -> None:
        self.inputs: list[Place] = []
        self.is_spent = False
        self._attempt, self._surroundings = attempt, attempt.surroundings
        self._unchecked: set[Place] = set()
        self._grown: set[Place | None] = set()
        self._assigned: dict[Place, Any] = {}

    def substitute(self) -> list[Tensor]:
        """Puts a placeholder in each place that is an input, and returns those."""
        attempt, places = self._attempt, self._surroundings.places
        live = {place.first or place for place in places if is_live(place, attempt.lessons)}
        # Code could read an array unseen through a place that cannot take a tensor.
        live -= {
            place.first or place
            for place in places
            if (place.first or place) in live and not place.can_be_input
        }
        tensors: dict[Place, Tensor] = {}
        for place in places:
            if (first := place.first or place) in live:
                if first not in tensors:
                    tensors[first] = self._placeholder(first)
                place.substitute(tensors[first])
        self.inputs = list(tensors)
        attempt.took_liberties |= any(
            place.identity not in attempt.lessons.inputs for place in live
        )
        return list(tensors.values())

    def _placeholder(self, place: Place) -> Tensor:
        array = np.asarray(place.value)
        tensor = self._attempt.graph.placeholder(array.dtype, array.shape, place.name)
        if type(place.value) in (int, float):
            return Number.of(tensor)
        return Lent(tensor, array) if array.ndim else Scalar(tensor, is_array=array is place.value)

    def settle(self) -> list[tuple[Place, Any]]:
        """Undoes the assignments that each call is to make, and returns them."""
        for place, new in self._surroundings.changes().items():
            self._settle_assignment(place, new)
        for place in self._surroundings.resized():
            self._settle_resizing(place)
        for place in self._assigned:
            place.write(place.expected)
        return list(self._assigned.items())

    def drop_tensors(self) -> None:
        """After a failure, takes back what the body has assigned that has no meaning outside it."""
        for place, new in self._surroundings.changes().items():
            if _holds_tensors(new):
                place.write(place.expected)

    def checked(self) -> list[Place]:
        """The places whose change makes the trace out of date."""
        return [
            place
            for place in self._surroundings.places
            if place not in self._grown
            and (self._is_read(place) or self._may_be_reset(place))
            and self._unchecked.isdisjoint(place.lineage())
        ]

    def avoid_dear_comparisons(self, checked: list[Place], function: Function) -> None:
        """Starts again with inputs in place of the large constants that do not repay their check.

        Each call compares a constant array with its copy. That is worth it for weights, which are
        packed once in return, but not for a table of which a call may read a few elements.
        """
        attempt, lessons = self._attempt, self._attempt.lessons
        arrays = constant_arrays(checked, self.inputs)
        large = [each for each in arrays if each.value.nbytes > _ALWAYS_COMPARED]
        if not large or lessons.is_literal or lessons.tables:
            return
        allowance = weights_read(attempt.graph, function.graph())
        for place in sorted(large, key=lambda place: place.value.size):
            allowance -= place.value.size
            if allowance < 0 and place.can_be_input:
                lessons.tables.add(place.identity)
        if lessons.tables:
            raise Restart

    def _settle_assignment(self, place: Place, new: Any) -> None:
        if place.value is MISSING:
            self._grown.add(place.parent)
        inputs = [each for each in self._within(place) if each.can_be_input]
        if _holds_tensors(new) or any(each.expected is not each.value for each in inputs):
            if new is MISSING:
                raise TypeError(f"a traced function cannot delete {place.name!r}")
            self._attempt.need_inputs(inputs)
            self._assigned[place] = new
        elif self._is_tally(place, new):
            self._unchecked.add(place)
        elif self._is_counting(place, new):
            self._attempt.need_inputs([place])
        elif self._is_read(place):
            self.is_spent = True
        elif type(new) in PLAIN_TYPES:  # The trace holds for as long as this is left there.
            place.value = place.expected = new
        else:
            self._unchecked.add(place)

    def _settle_resizing(self, place: Place) -> None:
        name = place.name or ""
        is_log = self._surroundings.loads[name] == self._surroundings.fills[name]
        if (place.is_held or not is_log) and _holds_tensors(list(place.value)):
            raise TypeError(
                f"a traced function cannot add tensors to the {type(place.value).__name__} "
                f"{place.name!r}, as a call of its trace would not: return them instead"
            )
        if is_log:
            self._unchecked.add(place)
        else:
            self.is_spent = True

    def _within(self, outer: Place) -> Iterator[Place]:
        return (place for place in self._surroundings.places if outer in place.lineage())

    def _is_read(self, place: Place) -> bool:
        name, surroundings = place.name, self._surroundings
        return name is None or surroundings.loads[name] > 0 or surroundings.is_introspective

    def _may_be_reset(self, place: Place) -> bool:
        """Whether it is an attribute to which the body may have given the value that it has."""
        is_attribute = place.is_held and place.key in self._surroundings.attributes
        return is_attribute and type(place.value) in PLAIN_TYPES and place not in self._assigned

    def _is_tally(self, place: Place, new: Any) -> bool:
        """Whether a variable counts up and is read for nothing else, as a count of traces is."""
        old = 0 if place.value is MISSING else place.value
        has_risen = type(new) in (int, float) and type(old) in (int, float) and new > old
        return has_risen and not place.is_held and self._surroundings.loads[place.name or ""] <= 1

    def _is_counting(self, place: Place, new: Any) -> bool:
        """Whether the body advances a number that matters, as an optimizer does its step."""
        are_numbers = place.can_be_input and isinstance(new, int | float | np.number)
        matters = place.is_held or self._is_read(place)
        return are_numbers and matters and not self._attempt.graph.created_variables


def _holds_tensors(value: Any) -> bool:
    return any(isinstance(leaf, Tensor) for leaf in nest.flatten(value))
