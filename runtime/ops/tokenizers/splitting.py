"""Splitting text into words: at white space, where the script changes, or where a model says."""

import functools
import re
from collections.abc import Sequence

import numpy as np

from tensorlet._ext.kernels.text.characters import CharacterTable
from tensorlet._ext.kernels.tokenizers import splitting
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array
from tensorlet.core.errors import require
from tensorlet.core.extras import require_extra
from tensorlet.ops.operands import single
from tensorlet.ops.registry import Static, op
from tensorlet.ops.symbols import Sizes
from tensorlet.ops.tokenizers.rows import PIECES, flattened, rows_of, splits_of, splits_shape

_CODE_POINTS = "input_values: int32, input_splits: Tsplits; Tsplits: type = int64"
_WORDS_OF_CODE_POINTS = (
    "output_values: int32, output_values_inner_splits: Tsplits, output_offset_starts: int64, "
    "output_offset_limits: int64, output_outer_splits: Tsplits"
)
# These ops trust a first byte to say how long its character is.
_CHARACTER = re.compile(rb"[\xc0-\xdf].?|[\xe0-\xef].{,2}|[\xf0-\xff].{,3}|.", re.DOTALL)


def _words_shapes(texts: Static, *_: Static) -> Sequence[Sizes]:
    return PIECES, splits_shape(texts), PIECES, PIECES


def _code_point_shapes(_: Static, splits: Static) -> Sequence[Sizes]:
    return PIECES, PIECES, PIECES, PIECES, splits.shape


@functools.cache
def _scripts() -> CharacterTable:
    icu = require_extra("icu")
    return CharacterTable(lambda code: icu.Script.getScript(code).getScriptCode())


op(
    "TFText>WhitespaceTokenizeWithOffsetsV2(input_values: string, input_config: string)"
    " -> output_tokens: string, output_row_splits: int64, output_start_offsets: int32, "
    "output_end_offsets: int32",
    shape=_words_shapes,
    native=lambda: splitting.SplitAtMembers(),
)
op(
    f"WhitespaceTokenizeWithOffsets({_CODE_POINTS}) -> {_WORDS_OF_CODE_POINTS}",
    shape=_code_point_shapes,
    native=lambda: splitting.SplitCodePoints(None, keeps_spaces=False),
)
op(
    f"UnicodeScriptTokenizeWithOffsets({_CODE_POINTS}, keep_whitespace: bool = False)"
    f" -> {_WORDS_OF_CODE_POINTS}",
    shape=_code_point_shapes,
    native=lambda *, keep_whitespace: splitting.SplitCodePoints(_scripts(), keep_whitespace),
    needs=["icu"],
)


def _split_where(
    texts: Array, starts_word: Sequence[Sequence[bool]], splits_at_spaces: bool
) -> tuple[Array, ...]:
    """`starts_word` has a row for each text and a flag for each character. Spaces are dropped."""
    is_white_space = require_extra("icu").Char.isUWhiteSpace
    words: list[bytearray] = []
    splits, starts, stops = [0], [], []
    for text, flags in zip(texts.flat, starts_word, strict=True):
        must_start = True
        for index, character in enumerate(_CHARACTER.finditer(text)):
            require(index < len(flags), f"a text has more characters than its {len(flags)} labels")
            if is_white_space(ord(character[0].decode(errors="replace")[0])):
                must_start |= splits_at_spaces
                continue
            if must_start or flags[index]:
                words.append(bytearray())
                starts.append(character.start())
                stops.append(0)
            words[-1] += character[0]
            stops[-1], must_start = character.end(), False
        splits.append(len(words))
    return np.fromiter(map(bytes, words), object), *map(np.array, (splits, starts, stops))


@op(
    "TokenizerFromLogits(strings: string, logits: float32, force_split_at_break_character: bool)"
    " -> output_values: string, row_splits: int64, start_values: int64, limit_values: int64",
    shape=_words_shapes,
    needs=["icu"],
)
def split_by_logits(texts: Array, logits: Array, splits_at_spaces: Array) -> tuple[Array, ...]:
    require(
        logits.ndim == 3 and logits.shape[::2] == (texts.size, 2),
        f"the logits must have shape ({texts.size}, characters, 2), not {logits.shape}",
    )
    forces = bool(single(splits_at_spaces, "force_split_at_break_character"))
    return _split_where(texts, (logits[..., 0] > logits[..., 1]).tolist(), forces)


@op(
    "SplitMergeTokenizeWithOffsets(input_values: string, labels: int32, row_splits: int32; "
    "force_split_at_break_character: bool = True)"
    " -> output_values: string, output_row_splits: int64, start_values: int64, limit_values: int64",
    shape=_words_shapes,
    needs=["icu"],
)
def split_by_labels(
    texts: Array, labels: Array, splits: Array, *, force_split_at_break_character: bool
) -> tuple[Array, ...]:
    rows = rows_of((labels.ravel() == 0).tolist(), splits)
    require(len(rows) == texts.size, f"there are {len(rows)} rows of labels for {texts.size} texts")
    return _split_where(texts, rows, force_split_at_break_character)


@op(
    "TFText>ByteSplitWithOffsets(input_values: string) -> output_bytes: uint8, "
    "output_row_splits: int64, output_start_offsets: int32, output_end_offsets: int32",
    shape=_words_shapes,
)
def split_bytes(texts: Array) -> tuple[Array, ...]:
    splits = splits_of(texts.flat)
    starts = np.arange(splits[-1]) - np.repeat(splits[:-1], np.diff(splits))
    return np.frombuffer(b"".join(texts.flat), np.uint8), splits, starts, starts + 1


@op(
    "TFText>ByteSplitByOffsets(input_values: string, input_start_offsets: int32, "
    "input_end_offsets: int32, input_row_splits: int64)"
    " -> output_values: string, output_row_splits: int64",
    shape=lambda texts, *_: (PIECES, splits_shape(texts)),
)
def split_at_offsets(texts: Array, starts: Array, stops: Array, splits: Array) -> tuple[Array, ...]:
    spans = rows_of(list(zip(starts.flat, stops.flat, strict=True)), splits)
    require(len(spans) == texts.size, f"there are {len(spans)} rows of offsets for {texts.size}")

    def part(text: bytes, start: int, stop: int) -> bytes:
        require(0 <= start <= stop <= len(text), "the offsets are not within their string")
        return text[start:stop]

    rows = [
        [part(text, *span) for span in row] for text, row in zip(texts.flat, spans, strict=True)
    ]
    return flattened(rows, dtypes.STRING), splits
