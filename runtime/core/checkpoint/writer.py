"""Writes checkpoints."""

import copy
import os
import struct
from collections.abc import Iterable, Mapping
from typing import BinaryIO

import numpy as np

from tensorlet.core import dtypes, errors
from tensorlet.core.checkpoint.coding import checksum
from tensorlet.core.checkpoint.reader import FORMAT_VERSION, CheckpointReader
from tensorlet.core.checkpoint.slices import Slice
from tensorlet.core.checkpoint.table import write_table
from tensorlet.core.dtypes import Array, DType
from tensorlet.core.varints import encode_varint
from tensorlet.protos import BundleEntryProto, BundleHeaderProto


class CheckpointWriter:
    """Writes tensors to one shard as they are added, and builds its index."""

    def __init__(self, shard: BinaryIO) -> None:
        self._shard = shard
        self._entries: dict[bytes, BundleEntryProto] = {}

    def add(self, key: bytes, array: Array, part: Slice | None = None) -> None:
        """Adds a tensor, or one part of it."""
        errors.require(key, "a checkpoint key cannot be empty")
        if part is not None and part.shape != part.full_shape:
            listing = _describe(array.dtype, part.full_shape)
            listing.slices.append(part.to_proto())
            _enter(self._entries, key, listing)
            key = part.key(key)
        entry = _describe(array.dtype, array.shape)
        entry.offset = self._shard.tell()
        entry.crc32c = _write_tensor(self._shard, array)
        entry.size = self._shard.tell() - entry.offset
        _enter(self._entries, key, entry)

    def index(self) -> bytes:
        return _encode_index(self._entries, shard_count=1)


def merge_indices(readers: Iterable[CheckpointReader]) -> bytes:
    """The index of one checkpoint that has all the readers' shards, in order."""
    entries: dict[bytes, BundleEntryProto] = {}
    shard_count = 0
    for reader in readers:
        errors.require(
            reader.header.endianness == BundleHeaderProto.LITTLE,
            f"{reader.index_path!r} is big-endian, and cannot be merged",
        )
        for key, entry in reader.entries.items():
            moved = copy.copy(entry)
            moved.shard_id += shard_count
            _enter(entries, key, moved)
        shard_count += reader.header.num_shards
    return _encode_index(entries, shard_count)


def _describe(dtype: DType, shape: tuple[int, ...]) -> BundleEntryProto:
    entry = BundleEntryProto(shape={"dim": [{"size": size} for size in shape]})
    entry.dtype = dtypes.number_of(dtype)  # type: ignore[assignment]
    return entry


def _enter(entries: dict[bytes, BundleEntryProto], key: bytes, entry: BundleEntryProto) -> None:
    """A key may come again only to list more slices of the same tensor."""
    known = entries.setdefault(key, entry)
    if known is not entry:
        errors.require(
            known.slices
            and entry.slices
            and (known.dtype, known.shape) == (entry.dtype, entry.shape),
            f"the checkpoint key {os.fsdecode(key)!r} is given twice",
        )
        known.slices.extend(entry.slices)


def _write_tensor(shard: BinaryIO, array: Array) -> int:
    """Returns the checksum."""
    if array.dtype != dtypes.STRING:
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        shard.write(data.data)
        return checksum(data)
    strings = array.ravel().tolist()
    if not all(isinstance(string, bytes) for string in strings):
        raise errors.UnimplementedError("variant tensors cannot be saved in a checkpoint")
    lengths = [len(string) for string in strings]
    words = np.array(lengths, "<u4").tobytes()
    tail = struct.pack("<I", checksum(words)) + b"".join(strings)
    shard.write(b"".join(map(encode_varint, lengths)) + tail)
    return checksum(words, tail)


def _encode_index(entries: Mapping[bytes, BundleEntryProto], shard_count: int) -> bytes:
    header = BundleHeaderProto(num_shards=shard_count, version={"producer": FORMAT_VERSION})
    table = {key: entry.SerializeToString() for key, entry in entries.items()}
    return write_table({b"": header.SerializeToString(), **table})
