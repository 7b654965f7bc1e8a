"""Reads the small inputs that steer an op, and checks indices."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, DType, Shape
from tensorlet.core.errors import InvalidArgumentError, require
from tensorlet.ops.registry import Static
from tensorlet.ops.shapes import normalize_axis

_MAX_RANK = 254


def single(array: Array, name: str) -> Array:
    """A scalar input. Old graphs pass vectors of one element for those."""
    if array.size != 1 or array.ndim > 1:
        raise InvalidArgumentError(f"{name} must be a scalar, but has shape {array.shape}")
    return array.reshape(())


def integer(array: Array, name: str) -> int:
    return int(single(array, name))


def integers(array: Array, name: str) -> list[int]:
    """A vector input. Old graphs pass scalars for vectors of one element."""
    if array.ndim > 1:
        raise InvalidArgumentError(f"{name} must be a vector, but has shape {array.shape}")
    values: list[int] = array.ravel().tolist()
    return values


def sizes(array: Array, name: str) -> tuple[int, ...]:
    values = integers(array, name)
    if min(values, default=0) < 0:
        raise InvalidArgumentError(f"{name} must not be negative, but is {values}")
    return tuple(values)


def margins(array: Array, name: str, rank: int) -> list[list[int]]:
    """How much to add or remove before and after each of `rank` dimensions."""
    require(array.shape == (rank, 2), f"{name} must have shape ({rank}, 2), not {array.shape}")
    pairs: list[list[int]] = array.tolist()
    require((array >= 0).all(), f"{name} must not be negative, but is {pairs}")
    return pairs


def distinct_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    normalized = tuple(normalize_axis(axis, rank) for axis in axes)
    if len(set(normalized)) != len(normalized):
        raise InvalidArgumentError(f"the axes {normalized} name a dimension twice")
    return normalized


def check_indices(indices: Array, limit: int, name: str = "indices") -> None:
    """NumPy would count negative indices from the end."""
    outside = (indices < 0) | (indices >= limit)
    if outside.any():
        place = np.argwhere(outside)[0].tolist()
        raise InvalidArgumentError(
            f"{name}{place or ''} = {indices[tuple(place)]} is not in [0, {limit})"
        )


def zeros(shape: tuple[int, ...], dtype: DType) -> Array:
    """Zeros, or empty strings."""
    return np.full(shape, b"", dtype) if dtype == dtypes.STRING else np.zeros(shape, dtype)


def replace_size(shape: tuple[Any, ...], axis: int, *new: int | None) -> tuple[Any, ...]:
    """A shape with any number of dimensions in place of one."""
    return (*shape[:axis], *new, *shape[axis + 1 :])


def known_integer(operand: Static) -> int | None:
    return None if operand.value is None else integer(operand.value, "an axis or a size")


def known_length(operand: Static) -> int | None:
    """The length of a vector input."""
    return operand.shape[0] if operand.shape else None


def unknown_sizes(rank: int | None) -> Shape:
    return None if rank is None or rank > _MAX_RANK else (None,) * rank


def same_rank(operand: Static, *_: object) -> Shape:
    return None if operand.shape is None else unknown_sizes(len(operand.shape))


def described_shape(operand: Static, *_: object) -> Shape:
    """The shape that a vector input spells out."""
    if operand.value is None:
        return unknown_sizes(known_length(operand))
    return sizes(operand.value, "shape")


def merge_shapes(shapes: Iterable[Shape]) -> Shape:
    """All that is known of shapes that must be equal."""
    known = [shape for shape in shapes if shape is not None]
    if not known:
        return None
    columns = [set(column) - {None} for column in zip(*known, strict=False)]
    if len({*map(len, known)}) > 1 or any(len(column) > 1 for column in columns):
        listed = " and ".join(map(str, dict.fromkeys(known)))
        raise InvalidArgumentError(f"shapes {listed} must be equal")
    return tuple(next(iter(column), None) for column in columns)
