"""Turns what users pass into arrays."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, DType

_PYTHON_WIDENING = ("bool", "integer", "float", "complex")
_NUMBERS = {bool, int, float}
_MOST_AXES = 64


def to_array(value: Any, dtype: DType | None = None) -> Array:
    """Converts without changing a value's meaning, or raises TypeError.

    Python values take any dtype that holds them, and default to int32 and float32. Arrays
    keep their dtype, or convert within their kind: float64 to float32, integers that fit.
    """
    from_numpy = hasattr(value, "__array__")
    try:
        array = as_numpy(value)
    except ValueError as error:
        raise TypeError(f"cannot convert to an array: {error}") from None
    if array.dtype.kind in "OSUT":
        if dtype is not None and dtype != dtypes.STRING:
            raise TypeError(f"expected {dtypes.name_of(dtype)}, got {_describe(value)}")
        return _encode(np.asarray(value, dtype=object))
    source = dtypes.as_dtype(array.dtype)
    if dtype is None:
        dtype = source if from_numpy else _default_dtype(value, array)
    if source != dtype and (from_numpy or array.size):
        _check_conversion(array, dtype, from_numpy)
    with np.errstate(over="ignore"):
        return array.astype(dtype, copy=False)


def as_numpy(value: Any) -> Array:
    """As `np.asarray`, but lists of strings give objects. NumPy would pad each to the longest."""
    is_text = isinstance(value, list | tuple) and _holds_text(value)
    return np.asarray(value, object if is_text else None)


def _holds_text(items: Sequence[Any]) -> bool:
    for _ in range(_MOST_AXES):
        kinds = set(map(type, items))
        if kinds <= _NUMBERS:
            break
        if any(issubclass(kind, str | bytes) for kind in kinds):
            return True
        rows = (
            items if kinds == {list} else [each for each in items if isinstance(each, list | tuple)]
        )
        items = list(itertools.chain.from_iterable(rows))
    return False


def _kind(dtype: DType) -> str:
    name = dtypes.name_of(dtype)
    return next((kind for kind in ("float", "complex") if kind in name), None) or (
        "integer" if "int" in name else name
    )


def _fits(array: Array, dtype: DType) -> bool:
    limits = np.iinfo(dtype)
    return not array.size or (limits.min <= int(array.min()) and int(array.max()) <= limits.max)


def _default_dtype(value: Any, array: Array) -> DType:
    while isinstance(value, list | tuple) and value:
        value = value[0]
    if isinstance(value, np.ndarray | np.generic):
        return array.dtype
    if array.dtype == dtypes.FLOAT64:
        return dtypes.FLOAT32
    if array.dtype == dtypes.INT64 and _fits(array, dtypes.INT32):
        return dtypes.INT32
    return array.dtype


def _check_conversion(array: Array, dtype: DType, from_numpy: bool) -> None:
    source, target = _kind(array.dtype), _kind(dtype)
    widens = not from_numpy and target in _PYTHON_WIDENING[_PYTHON_WIDENING.index(source) :]
    if source != target and (not widens or source == "bool"):
        raise TypeError(f"expected {dtypes.name_of(dtype)}, got {array.dtype}")
    if dtype.kind in "iu" and not _fits(array, dtype):
        raise TypeError(f"values from {array.min()} to {array.max()} do not fit {dtype}")


def as_bytes(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else text


def _encode(strings: Array) -> Array:
    items = strings.ravel().tolist()
    if all(type(item) is bytes for item in items):
        return strings
    encoded = np.empty(len(items), dtype=object)
    for index, item in enumerate(items):
        if isinstance(item, np.ndarray) and not item.ndim:
            item = item.item()
        if isinstance(item, list | tuple):
            raise TypeError("cannot convert to an array: its lists differ in length or depth")
        if not isinstance(item, str | bytes):
            raise TypeError(f"expected numbers or strings, got {_describe(item)}")
        encoded[index] = item.encode() if isinstance(item, str) else bytes(item)
    return encoded.reshape(strings.shape)


def _describe(value: Any) -> str:
    return f"an array of {value.dtype}" if isinstance(value, np.ndarray) else type(value).__name__
