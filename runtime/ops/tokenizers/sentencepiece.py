"""SentencePiece: its usual ops run on the library itself, and its "fast" ones natively."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from tensorlet._ext.kernel import Kernel
from tensorlet._ext.kernels.tokenizers import fast_sentencepiece
from tensorlet.core import dtypes
from tensorlet.core.conversion import as_bytes
from tensorlet.core.dtypes import Array, DType
from tensorlet.core.errors import InvalidArgumentError, OutOfRangeError, require
from tensorlet.core.extras import require_extra
from tensorlet.core.pickling import portable
from tensorlet.ops import shapes
from tensorlet.ops.operands import single
from tensorlet.ops.registry import Effect, Scope, Static, op
from tensorlet.ops.symbols import Sizes
from tensorlet.ops.text.strings import map_strings
from tensorlet.ops.tokenizers.rows import (
    PIECES,
    flattened,
    joined_shape,
    rows_of,
    splits_of,
    splits_shape,
)
from tensorlet.ops.tokenizers.sentencepiece_checks import check_model

_FRAMING = "add_bos: bool, add_eos: bool, reverse: bool"
_TEXTS = f"input: string, nbest_size: int32, alpha: float32, {_FRAMING}; out_type: type = int32"
_TOKENIZING = f"sp_handle: resource, {_TEXTS}, Tsplits: type = int64, return_nbest: bool = False"
_TOKENS = "output_values: out_type, output_splits: Tsplits"
_MESSAGES = "serialized_proto"  # the only form of results whose offsets count bytes
_BYTES_FOR_A_THREAD = 4096  # the library starts its threads anew for each batch


@contextlib.contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except IndexError as error:
        raise OutOfRangeError(f"SentencePiece: {error}") from None
    except (RuntimeError, OSError, DecodeError) as error:
        raise InvalidArgumentError(f"SentencePiece: {error}") from None


@portable
class SentencePieceModel:
    """What a handle is."""

    def __init__(self, serialized: bytes) -> None:
        require(serialized, "the SentencePiece model is empty")
        library = require_extra("sentencepiece")
        self.serialized = serialized
        with _reporting():
            check_model(serialized)
            self.processor = library.SentencePieceProcessor(model_proto=serialized)

    def __reduce__(self) -> tuple[Any, ...]:
        return SentencePieceModel, (self.serialized,)


def _processor(handle: object) -> Any:
    if not isinstance(handle, SentencePieceModel):
        raise InvalidArgumentError(f"expected a SentencePiece model, got {type(handle).__name__}")
    return handle.processor


@op(
    "SentencepieceOp(; model: bytes = '', container: string = '', shared_name: string = '', "
    "use_node_name_sharing: bool = False) -> handle: resource",
    shape=shapes.scalar,
    needs=["sentencepiece"],
)
def load(*, model: bytes, scope: Scope) -> SentencePieceModel:
    """A model never changes, so its contents say all that a name would."""
    return scope.resource(("sentencepiece", model), lambda: SentencePieceModel(model))


class _Piece(NamedTuple):
    """As the library's message for one."""

    id: int
    piece: str
    begin: int
    end: int


class _Framing(NamedTuple):
    """What is done to each row of pieces. The library would reverse before it adds, not after."""

    first: list[int]
    last: list[int]
    step: int

    @classmethod
    def read(cls, processor: Any, add_bos: Array, add_eos: Array, reverse: Array) -> "_Framing":
        first = [processor.bos_id()] if single(add_bos, "add_bos") else []
        last = [processor.eos_id()] if single(add_eos, "add_eos") else []
        require(-1 not in first + last, "the model has no piece for a sentence's beginning or end")
        return cls(first, last, -1 if single(reverse, "reverse") else 1)


def _parse(kind: str, message: bytes) -> Any:
    messages = require_extra("sentencepiece.sentencepiece_pb2")
    return getattr(messages, kind).FromString(message)


def _encode(
    processor: Any,
    texts: Array,
    sizes: Array,
    alphas: Array,
    form: Any,
    gives_best: bool,
    threads: int,
) -> list[Any]:
    """A result in one of the library's forms for each text, or for each of its best splittings."""
    lines = texts.ravel().tolist()
    if gives_best:
        require(sizes.ndim == 0 and sizes >= 1, "return_nbest needs one nbest_size of at least 1")
        found = processor.nbest_encode(lines, nbest_size=int(sizes), out_type=form)
        if form == _MESSAGES:
            found = [_parse("NBestSentencePieceText", best).nbests for best in found]
        return [row for best in found for row in best]
    if {0, 1}.issuperset(sizes.ravel().tolist()):
        threads = min(threads, sum(map(len, lines)) // _BYTES_FOR_A_THREAD)
        if threads > 1:
            return list(processor.encode(lines, out_type=form, num_threads=threads))
        return [processor.encode(line, out_type=form) for line in lines]
    settings = (np.broadcast_to(values, len(lines)).tolist() for values in (sizes, alphas))
    return [
        processor.encode(
            line, out_type=form, enable_sampling=size not in (0, 1), nbest_size=size, alpha=alpha
        )
        for line, size, alpha in zip(lines, *settings, strict=True)
    ]


def _gives_ids(out_type: DType) -> bool:
    require(out_type in (dtypes.INT32, dtypes.STRING), "out_type must be int32 or string")
    return out_type == dtypes.INT32


def _names(processor: Any, ids: list[int]) -> list[bytes]:
    return [processor.id_to_piece(id).encode() for id in ids]


def _token_shapes(_: Static, texts: Static, *_options: Static, return_nbest: bool) -> list[Sizes]:
    return [PIECES, (None,) if return_nbest else splits_shape(texts)]


@op(
    f"SentencepieceTokenizeOp({_TOKENIZING}) -> {_TOKENS}", shape=_token_shapes, effect=Effect.READS
)
def tokenize(
    handle: object,
    texts: Array,
    sizes: Array,
    alphas: Array,
    *framing: Array,
    out_type: DType,
    return_nbest: bool,
    scope: Scope,
) -> tuple[Array, Array]:
    processor, form = _processor(handle), int if _gives_ids(out_type) else str
    first, last, step = _Framing.read(processor, *framing)
    ends = (first, last) if form is int else (_names(processor, first), _names(processor, last))
    with _reporting():
        rows = _encode(processor, texts, sizes, alphas, form, return_nbest, scope.limits.threads)
    rows = [(ends[0] + row + ends[1])[::step] for row in rows]
    values = flattened(rows, out_type)
    return values if form is int else map_strings(as_bytes, values), splits_of(rows)


def _offset_shapes(*inputs: Static, return_nbest: bool) -> Sequence[Sizes]:
    return [*_token_shapes(*inputs, return_nbest=return_nbest), PIECES, PIECES]


@op(
    f"SentencepieceTokenizeWithOffsetsOp({_TOKENIZING})"
    f" -> {_TOKENS}, output_offset_starts: int64, output_offset_limits: int64",
    shape=_offset_shapes,
    effect=Effect.READS,
)
def tokenize_with_offsets(
    handle: object,
    texts: Array,
    sizes: Array,
    alphas: Array,
    *framing: Array,
    out_type: DType,
    return_nbest: bool,
    scope: Scope,
) -> tuple[Array, ...]:
    processor, gives_ids = _processor(handle), _gives_ids(out_type)
    first, last, step = _Framing.read(processor, *framing)
    before, after = (
        [_Piece(id, processor.id_to_piece(id), 0, 0) for id in ids] for ids in (first, last)
    )
    with _reporting():
        found = _encode(
            processor, texts, sizes, alphas, _MESSAGES, return_nbest, scope.limits.threads
        )
    if not return_nbest:
        found = [_parse("SentencePieceText", message) for message in found]
    rows = [[*before, *text.pieces, *after][::step] for text in found]
    pieces = [piece for row in rows for piece in row]
    values = [piece.id if gives_ids else as_bytes(piece.piece) for piece in pieces]
    offsets = np.array([(piece.begin, piece.end) for piece in pieces], np.int64).reshape(-1, 2)
    return np.array(values, out_type), splits_of(rows), *offsets.T


@op(
    f"SentencepieceDetokenizeOp(sp_handle: resource, input_values: T, input_splits: Tsplits, "
    f"{_FRAMING}; T: type = int32, Tsplits: type = int64) -> output: string",
    shape=lambda _handle, _values, splits, *_: joined_shape(splits),
    types=frozenset({"int32", "string"}),
)
def detokenize(handle: object, values: Array, splits: Array, *framing: Array) -> Array:
    processor = _processor(handle)
    step = _Framing.read(processor, *framing).step
    with _reporting():
        tokens = map_strings(bytes.decode, values) if values.dtype == dtypes.STRING else values
        rows = rows_of(tokens.ravel().tolist(), splits)
        lines = [processor.decode(row[::step], out_type=bytes) if row else b"" for row in rows]
    return np.array(list(map(as_bytes, lines)), object)


_vocabulary_op = partial(op, shape=lambda _, values: values.shape)


@op("SentencepieceVocabSizeOp(sp_handle: resource) -> vocab_size: int32", shape=shapes.scalar)
def vocabulary_size(handle: object) -> int:
    return int(_processor(handle).piece_size())


@_vocabulary_op("SentencepieceIdToStringOp(sp_handle: resource, input: int32) -> values: string")
def id_to_string(handle: object, ids: Array) -> Array:
    with _reporting():
        return np.array(_names(_processor(handle), ids.ravel().tolist()), object).reshape(ids.shape)


@_vocabulary_op("SentencepieceStringToIdOp(sp_handle: resource, input: string) -> values: int32")
def string_to_id(handle: object, pieces: Array) -> Array:
    processor = _processor(handle)

    def id_of(piece: bytes) -> int:
        try:
            return int(processor.piece_to_id(piece.decode()))
        except UnicodeDecodeError:
            return int(processor.unk_id())

    return map_strings(id_of, pieces)


def _fast_kernel(*, out_type: DType, Tsplits: DType) -> Kernel:
    require(out_type == dtypes.INT32, "out_type must be int32")
    require(Tsplits in (dtypes.INT32, dtypes.INT64), "Tsplits must be int32 or int64")
    return fast_sentencepiece.Tokenize(dtypes.number_of(Tsplits))


op(
    f"TFText>FastSentencepieceTokenize(sp_model: uint8, {_TEXTS}, Tsplits: type = int32)"
    f" -> {_TOKENS}",
    shape=lambda _model, texts, *_: (PIECES, splits_shape(texts)),
    native=_fast_kernel,
)
op(
    "TFText>FastSentencepieceDetokenize(sp_model: uint8, input_values: int32, "
    "input_splits: Tsplits; Tsplits: type = int64) -> output: string",
    shape=lambda _model, _ids, splits: joined_shape(splits),
    native=lambda: fast_sentencepiece.Detokenize(),
)
