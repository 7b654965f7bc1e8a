"""Ops that read, write or keep the diagonals of matrices."""

import math
from collections.abc import Iterator

import numpy as np

from tensorlet._ext.kernels.arrays.construction import BandPart
from tensorlet.core.dtypes import Array
from tensorlet.core.errors import require
from tensorlet.ops import operands, shapes, symbols
from tensorlet.ops.registry import Static, op
from tensorlet.ops.symbols import Sizes

_ALIGN = "align: string = 'RIGHT_LEFT'"
_ALIGNMENTS = ("LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT")
_MAIN = np.array(0)
_FITTING = np.array(-1)


def _offsets(k: Array) -> tuple[int, int]:
    require(k.ndim <= 1 and k.size in (1, 2), f"k must be one offset or two, not {k.tolist()}")
    low, high = int(k.flat[0]), int(k.flat[-1])
    require(low <= high, f"the lower offset of k = {[low, high]} is above the upper one")
    return low, high


def _require_inside(shape: tuple[int, ...], k: Array) -> None:
    require(len(shape) >= 2, f"the input must have rank 2 or more, but has shape {shape}")
    for offset in _offsets(k):
        require(
            offset == 0 or -shape[-2] < offset < shape[-1], f"k = {offset} is outside shape {shape}"
        )


def _packed_shape(shape: tuple[int, ...], k: Array, align: str) -> tuple[int, ...]:
    require(align in _ALIGNMENTS, f"align must be one of {_ALIGNMENTS}, not {align!r}")
    (*batch, height, width), (low, high) = shape, _offsets(k)
    longest = max(min(height + min(high, 0), width - max(low, 0)), 0)
    return (*batch, longest) if low == high else (*batch, high - low + 1, longest)


def _pairs(matrix: Array, packed: Array, k: Array, align: str) -> Iterator[tuple[Array, Array]]:
    """Views of each diagonal and of its place: from the highest down, padded to the longest."""
    low, high = _offsets(k)
    for offset in range(low, high + 1) if packed.size else ():
        diagonal = matrix.diagonal(offset, -2, -1)
        row = packed if low == high else packed[..., high - offset, :]
        pads_left = align.startswith("RIGHT") if offset > 0 else align.endswith("RIGHT")
        start = pads_left * (row.shape[-1] - diagonal.shape[-1])
        yield diagonal, row[..., start : start + diagonal.shape[-1]]


def _padding(value: Array | None, like: Array) -> Array:
    if value is None:
        return operands.zeros((), like.dtype)
    return operands.single(value, "padding_value")


def _is_main(others: tuple[Static, ...]) -> bool:
    return not others or (others[0].value is not None and not others[0].value.any())


def _part_shape(matrix: Static, *others: Static) -> Sizes:
    if matrix.shape is None or len(matrix.shape) < 2 or not _is_main(others):
        return None
    *batch, height, width = matrix.shape
    return *batch, symbols.least(height, width)


_PART = "k: int32, padding_value: T"


@op("MatrixDiagPart(input: T) -> diagonal: T", shape=_part_shape)
@op(f"MatrixDiagPartV2(input: T, {_PART}) -> diagonal: T", shape=_part_shape)
@op(f"MatrixDiagPartV3(input: T, {_PART}; {_ALIGN}) -> diagonal: T", shape=_part_shape)
def matrix_diag_part(
    matrix: Array, k: Array = _MAIN, padding: Array | None = None, *, align: str = "LEFT_LEFT"
) -> Array:
    _require_inside(matrix.shape, k)
    packed = np.full(_packed_shape(matrix.shape, k, align), _padding(padding, matrix))
    for diagonal, place in _pairs(matrix, packed, k, align):
        place[...] = diagonal
    return packed


def _write_band(matrix: Array, packed: Array, k: Array, align: str) -> Array:
    expected = _packed_shape(matrix.shape, k, align)
    require(packed.shape == expected, f"the diagonal has shape {packed.shape}, not {expected}")
    for diagonal, place in _pairs(matrix, packed, k, align):
        diagonal.flags.writeable = True
        diagonal[...] = place
    return matrix


@op("MatrixSetDiag(input: T, diagonal: T) -> output: T", shape=shapes.same)
@op("MatrixSetDiagV2(input: T, diagonal: T, k: int32) -> output: T", shape=shapes.same)
@op(f"MatrixSetDiagV3(input: T, diagonal: T, k: int32; {_ALIGN}) -> output: T", shape=shapes.same)
def matrix_set_diag(
    matrix: Array, packed: Array, k: Array = _MAIN, *, align: str = "LEFT_LEFT"
) -> Array:
    _require_inside(matrix.shape, k)
    return _write_band(matrix.copy(), packed, k, align)


def _matrix_shape(packed: Static, *others: Static) -> Sizes:
    fits = all(size.value is not None and size.value == -1 for size in others[1:3])
    if not packed.shape or not _is_main(others):
        return None
    size = packed.shape[-1] if fits else None
    return *packed.shape[:-1], size, size


_MATRIX = "k: int32, num_rows: int32, num_cols: int32, padding_value: T"


@op("MatrixDiag(diagonal: T) -> output: T", shape=_matrix_shape)
@op(f"MatrixDiagV2(diagonal: T, {_MATRIX}) -> output: T", shape=_matrix_shape)
@op(f"MatrixDiagV3(diagonal: T, {_MATRIX}; {_ALIGN}) -> output: T", shape=_matrix_shape)
def matrix_diag(
    packed: Array,
    k: Array = _MAIN,
    num_rows: Array = _FITTING,
    num_cols: Array = _FITTING,
    padding: Array | None = None,
    *,
    align: str = "LEFT_LEFT",
) -> Array:
    require(packed.ndim, "the diagonal must not be a scalar")
    require(num_rows.ndim == num_cols.ndim == 0, "num_rows and num_cols must be scalars")
    low, high = _offsets(k)
    require(
        low == high or packed.shape[-2:-1] == (high - low + 1,),
        f"k = {[low, high]} does not fit shape {packed.shape}",
    )
    least_height, least_width = packed.shape[-1] - min(high, 0), packed.shape[-1] + max(low, 0)
    height = least_height if num_rows == -1 else int(num_rows)
    width = least_width if num_cols == -1 else int(num_cols)
    if num_rows == num_cols == -1:
        height = width = max(height, width)
    batch = packed.shape[: -1 if low == high else -2]
    return _write_band(
        np.full((*batch, height, width), _padding(padding, packed)), packed, k, align
    )


@op(
    "Diag(diagonal: T) -> output: T",
    shape=lambda diagonal: None if diagonal.shape is None else diagonal.shape * 2,
)
def diag(diagonal: Array) -> Array:
    require(diagonal.ndim, "the diagonal must not be a scalar")
    return np.diag(diagonal.ravel()).reshape(diagonal.shape * 2)


@op(
    "DiagPart(input: T) -> diagonal: T",
    shape=lambda x: None if x.shape is None else x.shape[: len(x.shape) // 2],
)
def diag_part(x: Array) -> Array:
    shape = x.shape[: x.ndim // 2]
    require(shape and x.shape == shape * 2, f"the halves of shape {x.shape} differ")
    return x.reshape(math.prod(shape), math.prod(shape)).diagonal().reshape(shape)


@op(
    "MatrixBandPart(input: T, num_lower: Tindex, num_upper: Tindex) -> band: T",
    shape=shapes.same,
    native=BandPart,
)
def band_part(matrix: Array, lower: Array, upper: Array) -> Array:
    require(matrix.ndim >= 2, f"the input must have rank 2 or more, but has shape {matrix.shape}")
    require(lower.ndim == upper.ndim == 0, "num_lower and num_upper must be scalars")
    height, width = matrix.shape[-2:]
    require(lower <= height and upper <= width, f"the band is wider than shape {matrix.shape}")
    inside = np.tri(height, width, width if upper < 0 else int(upper), bool)
    if lower >= 0:
        inside &= ~np.tri(height, width, -int(lower) - 1, bool)
    return np.where(inside, matrix, _padding(None, matrix))
