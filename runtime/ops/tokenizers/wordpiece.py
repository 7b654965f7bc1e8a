"""WordPiece, with its vocabulary in a lookup table or in a model of the "fast" tokenizer."""

import functools
import string
from collections.abc import Sequence

from tensorlet._ext.kernel import Kernel
from tensorlet._ext.kernels.text.characters import CharacterTable
from tensorlet._ext.kernels.tokenizers import fast_wordpiece, wordpiece
from tensorlet.core.errors import require
from tensorlet.core.extras import require_extra
from tensorlet.ops.registry import Effect, Static, op
from tensorlet.ops.symbols import Sizes
from tensorlet.ops.tokenizers.rows import PIECES, joined_shape, splits_shape

# The blocks of Han ideographs that BERT knew of.
_IDEOGRAPHS = (
    (0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x2A6DF), (0x2A700, 0x2CEAF),
    (0x2F800, 0x2FA1F),
)  # fmt: skip


def _wordpiece_kernel(
    *,
    suffix_indicator: bytes,
    max_bytes_per_word: int,
    max_chars_per_token: int,
    use_unknown_token: bool,
    unknown_token: bytes,
    split_unknown_characters: bool,
    output_row_partition_type: str,
) -> Kernel:
    require(
        output_row_partition_type in ("row_lengths", "row_splits"),
        f"unknown output_row_partition_type {output_row_partition_type!r}",
    )
    return wordpiece.WordPiece(
        suffix_indicator,
        unknown_token if use_unknown_token else None,
        max_bytes_per_word,
        max_chars_per_token,
        split_unknown_characters,
        gives_lengths=output_row_partition_type == "row_lengths",
    )


def _wordpiece_shapes(
    words: Static, _: Static, *, output_row_partition_type: str
) -> Sequence[Sizes]:
    partition = splits_shape(words) if output_row_partition_type == "row_splits" else (None,)
    return PIECES, partition, PIECES, PIECES


op(
    "WordpieceTokenizeWithOffsets(input_values: string, vocab_lookup_table: resource; "
    "suffix_indicator: bytes, max_bytes_per_word: int, max_chars_per_token: int = 0, "
    "use_unknown_token: bool, unknown_token: bytes, split_unknown_characters: bool = False, "
    "output_row_partition_type: string = 'row_lengths') -> output_values: string, "
    "output_row_lengths: int64, start_values: int64, limit_values: int64",
    shape=_wordpiece_shapes,
    native=_wordpiece_kernel,
    effect=Effect.READS,
)


@functools.cache
def _words_by_themselves() -> CharacterTable:
    is_punctuation = require_extra("icu").Char.ispunct

    def stands_alone(code: int) -> bool:
        is_ideograph = any(first <= code <= last for first, last in _IDEOGRAPHS)
        return is_ideograph or chr(code) in string.punctuation or is_punctuation(code)

    return CharacterTable(stands_alone)


op(
    "FastWordpieceTokenizeWithOffsets(input_values: string, wp_model: uint8)"
    " -> output_subwords: string, output_ids: int64, output_row_splits: int64, "
    "start_values: int64, end_values: int64",
    shape=lambda texts, _: (PIECES, PIECES, splits_shape(texts), PIECES, PIECES),
    native=lambda: fast_wordpiece.Tokenize(_words_by_themselves()),
    needs=["icu"],
)
op(
    "TFText>FastWordpieceDetokenize(input_values: int32, input_row_splits: int64, wp_model: uint8)"
    " -> output_words: string",
    shape=lambda _ids, splits, _model: joined_shape(splits),
    native=lambda: fast_wordpiece.Detokenize(),
)
