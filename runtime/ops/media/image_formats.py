"""Image files to pixels and back, as TensorFlow's codecs read them.

Decoders return (frames, height, width, channels). `channels` of 0 asks for the file's own.
"""

import contextlib
import io
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorlet._ext.numpy_context import largest_allocation
from tensorlet.core.dtypes import Array
from tensorlet.core.errors import InvalidArgumentError, ResourceExhaustedError, require
from tensorlet.core.extras import require_extra

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_SIGNATURES = {
    "JPEG": b"\xff\xd8\xff",
    "PNG": _PNG_SIGNATURE,
    "GIF": b"GIF8",
    "BMP": b"BM",
    "WEBP": b"RIFF",
}
_MAX_SAMPLES = 1 << 29
_PNG_COLOR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_PNG_COLOR_CHUNKS = (b"tRNS", b"gAMA", b"sRGB")
_LUMA = np.array([9797, 19234, 3737])  # libpng's weights for red, green and blue, out of 2**15


def identify(data: bytes) -> str:
    for name, signature in _SIGNATURES.items():
        if data.startswith(signature):
            return name
    raise InvalidArgumentError(
        f"the {len(data)} bytes are not an image file: expected {', '.join(_SIGNATURES)}"
    )


def check_size(samples: int) -> None:
    require(samples < _MAX_SAMPLES, f"an image of {samples} samples is too large")
    if samples > largest_allocation():
        raise ResourceExhaustedError(f"an image of {samples} samples is over the call's limit")


def encode_jpeg(pixels: Array, **options: Any) -> bytes:
    file = io.BytesIO()
    image = require_extra("PIL.Image").fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.save(file, "JPEG", **options)
    return file.getvalue()


@contextlib.contextmanager
def opened(data: bytes, name: str) -> Iterator[Any]:
    """A Pillow image, read by no other decoder than the named one."""
    pillow = require_extra("PIL.Image")
    try:
        with pillow.open(io.BytesIO(data), formats=[name]) as image:
            check_size(image.width * image.height * image.n_frames)
            yield image
    except (OSError, SyntaxError, EOFError, struct.error, pillow.DecompressionBombError) as error:
        raise InvalidArgumentError(f"invalid {name} data: {error}") from None


def decode_webp(data: bytes, channels: int) -> Array:
    with opened(data, "WEBP") as image:
        stored = 4 if image.mode == "RGBA" else 3
        require(channels in (0, stored), f"cannot read this WEBP as {channels=}")
        frames = np.zeros((image.n_frames, image.height, image.width, stored), np.uint8)
        for index, frame in enumerate(frames):
            image.seek(index)
            frame[...] = np.asarray(image.convert("RGBA"))[..., :stored]
    return frames


def decode_bmp(data: bytes, channels: int) -> Array:
    """Reads uncompressed rows. As in TensorFlow, palette indices come out as grey levels."""
    require(len(data) >= 34, "the BMP header is incomplete")
    start, _, width, height, _, bits, compression = struct.unpack_from("<IIiiHHI", data, 10)
    stored = bits // 8
    require(stored in (1, 3, 4) and compression in (0, 3), "the BMP is compressed or packed")
    require(channels in (0, 3, 4) and width > 0, f"cannot read this BMP as {channels=}")
    row_bytes = (width * stored + 3) // 4 * 4
    require(height and start + abs(height) * row_bytes <= len(data), "the BMP is incomplete")
    rows = np.frombuffer(data, np.uint8, abs(height) * row_bytes, start).reshape(-1, row_bytes)
    pixels = rows[:: 1 if height < 0 else -1, : width * stored].reshape(-1, width, stored)
    if stored > 1:
        pixels = pixels[..., [2, 1, 0, 3][:stored]]
    return _with_channels(pixels, channels or stored)[None]


def _with_channels(pixels: Array, channels: int) -> Array:
    """Spreads grey over three colours, and adds or drops alpha."""
    stored = pixels.shape[2]
    if stored == channels:
        return pixels
    colors = 3 if channels >= 3 else 1
    result = np.empty((*pixels.shape[:2], channels), pixels.dtype)
    result[..., :colors] = pixels[..., : 3 if stored >= 3 else 1]
    if channels > colors:
        result[..., -1] = pixels[..., -1] if stored in (2, 4) else np.iinfo(pixels.dtype).max
    return result


def _luminance(colors: Array, gamma: float) -> Array:
    """libpng's grey, which it mixes in linear light if the file states a gamma."""
    if abs(gamma - 1) < 0.05:
        rounding = 1 << 14 if colors.dtype == np.uint16 else 0
        return np.asarray((colors @ _LUMA + rounding) >> 15, colors.dtype)
    white = np.iinfo(colors.dtype).max
    levels = np.arange(white + 1) / white
    to_linear, from_linear = np.rint([white * levels ** (1 / gamma), white * levels**gamma])
    mixed = from_linear[(to_linear.astype(np.int64)[colors] @ _LUMA + (1 << 14)) >> 15]
    return np.where(np.ptp(colors, axis=2) == 0, colors[..., 0], mixed).astype(colors.dtype)


def _deep_png_samples(data: bytes, color_type: int) -> Array:
    """Pillow keeps 8 bits of a colour sample, so each byte is asked for in turn."""

    def unpacked(layout: str) -> Array:
        with opened(data, "PNG") as image:
            image.tile = [tile._replace(args=layout) for tile in image.tile]
            return np.asarray(image, np.uint16)

    if color_type == 0:
        return unpacked("I;16B")[..., None]
    if color_type == 4:
        halves = unpacked("RGBA")
        return np.asarray(halves[..., 0::2] << 8 | halves[..., 1::2])
    layout = "RGB" if color_type == 2 else "RGBA"
    return np.asarray(unpacked(f"{layout};16B") << 8 | unpacked(f"{layout};16L"))


def _essential_chunks(data: bytes) -> bytes:
    """Pillow refuses a file for faults in the optional chunks, which libpng only drops."""
    kept, position = [_PNG_SIGNATURE], len(_PNG_SIGNATURE)
    while position < len(data):
        chunk = data[position : position + 12 + int.from_bytes(data[position : position + 4])]
        position += len(chunk)
        if not chunk[4:5].islower() or (
            chunk[4:8] in _PNG_COLOR_CHUNKS and zlib.crc32(chunk[4:-4]).to_bytes(4) == chunk[-4:]
        ):
            kept.append(chunk)
    return b"".join(kept)


def decode_png(data: bytes, channels: int) -> Array:
    """The samples are uint16 if the file's are."""
    data = _essential_chunks(data)
    with opened(data, "PNG") as image:
        depth, color_type = data[24:26]
        transparent = image.info.get("transparency")
        gamma = 0.45455 if "srgb" in image.info else image.info.get("gamma") or 1
        if depth == 16:
            pixels = _deep_png_samples(data, color_type)
        elif image.mode == "P":
            pixels = np.asarray(image.convert("RGB" if transparent is None else "RGBA"))
        else:
            pixels = np.atleast_3d(image.convert("L") if image.mode == "1" else image)
    channels = channels or pixels.shape[2]
    if channels == 1 and pixels.shape[2] >= 3:
        pixels = _luminance(pixels[..., :3], gamma)[..., None]
    result = _with_channels(pixels, channels)
    if channels == 4 and pixels.shape[2] in (1, 3) and transparent is not None:
        scale = 255 // (2**depth - 1) if depth in (2, 4) else 1
        result[(pixels == np.multiply(transparent, scale)).all(2), 3] = 0
    return result[None]


def encode_png(pixels: Array, compression: int) -> bytes:
    """Written here because Pillow cannot write 16-bit colour."""

    def chunk(kind: bytes, body: bytes) -> bytes:
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    height, width, channels = pixels.shape
    require(channels in _PNG_COLOR_TYPES and pixels.size, f"cannot write {pixels.shape} as a PNG")
    rows = np.ascontiguousarray(pixels, f">u{pixels.itemsize}").view(np.uint8).reshape(height, -1)
    up_filter = 2
    filtered = np.insert(np.diff(rows, axis=0, prepend=np.uint8(0)), 0, up_filter, axis=1)
    header = struct.pack(">IIBBxxx", width, height, 8 * pixels.itemsize, _PNG_COLOR_TYPES[channels])
    body = zlib.compress(filtered.tobytes(), compression)
    return _PNG_SIGNATURE + chunk(b"IHDR", header) + chunk(b"IDAT", body) + chunk(b"IEND", b"")
