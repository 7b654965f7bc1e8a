"""Arrow's tables as rows, and outputs as its columns."""

import contextlib
import copy
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorlet.core import dtypes
from tensorlet.core.composites import RaggedTensor
from tensorlet.core.dtypes import Array, DType
from tensorlet.exchange import values
from tensorlet.exchange.serving_json import BINARY_SUFFIX
from tensorlet.scoring.rows import Rows, describe_empty
from tensorlet.scoring.scorer import Part

_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


class ArrowRows(Rows):
    """Text is parsed where numbers are wanted. `locate` places a row, by its index in the file."""

    def __init__(
        self,
        batch: pa.RecordBatch,
        start: int = 0,
        locate: Callable[[int], str] = lambda index: f"row {index + 1}",
        decimal_comma: bool = False,
    ) -> None:
        self.batch = batch
        self._start = start
        self._locate = locate
        self._decimal_comma = decimal_comma

    @property
    def names(self) -> list[str]:
        names: list[str] = self.batch.schema.names
        return names

    def __len__(self) -> int:
        return len(self.batch)

    def __getitem__(self, span: slice) -> Self:
        part = copy.copy(self)
        part.batch, part._start = self.batch[span], self._start + (span.start or 0)
        return part

    def place(self) -> str:
        return self._locate(self._start)

    def present(self, name: str, dtype: DType) -> Array:
        column = decoded(self.batch[name])
        present = column.is_valid()
        if column.type in _TEXT:
            present = pc.not_equal(_trimmed(column), "").fill_null(False)
        return np.asarray(present)

    def array(self, name: str, dtype: DType, present: Array | None = None) -> Array:
        column = self.batch[name]
        return self._array(column if present is None else column.filter(present), dtype)

    def cells(self, name: str) -> list[Any]:
        cells: list[Any] = self.batch[name].to_pylist()
        return cells

    def _array(self, column: pa.Array, dtype: DType) -> Array:
        kind = column.type
        if not len(column):
            return np.empty(0, dtype)
        if column.null_count:
            raise ValueError(describe_empty(dtype))
        if isinstance(column, pa.FixedShapeTensorArray):
            return values.as_array(column.to_numpy_ndarray(), dtype)
        if isinstance(kind, pa.DictionaryType):
            if len(column.dictionary) <= len(column):  # Each value is then converted once.
                with contextlib.suppress(*values.BAD_VALUE):  # perhaps for one that no row has
                    distinct = self._array(column.dictionary, dtype)
                    return distinct.take(np.asarray(column.indices), axis=0)
            return self._array(decoded(column), dtype)
        if isinstance(kind, _LISTS):
            lengths = np.asarray(pc.list_value_length(column))
            if (lengths != lengths[0]).any():
                raise ValueError("its lists differ in length")
            items = self._array(column.flatten(), dtype)
            return items.reshape(len(column), lengths[0], *items.shape[1:])
        if dtype == dtypes.STRING and kind in _TEXT + _BINARY:
            strings: Array = column.cast(pa.large_binary()).to_numpy(zero_copy_only=False)
            return strings
        if kind in _TEXT:
            return self._parse(column, dtype)
        if pa.types.is_decimal(kind) and dtype != dtypes.STRING:
            return self._parse(column.cast(pa.string()), dtype)
        is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_()
        if dtype == dtypes.STRING or not is_number:
            raise TypeError(f"expected {dtypes.name_of(dtype)}, got {kind}")
        numbers = column.to_numpy(zero_copy_only=False)
        return values.as_array(numbers.view(np.uint8) if kind == pa.bool_() else numbers, dtype)

    def _parse(self, column: pa.Array, dtype: DType) -> Array:
        text = _trimmed(column)
        if self._decimal_comma:  # A point would then group thousands, so it must not be parsed.
            text = pc.replace_substring(pc.replace_substring(text, ".", " "), ",", ".")
        exact = {"b": [pa.bool_()], "i": [pa.int64()], "u": [pa.uint64()]}.get(dtype.kind, [])
        # Arrow would read 0x10 as an integer, which no table means.
        if dtype.kind in "iu" and pc.any(pc.match_substring(text, "x", ignore_case=True)).as_py():
            exact = []
        for kind in [*exact, pa.float64()]:
            with contextlib.suppress(pa.ArrowInvalid):
                return values.as_array(text.cast(kind).to_numpy(zero_copy_only=False), dtype)
        if len(column) > 1:  # One of the halves has the culprit.
            middle = len(column) // 2
            return np.concatenate(
                [self._parse(half, dtype) for half in (column[:middle], column[middle:])]
            )
        cell = column[0].as_py()
        if not cell.strip():
            raise ValueError(describe_empty(dtype))
        hint = "; if its comma is a decimal point, add --decimal_comma"
        is_hinted = "," in cell and "." not in cell and not self._decimal_comma
        raise ValueError(f"expected {dtypes.name_of(dtype)}, got {cell!r:.60}{hint * is_hinted}")


def decoded(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column


def kept_column(rows: Rows, name: str) -> pa.Array:
    if isinstance(rows, ArrowRows):
        return rows.batch[name]
    with values.blame(f"column {name!r}"):
        column = pa.array(rows.cells(name))
    return column.cast(pa.string()) if column.type == pa.null() else _text_if_valid(column)


def output_columns(parts: Sequence[Part]) -> dict[str, pa.Array]:
    columns = {}
    for key in parts[0].outputs:
        results = [part.outputs[key] for part in parts]
        if all(
            isinstance(each, np.ndarray) and each.shape[1:] == results[0].shape[1:]
            for each in results
        ):
            results = [np.concatenate(results)]
        with values.blame(f"output {key!r}"):
            column = pa.concat_arrays([_column(result) for result in results])
        columns[key] = column if key.endswith(BINARY_SUFFIX) else _text_if_valid(column)
    return columns


def _column(result: Array | RaggedTensor) -> pa.Array:
    """Each dimension after the first is a level of lists."""
    if isinstance(result, RaggedTensor):
        return pa.ListArray.from_arrays(
            pa.array(result.row_splits, pa.int32()), _column(result.values)
        )
    if result.ndim > 1:
        items = result.reshape(len(result) * result.shape[1], *result.shape[2:])
        return _column(RaggedTensor(items, np.arange(len(result) + 1) * result.shape[1], False))
    if result.dtype == dtypes.STRING:
        return pa.array(result, pa.binary())
    if result.dtype.kind == "c":
        raise TypeError("a table cannot hold complex numbers")
    is_narrow = result.dtype.kind not in "biu" and result.itemsize < 4
    return pa.array(result.astype(np.float32) if is_narrow else result)


def _text_if_valid(column: pa.Array) -> pa.Array:
    try:
        return column.cast(_with_text(column.type))
    except pa.ArrowInvalid:
        return column


def _with_text(kind: pa.DataType) -> pa.DataType:
    if isinstance(kind, pa.ListType):
        return pa.list_(_with_text(kind.value_type))
    return pa.string() if kind == pa.binary() else kind


def _trimmed(column: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(column.cast(pa.large_string()))
