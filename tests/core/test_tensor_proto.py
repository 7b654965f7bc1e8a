"""Constants decode as TensorFlow's kernels decode them, and users' values convert losslessly."""

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from oracle import assert_same, random_array

from tensorlet.core import dtypes, errors
from tensorlet.core.conversion import to_array
from tensorlet.core.tensor_proto import decode_shape, decode_tensor, encode_shape, encode_tensor
from tensorlet.protos import TensorProto


def parsed_by_tensorflow(proto):
    return tf.io.parse_tensor(proto.SerializeToString(), tf.as_dtype(proto.dtype))


@pytest.mark.parametrize("shape", [(), (1,), (0, 2), (2, 3)])
@pytest.mark.parametrize("dtype", sorted(dtypes.NUMBERS | {"bool", "string"}))
def test_both_directions(dtype, shape):
    array = random_array(np.random.default_rng(0), shape, dtype)
    from_python = tf.make_tensor_proto(array, dtype).SerializeToString()
    from_kernel = tf.io.serialize_tensor(tf.constant(array, dtype)).numpy()
    for data in (from_python, from_kernel):
        assert_same(decode_tensor(TensorProto.FromString(data)), array, 0)
    assert_same(array, parsed_by_tensorflow(encode_tensor(array)), 0)


def proto_of(text, *shape):
    return text_format.Merge(text, TensorProto(tensor_shape=encode_shape(shape)))


@pytest.mark.parametrize(
    "text",
    [
        "dtype: DT_FLOAT",
        "dtype: DT_STRING",
        "dtype: DT_FLOAT float_val: [1.5]",
        "dtype: DT_INT8 int_val: [1, -2]",
        "dtype: DT_UINT8 int_val: [1, 2, 3, 4, 5, 300]",
        "dtype: DT_UINT64 uint64_val: [18446744073709551615]",
        "dtype: DT_BOOL bool_val: [false, true]",
        "dtype: DT_HALF half_val: [15360, 49152]",
        "dtype: DT_COMPLEX64 scomplex_val: [1, 2, 3, 4]",
        "dtype: DT_STRING string_val: ['a', 'b\\000']",
        "dtype: DT_STRING tensor_content: '\\001\\000\\002\\000abc'",
    ],
)
def test_the_last_value_repeats(text):
    decoded = decode_tensor(proto := proto_of(text, 2, 2))
    assert_same(decoded, parsed_by_tensorflow(proto), 0)
    assert not decoded.flags.writeable


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("dtype: DT_FLOAT tensor_content: 'abcde'", (1,)),
        ("dtype: DT_FLOAT", (None,)),
        ("dtype: DT_FLOAT", (1 << 40, 0, 1 << 40)),
        ("dtype: DT_FLOAT", (1,) * 300),
        ("dtype: DT_STRING tensor_content: '\\005a'", (1,)),
        ("dtype: DT_STRING tensor_content: '\\377'", (1,)),
    ],
)
def test_malformed_constants(text, shape):
    with pytest.raises(errors.InvalidArgumentError):
        decode_tensor(proto_of(text, *shape))


@pytest.mark.parametrize("shape", [None, (), (None, 0, 3)])
def test_shapes(shape):
    assert decode_shape(encode_shape(shape)) == shape


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1, None),
        (1 << 40, None),
        ([1, 2.5], None),
        (True, None),
        (3, "float16"),
        ([], "int64"),
        (["é", b"a\0"], None),
        ([[]], "string"),
        ([np.float64(1)], None),
        (2.0, "complex64"),
    ],
)
def test_python_values_convert_as_in_tensorflow(value, dtype):
    assert_same(to_array(value, dtype and dtypes.as_dtype(dtype)), tf.constant(value, dtype), 0)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1.5, "int32"),
        (300, "uint8"),
        (np.int32(1), "float32"),
        ("1", "int32"),
        (1, "string"),
        (["a", 1], None),
        ([[1], [2, 3]], None),
        (None, "float32"),
        (1, "bool"),
        (1j, "float32"),
    ],
)
def test_values_that_would_change(value, dtype):
    with pytest.raises(TypeError):
        to_array(value, dtype and dtypes.as_dtype(dtype))
