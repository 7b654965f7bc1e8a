"""Ops that put the same elements in another order."""

from typing import Any

import numpy as np

from tensorlet._ext.kernels.arrays import rearranging as kernels
from tensorlet._ext.kernels.numeric.ranks import InvertPermutation
from tensorlet.core.dtypes import Array, DType
from tensorlet.core.errors import require
from tensorlet.ops import operands, shapes
from tensorlet.ops.compounds import Emitter, compound
from tensorlet.ops.registry import Static, Trait, op
from tensorlet.ops.symbols import Sizes


def _permutation(perm: Array, rank: int) -> tuple[int, ...]:
    require(perm.shape == (rank,), f"perm must have shape ({rank},), not {perm.shape}")
    return operands.distinct_axes(perm.tolist(), rank)


def _transpose_shape(x: Static, perm: Static) -> Sizes:
    if x.shape is None:
        return operands.unknown_sizes(operands.known_length(perm))
    if perm.value is None:
        return operands.same_rank(x)
    return tuple(x.shape[axis] for axis in _permutation(perm.value, len(x.shape)))


@op(
    "Transpose(x: T, perm: Tperm) -> y: T",
    traits=Trait.MOVES,
    shape=_transpose_shape,
    native=kernels.Transpose,
)
def transpose(x: Array, perm: Array) -> Array:
    return x.transpose(_permutation(perm, x.ndim))


@compound("ConjugateTranspose(x: T, perm: Tperm) -> y: T")
def conjugate_transpose(graph: Emitter, x: Any, perm: Any, *, T: DType) -> Any:
    return graph.emit("Transpose", graph.emit("Conj", x) if T.kind == "c" else x, perm)


@op(
    "ReverseV2(tensor: T, axis: Tidx) -> output: T",
    traits=Trait.MOVES,
    shape=shapes.same,
    native=kernels.Reverse,
)
def reverse(x: Array, axis: Array) -> Array:
    if x.ndim == 0:
        return x
    return np.flip(x, operands.distinct_axes(operands.integers(axis, "axis"), x.ndim))


@op("Reverse(tensor: T, dims: bool) -> output: T", shape=shapes.same, traits=Trait.MOVES)
def reverse_v1(x: Array, dims: Array) -> Array:
    require(dims.shape == (x.ndim,), f"dims must have shape ({x.ndim},), not {dims.shape}")
    return reverse(x, np.flatnonzero(dims))


@op(
    "ReverseSequence(input: T, seq_lengths: Tlen; seq_dim: int, batch_dim: int = 0) -> output: T",
    shape=shapes.same,
    traits=Trait.MOVES,
)
def reverse_sequence(x: Array, lengths: Array, *, seq_dim: int, batch_dim: int) -> Array:
    axes = operands.distinct_axes((batch_dim, seq_dim), x.ndim)
    sequences = np.moveaxis(x, axes, (0, 1))
    batch, longest = sequences.shape[:2]
    require(lengths.shape == (batch,), f"expected {batch} seq_lengths, got shape {lengths.shape}")
    operands.check_indices(lengths, longest + 1, "seq_lengths")
    steps = np.arange(longest)
    mirrored = lengths[:, None] - 1 - steps
    sources = np.where(mirrored >= 0, mirrored, steps)
    return np.moveaxis(sequences[np.arange(batch)[:, None], sources], (0, 1), axes)


@op(
    "Roll(input: T, shift: Tshift, axis: Taxis) -> output: T",
    shape=shapes.same,
    native=kernels.Roll,
    traits=Trait.MOVES,
)
def roll(x: Array, shift: Array, axis: Array) -> Array:
    require(x.ndim > 0, "cannot roll a scalar")
    operands.merge_shapes([shift.shape, axis.shape])
    return np.roll(x, operands.integers(shift, "shift"), operands.integers(axis, "axis"))


@op("InvertPermutation(x: T) -> y: T", shape=shapes.same, native=InvertPermutation)
def invert_permutation(x: Array) -> Array:
    require(x.ndim == 1, f"the permutation must be a vector, but has shape {x.shape}")
    operands.check_indices(x, x.size, "x")
    inverse = np.full(x.size, -1)
    inverse[x] = np.arange(x.size)
    require((inverse >= 0).all(), "the permutation repeats a value")
    return inverse


def _unravel_shape(indices: Static, dims: Static) -> Sizes:
    return None if indices.shape is None else (operands.known_length(dims), *indices.shape)


@op("UnravelIndex(indices: Tidx, dims: Tidx) -> output: Tidx", shape=_unravel_shape)
def unravel_index(indices: Array, dims: Array) -> Array:
    require(indices.ndim <= 1, f"indices must be a scalar or a vector, not shape {indices.shape}")
    return np.array(np.unravel_index(indices, operands.sizes(dims, "dims")))
