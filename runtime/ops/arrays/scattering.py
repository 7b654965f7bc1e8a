"""Ops that write elements at given indices."""

import functools
import math

import numpy as np

from tensorlet._ext.kernels.arrays import routing
from tensorlet._ext.kernels.arrays.scattering import Indices, OnTensor, OnZeros, Scatter
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, DType
from tensorlet.core.errors import require
from tensorlet.ops import loops, operands, shapes
from tensorlet.ops.arrays.gathering import POLICIES, addressed_rows
from tensorlet.ops.halves import is_half
from tensorlet.ops.registry import Static, op
from tensorlet.ops.symbols import Sizes


def scatter_rows(target: Array, rows: Array, updates: Array, combine: np.ufunc | None) -> None:
    """Writes checked rows of the contiguous `target`. Without `combine`, the last update wins."""
    if combine is None:
        target[rows] = updates
        return
    # NumPy combines single elements many times faster than it does rows.
    width = math.prod(target.shape[1:])
    places = rows.astype(np.intp)[:, np.newaxis] * width + np.arange(width)
    combine.at(target.ravel(), places.ravel(), updates.ravel() if updates.ndim else updates)


def scatter_writer(
    layout: Indices, combine: np.ufunc | None, dtype: DType, policy: str = ""
) -> Scatter | None:
    """The native form of `scatter_rows` and `scatter_nd_into`."""
    loop = combine and loops.combining_loop(combine, dtype)
    return Scatter(layout, loop) if (loop or not combine) and policy in POLICIES else None


def _on_tensor(
    layout: Indices, combine: np.ufunc | None, *, T: DType, bad_indices_policy: str = ""
) -> OnTensor | None:
    writer = scatter_writer(layout, combine, T, bad_indices_policy)
    return None if writer is None else OnTensor(writer, 3)


def _on_zeros(*, T: DType, bad_indices_policy: str) -> OnZeros | None:
    dtype = dtypes.FLOAT32 if is_half(T) else T
    writer = scatter_writer(Indices.COORDINATES, np.add, dtype, bad_indices_policy)
    return None if writer is None else OnZeros(writer, 3, 2, dtypes.number_of(dtype))


def scatter_nd_into(
    target: Array, indices: Array, updates: Array, combine: np.ufunc | None, policy: str = ""
) -> Array:
    """Writes into the contiguous `target`, and returns it."""
    require(target.ndim > 0 and indices.ndim > 0, "the target and indices must not be scalars")
    if indices.size == updates.size == 0:
        return target
    *outer, depth = indices.shape if indices.ndim > 1 else (indices.size, 1)
    count, inner = math.prod(outer), target.shape[depth:]
    require(
        updates.shape == (*outer, *inner),
        f"indices of shape {indices.shape} into shape {target.shape} need updates of shape "
        f"{(*outer, *inner)}, not {updates.shape}",
    )
    rows, inside = addressed_rows(indices.reshape(count, depth), target.shape, policy)
    slices = target.reshape(math.prod(target.shape[:depth]), *inner)
    scatter_rows(slices, rows, updates.reshape(count, *inner)[inside], combine)
    return target


_POLICY = "bad_indices_policy: string = ''"


@op(
    f"ScatterNd(indices: Tindices, updates: T, shape: Tindices; {_POLICY}) -> output: T",
    shape=lambda indices, updates, shape: operands.described_shape(shape),
    native=_on_zeros,
    types=dtypes.NUMBERS | {"bool", "string"},
    widen=True,
)
def scatter_nd(indices: Array, updates: Array, shape: Array, *, bad_indices_policy: str) -> Array:
    target = operands.zeros(operands.sizes(shape, "shape"), updates.dtype)
    return scatter_nd_into(target, indices, updates, np.add, bad_indices_policy)


def _scatter_copy(
    combine: np.ufunc | None, x: Array, indices: Array, updates: Array, *, bad_indices_policy: str
) -> Array:
    return scatter_nd_into(x.copy(), indices, updates, combine, bad_indices_policy)


_REST = f"indices: Tindices, updates: T; {_POLICY}) -> output: T"
for _declaration, _combine, _types in (
    (f"TensorScatterUpdate(tensor: T, {_REST}", None, None),
    (f"TensorScatterAdd(tensor: T, {_REST}", np.add, dtypes.NUMBERS | {"bool"}),
    (f"TensorScatterSub(tensor: T, {_REST}", np.subtract, dtypes.NUMBERS),
    (f"TensorScatterMax(tensor: T, {_REST}", np.maximum, dtypes.REALS | {"bool"}),
    (f"TensorScatterMin(tensor: T, {_REST}", np.minimum, dtypes.REALS | {"bool"}),
):
    _native = functools.partial(_on_tensor, Indices.COORDINATES, _combine)
    op(_declaration, shape=shapes.same, native=_native, types=_types)(
        functools.partial(_scatter_copy, _combine)
    )


def _stitch_shape(indices: list[Static], data: list[Static]) -> Sizes:
    inner = operands.merge_shapes(
        part.shape[len(rows.shape) :]
        for rows, part in zip(indices, data, strict=True)
        if rows.shape is not None and part.shape is not None
    )
    return None if inner is None else (None, *inner)


_stitch = functools.partial(
    op, shape=_stitch_shape, native=lambda *, N: routing.Stitch(N) if N else None
)


@_stitch("DynamicStitch(indices: N*int32, data: N*T) -> merged: T")
@_stitch("ParallelDynamicStitch(indices: N*int32, data: N*T) -> merged: T")
def dynamic_stitch(indices: list[Array], data: list[Array]) -> Array:
    length = 1 + max(int(rows.max(initial=-1)) for rows in indices)
    inner = data[0].shape[indices[0].ndim :]
    merged = operands.zeros((length, *inner), data[0].dtype)
    for rows, part in zip(indices, data, strict=True):
        operands.merge_shapes([part.shape, rows.shape + inner])
        operands.check_indices(rows, length)
        merged[rows.ravel()] = part.reshape(rows.size, *inner)
    return merged


def _update_rows(combine: np.ufunc | None, x: Array, rows: Array, updates: Array) -> Array:
    """Rows count modulo the length. Despite the ops' names, the input is left as it is."""
    require(x.ndim and rows.ndim == 1, "x must have rows, and i must be a vector")
    require(updates.shape == (len(rows), *x.shape[1:]), f"v cannot have shape {updates.shape}")
    updated = x.copy()
    if len(x):
        scatter_rows(updated, rows % len(x), updates, combine)
    return updated


for _declaration, _combine in {
    "InplaceUpdate(x: T, i: int32, v: T) -> y: T": None,
    "InplaceAdd(x: T, i: int32, v: T) -> y: T": np.add,
    "InplaceSub(x: T, i: int32, v: T) -> y: T": np.subtract,
}.items():
    _native = functools.partial(_on_tensor, Indices.VECTOR, _combine)
    op(_declaration, shape=shapes.same, native=_native)(functools.partial(_update_rows, _combine))
