"""The small encodings in checkpoint files. Decoders raise ValueError on damaged input."""

import google_crc32c

from tensorlet.core.dtypes import Array
from tensorlet.core.varints import Cursor

_MASK_DELTA = 0xA282EAD8


def checksum(*parts: bytes | Array) -> int:
    """The masked CRC32C of bytes and of contiguous uint8 arrays."""
    crc = 0
    for part in parts:
        crc = google_crc32c.extend(crc, part)
    return ((crc >> 15 | crc << 17) + _MASK_DELTA) & 0xFFFFFFFF


def decompress_snappy(compressed: bytes) -> bytes:
    cursor = Cursor(compressed)
    size = cursor.varint()
    output = bytearray()
    while not cursor.at_end:
        length, kind = divmod(cursor.little_endian(1), 4)
        if kind == 0:
            output += cursor.take(
                1 + (length if length < 60 else cursor.little_endian(length - 59))
            )
            continue
        if kind == 1:
            distance = (length >> 3) << 8 | cursor.little_endian(1)
            length = 4 + (length & 7)
        else:
            distance = cursor.little_endian(2 if kind == 2 else 4)
            length += 1
        if not 0 < distance <= len(output):
            raise ValueError("a compressed block refers to bytes before its start")
        start = len(output) - distance
        # A copy that overlaps its own output repeats.
        output += (output[start : start + length] * (length // distance + 1))[:length]
    if len(output) != size:
        raise ValueError("a compressed block has the wrong size")
    return bytes(output)
