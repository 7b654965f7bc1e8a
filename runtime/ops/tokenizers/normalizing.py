"""Unicode's normal forms and case folding, by ICU, and offsets back into the text before them."""

import bisect
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorlet._ext.kernel import Kernel
from tensorlet._ext.kernels.tokenizers import normalizing
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array
from tensorlet.core.errors import require
from tensorlet.core.extras import require_extra
from tensorlet.ops import shapes
from tensorlet.ops.registry import op
from tensorlet.ops.tokenizers.rows import PIECES, flattened, rows_of, splits_shape

_FORMS = ("NFC", "NFD", "NFKC", "NFKD")
_WELL_FORMED = re.compile("[^\udc80-\udcff]+")


def _decode(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _normalizer(form: str) -> Any:
    require(form.upper() in _FORMS, f"unknown normalization form {form!r}")
    return getattr(require_extra("icu").Normalizer2, f"get{form.upper()}Instance")()


def _normalize(normalizer: Any, text: bytes) -> bytes:
    """Bytes that are not UTF-8 stay as they are."""
    try:
        return _encode(normalizer.normalize(text.decode()))
    except UnicodeDecodeError:
        return _encode(_WELL_FORMED.sub(lambda run: normalizer.normalize(run[0]), _decode(text)))


def _case_fold_kernel() -> Kernel:
    normalizer = require_extra("icu").Normalizer2.getNFKCCasefoldInstance()
    return normalizing.Normalize(functools.partial(_normalize, normalizer), folds_case=True)


def _normalize_kernel(*, normalization_form: str) -> Kernel:
    normalize = functools.partial(_normalize, _normalizer(normalization_form))
    return normalizing.Normalize(normalize, folds_case=False)


op(
    "CaseFoldUTF8(input: string) -> output: string",
    shape=shapes.same,
    native=_case_fold_kernel,
    needs=["icu"],
)
op(
    "NormalizeUTF8(input: string; normalization_form: string) -> output: string",
    shape=shapes.same,
    native=_normalize_kernel,
    needs=["icu"],
)
op(
    "FastBertNormalize(input_values: string, fast_bert_normalizer_model: uint8; "
    "get_offsets: bool = False)"
    " -> output_values: string, output_offsets: int64, output_row_splits: int64",
    shape=lambda texts, _: (texts.shape, PIECES, splits_shape(texts)),
    native=lambda *, get_offsets: normalizing.FastBertNormalize(get_offsets),
)


@dataclass(frozen=True)
class OffsetsMap:
    """Where the segments of a string start and end, before and after it was normalized."""

    sources: list[int]
    targets: list[int]
    are_changed: list[bool]

    def source_of(self, offset: int) -> int:
        """The inside of a segment that was changed maps to its end."""
        if not 0 <= offset < self.targets[-1]:
            return self.sources[-1] if offset > 0 else 0
        segment = bisect.bisect_right(self.targets, offset) - 1
        inside = offset - self.targets[segment]
        if inside and self.are_changed[segment]:
            return self.sources[segment + 1]
        return self.sources[segment] + inside


def _segments(normalizer: Any, text: str) -> Iterator[str]:
    """The shortest parts that can be normalized one by one."""
    start = 0
    for at in range(1, len(text)):
        if normalizer.hasBoundaryBefore(text[at]) or normalizer.hasBoundaryAfter(text[at - 1]):
            yield text[start:at]
            start = at
    yield text[start:]


def _normalize_with_map(normalizer: Any, text: bytes) -> tuple[bytes, OffsetsMap]:
    segments = [text] if text.isascii() else map(_encode, _segments(normalizer, _decode(text)))
    results, offsets = [], OffsetsMap([0], [0], [])
    for segment in segments:
        results.append(segment if segment.isascii() else _normalize(normalizer, segment))
        offsets.sources.append(offsets.sources[-1] + len(segment))
        offsets.targets.append(offsets.targets[-1] + len(results[-1]))
        offsets.are_changed.append(results[-1] != segment)
    return b"".join(results), offsets


@op(
    "NormalizeUTF8WithOffsetsMap(input: string; normalization_form: string)"
    " -> output: string, offsets_map: variant",
    shape=lambda texts: (texts.shape, texts.shape),
    needs=["icu"],
)
def normalize_with_offsets_map(texts: Array, *, normalization_form: str) -> tuple[Array, Array]:
    normalizer = _normalizer(normalization_form)
    results, maps = np.empty(texts.shape, object), np.empty(texts.shape, object)
    for index, text in np.ndenumerate(texts):
        results[index], maps[index] = _normalize_with_map(normalizer, text)
    return results, maps


@op(
    "FindSourceOffsets(offsets_map: variant, input_offsets_values: int64, "
    "input_offsets_splits: Tsplits; Tsplits: type = int64) -> output_offsets_values: int64",
    shape=shapes.vector,
)
def find_source_offsets(maps: Array, offsets: Array, splits: Array) -> Array:
    """There is a map for each row that is not empty."""
    rows = list(filter(None, rows_of(offsets.ravel().tolist(), splits)))
    require(len(rows) == maps.size, f"there are {maps.size} maps for {len(rows)} rows of offsets")
    require(all(isinstance(item, OffsetsMap) for item in maps.flat), "expected maps of offsets")
    found = (map(item.source_of, row) for item, row in zip(maps.flat, rows, strict=True))
    return flattened(found, dtypes.INT64)
