"""JPEG files to pixels, exactly as TensorFlow's libjpeg gives them."""

import io
import re
import struct
from typing import NamedTuple

import numpy as np

from tensorlet.core.dtypes import Array
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError, require
from tensorlet.core.extras import require_extra
from tensorlet.ops.media.image_formats import check_size

_MARKER = re.compile(rb"\xff([^\0\x01\xd0-\xd8\xff])")  # those that a segment follows
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SCAN, _JFIF, _ADOBE, _COMMENT = 0xDA, 0xE0, 0xEE, 0xFE
_PLAIN_JFIF = b"JFIF\0\1\1\0\0\1\0\1\0\0"
_USUAL_SAMPLINGS = {(1, 1), (2, 1), (2, 2), (1, 2), (4, 1)}


class Header(NamedTuple):
    """What comes before a file's first scan.

    Attributes:
        samplings: For each component, how densely it is sampled across and down.
        is_transformed: Whether the first three are luma and chroma.
        is_adobe: Whether inks are stored inverted.
        tidied: The file without what makes libjpeg warn, which TurboJPEG takes for an error.
    """

    height: int
    width: int
    samplings: list[tuple[int, int]]
    is_transformed: bool
    is_adobe: bool
    tidied: bytes

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, len(self.samplings)


def read_header(data: bytes) -> Header:
    require(data.startswith(b"\xff\xd8"), "invalid JPEG data: the signature is missing")
    kept, position = [data[:2]], 2
    frame, transform, is_jfif = b"", None, False
    while (found := _MARKER.search(data, position)) and (kind := found[1][0]) != _SCAN:
        position = found.end() + max(int.from_bytes(data[found.end() : found.end() + 2]), 2)
        body = data[found.end() + 2 : position]
        if kind == _JFIF and body.startswith(b"JFIF\0") and len(body) >= len(_PLAIN_JFIF):
            body, is_jfif = _PLAIN_JFIF, True
        elif kind == _ADOBE and body.startswith(b"Adobe") and len(body) >= 12:
            transform = body[11]
        elif _JFIF <= kind <= _COMMENT:
            continue
        frame = body if kind in _FRAMES else frame
        kept.append(found[0] + (len(body) + 2).to_bytes(2) + body)
    if found is None or len(frame) < 9 or len(frame) != 6 + 3 * frame[5]:
        raise InvalidArgumentError("invalid JPEG data: the header is incomplete")
    height, width = struct.unpack_from(">HH", frame, 1)
    samplings = [divmod(both, 16) for both in frame[7::3]]
    require(height and width and min(map(min, samplings)), "invalid JPEG data: a size is zero")
    is_transformed = bool(transform)
    if len(samplings) == 3 and (is_jfif or transform is None):
        is_transformed = is_jfif or frame[6::3] != b"RGB"
    tidied = b"".join([*kept, data[found.start() :]])
    return Header(height, width, samplings, is_transformed, transform is not None, tidied)


def decode(
    data: bytes,
    channels: int,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    dct_method: str = "",
) -> Array:
    """Gives (1, height, width, channels)."""
    require(ratio in (1, 2, 4, 8), f"ratio must be 1, 2, 4 or 8, got {ratio}")
    require(dct_method in ("", "INTEGER_FAST", "INTEGER_ACCURATE"), f"unknown {dct_method=}")
    header = read_header(data)
    height, width, stored = header.shape
    channels = channels or min(stored, 3)
    is_possible = channels == 3 or (channels == 1 and stored < 4)
    require(is_possible and stored in (1, 3, 4), f"cannot read this JPEG as {channels=}")
    check_size(height * width * stored)
    is_fast = dct_method != "INTEGER_ACCURATE"
    if _suits_turbojpeg(header):
        # libjpeg only warns of a file that ends early, as of faults that TensorFlow accepts.
        complete = data.rfind(b"\xff\xd9") > data.rfind(b"\xff\xda")
        pixels: Array = require_extra("simplejpeg").decode_jpeg(
            header.tidied,
            "CMYK" if stored == 4 else "RGB" if channels == 3 else "GRAY",
            fastdct=is_fast,
            fastupsample=not fancy_upscaling,
            min_height=-(-height // ratio),
            min_width=-(-width // ratio),
            min_factor=ratio,
            strict=not (complete or try_recover_truncated),
        )
    elif ratio == 1 and (is_fast or fancy_upscaling):
        pixels = _colors(header, _components(header, is_fast, fancy_upscaling), channels)
    else:
        raise UnimplementedError(
            f"a JPEG with the sampling {header.samplings} is supported only with ratio 1, and with "
            "the fast DCT or fancy upscaling"
        )
    if stored == 4:
        inverted = pixels.astype(np.uint16) if header.is_adobe else 255 - pixels.astype(np.uint16)
        pixels = (inverted[..., :3] * inverted[..., 3:] // 255).astype(np.uint8)
    return pixels[None]


def _suits_turbojpeg(header: Header) -> bool:
    first, *others = header.samplings
    expected = [(1, 1), (1, 1), first][: len(others)]
    return not others or (first in _USUAL_SAMPLINGS and others == expected)


def _components(header: Header, is_fast: bool, is_fancy: bool) -> Array:
    """By Pillow, whose fast DCT comes only with upscaling by repetition."""
    pillow = require_extra("PIL.Image")
    try:
        with pillow.open(io.BytesIO(header.tidied), formats=["JPEG"]) as image:
            image.tile = [tile._replace(args=(image.mode, image.mode)) for tile in image.tile]
            image.decoderconfig = 1, is_fast
            planes = np.array(image, np.int32)
    except (OSError, SyntaxError, pillow.DecompressionBombError) as error:
        raise InvalidArgumentError(f"invalid JPEG data: {error}") from None
    most_across, most_down = map(max, zip(*header.samplings, strict=True))
    for index, (across, down) in enumerate(header.samplings if is_fast and is_fancy else ()):
        steps = most_down // down, most_across // across
        stored = planes[:: steps[0], :: steps[1], index]
        if steps == (2, 1) or (steps in ((1, 2), (2, 2)) and stored.shape[1] > 2):
            planes[..., index] = _blend(stored, *steps)[: header.height, : header.width]
    return planes


def _blend(plane: Array, down: int, across: int) -> Array:
    """libjpeg's fancy upscaling: three parts of the nearest sample to one of the next."""

    def doubled(rows: Array, biases: tuple[int, int]) -> Array:
        padded = np.pad(rows, [(1, 1), (0, 0)], "edge")
        pairs = [3 * rows + padded[:-2] + biases[0], 3 * rows + padded[2:] + biases[1]]
        return np.stack(pairs, 1).reshape(-1, rows.shape[1])

    if down == across:
        return doubled(doubled(plane, (0, 0)).T, (8, 7)).T >> 4
    return doubled(plane, (1, 2)) >> 2 if down == 2 else doubled(plane.T, (1, 2)).T >> 2


def _colors(header: Header, planes: Array, channels: int) -> Array:
    """In libjpeg's fixed point."""
    if channels == 1 and not header.is_transformed:
        planes = (planes @ np.array([[19595], [38470], [7471]]) + 32768) >> 16
    elif channels > 1 and header.is_transformed:
        weights = np.array([[0, -22554, 116130], [91881, -46802, 0]])
        colors = planes[..., :1] + (((planes[..., 1:3] - 128) @ weights + 32768) >> 16)
        planes[..., :3] = np.clip(255 - colors if planes.shape[2] == 4 else colors, 0, 255)
    return (planes[..., :1] if channels == 1 else planes).astype(np.uint8)
