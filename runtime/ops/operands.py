"""Reads the small inputs that steer an op, and checks indices."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, overload

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, DType, Shape
from tensorlet.core.errors import InvalidArgumentError, require
from tensorlet.ops import symbols
from tensorlet.ops.registry import Static
from tensorlet.ops.shapes import normalize_axis
from tensorlet.ops.symbols import Size, Sizes

_MAX_RANK = 254

NARROW_AS_INT32 = dict.fromkeys(("int8", "uint8", "int16", "uint16"), dtypes.INT32)
"""The `native_types` of an op that only compares, or whose arithmetic wraps around."""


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


def are_exact_as_doubles(factors: Sequence[Array], terms: int) -> bool:
    """Whether they are integers, for which BLAS has nothing, and float64 holds sums of products."""
    if factors[0].dtype.kind not in "iu":
        return False
    largest = (max(-int(x.min(initial=0)), int(x.max(initial=1))) for x in factors)
    return math.prod(largest) * terms < 1 << 53


def zeros(shape: tuple[int, ...], dtype: DType) -> Array:
    """Zeros, or empty strings."""
    return np.full(shape, b"", dtype) if dtype == dtypes.STRING else np.zeros(shape, dtype)


def replace_size(shape: tuple[Any, ...], axis: int, *new: Size) -> tuple[Any, ...]:
    """A shape with any number of dimensions in place of one."""
    return (*shape[:axis], *new, *shape[axis + 1 :])


def known_entries(operand: Static) -> list[Size] | None:
    """What is known of each integer of a small input, in order. None if not even their number."""
    known = operand.elements if operand.value is None else operand.value
    if known is not None:
        entries: list[Size] = known.ravel().tolist()
        return entries
    count = None if operand.shape is None else symbols.product(operand.shape)
    return [None] * count if isinstance(count, int) and count <= 2 * _MAX_RANK else None


def known_size(operand: Static) -> Size:
    """A scalar input that is a size."""
    if operand.value is not None:
        return integer(operand.value, "an axis or a size")
    return None if operand.elements is None else single(operand.elements, "a size").item()


def known_integer(operand: Static) -> int | None:
    size = known_size(operand)
    return size if isinstance(size, int) else None


def known_length(operand: Static) -> Size:
    """The length of a vector input."""
    return operand.shape[0] if operand.shape else None


def known_sizes(operand: Static, rank: int) -> tuple[Size, ...]:
    """The shape of an input that must have this rank."""
    shape = (None,) * rank if operand.shape is None else operand.shape
    require(len(shape) == rank, f"expected {rank} axes, got shape {shape}")
    return shape


def unknown_sizes(rank: Size) -> Shape:
    return (None,) * rank if isinstance(rank, int) and rank <= _MAX_RANK else None


def same_rank(operand: Static, *_: object) -> Shape:
    return None if operand.shape is None else unknown_sizes(len(operand.shape))


def described_shape(operand: Static, *_: object) -> Sizes:
    """The shape that a vector input spells out."""
    if operand.value is not None:
        return sizes(operand.value, "shape")
    entries = known_entries(operand)
    return None if entries is None else without_wildcards(entries)


def without_wildcards(entries: Iterable[Size]) -> tuple[Size, ...]:
    """Reads -1 as an unknown size."""
    return tuple(None if isinstance(size, int) and size < 0 else size for size in entries)


@overload
def merge_shapes(shapes: Iterable[Shape]) -> Shape: ...
@overload
def merge_shapes(shapes: Iterable[Sizes]) -> Sizes: ...
def merge_shapes(shapes: Iterable[Sizes]) -> Sizes:
    """All that is known of shapes that must be equal."""
    known = list(dict.fromkeys(shape for shape in shapes if shape is not None))
    if not known:
        return None
    merged, *others = known
    for shape in others:
        if len(shape) != len(merged) or not all(map(symbols.may_equal, merged, shape)):
            raise InvalidArgumentError(f"shapes {' and '.join(map(str, known))} must be equal")
        merged = tuple(map(symbols.merged, merged, shape))
    return merged
