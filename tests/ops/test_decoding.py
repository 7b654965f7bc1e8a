import gzip
import zlib

import numpy as np
import pytest
import tensorflow as tf
import texts
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import assert_same, check_op, random_array, seeds, shapes

from tensorlet.core import dtypes, errors
from tensorlet.engine.eager import call_op

RAW_TYPES = ["uint8", "int16", "int32", "int64", "float32", "float64"]
NUMERALS = ["0", "12", "3000000000", "999999999999999", "-", "+", ".", "e", " ", "_", "inf", "0x"]


@settings(max_examples=200)
@given(texts.strings_of(NUMERALS, 4), st.sampled_from(["float32", "float64", "int32", "int64"]))
def test_to_number(text, dtype):
    check_op("StringToNumber", 0, string_tensor=texts.array([b"1", text]), out_type=np.dtype(dtype))


@given(st.lists(st.decimals(-1e5, 1e5, places=7), max_size=20), st.sampled_from(["f4", "f8"]))
def test_decimals_round_as_in_tensorflow(numbers, dtype):
    strings = texts.array([f"{number:f}".encode() for number in numbers])
    check_op("StringToNumber", 0, string_tensor=strings, out_type=np.dtype(dtype))


@given(texts.tensors(), st.booleans(), texts.strings_of([*"YQa-_+=\n", "=="], 5))
def test_base64(strings, pad, doubtful):
    check_op("DecodeBase64", input=check_op("EncodeBase64", input=strings, pad=pad))
    check_op("DecodeBase64", input=doubtful)


@pytest.mark.parametrize(
    ("kind", "compress"), [("", bytes), ("ZLIB", zlib.compress), ("GZIP", gzip.compress)]
)
def test_decompress(kind, compress):
    strings = texts.array([compress(b""), compress(b"abc" * 1000), compress(b"x") + compress(b"y")])
    check_op("DecodeCompressed", bytes=strings[: 2 if kind == "ZLIB" else 3], compression_type=kind)


def test_damaged_compressed_data():
    with pytest.raises(errors.DataLossError):
        call_op("DecodeCompressed", {"bytes": b"not compressed", "compression_type": "ZLIB"})


@given(st.data(), st.sampled_from([8, 16, 0, 3]), st.sampled_from(RAW_TYPES), st.booleans())
def test_raw(data, length, dtype, is_little):
    attrs = {"out_type": np.dtype(dtype), "little_endian": is_little}
    equal = data.draw(texts.tensors(st.binary(min_size=length, max_size=length)))
    check_op("DecodeRaw", 0, bytes=equal, **attrs)
    check_op("DecodeRaw", 0, bytes=data.draw(texts.vectors()), **attrs)
    check_op(
        "DecodePaddedRaw", 0, input_bytes=data.draw(texts.tensors()), fixed_length=length, **attrs
    )


@given(
    seeds,
    shapes(),
    st.sampled_from([*RAW_TYPES, "float16", "bool", "string", "complex64", "bfloat16"]),
)
def test_serialized_tensors(seed, shape, dtype):
    x = random_array(np.random.default_rng(seed), shape, dtype)
    serialized = check_op("SerializeTensor", tensor=x)
    assert_same(check_op("ParseTensor", serialized=serialized, out_type=x.dtype), tf.constant(x))
    check_op("ParseTensor", serialized=serialized, out_type=np.dtype("uint16"))
    check_op("ParseTensor", serialized=b"\xff", out_type=dtypes.FLOAT32)


@settings(max_examples=200)
@given(
    st.lists(texts.strings_of(["1", "a", '"', '""', '"1,"', "\n", "NA", " "], 2), max_size=3),
    st.booleans(),
)
def test_csv_fields(fields, has_quotes):
    check_op(
        "DecodeCSV",
        records=texts.array([b",".join(fields)]),
        record_defaults=[texts.array([b"default"])] * max(len(fields), 1),
        use_quote_delim=has_quotes,
        na_value="NA",
    )


@settings(max_examples=100)
@given(
    texts.strings_of(["1", "-2.5", "1e-3", "0.12345678901234567", ",", ",", '"', '"7"', "\r"], 5)
)
def test_csv_numbers(record):
    defaults = [np.float64([4]), np.float32([5])]
    check_op("DecodeCSV", 0, records=texts.array([b"1,2", record]), record_defaults=defaults)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=20))
def test_long_numbers_are_read_exactly(numbers):
    strings = texts.array([repr(number).encode() for number in numbers])
    check_op("StringToNumber", 0, string_tensor=strings, out_type=dtypes.FLOAT64)


@pytest.mark.parametrize("record", [b"1;2.5;x;7", b';;"a;b";', b"1;x;x;1", b"1;2"])
@pytest.mark.parametrize("required", [False, True])
def test_csv_columns(record, required):
    defaults = [
        np.int32([] if required else [4]),
        np.float32(0.5),
        texts.array([b""]),
        np.int64([9]),
    ]
    records = texts.array([[record], [b"0;1e3;;-1"]])
    check_op("DecodeCSV", records=records, record_defaults=defaults, field_delim=";")
    check_op(
        "DecodeCSV",
        records=records,
        record_defaults=defaults[::2],
        field_delim=";",
        select_cols=[0, 2],
    )
