"""Strings that hold other data: numbers, CSV, raw tensors, base 64 and compressed bytes."""

import re
import zlib
from collections.abc import Sequence
from functools import partial

import numpy as np
from google.protobuf.message import DecodeError

from tensorlet._ext.kernels.text.base64 import Base64
from tensorlet._ext.kernels.text.numerals import DecodeCsv, DecodeRaw, ParseNumbers
from tensorlet._ext.numpy_context import largest_allocation
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, DType
from tensorlet.core.errors import (
    DataLossError,
    InvalidArgumentError,
    ResourceExhaustedError,
    require,
)
from tensorlet.core.tensor_proto import decode_tensor, encode_tensor
from tensorlet.ops import operands, shapes, symbols
from tensorlet.ops.registry import Static, op
from tensorlet.ops.symbols import Sizes
from tensorlet.ops.text.numerals import parse_numbers
from tensorlet.ops.text.strings import map_strings
from tensorlet.protos import TensorProto

MAX_DECOMPRESSED_BYTES = 1 << 31
_CSV_SPECIALS = re.compile(rb'["\r\n]')
_WINDOW_BITS = {"ZLIB": zlib.MAX_WBITS, "GZIP": zlib.MAX_WBITS + 16}


@op(
    "StringToNumber(string_tensor: string; out_type: type = float32) -> output: out_type",
    shape=shapes.same,
    native=lambda *, out_type: ParseNumbers(dtypes.number_of(out_type)),
)
def to_number(texts: Array, *, out_type: DType) -> Array:
    return parse_numbers(texts.ravel().tolist(), out_type).reshape(texts.shape)


op(
    "EncodeBase64(input: string; pad: bool = False) -> output: string",
    shape=shapes.same,
    native=lambda *, pad: Base64(decodes=False, pad=pad),
)
op(
    "DecodeBase64(input: string) -> output: string",
    shape=shapes.same,
    native=lambda: Base64(decodes=True),
)


@op(
    "DecodeCompressed(bytes: string; compression_type: string = '') -> output: string",
    shape=shapes.same,
)
def decompress(texts: Array, *, compression_type: str) -> Array:
    if not compression_type:
        return texts
    require(compression_type in _WINDOW_BITS, f"unknown compression type {compression_type!r}")
    room = limit = min(MAX_DECOMPRESSED_BYTES, largest_allocation())

    def inflate(text: bytes) -> bytes:
        nonlocal room
        parts = []
        while text:  # a gzip file may hold several streams
            stream = zlib.decompressobj(_WINDOW_BITS[compression_type])
            parts.append(stream.decompress(text, room + 1))
            room -= len(parts[-1])
            if room < 0:
                raise ResourceExhaustedError(f"the data inflates past {limit:,} bytes")
            text = stream.unused_data if compression_type == "GZIP" else b""
        return b"".join(parts)

    try:
        return map_strings(inflate, texts)
    except zlib.error as error:
        raise DataLossError(f"cannot decompress: {error}") from None


def _raw_shape(texts: Static, *_: Static) -> Sizes:
    return None if texts.shape is None else (*texts.shape, None)


def _from_raw(texts: Array, length: int, dtype: DType, is_little_endian: bool) -> Array:
    """Reads `length` bytes of each string, cutting it or padding it with zeros."""
    name = dtypes.name_of(dtype)
    require(name in dtypes.NUMBERS or name == "bool", f"bytes cannot be read as {name}")
    require(length % dtype.itemsize == 0, f"{length} bytes are not a whole number of {name} values")
    if length == 0:
        return np.empty((*texts.shape, 0), dtype)
    raw = texts.ravel().astype(f"S{length}").view(np.uint8)
    values = raw.astype(dtype) if name == "bool" else raw.view(dtype)
    values = values if is_little_endian else values.byteswap()
    return values.reshape(*texts.shape, length // dtype.itemsize)


def _native_raw(is_padded: bool, *, out_type: DType, little_endian: bool) -> DecodeRaw | None:
    is_plain = dtypes.name_of(out_type) in dtypes.NUMBERS and little_endian
    return DecodeRaw(dtypes.number_of(out_type), is_padded) if is_plain else None


@op(
    "DecodeRaw(bytes: string; little_endian: bool = True) -> output: out_type",
    shape=_raw_shape,
    native=partial(_native_raw, False),
)
def decode_raw(texts: Array, *, out_type: DType, little_endian: bool) -> Array:
    lengths = set(map(len, texts.flat))
    require(len(lengths) <= 1, "all strings must have the same length")
    return _from_raw(texts, max(lengths, default=0), out_type, little_endian)


def _padded_raw_shape(texts: Static, length: Static, *, out_type: DType) -> Sizes:
    count = symbols.quotient(operands.known_size(length), out_type.itemsize)
    return None if texts.shape is None else (*texts.shape, count)


@op(
    "DecodePaddedRaw(input_bytes: string, fixed_length: int32; little_endian: bool = True)"
    " -> output: out_type",
    shape=_padded_raw_shape,
    native=partial(_native_raw, True),
)
def decode_padded_raw(
    texts: Array, length: Array, *, out_type: DType, little_endian: bool
) -> Array:
    require(length.ndim == 0 and length > 0, "fixed_length must be a positive scalar")
    return _from_raw(texts, int(length), out_type, little_endian)


@op("ParseTensor(serialized: string) -> output: out_type", shape=shapes.unknown)
def parse_tensor(serialized: Array, *, out_type: DType) -> Array:
    require(serialized.ndim == 0, f"expected a scalar, got shape {serialized.shape}")
    try:
        tensor = decode_tensor(TensorProto.FromString(serialized.item()))
    except DecodeError:
        raise InvalidArgumentError("the string is not a serialized TensorProto") from None
    require(
        tensor.dtype == out_type,
        f"expected a tensor of {dtypes.name_of(out_type)}, got {dtypes.name_of(tensor.dtype)}",
    )
    return tensor


@op(
    "SerializeTensor(tensor: T) -> serialized: string",
    shape=shapes.scalar,
    types=dtypes.NUMBERS | {"bool", "string"},
)
def serialize_tensor(tensor: Array) -> bytes:
    return encode_tensor(tensor).SerializeToString()


def _csv_field(delimiter: bytes, has_quotes: bool) -> re.Pattern[bytes]:
    """Matches a field and the delimiter after it. The groups are a quoted and a plain field."""
    quoted = rb'"((?:[^"]|"")*+)"' if has_quotes else rb"(?!)()"
    plain = rb"([^%b\r\n]*+)" % (re.escape(delimiter) + (b'"' if has_quotes else b""))
    return re.compile(rb"[\r\n]*+(?!\Z)(?:%b|%b)(?:%b|\Z)" % (quoted, plain, re.escape(delimiter)))


def _split_record(record: bytes, field: re.Pattern[bytes], delimiter: bytes) -> list[bytes]:
    fields = []
    position = 0
    while match := field.match(record, position):
        fields.append(match[2] if match[1] is None else match[1].replace(b'""', b'"'))
        position = match.end()
    if record[position:].strip(b"\r\n"):
        raise InvalidArgumentError(
            f"field {len(fields)} has a stray quote or line break: {record!r}"
        )
    return [*fields, b""] if record.endswith(delimiter) else fields


def _csv_column(fields: Array, default: Array, na_value: bytes, index: int) -> Array:
    require(default.ndim <= 1 and default.size <= 1, f"field {index} may have only one default")
    is_given = fields.astype(np.bool_) & (fields != np.array(na_value, dtypes.STRING))
    column = np.empty(len(fields), default.dtype)
    if not is_given.all():
        require(
            default.size, f"field {index} is required but missing in record {is_given.argmin()}"
        )
        column[~is_given] = default.reshape(1)
    given = fields[is_given]
    is_text = default.dtype == dtypes.STRING
    column[is_given] = given if is_text else parse_numbers(given.tolist(), default.dtype)
    return column


def _native_csv(
    *,
    OUT_TYPE: Sequence[DType],
    field_delim: bytes,
    use_quote_delim: bool,
    na_value: bytes,
    select_cols: Sequence[int],
) -> DecodeCsv | None:
    if select_cols or len(field_delim) != 1 or _CSV_SPECIALS.match(field_delim):
        return None
    return DecodeCsv(len(OUT_TYPE), field_delim, use_quote_delim, na_value)


@op(
    "DecodeCSV(records: string, record_defaults: *OUT_TYPE; field_delim: bytes = ',', "
    "use_quote_delim: bool = True, na_value: bytes = '', select_cols: list(int) = [])"
    " -> output: *OUT_TYPE",
    shape=lambda records, defaults: [records.shape] * len(defaults),
    native=_native_csv,
)
def decode_csv(
    records: Array,
    defaults: Sequence[Array],
    *,
    field_delim: bytes,
    use_quote_delim: bool,
    na_value: bytes,
    select_cols: Sequence[int],
) -> list[Array]:
    require(len(field_delim) == 1, "field_delim must be one character")
    require(
        list(select_cols) == sorted({abs(column) for column in select_cols}),
        "select_cols must be column numbers in increasing order",
    )
    field = _csv_field(field_delim, use_quote_delim)
    cells: list[bytes] = []
    for row, record in enumerate(records.flat):
        is_plain = record and not _CSV_SPECIALS.search(record)
        fields = (
            record.split(field_delim) if is_plain else _split_record(record, field, field_delim)
        )
        if select_cols:
            fields = [fields[column] for column in select_cols if column < len(fields)]
        if len(fields) != len(defaults):
            raise InvalidArgumentError(
                f"expected {len(defaults)} fields, but record {row} has {len(fields)}"
            )
        cells += fields
    table = np.array(cells, dtype=object).reshape(records.size, len(defaults))
    return [
        _csv_column(table[:, index], default, na_value, index).reshape(records.shape)
        for index, default in enumerate(defaults)
    ]
