"""The small encodings in checkpoint files. Decoders raise ValueError on damaged input."""

import google_crc32c

from tensorlet.core.dtypes import Array

_MASK_DELTA = 0xA282EAD8


def checksum(*parts: bytes | Array) -> int:
    """The masked CRC32C of bytes and of contiguous uint8 arrays."""
    crc = 0
    for part in parts:
        crc = google_crc32c.extend(crc, part)
    return ((crc >> 15 | crc << 17) + _MASK_DELTA) & 0xFFFFFFFF


def encode_varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


class Cursor:
    """Reads through bytes, never past their end."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0

    @property
    def at_end(self) -> bool:
        return self.position == len(self.data)

    def take(self, size: int) -> bytes:
        start, self.position = self.position, self.position + size
        if self.position > len(self.data):
            raise ValueError("a record ends early")
        return self.data[start : self.position]

    def little_endian(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def varint(self) -> int:
        number = 0
        for shift in range(0, 64, 7):
            (byte,) = self.take(1)
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number
        raise ValueError("a number is too long")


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
