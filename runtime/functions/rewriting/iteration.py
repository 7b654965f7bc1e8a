"""What a `for` statement iterates over, in a form that a symbolic counter can index."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tensorlet.functions.array_like import ArrayLike
from tensorlet.functions.attempt import current_attempt
from tensorlet.functions.numpy.lowering import Size, as_size, check_when_run
from tensorlet.functions.rewriting.arrays import indexable
from tensorlet.functions.tensor import Tensor


class Items:
    """`count` items, of which `at` gives any. The count is None if they never end."""

    def __init__(self, count: Size, at: Callable[[Any], Any], has_tensors: bool = False) -> None:
        self.count, self.at, self.has_tensors = count, at, has_tensors

    def __iter__(self) -> Iterator[Any]:
        indices = itertools.count() if self.count is None else iter(range(self.count))
        return indices if self.at is _itself else map(self.at, indices)

    @classmethod
    def of(cls, iterable: Any) -> "Items | None":
        if isinstance(iterable, Items):
            return iterable
        if type(iterable) is range and abs(iterable.stop - iterable.start) < 2**62:
            return _progression(len(iterable), iterable.start, iterable.step)
        is_tensor = isinstance(iterable, ArrayLike)
        is_numeric = type(iterable) is np.ndarray and iterable.dtype.kind in "biufc"
        if not (is_tensor or is_numeric) or iterable.shape == ():
            return None
        return cls(np.shape(iterable)[0], lambda index: indexable(iterable)[index], is_tensor)


def helper_for(function: Any) -> Callable[..., Any] | None:
    """What stands for `range`, `zip` and their like at the head of a `for` statement."""
    is_helper = current_attempt() is not None and isinstance(function, type)
    return _HELPERS.get(function) if is_helper else None


def _itself(index: Any) -> Any:
    return index


def _progression(count: Size, start: Any, step: Any) -> Items:
    if type(start) is type(step) is int and (start, step) == (0, 1):
        return Items(count, _itself)
    return Items(count, lambda index: start + index * step)


def _range(*bounds: Any) -> Any:
    sizes = [as_size(bound) if isinstance(bound, ArrayLike) else bound for bound in bounds]
    if not any(isinstance(size, Tensor) for size in sizes):
        return range(*sizes)
    start, stop, step = (0, *sizes, 1) if len(sizes) == 1 else (*sizes, 1)[:3]
    start, stop, step = map(as_size, (start, stop, step))
    check_when_run(step != 0, "range() arg 3 must not be zero")
    return _progression(as_size(np.maximum(-((start - stop) // step), 0)), start, step)


def _enumerate(iterable: Any, start: Any = 0) -> Any:
    if (items := Items.of(iterable)) is None:
        return enumerate(iterable, start)
    return Items(items.count, lambda index: (start + index, items.at(index)), items.has_tensors)


def _reversed(sequence: Any) -> Any:
    if (items := Items.of(sequence)) is None:
        return reversed(sequence)
    return Items(items.count, lambda index: items.at(items.count - 1 - index), items.has_tensors)


def _zip(*iterables: Any, strict: bool = False) -> Any:
    columns = [items for items in map(Items.of, iterables) if items is not None]
    counts = [items.count for items in columns if items.count is not None]
    if len(columns) < len(iterables) or not counts:
        return zip(*iterables, strict=strict)
    for count in counts[1:] if strict else ():
        check_when_run(count == counts[0], "the arguments of zip() differ in length")
    return Items(
        as_size(functools.reduce(np.minimum, counts)),
        lambda index: tuple(items.at(index) for items in columns),
        any(items.has_tensors for items in columns),
    )


def _count(start: Any = 0, step: Any = 1) -> Any:
    is_integral = type(start) is type(step) is int
    return _progression(None, start, step) if is_integral else itertools.count(start, step)


_HELPERS: dict[Any, Callable[..., Any]] = {
    range: _range,
    enumerate: _enumerate,
    reversed: _reversed,
    zip: _zip,
    itertools.count: _count,
}
