"""Decoders for connectionist temporal classification: from per-frame scores to label sequences."""

import itertools
from collections.abc import Sequence

import numpy as np

from tensorlet._ext.kernels.beam import Beam
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array
from tensorlet.core.errors import FailedPreconditionError, require
from tensorlet.ops.activations import log_softmax
from tensorlet.ops.registry import op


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
    shape=lambda *_: ((None, 2), (None,), (2,), (None, 1)),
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


@op(
    "CTCBeamSearchDecoder(inputs: T, sequence_length: int32; beam_width: int, "
    "merge_repeated: bool = True) -> decoded_indices: top_paths*int64, "
    "decoded_values: top_paths*int64, decoded_shape: top_paths*int64, log_probability: T",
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
