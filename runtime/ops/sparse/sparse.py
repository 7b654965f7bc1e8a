"""Ops that rearrange sparse tensors, which travel as indices, values and a dense shape."""

import math
from typing import NamedTuple, Self

import numpy as np

from tensorlet._ext.kernels.sparse import sparse as native
from tensorlet.core.dtypes import Array
from tensorlet.core.errors import InvalidArgumentError, require
from tensorlet.ops import shapes
from tensorlet.ops.operands import check_indices, described_shape, known_length, known_size
from tensorlet.ops.registry import Static, op
from tensorlet.ops.sparse.segments import read_count, run_starts
from tensorlet.ops.symbols import Sizes

OUTPUTS = "output_indices: int64, output_values: T, output_shape: int64"

_FEW_ENTRIES = 256


class Sparse(NamedTuple):
    indices: Array
    values: Array
    shape: Array

    @classmethod
    def checked(cls, indices: Array, values: Array, shape: Array) -> Self:
        if not (values.ndim == shape.ndim == 1 and indices.shape == (values.size, shape.size)):
            raise InvalidArgumentError(
                f"sparse indices of shape {indices.shape} do not fit values of shape "
                f"{values.shape} and a dense shape of {shape}"
            )
        require(np.all(shape >= 0), f"the dense shape {shape.tolist()} has a negative size")
        return cls(indices, values, shape)

    @property
    def coordinates(self) -> tuple[Array, ...]:
        """An index into the dense form."""
        self.require_in_bounds()
        return tuple(self.indices.T)

    def require_in_bounds(self) -> None:
        has_negatives = self.indices.min(initial=0) < 0
        for column, size in zip(self.indices.T, self.shape, strict=True):
            if has_negatives or column.max(initial=-1) >= size:
                self._reject((column < 0) | (column >= size), f"is out of bounds for {self.shape}")

    def require_canonical(self) -> None:
        self.require_in_bounds()
        falls, ties = np.zeros((2, len(self.indices)), bool)
        ties[1:] = True
        for column in self.indices.T:
            falls[1:] |= ties[1:] & (column[1:] < column[:-1])
            ties[1:] &= column[1:] == column[:-1]
        self._reject(falls, "is out of order; use tf.sparse.reorder")
        self._reject(ties, "is repeated")

    def _reject(self, faults: Array, problem: str) -> None:
        if faults.any():
            entry = faults.argmax()
            raise InvalidArgumentError(f"indices[{entry}] = {self.indices[entry]} {problem}")

    def select(self, entries: Array) -> Self:
        return self._replace(indices=self.indices.take(entries, 0), values=self.values[entries])

    def reordered(self) -> Self:
        return self.select(row_major_order(self.indices))


def like_first_sparse(
    indices: Static, values: Static, shape: Static, *_: Static
) -> tuple[Sizes, ...]:
    """The rule of an op whose result is a sparse tensor of its first operand's rank."""
    return shapes.sparse(known_length(shape))


def dense_offsets(indices: Array, shape: Array) -> Array:
    """Where indices that are in bounds lie in the flattened dense form."""
    require(math.prod(shape.tolist()) < 1 << 63, f"the dense shape {shape.tolist()} is too large")
    offsets = np.zeros(len(indices), np.int64)
    for column, size in zip(indices.T, shape, strict=True):
        offsets *= size
        offsets += column
    return offsets


def row_major_order(indices: Array) -> Array:
    """The stable order that sorts the rows of a matrix."""
    if not indices.size:
        return np.arange(len(indices))
    if len(indices) < _FEW_ENTRIES:
        return np.lexsort(indices.T[::-1])
    extents = [int(column.max()) + 1 for column in indices.T]
    if indices.min() < 0 or math.prod(extents) >= 1 << 63:
        return np.lexsort(indices.T[::-1])
    return np.argsort(np.ravel_multi_index(tuple(indices.T), extents), kind="stable")


def distinct_rows(indices: Array) -> tuple[Array, Array]:
    """The distinct rows of a matrix in order, and where each of its rows is among them."""
    order = row_major_order(indices)
    starts = run_starts(indices.take(order, 0))
    positions = np.empty(len(order), np.int64)
    positions[order] = np.arange(len(starts)).repeat(np.diff(starts, append=len(order)))
    return indices.take(order[starts], 0), positions


@op(
    "SparseToDense(sparse_indices: Tindices, output_shape: Tindices, sparse_values: T, "
    "default_value: T; validate_indices: bool = True) -> dense: T",
    shape=lambda indices, shape, *_: described_shape(shape),
    native=lambda *, validate_indices: native.ToDense(validate_indices),
)
def to_dense(
    indices: Array, shape: Array, values: Array, default: Array, *, validate_indices: bool
) -> Array:
    require(default.ndim == 0, f"default_value must be a scalar, but has shape {default.shape}")
    require(shape.size, "output_shape must not be empty")
    indices = indices.reshape(-1, 1) if indices.ndim < 2 else indices
    values = values if values.ndim else np.broadcast_to(values, len(indices))
    sparse = Sparse.checked(indices, values, shape)
    if validate_indices:
        sparse.require_canonical()
    dense = np.full(shape, default)
    dense[sparse.coordinates] = values
    return dense


@op(
    "SparseReshape(input_indices: int64, input_shape: int64, new_shape: int64) "
    "-> output_indices: int64, output_shape: int64",
    shape=lambda indices, _, new_shape: (
        (known_length(indices), known_length(new_shape)),
        (known_length(new_shape),),
    ),
    native=native.Reshape,
)
def reshape(indices: Array, shape: Array, new_shape: Array) -> tuple[Array, Array]:
    require(shape.ndim == new_shape.ndim == 1, "the shapes must be vectors")
    require(
        indices.shape[1:] == shape.shape, f"indices of shape {indices.shape} do not fit {shape}"
    )
    size, sizes = math.prod(shape.tolist()), new_shape.tolist()
    require(np.all(shape >= 0) and size < 1 << 63, f"{shape} is not a valid dense shape")
    if -1 in sizes and (known := -math.prod(sizes)) > 0:
        sizes[sizes.index(-1)] = size // known
    require(
        min(sizes, default=0) >= 0 and math.prod(sizes) == size,
        f"cannot reshape a sparse tensor of shape {shape} to {new_shape}",
    )
    if sizes == shape.tolist():
        return indices, shape
    require(size or not len(indices), f"a sparse tensor of shape {shape} cannot have entries")
    require(np.all(indices >= 0), "sparse indices must not be negative")
    offsets = dense_offsets(indices, shape)
    reshaped = np.empty((len(indices), len(sizes)), np.int64)
    for axis in range(len(sizes) - 1, 0, -1):
        offsets, reshaped[:, axis] = np.divmod(offsets, sizes[axis])
    reshaped[:, :1] = offsets[:, np.newaxis]
    return reshaped, np.array(sizes, np.int64)


_FILLED = "output_values: T, empty_row_indicator: bool, reverse_index_map: int64"


def _filled_shapes(indices: Static, values: Static, shape: Static, _: Static) -> tuple[Sizes, ...]:
    rows = (described_shape(shape) or (None,))[0]
    return (None, known_length(shape)), (None,), (rows,), (known_length(values),)


@op(
    "SparseFillEmptyRows(indices: int64, values: T, dense_shape: int64, default_value: T) "
    f"-> output_indices: int64, {_FILLED}",
    shape=_filled_shapes,
    native=native.FillEmptyRows,
)
def fill_empty_rows(
    indices: Array, values: Array, shape: Array, default: Array
) -> tuple[Array, Array, Array, Array]:
    Sparse.checked(indices, values, shape)
    require(shape.size and default.ndim == 0, "need a shape with rows, and a scalar default_value")
    check_indices(indices[:, 0], shape[0], "rows")
    is_empty = np.bincount(indices[:, 0], minlength=shape[0]) == 0
    added = np.zeros((is_empty.sum(), shape.size), np.int64)
    added[:, 0] = np.flatnonzero(is_empty)
    all_indices = np.concatenate([indices, added])
    all_values = np.concatenate([values, np.broadcast_to(default, len(added))])
    order = all_indices[:, 0].argsort(kind="stable")
    return all_indices[order], all_values[order], is_empty, order.argsort()[: len(values)]


@op(
    "RaggedFillEmptyRows(value_rowids: int64, values: T, nrows: int64, default_value: T) "
    f"-> output_value_rowids: int64, {_FILLED}",
    shape=lambda rows, values, count, _: (
        (None,),
        (None,),
        (known_size(count),),
        (known_length(values),),
    ),
)
def fill_empty_ragged_rows(
    rows: Array, values: Array, row_count: Array, default: Array
) -> tuple[Array, ...]:
    shape = np.array([read_count("nrows", row_count)])
    indices, *others = fill_empty_rows(rows[..., np.newaxis], values, shape, default)
    return indices[:, 0], *others


@op(
    "RaggedFillEmptyRowsGrad(reverse_index_map: int64, grad_values: T) "
    "-> d_values: T, d_default_value: T",
    shape=lambda positions, _: (positions.shape, ()),
)
@op(
    "SparseFillEmptyRowsGrad(reverse_index_map: int64, grad_values: T) "
    "-> d_values: T, d_default_value: T",
    shape=lambda positions, _: (positions.shape, ()),
)
def fill_empty_rows_gradient(positions: Array, grad: Array) -> tuple[Array, Array]:
    require(positions.ndim == grad.ndim == 1, "both inputs must be vectors")
    check_indices(positions, len(grad), "reverse_index_map")
    is_filled = np.ones(len(grad), bool)
    is_filled[positions] = False
    return grad.take(positions), grad[is_filled].sum()


@op(
    "SparseReorder(input_indices: int64, input_values: T, input_shape: int64) "
    "-> output_indices: int64, output_values: T",
    shape=lambda indices, values, _: (indices.shape, values.shape),
    native=native.Reorder,
)
def reorder(indices: Array, values: Array, shape: Array) -> tuple[Array, Array]:
    return Sparse.checked(indices, values, shape).reordered()[:2]


@op(
    f"SparseConcat(indices: N*int64, values: N*T, shapes: N*int64; concat_dim: int) -> {OUTPUTS}",
    shape=lambda *parts: like_first_sparse(*(each[0] for each in parts)),
)
def concat(
    indices: list[Array], values: list[Array], dense_shapes: list[Array], *, concat_dim: int
) -> Sparse:
    parts = list(map(Sparse.checked, indices, values, dense_shapes))
    axis = shapes.normalize_axis(concat_dim, dense_shapes[0].size)
    shape = dense_shapes[0].copy()
    shape[axis] = 0
    shifted = []
    for part in parts:
        require(
            np.array_equal(np.delete(part.shape, axis), np.delete(shape, axis)),
            f"shapes {dense_shapes[0]} and {part.shape} differ on an axis other than {axis}",
        )
        shifted.append(part.indices.copy())
        shifted[-1][:, axis] += shape[axis]
        shape[axis] += part.shape[axis]
    return Sparse(np.concatenate(shifted), np.concatenate(values), shape).reordered()


@op(
    f"SparseSlice(indices: int64, values: T, shape: int64, start: int64, size: int64) -> {OUTPUTS}",
    shape=like_first_sparse,
)
def sparse_slice(indices: Array, values: Array, shape: Array, start: Array, size: Array) -> Sparse:
    Sparse.checked(indices, values, shape)
    require(start.shape == size.shape == shape.shape, "start and size must have one item an axis")
    require(np.all(size >= 0), f"size {size.tolist()} is negative")
    inside = np.ones(len(values), bool)
    for column, first, count in zip(indices.T, start, size, strict=True):
        inside &= (column >= first) & (column - first < count)
    indices, values, _ = Sparse(indices, values, shape).select(np.flatnonzero(inside))
    return Sparse(indices - start, values, np.clip(shape - start, 0, size))


@op(
    "SparseSplit(split_dim: int64, indices: int64, values: T, shape: int64) -> output_indices: "
    "num_split*int64, output_values: num_split*T, output_shape: num_split*int64",
    shape=lambda _, *sparse, num_split: [
        [shape] * num_split for shape in like_first_sparse(*sparse)
    ],
)
def split(
    split_axis: Array, indices: Array, values: Array, shape: Array, *, num_split: int
) -> list[tuple[Array, ...]]:
    require(split_axis.ndim == 0, "split_dim must be a scalar")
    axis = shapes.normalize_axis(int(split_axis), shape.size)
    require(1 <= num_split <= shape[axis], f"cannot split {shape[axis]} into {num_split} parts")
    whole = Sparse.checked(indices, values, shape)
    width, longer = divmod(int(shape[axis]), num_split)
    numbers = np.arange(num_split + 1)
    starts = numbers * width + np.minimum(numbers, longer)
    owners = starts.searchsorted(indices[:, axis], "right").astype(
        np.min_scalar_type(num_split + 1)
    )
    for column, size in zip(indices.T, shape, strict=True):
        owners[(column < 0) | (column >= size)] = 0  # in no part
    indices, values, _ = whole.select(owners.argsort(kind="stable"))
    bounds = np.bincount(owners, minlength=num_split + 1).cumsum()
    sizes = np.tile(shape, (num_split, 1))
    sizes[:, axis] = np.diff(starts)
    parts = []
    for part, span in enumerate(map(slice, bounds[:-1], bounds[1:])):
        indices[span, axis] -= starts[part]
        parts.append((indices[span], values[span], sizes[part]))
    return list(zip(*parts, strict=True))
