"""Rectangular parts of tensors, in which partitioned and oversized variables are stored."""

import math
import os
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from tensorlet.core.dtypes import Array, DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.protos import TensorSliceProto

_WHOLE = -1


class Slice(NamedTuple):
    """A start and a length in each dimension of a tensor. The length -1 is all of it."""

    full_shape: tuple[int, ...]
    extents: tuple[tuple[int, int], ...]

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> "Slice":
        return cls(shape, ((0, _WHOLE),) * len(shape))

    @classmethod
    def parse(cls, text: bytes) -> "Slice | None":
        """Reads the notation of the save ops: "10 4 2,3:-" is rows 2 to 4 of a 10 by 4 tensor."""
        if not text:
            return None
        *sizes, ranges = text.split(b" ")
        try:
            pairs = [
                (0, _WHOLE) if part == b"-" else part.split(b",") for part in ranges.split(b":")
            ]
            extents = tuple((int(start), int(length)) for start, length in pairs)
            return cls(tuple(map(int, sizes)), extents).checked()
        except ValueError:
            raise InvalidArgumentError(f"malformed shape and slice {text!r}") from None

    @classmethod
    def from_proto(cls, full_shape: tuple[int, ...], proto: TensorSliceProto) -> "Slice":
        extents = tuple(
            (extent.start, extent.length if extent.HasField("length") else _WHOLE)
            for extent in proto.extent
        )
        return cls(full_shape, extents).checked()

    def to_proto(self) -> TensorSliceProto:
        return TensorSliceProto(
            extent=[
                {} if length == _WHOLE else {"start": start, "length": length}
                for start, length in self.extents
            ]
        )

    def checked(self) -> "Slice":
        """Raises ValueError unless the slice lies within its tensor."""
        if len(self.extents) != len(self.full_shape) or not all(
            0 <= start <= stop <= size
            for (start, stop), size in zip(self.bounds, self.full_shape, strict=True)
        ):
            raise ValueError(f"the slice {self.extents} does not fit shape {self.full_shape}")
        return self

    def require_shape(self, stored_shape: tuple[int, ...], key: bytes, path: str) -> None:
        if self.full_shape != stored_shape:
            raise InvalidArgumentError(
                f"{os.fsdecode(key)!r} has shape {stored_shape} in {path!r}, not {self.full_shape}"
            )

    @property
    def bounds(self) -> list[tuple[int, int]]:
        return [
            (start, start + (size if length == _WHOLE else length))
            for (start, length), size in zip(self.extents, self.full_shape, strict=True)
        ]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(stop - start for start, stop in self.bounds)

    def overlap(self, other: "Slice") -> tuple[slice, ...] | None:
        """The index, within this slice, of what it shares with another."""
        index = tuple(
            slice(max(start, other_start) - start, min(stop, other_stop) - start)
            for (start, stop), (other_start, other_stop) in zip(
                self.bounds, other.bounds, strict=True
            )
        )
        return index if all(part.start < part.stop for part in index) else None

    def key(self, name: bytes) -> bytes:
        """The key of this slice's own entry. Such keys sort as their numbers do."""
        escaped = b"\0\xff".join(part.replace(b"\xff", b"\xff\0") for part in name.split(b"\0"))
        rank = bytes([1, len(self.extents)] if self.extents else [0])
        numbers = [_ordered_code(number) for extent in self.extents for number in extent]
        return b"".join([b"\0", escaped, b"\0\1", rank, *numbers])


def _ordered_code(number: int) -> bytes:
    """A signed number, after its length in unary."""
    size = max(number, ~number).bit_length() // 7 + 1
    length_bits = ((1 << size) - 1) << (7 * size)
    return ((number ^ length_bits) % (1 << 8 * size)).to_bytes(size, "big")


def assemble(
    wanted: Slice, dtype: DType, stored: Iterable[Slice], read: Callable[[Slice], Array]
) -> Array:
    """Builds a slice from the stored ones. Raises ValueError unless they cover it exactly."""
    pieces = [(piece, read(piece)) for piece in set(stored) if wanted.overlap(piece) is not None]
    if any(array.shape != piece.shape or array.dtype != dtype for piece, array in pieces):
        raise ValueError("a slice has the wrong shape or dtype")
    if [piece.bounds for piece, _ in pieces] == [wanted.bounds]:
        return pieces[0][1]
    if sum(array.size for _, array in pieces) < math.prod(wanted.shape):
        raise ValueError("some slices are missing")
    result = np.empty(wanted.shape, dtype)
    filled = np.zeros(wanted.shape, np.bool_)
    for piece, array in pieces:
        target = wanted.overlap(piece)
        if filled[target].any():
            raise ValueError("its slices overlap")
        filled[target] = True
        result[target] = array[piece.overlap(wanted)]
    if not filled.all():
        raise ValueError("some slices are missing")
    return result
