"""Ops that make tensors out of a few values, or by repeating one."""

import math
import sys

import numpy as np

from tensorlet._ext.kernels.arrays import construction as kernels
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, DType
from tensorlet.core.errors import ResourceExhaustedError, require
from tensorlet.ops import operands, shapes, symbols
from tensorlet.ops.control import variants
from tensorlet.ops.registry import Static, Trait, op
from tensorlet.ops.symbols import Sizes


@op(
    "Fill(dims: index_type, value: T) -> output: T",
    shape=operands.described_shape,
    native=kernels.Fill,
)
def fill(dims: Array, value: Array) -> Array:
    return np.full(operands.sizes(dims, "dims"), operands.single(value, "value"))


@op("Empty(shape: int32; init: bool = False) -> output: dtype", shape=operands.described_shape)
def empty(shape: Array, *, dtype: DType) -> Array:
    return operands.zeros(operands.sizes(shape, "shape"), dtype)


op("ZerosLike(x: T) -> y: T", shape=shapes.same, native=kernels.FillLike)(variants.zeros_like)


@op(
    "OnesLike(x: T) -> y: T",
    shape=shapes.same,
    types=dtypes.NUMBERS | {"bool"},
    native=lambda *, T: None if T.hasobject else kernels.FillLike(np.ones((), T).tobytes()),
)
def ones_like(x: Array) -> Array:
    return np.ones(x.shape, x.dtype)


def _range_length(start: Array, limit: Array, delta: Array) -> int:
    require(delta != 0, "delta must not be zero")
    require(
        start <= limit if delta > 0 else start >= limit,
        f"steps of {delta} do not lead from {start} to {limit}",
    )
    if start.dtype.kind in "iu":
        return -((int(start) - int(limit)) // int(delta))
    return math.ceil(float((limit - start) / delta))


def _range_shape(start: Static, limit: Static, delta: Static) -> Sizes:
    bounds = start, limit, delta
    known = [operands.single(bound.value, "a bound") for bound in bounds if bound.value is not None]
    if len(known) == len(bounds):
        return (_range_length(*known),)
    counts_from_zero = [operands.known_entries(bound) for bound in (start, delta)] == [[0], [1]]
    return (operands.known_size(limit) if counts_from_zero else None,)


@op(
    "Range(start: Tidx, limit: Tidx, delta: Tidx) -> output: Tidx",
    shape=_range_shape,
    native=kernels.Range,
)
def arange(start: Array, limit: Array, delta: Array) -> Array:
    start, limit, delta = (operands.single(bound, "a bound") for bound in (start, limit, delta))
    return np.asarray(
        start + np.arange(_range_length(start, limit, delta)).astype(start.dtype) * delta
    )


@op(
    "LinSpace(start: T, stop: T, num: Tidx) -> output: T",
    shape=lambda start, stop, num: (operands.known_size(num),),
    native=kernels.LinSpace,
    types=dtypes.FLOATS,
    widen=True,
)
def linspace(start: Array, stop: Array, num: Array) -> Array:
    count = operands.integer(num, "num")
    require(count > 0, f"num must be positive, but is {count}")
    return np.linspace(operands.single(start, "start"), operands.single(stop, "stop"), count)


def _depth_axis(axis: int, rank: int) -> int:
    require(-1 <= axis <= rank, f"axis must be in [-1, {rank}], but is {axis}")
    return rank if axis == -1 else axis


def _one_hot_shape(indices: Static, depth: Static, *_: Static, axis: int) -> Sizes:
    if indices.shape is None:
        return None
    axis = _depth_axis(axis, len(indices.shape))
    return (*indices.shape[:axis], operands.known_size(depth), *indices.shape[axis:])


@op(
    "OneHot(indices: TI, depth: int32, on_value: T, off_value: T; axis: int = -1) -> output: T",
    shape=_one_hot_shape,
    native=lambda *, axis: kernels.OneHot(axis),
)
def one_hot(indices: Array, depth: Array, on: Array, off: Array, *, axis: int) -> Array:
    (classes,) = operands.sizes(operands.single(depth, "depth"), "depth")
    is_on = np.moveaxis(
        indices[..., None] == np.arange(classes), -1, _depth_axis(axis, indices.ndim)
    )
    return np.where(is_on, operands.single(on, "on_value"), operands.single(off, "off_value"))


@op(
    "BroadcastTo(input: T, shape: Tidx) -> output: T",
    traits=Trait.MOVES,
    shape=lambda x, shape: operands.described_shape(shape),
    native=kernels.BroadcastTo,
)
def broadcast_to(x: Array, shape: Array) -> Array:
    return np.broadcast_to(x, operands.sizes(shape, "shape"))


def _repeats(multiples: Array, rank: int) -> tuple[int, ...]:
    require(multiples.shape == (rank,), f"multiples must have shape ({rank},): {multiples.shape}")
    return operands.sizes(multiples, "multiples")


def _tile_shape(x: Static, multiples: Static) -> Sizes:
    repeats = operands.described_shape(multiples)
    if x.shape is None or repeats is None:
        return operands.same_rank(x if repeats is None else Static(repeats))
    require(len(repeats) == len(x.shape), f"cannot tile shape {x.shape} by {repeats}")
    return tuple(map(symbols.product, zip(x.shape, repeats, strict=True)))


@op(
    "Tile(input: T, multiples: Tmultiples) -> output: T",
    traits=Trait.MOVES,
    shape=_tile_shape,
    native=kernels.Tile,
)
def tile(x: Array, multiples: Array) -> Array:
    repeats = _repeats(multiples, x.ndim)
    if math.prod(filter(None, x.shape + repeats)) > sys.maxsize:  # np.tile would overrun its buffer
        raise ResourceExhaustedError(f"{repeats} tiles of shape {x.shape} are too many elements")
    return np.tile(x, repeats)
