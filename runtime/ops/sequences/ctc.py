"""Connectionist temporal classification: label sequences from per-frame scores, and their loss."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet._ext.kernels.sequences.alignment import arrivals
from tensorlet._ext.kernels.sequences.beam import Beam
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array
from tensorlet.core.errors import FailedPreconditionError, require
from tensorlet.ops import operands, shapes
from tensorlet.ops.layers.activations import log_softmax
from tensorlet.ops.registry import Static, op


def _check(logits: Array, lengths: Array) -> None:
    require(
        logits.ndim == 3 and len(logits) and lengths.ndim == 1,
        f"expected inputs (time, batch, classes) and lengths (batch,), got {logits.shape} and "
        f"{lengths.shape}",
    )
    if len(lengths) != logits.shape[1] or (lengths > len(logits)).any():
        raise FailedPreconditionError(f"sequence_length does not fit inputs {logits.shape}")


def _sparse(labels: Array, counts: Array) -> tuple[Array, Array, Array]:
    """The indices, values and shape of sequences that lie end to end."""
    rows = np.repeat(np.arange(len(counts)), counts)
    columns = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    return np.stack([rows, columns], 1), labels, np.array([len(counts), counts.max(initial=0)])


@op(
    "CTCGreedyDecoder(inputs: T, sequence_length: int32; merge_repeated: bool = False, "
    "blank_index: int = -1) -> decoded_indices: int64, decoded_values: int64, "
    "decoded_shape: int64, log_probability: T",
    shape=lambda _, lengths: (*shapes.sparse(2), (operands.known_length(lengths), 1)),
    types=dtypes.FLOATS,
    widen=True,
)
def decode_greedily(
    logits: Array, lengths: Array, *, merge_repeated: bool, blank_index: int
) -> tuple[Array, ...]:
    _check(logits, lengths)
    frames, _, classes = logits.shape
    require(-classes <= blank_index < classes, f"blank_index {blank_index} is not among {classes}")
    best = logits.argmax(2).T
    present = np.arange(frames) < lengths[:, None]
    kept = present & (best != blank_index % classes)
    if merge_repeated:
        kept[:, 1:] &= best[:, 1:] != best[:, :-1]
    best_logits = np.take_along_axis(logits, best.T[..., None], 2)[..., 0].T
    return *_sparse(best[kept], kept.sum(1)), -best_logits.sum(1, where=present, keepdims=True)


def _joined(paths: Sequence[list[int]]) -> tuple[Array, Array, Array]:
    labels = np.fromiter(itertools.chain.from_iterable(paths), np.int64)
    return _sparse(labels, np.fromiter(map(len, paths), np.int64))


def _beam_shapes(_: Static, lengths: Static, *, top_paths: int) -> list[Any]:
    paths = [[shape] * top_paths for shape in shapes.sparse(2)]
    return [*paths, (operands.known_length(lengths), top_paths)]


@op(
    "CTCBeamSearchDecoder(inputs: T, sequence_length: int32; beam_width: int, "
    "merge_repeated: bool = True) -> decoded_indices: top_paths*int64, "
    "decoded_values: top_paths*int64, decoded_shape: top_paths*int64, log_probability: T",
    shape=_beam_shapes,
    types=dtypes.FLOATS,
)
def decode_with_beam(
    logits: Array, lengths: Array, *, beam_width: int, top_paths: int, merge_repeated: bool
) -> tuple[Sequence[Array] | Array, ...]:
    _check(logits, lengths)
    require(1 <= top_paths <= beam_width, f"top_paths must be from 1 to {beam_width}")
    paths: list[list[list[int]]] = [[] for _ in range(top_paths)]
    scores = np.empty((len(lengths), top_paths))
    for item, length in enumerate(lengths.clip(0)):
        beam = Beam(beam_width, logits.shape[2])
        for frame in log_softmax(logits[:length, item].astype(np.float64, order="C")):
            beam.advance(frame)
        found = list(itertools.islice(beam.finish(), top_paths))
        require(len(found) == top_paths, f"item {item} has only {len(found)} possible paths")
        for rank, (labels, score) in enumerate(found):
            merged = [label for label, _ in itertools.groupby(labels)]
            paths[rank].append(merged if merge_repeated else labels)
            scores[item, rank] = score
    return *zip(*map(_joined, paths), strict=True), scores


def _sequence_loss(logits: Array, labels: Array, merge_repeated: bool) -> tuple[float, Array]:
    """The states of a path are the labels, with a blank before, between and after them."""
    blank = logits.shape[1] - 1
    states = np.full(2 * len(labels) + 1, blank)
    states[1::2] = labels
    chances = log_softmax(logits.astype(np.float64, order="C"))
    scores = chances[:, states]
    forward = arrivals(scores, states, blank, merge_repeated) + scores
    backward = arrivals(np.flip(scores), states[::-1], blank, merge_repeated)
    total = np.logaddexp.reduce(forward[-1, -2:])
    gradient = np.exp(chances)
    if total > -np.inf:
        shares = np.exp(forward + np.flip(backward) - total)
        places = np.arange(0, gradient.size, blank + 1)[:, None] + states
        np.subtract.at(gradient.reshape(-1), places.ravel(), shares.ravel())
    return -total, gradient


@op(
    "CTCLoss(inputs: T, labels_indices: int64, labels_values: int32, sequence_length: int32; "
    "preprocess_collapse_repeated: bool = False, ctc_merge_repeated: bool = True, "
    "ignore_longer_outputs_than_inputs: bool = False) -> loss: T, gradient: T",
    shape=lambda logits, indices, values, lengths: (lengths.shape, logits.shape),
    types=dtypes.FLOATS,
)
def loss(
    logits: Array,
    indices: Array,
    values: Array,
    lengths: Array,
    *,
    preprocess_collapse_repeated: bool,
    ctc_merge_repeated: bool,
    ignore_longer_outputs_than_inputs: bool,
) -> tuple[Array, Array]:
    """The last class is the blank. As a label, it or any larger value pads the sequence's end."""
    _check(logits, lengths)
    require(values.ndim == 1 and indices.shape == (len(values), 2), "the labels are not sparse")
    rows = indices[:, 0]
    require((np.diff(rows, prepend=0, append=len(lengths) - 1) >= 0).all(), "bad label indices")
    require((lengths >= 0).all() and (values >= 0).all(), "lengths and labels must not be negative")
    losses, gradient = np.zeros(len(lengths)), np.zeros(logits.shape)
    for item, given in enumerate(np.split(values, rows.searchsorted(range(1, len(lengths))))):
        frames = lengths[item]
        fits = len(given) <= frames
        require(fits or ignore_longer_outputs_than_inputs, f"item {item} has too few frames")
        if preprocess_collapse_repeated:
            given = given[np.diff(given, prepend=-1) != 0]
        labels = given[given < logits.shape[2] - 1]
        require((labels == given[: len(labels)]).all(), f"item {item} has a label after a blank")
        if frames and fits:
            losses[item], gradient[:frames, item] = _sequence_loss(
                logits[:frames, item], labels, ctc_merge_repeated
            )
    return losses, gradient
