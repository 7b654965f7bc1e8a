"""TensorFlow's data types, as NumPy dtypes.

Strings are object arrays of `bytes`. Resources and variants have marker dtypes that no array
carries: a resource travels as the bare object, a variant as an object array.
"""

from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from tensorlet.core.errors import UnimplementedError

Array: TypeAlias = npt.NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int | None, ...] | None
"""None stands for an unknown dimension, or for an unknown rank."""

BOOL: DType = np.dtype(np.bool_)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
STRING: DType = np.dtype(object)
RESOURCE: DType = np.dtype([("resource", object)])
VARIANT: DType = np.dtype([("variant", object)])

_NAMES = {
    1: "float32", 2: "float64", 3: "int32", 4: "uint8", 5: "int16", 6: "int8", 7: "string",
    8: "complex64", 9: "int64", 10: "bool", 11: "qint8", 12: "quint8", 13: "qint32",
    14: "bfloat16", 15: "qint16", 16: "quint16", 17: "uint16", 18: "complex128", 19: "float16",
    20: "resource", 21: "variant", 22: "uint32", 23: "uint64", 24: "float8_e5m2",
    25: "float8_e4m3fn", 26: "float8_e4m3fnuz", 27: "float8_e4m3b11fnuz", 28: "float8_e5m2fnuz",
    29: "int4", 30: "uint4", 31: "int2", 32: "uint2", 33: "float4_e2m1fn",
}  # fmt: skip
_NUMBERS = {name: number for number, name in _NAMES.items()}
_REFERENCE_OFFSET = 100
_FROM_ML_DTYPES = {name for number, name in _NAMES.items() if number == 14 or number >= 24}

_BY_NAME = {"string": STRING, "resource": RESOURCE, "variant": VARIANT}
_NAME_OF = {dtype: name for name, dtype in _BY_NAME.items()}

SIGNED = frozenset({"int8", "int16", "int32", "int64"})
UNSIGNED = frozenset({"uint8", "uint16", "uint32", "uint64"})
INTEGERS = SIGNED | UNSIGNED
HALVES = frozenset({"float16", "bfloat16"})
FLOATS = HALVES | {"float32", "float64"}
COMPLEX = frozenset({"complex64", "complex128"})
INEXACT = FLOATS | COMPLEX
REALS = INTEGERS | FLOATS
NUMBERS = REALS | COMPLEX


def from_name(name: str) -> DType:
    """Quantised types read as the integers that store them."""
    if name not in _BY_NAME:
        if name in _FROM_ML_DTYPES:
            import ml_dtypes

            _BY_NAME[name] = np.dtype(getattr(ml_dtypes, name))
        else:
            _BY_NAME[name] = np.dtype(name.removeprefix("q"))
    return _BY_NAME[name]


def name_of(dtype: DType) -> str:
    if dtype not in _NAME_OF:
        _NAME_OF[dtype] = dtype.name
    return _NAME_OF[dtype]


def from_number(number: int) -> DType:
    """The dtype of a `DataType` value. A TF1 reference type reads as its base type."""
    name = _NAMES.get(number - _REFERENCE_OFFSET if number > _REFERENCE_OFFSET else number)
    if name is None:
        raise UnimplementedError(f"DataType {number} is not supported")
    return from_name(name)


def number_of(dtype: DType) -> int:
    if name_of(dtype) not in _NUMBERS:
        raise UnimplementedError(f"dtype {dtype} is not supported")
    return _NUMBERS[name_of(dtype)]


def as_dtype(like: Any) -> DType:
    """Reads a dtype as users write it: `str`, `bytes`, or any of NumPy's or TensorFlow's forms."""
    if type(number := getattr(like, "as_datatype_enum", like)) is int:
        return from_number(number)
    if isinstance(like, str) and like in _NUMBERS:
        return from_name(like)
    dtype: DType = np.dtype(like)
    if dtype.kind in "OSUT":
        return STRING
    if name_of(dtype) not in _NUMBERS:
        raise TypeError(f"dtype {dtype} is not supported")
    return from_name(name_of(dtype))
