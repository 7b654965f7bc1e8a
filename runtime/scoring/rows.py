"""Some consecutive rows of a table, whatever they were read from."""

import abc
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, DType
from tensorlet.exchange import values


class Rows(abc.ABC):
    """Methods that take a name raise ValueError or TypeError if one of its cells does not fit."""

    has_header = True  # Otherwise each row names its own columns.

    @property
    @abc.abstractmethod
    def names(self) -> list[str]: ...

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def __getitem__(self, span: slice) -> Self: ...

    @abc.abstractmethod
    def place(self) -> str:
        """Where the first row is, as in "line 7"."""

    @abc.abstractmethod
    def present(self, name: str, dtype: DType) -> Array:
        """Which rows have a value."""

    @abc.abstractmethod
    def array(self, name: str, dtype: DType, present: Array | None = None) -> Array:
        """The cells of all rows, or of those that are `present`."""

    @abc.abstractmethod
    def cells(self, name: str) -> list[Any]:
        """A column as it was read, in Python's types."""

    def serialized(self) -> Array | None:
        """The rows as Examples, if that is how they came."""
        return None


class ObjectRows(Rows):
    """Dicts, each with its line's number."""

    has_header = False

    def __init__(self, objects: Sequence[dict[str, Any]], numbers: Sequence[int]) -> None:
        self.objects = objects
        self.numbers = numbers

    @property
    def names(self) -> list[str]:
        names: dict[str, Any] = {}
        for each in self.objects:
            names |= each
        return list(names)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, span: slice) -> Self:
        return type(self)(self.objects[span], self.numbers[span])

    def place(self) -> str:
        return f"line {self.numbers[0]}"

    def present(self, name: str, dtype: DType) -> Array:
        return np.array([cell is not None for cell in self.cells(name)], dtypes.BOOL)

    def array(self, name: str, dtype: DType, present: Array | None = None) -> Array:
        cells = self.cells(name)
        if present is not None:
            cells = [cell for cell in cells if cell is not None]
        elif None in cells:
            raise ValueError(describe_empty(dtype))
        return values.as_array(cells, dtype)

    def cells(self, name: str) -> list[Any]:
        return [each.get(name) for each in self.objects]


def describe_empty(dtype: DType) -> str:
    filler = "an empty string" if dtype == dtypes.STRING else "NaN"
    return "it is empty" + f"; --allow_missing would make it {filler}" * (dtype.kind not in "biu")
