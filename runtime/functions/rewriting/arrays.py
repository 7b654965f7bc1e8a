"""Real arrays, lists and dicts in rewritten code: indexing them by tensors, and writing to them."""

import sys
from typing import Any

import numpy as np

from tensorlet.functions.array_like import ArrayLike
from tensorlet.functions.binding import holds_tensors
from tensorlet.functions.graph import current_graph
from tensorlet.functions.numpy import aliasing
from tensorlet.functions.numpy.lowering import (
    PYTHON_NUMBERS,
    as_tensor,
    check_when_run,
    promote,
    untraceable,
)
from tensorlet.functions.tensor import Number, ReadOnly, Scalar, Tensor

_MAY_BE_MADE = frozenset([np.ndarray, tuple])


def _references(site: int, value: Any) -> int:
    return sys.getrefcount(value)


_WHEN_NEW = _references(0, np.empty(0))
"""What `made` counts for a value that nothing else refers to, as `_references` is called alike."""


def made(site: int, value: Any) -> Any:
    """Sees the value of an expression. A new array becomes a tensor if it is going to need to."""
    if type(value) not in _MAY_BE_MADE or sys.getrefcount(value) > _WHEN_NEW:
        return value
    if type(value) is tuple:
        items = [*reversed(value)]
        del value  # So that each item in turn has no other reference.
        return tuple([made(site, items.pop()) for _ in range(len(items))])
    graph = current_graph()
    if graph is None or graph.attempt is None or value.dtype.kind not in "biufc":
        return value
    if value.base is not None and not _has_base_to_itself(value):
        return value
    if site not in graph.attempt.lessons.symbolic_sites:
        graph.attempt.note_new_array(value, site, graph)
        return value
    tensor = aliasing.copy_in_order(as_tensor(value), value, "K")
    return Scalar(tensor, is_array=True) if tensor.shape == () else tensor


def _has_base_to_itself(view: Any) -> bool:
    return type(view.base) is np.ndarray and _references(0, view.base) <= _WHEN_NEW + 1


def before_writing(target: Any) -> None:
    """A write to an array from outside the present graph must be recorded, and not just done."""
    graph = current_graph()
    if type(target) is not np.ndarray or graph is None or graph.attempt is None:
        return
    is_private = graph.attempt.maker_of(target) is graph and not graph.attempt.is_merged(target)
    if not is_private and target.flags.writeable:
        graph.attempt.need_symbolic(target)
        if graph is not graph.attempt.graph:
            aliasing.writable(target)


def updating(target: Any, operand: Any) -> Any:
    """Sees both sides of `target += operand`."""
    before_writing(target)
    return operand


def has_tensors(value: Any) -> bool:
    if isinstance(value, slice):
        return holds_tensors((value.start, value.stop, value.step))
    if isinstance(value, tuple):
        return any(map(has_tensors, value))
    return isinstance(value, ArrayLike) or (isinstance(value, list) and holds_tensors(value))


def stand_in(array: Any) -> Tensor:
    return ReadOnly(as_tensor(array), array)


def indexable(container: Any) -> Any:
    kind = type(container)
    if kind not in _INDEXED or current_graph() is None:
        return container
    return _Indexed(container)


def updatable(container: Any) -> Any:
    """For `container[key] += operand`, which may change the item itself in place."""
    return _Updated(container) if type(container) in _INDEXED else container


def _array_behind(container: Any) -> Any:
    return container.base if type(container) is np.flatiter else container


class _Indexed:
    __slots__ = ("container",)

    def __init__(self, container: Any) -> None:
        self.container = container

    def __getitem__(self, key: Any) -> Any:
        if not has_tensors(key):
            return self.container[key]
        return _INDEXED[type(self.container)](self.container, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        target = self.container
        if type(target) is list and isinstance(key, Tensor) and key.known_value is None:
            return _set_in_list(target, key, value)
        array = _array_behind(target)
        if type(array) is np.ndarray and (has_tensors(key) or has_tensors(value)):
            aliasing.writable(array)
        before_writing(array)
        target[key] = value
        return None

    def __delitem__(self, key: Any) -> None:
        del self.container[key]


class _Updated(_Indexed):
    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        before_writing(_array_behind(self.container))
        item = super().__getitem__(key)
        if type(self.container) is not np.ndarray:
            before_writing(item)
        elif type(item) is np.ndarray and not np.may_share_memory(item, self.container):
            return _Selection(self.container, item)
        return item


class _Selection:
    """The copy that `array[indices] += operand` works on. A tensor operand concerns the array."""

    def __init__(self, array: Any, item: Any) -> None:
        self._array, self._item = array, item

    @staticmethod
    def operator(name: str) -> Any:
        def update(self: "_Selection", operand: Any) -> Any:
            if has_tensors(operand):
                aliasing.writable(self._array)
            return getattr(self._item, name)(operand)

        return update


for _name in dir(np.ndarray):
    if _name.startswith("__i") and hasattr(np.ndarray, f"__r{_name[3:]}"):
        setattr(_Selection, _name, _Selection.operator(_name))


def _from_array(array: Any, key: Any) -> Any:
    item = stand_in(array)[key]
    attempt = item.graph.attempt
    if isinstance(item, aliasing.View) and attempt and attempt.maker_of(array) is not None:
        attempt.need_symbolic(array)  # The view must see later writes to the array.
    return item


def _from_sequence(items: Any, key: Any) -> Any:
    if not isinstance(key, ArrayLike) or key.shape != () or getattr(key, "known_value", None):
        return items[key]
    if all(type(item) in PYTHON_NUMBERS or isinstance(item, Number) for item in items):
        return Number.of(np.stack(promote(*items))[key])
    if not all(
        isinstance(item, ArrayLike | np.ndarray | np.generic | str | bytes) for item in items
    ):
        raise untraceable("indexing a sequence of anything but numbers, strings or arrays")
    tensors = [as_tensor(item) for item in items]
    if len({tensor.dtype for tensor in tensors}) > 1:
        raise untraceable("indexing a sequence of arrays of different dtypes")
    return ReadOnly(np.stack(tensors)[key])


def _set_in_list(items: list[Any], index: Tensor, value: Any) -> None:
    """Any item may be the one, so each becomes a tensor."""
    if not all(np.ndim(each) == 0 for each in (index, value, *items)):
        raise untraceable("assigning at a symbolic index in a list of anything but numbers")
    check_when_run((index >= -len(items)) & (index < len(items)), "list index out of range")
    for position, item in enumerate(items):
        items[position] = _from_sequence([item, value], (index % len(items) == position) * 1)


def _from_dict(table: Any, key: Any) -> Any:
    if not isinstance(key, ArrayLike) or key.shape != ():
        return table[key]
    matches = as_tensor(list(table)) == key
    check_when_run(np.any(matches), "the key is not in the dict")
    return _from_sequence(list(table.values()), np.argmax(matches))


def _joined(helper: Any, key: Any) -> Any:
    """`np.r_` and `np.c_`."""
    items = key if isinstance(key, tuple) else (key,)
    if any(
        isinstance(item, str) or (isinstance(item, slice) and has_tensors(item)) for item in items
    ):
        raise untraceable("a directive or a symbolic slice in numpy.r_ or numpy.c_")
    parts = promote(*(np.r_[item] if isinstance(item, slice) else item for item in items))
    return (
        np.column_stack(parts)
        if helper is np.c_
        else np.concatenate(list(map(np.atleast_1d, parts)))
    )


_INDEXED: dict[type, Any] = {
    np.ndarray: _from_array,
    np.flatiter: lambda flat, key: stand_in(flat.base).flat[key].copy(),
    list: _from_sequence,
    tuple: _from_sequence,
    dict: _from_dict,
    type(np.r_): _joined,
    type(np.c_): _joined,
}
