"""Refuses the damaged SentencePiece models on which the library would end the process."""

from typing import Any

import numpy as np

from tensorlet.core.conversion import as_bytes
from tensorlet.core.errors import require
from tensorlet.core.extras import require_extra

_BLOCK = 256  # a trie's nodes come in blocks, and the children of one node share a block
_IS_VALUE, _HAS_VALUE, _IS_FAR = 1 << 31, 1 << 8, 1 << 9  # the flags of a node


def check_model(serialized: bytes) -> None:
    model = require_extra("sentencepiece.sentencepiece_model_pb2").ModelProto.FromString(serialized)
    _check_pieces(model)
    for spec in (model.normalizer_spec, model.denormalizer_spec):
        if table := spec.precompiled_charsmap:
            require(_is_in_bounds(table), "the SentencePiece model's normalization is damaged")


def _check_pieces(model: Any) -> None:
    """The library's tries cannot hold every piece that has a NUL."""
    is_unigram = model.trainer_spec.model_type == model.trainer_spec.UNIGRAM
    for id, piece in enumerate(model.pieces):
        # Protobuf gives a piece as bytes if it is not UTF-8.
        if (at := as_bytes(piece.piece).find(0)) >= 0:
            is_empty_key = is_unigram and at == 0 and piece.type in (piece.NORMAL, piece.UNUSED)
            require(
                not is_empty_key and piece.type != piece.USER_DEFINED,
                f"piece {id} of the SentencePiece model has a NUL character",
            )


def _is_in_bounds(table: bytes) -> bool:
    """The table is a size, a double-array trie, and the C strings that its values point to."""
    size = int.from_bytes(table[:4], "little")
    strings = table[4 + size :]
    if not size or size % (4 * _BLOCK) or not strings.endswith(b"\0"):
        return False
    nodes = np.frombuffer(table, "<u4", size // 4, offset=4).astype(np.int64)
    children = np.arange(len(nodes)) ^ ((nodes >> 10) << np.where(nodes & _IS_FAR, 8, 0))
    is_branch = nodes & _IS_VALUE == 0
    if not is_branch[0] or children[is_branch].max() >= len(nodes):
        return False
    values = nodes[children[is_branch & (nodes & _HAS_VALUE != 0)]] & ~_IS_VALUE
    return bool((values < len(strings)).all())
