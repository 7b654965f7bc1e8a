"""V1 checkpoints, in which each file is one table that holds the values themselves."""

import os
from collections.abc import Iterable, Mapping

import numpy as np

from tensorlet.core import dtypes, errors
from tensorlet.core.checkpoint.reader import FORMAT_VERSION, reporting_damage
from tensorlet.core.checkpoint.slices import Slice, assemble
from tensorlet.core.checkpoint.table import read_table, write_table
from tensorlet.core.dtypes import Array
from tensorlet.core.tensor_proto import decode_tensor, encode_shape
from tensorlet.protos import SavedSliceMeta, SavedTensorSlices

_VALUE_FIELDS = {
    "float16": "half_val", "float32": "float_val", "float64": "double_val", "bool": "bool_val",
    "complex64": "scomplex_val", "complex128": "dcomplex_val", "string": "string_val",
    "int8": "int_val", "int16": "int_val", "int32": "int_val", "int64": "int64_val",
    "uint8": "int_val", "uint16": "int_val",
}  # fmt: skip


class LegacyReader:
    """Reads the tensors of a checkpoint, given the contents of its files by path."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._name = ", ".join(files)
        self._records: dict[bytes, bytes] = {}
        self._tensors: dict[bytes, SavedSliceMeta] = {}
        for path, contents in files.items():
            with reporting_damage(path):
                self._records |= read_table(contents)
                for tensor in SavedTensorSlices.FromString(self._records.pop(b"", b"")).meta.tensor:
                    known = self._tensors.setdefault(tensor.name.encode(), tensor)
                    if known is not tensor:
                        known.slice.extend(tensor.slice)

    def read(self, key: bytes, part: Slice | None) -> Array:
        if key not in self._tensors:
            raise errors.NotFoundError(f"{self._name!r} has no tensor {os.fsdecode(key)!r}")
        tensor = self._tensors[key]
        shape = tuple(dim.size for dim in tensor.shape.dim)
        part = part or Slice.whole(shape)
        part.require_shape(shape, key, self._name)

        def read_piece(piece: Slice) -> Array:
            values = SavedTensorSlices.FromString(self._records.get(piece.key(key), b"")).data.data
            if not values.ByteSize():
                raise ValueError("a slice is missing")
            values.dtype = tensor.type
            values.tensor_shape.CopyFrom(encode_shape(piece.shape))
            return decode_tensor(values)

        with reporting_damage(self._name):
            stored = [Slice.from_proto(shape, proto) for proto in tensor.slice]
            return assemble(part, dtypes.from_number(tensor.type), stored, read_piece)


def encode_legacy(tensors: Iterable[tuple[bytes, Array, Slice | None]]) -> bytes:
    """The file that holds these tensors or parts of tensors."""
    header = SavedTensorSlices(meta={"versions": {"producer": FORMAT_VERSION}})
    listed: dict[bytes, SavedSliceMeta] = {}
    table = {}
    for key, array, given_part in tensors:
        part = given_part or Slice.whole(array.shape)
        if key not in listed:
            listed[key] = header.meta.tensor.add(
                name=key, shape=encode_shape(part.full_shape), type=dtypes.number_of(array.dtype)
            )
        listed[key].slice.append(part.to_proto())
        record = {"name": key, "slice": part.to_proto(), "data": _listed_values(array)}
        table[part.key(key)] = SavedTensorSlices(data=record).SerializeToString()
    return write_table({b"": header.SerializeToString(), **table})


def _listed_values(array: Array) -> dict[str, object]:
    name = dtypes.name_of(array.dtype)
    if name not in _VALUE_FIELDS:
        raise errors.UnimplementedError(f"a V1 checkpoint cannot hold {name}")
    values = array.ravel()
    if name in dtypes.COMPLEX:
        values = values.view(values.real.dtype)
    elif name == "float16":
        values = values.view(np.uint16)
    return {_VALUE_FIELDS[name]: values.tolist()}
