"""The sorted table of keys and values that indexes a checkpoint, in LevelDB's format.

Data blocks are followed by an empty block of metadata, a block that lists the data blocks, and a
footer that locates those two.
"""

import os
import struct
from collections.abc import Iterator, Mapping, Sequence

from tensorlet.core.checkpoint.coding import checksum, decompress_snappy
from tensorlet.core.varints import Cursor, encode_varint

_MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_FOOTER_SIZE = 48
_TRAILER_SIZE = 5
_PLAIN, _SNAPPY = b"\0", b"\1"
_RESTART_INTERVAL = 16
_BLOCK_ENTRIES = 1024
# Keys share prefixes, so a crafted block could expand quadratically.
_MAX_KEY_EXPANSION = 256


def read_table(contents: bytes) -> dict[bytes, bytes]:
    """Raises ValueError if the table is damaged."""
    if len(contents) < _FOOTER_SIZE or not contents.endswith(_MAGIC):
        raise ValueError("it is truncated, or is not a checkpoint")
    footer = Cursor(contents[-_FOOTER_SIZE:])
    _read_block(contents, footer.varint(), footer.varint())
    listing = _read_block(contents, footer.varint(), footer.varint())
    table: dict[bytes, bytes] = {}
    end = 0
    for _, location in _entries(listing):
        handle = Cursor(location)
        offset, size = handle.varint(), handle.varint()
        if offset < end:
            raise ValueError("its blocks overlap")
        end = offset + size
        table.update(_entries(_read_block(contents, offset, size)))
    if not table:
        raise ValueError("it is empty")
    return table


def _read_block(contents: bytes, offset: int, size: int) -> bytes:
    stored = Cursor(contents[offset : offset + size + _TRAILER_SIZE])
    block, compression = stored.take(size), stored.take(1)
    if checksum(block, compression) != stored.little_endian(4):
        raise ValueError("a block does not match its checksum")
    if compression not in (_PLAIN, _SNAPPY):
        raise ValueError("a block has an unknown compression")
    return decompress_snappy(block) if compression == _SNAPPY else block


def _entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    restart_count = int.from_bytes(block[-4:], "little")
    end = len(block) - 4 * (restart_count + 1)
    if end < 0:
        raise ValueError("a block is malformed")
    cursor = Cursor(block[:end])
    key = b""
    key_budget = _MAX_KEY_EXPANSION * len(block)
    while not cursor.at_end:
        shared, unshared, value_size = cursor.varint(), cursor.varint(), cursor.varint()
        key_budget -= shared
        if shared > len(key) or key_budget < 0:
            raise ValueError("a key is malformed")
        key = key[:shared] + cursor.take(unshared)
        yield key, cursor.take(value_size)


def write_table(table: Mapping[bytes, bytes]) -> bytes:
    contents = bytearray()

    def append_block(entries: Sequence[tuple[bytes, bytes]]) -> bytes:
        block = _encode_block(entries)
        handle = encode_varint(len(contents)) + encode_varint(len(block))
        contents.extend(block + _PLAIN + struct.pack("<I", checksum(block, _PLAIN)))
        return handle

    entries = sorted(table.items())
    listing = []
    for start in range(0, len(entries), _BLOCK_ENTRIES):
        block_entries = entries[start : start + _BLOCK_ENTRIES]
        last_key, _ = block_entries[-1]
        listing.append((last_key, append_block(block_entries)))
    handles = append_block([]) + append_block(listing)
    return bytes(contents) + handles.ljust(_FOOTER_SIZE - len(_MAGIC), b"\0") + _MAGIC


def _encode_block(entries: Sequence[tuple[bytes, bytes]]) -> bytes:
    block = bytearray()
    restarts = [0]
    previous = b""
    for index, (key, value) in enumerate(entries):
        if index and index % _RESTART_INTERVAL == 0:
            restarts.append(len(block))
            previous = b""
        shared = len(os.path.commonprefix([previous, key]))  # noqa: RUF071 (not paths)
        for number in (shared, len(key) - shared, len(value)):
            block += encode_varint(number)
        block += key[shared:] + value
        previous = key
    return bytes(block) + struct.pack(f"<{len(restarts) + 1}I", *restarts, len(restarts))
