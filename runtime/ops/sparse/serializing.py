"""Sparse tensors as three strings or variants each, as `tf.map_fn` passes them."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, DType
from tensorlet.core.errors import InvalidArgumentError, require
from tensorlet.core.tensor_proto import decode_tensor, encode_tensor
from tensorlet.core.varints import encode_varint
from tensorlet.ops import shapes
from tensorlet.ops.registry import op
from tensorlet.ops.sparse.sparse import Sparse
from tensorlet.protos import TensorProto

_GIVEN = "sparse_indices: int64, sparse_values: T, sparse_shape: int64; out_type: type = string"
_PARTS = "sparse_indices: int64, sparse_values: dtype, sparse_shape: int64"


def _serialized(part: Array) -> bytes:
    """TensorFlow writes even strings as one content: their lengths, and then their bytes."""
    proto = encode_tensor(part)
    if strings := list(proto.string_val):
        proto.ClearField("string_val")
        proto.tensor_content = b"".join([*(encode_varint(len(each)) for each in strings), *strings])
    return proto.SerializeToString()


def _serialized_runs(array: Array, bounds: Sequence[int]) -> list[bytes]:
    """Each run of rows. Those of one length differ only in their content, which comes last."""
    runs = list(itertools.pairwise(bounds))
    if array.dtype.hasobject or not array.size:
        return [_serialized(array[start:stop]) for start, stop in runs]
    content, width = array.tobytes(), array[:1].nbytes
    heads = {
        length: _serialized(array[:length]).removesuffix(content[: length * width])
        for length in {stop - start for start, stop in runs}
    }
    return [heads[stop - start] + content[start * width : stop * width] for start, stop in runs]


def _packed(parts: Sparse, bounds: Sequence[int], dtype: DType) -> Array:
    """A row for each run of entries."""
    require(dtype in (dtypes.STRING, dtypes.VARIANT), "out_type must be string or variant")
    packed = np.empty((len(bounds) - 1, 3), object)
    if dtype == dtypes.STRING:
        packed[:, 0] = np.array(_serialized_runs(parts.indices, bounds), object)
        packed[:, 1] = np.array(_serialized_runs(parts.values, bounds), object)
        packed[:, 2].fill(_serialized(parts.shape))
        return packed
    for row, (start, stop) in zip(packed, itertools.pairwise(bounds), strict=True):
        row[0], row[1] = parts.indices[start:stop].copy(), parts.values[start:stop].copy()
        row[2] = parts.shape.copy()
    return packed


@op(f"SerializeSparse({_GIVEN}) -> serialized_sparse: out_type", shape=lambda *_: (3,))
def serialize(*parts: Array, out_type: DType) -> Array:
    return _packed(Sparse.checked(*parts), [0, parts[1].size], out_type).ravel()


@op(f"SerializeManySparse({_GIVEN}) -> serialized_sparse: out_type", shape=lambda *_: (None, 3))
def serialize_rows(*parts: Array, out_type: DType) -> Array:
    whole = Sparse.checked(*parts)
    require(whole.shape.size > 1, "the sparse tensor must have at least 2 axes")
    whole.require_canonical()
    bounds = whole.indices[:, 0].searchsorted(np.arange(whole.shape[0] + 1)).tolist()
    return _packed(Sparse(whole.indices[:, 1:], whole.values, whole.shape[1:]), bounds, out_type)


def _unpacked(part: Any) -> Array:
    if isinstance(part, np.ndarray):
        return part
    try:
        return decode_tensor(TensorProto.FromString(part))
    except DecodeError:
        raise InvalidArgumentError("a part of a sparse tensor is not a serialized tensor") from None


_deserializing_op = partial(op, shape=lambda _: shapes.sparse(None))


@_deserializing_op(f"DeserializeManySparse(serialized_sparse: string) -> {_PARTS}")
@_deserializing_op(
    f"DeserializeSparse(serialized_sparse: Tserialized; Tserialized: type = string) -> {_PARTS}"
)
def deserialize(packed: Array, *, dtype: DType) -> Sparse:
    """The leading axes become those of the result, and each other is as long as its longest."""
    require(packed.shape[-1:] == (3,) and packed.size, f"{packed.shape} is not rows of 3 parts")
    tensors = [Sparse.checked(*map(_unpacked, row)) for row in packed.reshape(-1, 3)]
    expected = dtypes.INT64, dtype, dtypes.INT64
    require(
        all(tuple(part.dtype for part in tensor) == expected for tensor in tensors),
        f"the sparse tensors must hold {dtypes.name_of(dtype)}",
    )
    require(
        len({tensor.shape.size for tensor in tensors}) == 1, "the sparse tensors differ in rank"
    )
    indices, values, sizes = zip(*tensors, strict=True)
    batch = packed.shape[:-1]
    places = np.array(list(np.ndindex(batch)), np.int64).repeat(list(map(len, values)), 0)
    shape = np.array([*batch, *np.max(sizes, 0)], np.int64)
    return Sparse(np.hstack([places, np.concatenate(indices)]), np.concatenate(values), shape)
