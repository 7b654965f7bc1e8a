"""Ops that read the last axis of a tensor as a set or a sequence."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tensorlet._ext.kernels.sequences.alignment import edit_distances
from tensorlet.core.dtypes import Array
from tensorlet.core.errors import require
from tensorlet.ops import operands, shapes, symbols
from tensorlet.ops.registry import Static, op
from tensorlet.ops.sparse.segments import run_starts
from tensorlet.ops.sparse.sparse import Sparse, dense_offsets, like_first_sparse
from tensorlet.ops.symbols import Sizes

_KEEPS: dict[str, Callable[[Array, Array], Array]] = {
    "a-b": lambda in_a, in_b: in_a & ~in_b,
    "b-a": lambda in_a, in_b: in_b & ~in_a,
    "intersection": np.logical_and,
    "union": np.logical_or,
}
_RESULT = (
    "set_operation: string, validate_indices: bool = True) "
    "-> result_indices: int64, result_values: T, result_shape: int64"
)
_SECOND = "set2_indices: int64, set2_values: T, set2_shape: int64"


class _Sets(NamedTuple):
    owners: Array
    """For each value, the place of its set in the flattened `shape`."""
    values: Array
    shape: Array


def _checked(*parts: Array, validate: bool = False) -> Sparse:
    sets = Sparse.checked(*parts)
    require(sets.shape.size >= 2, f"the input must have rank 2 or more, not {sets.shape.size}")
    if validate:
        sets.require_canonical()
    else:
        sets.require_in_bounds()
    return sets


def _sets(*parts: Array, validate: bool = False) -> _Sets:
    """A dense tensor or the three parts of a sparse one, with one set along each last axis."""
    if len(parts) == 1:
        (dense,) = parts
        require(dense.ndim >= 2, f"the input must have rank 2 or more, not {dense.ndim}")
        owners = np.arange(dense.size) // max(dense.shape[-1], 1)
        return _Sets(owners, dense.ravel(), np.array(dense.shape[:-1]))
    indices, values, shape = _checked(*parts, validate=validate)
    return _Sets(dense_offsets(indices[:, :-1], shape[:-1]), values, shape[:-1])


def _encoded(values: Array) -> tuple[Array, Array]:
    """A sorted vocabulary that is no longer than the values, and the place of each in it."""
    if values.dtype.hasobject:  # Hashing them all and sorting a few is quicker than sorting all.
        items = values.tolist()
        codes = {word: code for code, word in enumerate(sorted(set(items)))}
        return np.array(list(codes), object), np.fromiter(map(codes.__getitem__, items), np.int64)
    if values.size and values.dtype.kind in "iu" and np.can_cast(values.dtype, np.int64):
        least, most = int(values.min()), int(values.max())
        if most - least < values.size:
            vocabulary = least + np.arange(most - least + 1)
            return vocabulary.astype(values.dtype), np.subtract(values, least, dtype=np.int64)
    return np.unique(values, return_inverse=True)


class _Members:
    """Gives each pair of a set and a value a key, which sorts as the pair does."""

    def __init__(self, owners: Array, values: Array) -> None:
        self.sets, set_codes = _encoded(owners)
        self.vocabulary, codes = _encoded(values)
        self.keys = set_codes * len(self.vocabulary) + codes

    def decode(self, keys: Array) -> tuple[Array, Array]:
        set_codes = keys // max(len(self.vocabulary), 1)
        return self.sets[set_codes], self.vocabulary[keys - set_codes * len(self.vocabulary)]


def _combine(a: _Sets, b: _Sets, operation: str) -> Sparse:
    require(operation.lower() in _KEEPS, f"{operation!r} is not a set operation")
    require(
        np.array_equal(a.shape, b.shape),
        f"the sizes before the last axis differ: {a.shape.tolist()} and {b.shape.tolist()}",
    )
    members = _Members(np.concatenate([a.owners, b.owners]), np.concatenate([a.values, b.values]))
    marked = members.keys * 2  # the lowest bit says which side an entry is from
    marked[len(a.values) :] += 1
    marked.sort()
    keys, is_from_b = marked >> 1, marked & 1 == 1
    firsts = run_starts(keys)
    lasts = np.append(firsts, len(keys))[1:] - 1
    kept = _KEEPS[operation.lower()](~is_from_b[firsts], is_from_b[lasts])
    owners, values = members.decode(keys[firsts[kept]])
    starts = run_starts(owners)
    places = np.arange(len(owners)) - starts.repeat(np.diff(starts, append=len(owners)))
    indices = np.column_stack([*np.unravel_index(owners, a.shape.tolist()), places])
    return Sparse(indices, values, np.append(a.shape, places.max(initial=-1) + 1))


@op(
    f"DenseToDenseSetOperation(set1: T, set2: T; {_RESULT}",
    shape=lambda a, *_: shapes.sparse(None if a.shape is None else len(a.shape)),
)
@op(
    f"DenseToSparseSetOperation(set1: T, {_SECOND}; {_RESULT}",
    shape=lambda a, *_: shapes.sparse(None if a.shape is None else len(a.shape)),
)
def combine_dense(a: Array, *b: Array, set_operation: str, validate_indices: bool) -> Sparse:
    return _combine(_sets(a), _sets(*b, validate=validate_indices), set_operation)


@op(
    "SparseToSparseSetOperation(set1_indices: int64, set1_values: T, set1_shape: int64, "
    f"{_SECOND}; {_RESULT}",
    shape=like_first_sparse,
)
def combine_sparse(*parts: Array, set_operation: str, validate_indices: bool) -> Sparse:
    a = _sets(*parts[:3], validate=validate_indices)
    b = _sets(*parts[3:], validate=validate_indices)
    return _combine(a, b, set_operation)


def _one_for_each_set(indices: Static, values: Static, shape: Static, *_: Static) -> Sizes:
    return operands.unknown_sizes(symbols.total([operands.known_length(shape), -1]))


@op(
    "SetSize(set_indices: int64, set_values: T, set_shape: int64; validate_indices: bool = True) "
    "-> size: int32",
    shape=_one_for_each_set,
)
def set_size(*parts: Array, validate_indices: bool) -> Array:
    sets = _sets(*parts, validate=validate_indices)
    members = _Members(sets.owners, sets.values)
    members.keys.sort()
    owners, _ = members.decode(members.keys[run_starts(members.keys)])
    return np.bincount(owners, minlength=math.prod(sets.shape.tolist())).reshape(sets.shape)


@op(
    "EditDistance(hypothesis_indices: int64, hypothesis_values: T, hypothesis_shape: int64, "
    "truth_indices: int64, truth_values: T, truth_shape: int64; normalize: bool = True) "
    "-> output: float32",
    shape=_one_for_each_set,
)
def edit_distance(*parts: Array, normalize: bool) -> Array:
    guess, truth = _checked(*parts[:3]), _checked(*parts[3:])
    require(guess.shape.size == truth.shape.size, "hypothesis and truth differ in rank")
    shape = np.maximum(guess.shape, truth.shape)[:-1]
    output = np.zeros(shape, np.float32)
    owners = [dense_offsets(each.indices[:, :-1], shape) for each in (guess, truth)]
    is_sorted = all((each[1:] >= each[:-1]).all() for each in owners)
    require(is_sorted, "indices are out of order; use tf.sparse.reorder")
    present = np.union1d(*(each[run_starts(each)] for each in owners))
    ends = [each.searchsorted(present, side) for each in owners for side in ("left", "right")]
    spans = np.column_stack(ends)
    spans[:, 2:] += len(guess.values)
    items = np.concatenate([guess.values, truth.values])
    codes = items.astype(np.int64) if items.dtype.kind in "iu" else _encoded(items)[1]
    distances = edit_distances(codes, spans)
    output.put(present, distances / (ends[3] - ends[2]) if normalize else distances)
    return output
