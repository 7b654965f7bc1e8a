"""The ops that decode and encode images. A decoding op goes by the file's own signature."""

from functools import partial
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, DType
from tensorlet.core.errors import require
from tensorlet.ops import shapes
from tensorlet.ops.media import gif, image_formats, jpeg
from tensorlet.ops.registry import Static, op
from tensorlet.ops.symbols import Sizes

_JPEG = (
    "channels: int = 0, ratio: int = 1, fancy_upscaling: bool = True, try_recover_truncated: "
    "bool = False, acceptable_fraction: float = 1.0, dct_method: string = ''"
)
_UINT8 = dtypes.from_name("uint8")
_DEPTH = "channels: int = 0, dtype: type = uint8"

_pillow_op = partial(op, needs=["PIL"])
_jpeg_op = partial(op, needs=["simplejpeg"])


def _file(contents: Array) -> bytes:
    require(contents.ndim == 0, f"contents must be a scalar, but is {contents.shape}")
    data: bytes = contents.item()
    return data


def _frames(contents: Array, channels: int, dtype: DType, **jpeg_options: Any) -> Array:
    require(channels in (0, 1, 3, 4), f"channels must be 0, 1, 3 or 4, got {channels}")
    data = _file(contents)
    name = image_formats.identify(data)
    if name == "JPEG":
        frames = jpeg.decode(data, channels, **jpeg_options)
    elif name == "PNG":
        frames = image_formats.decode_png(data, channels)
    elif name == "BMP":
        frames = image_formats.decode_bmp(data, channels)
    elif name == "GIF":
        frames = gif.decode(data, channels)
    else:
        frames = image_formats.decode_webp(data, channels)

    if frames.dtype == dtype:
        return frames
    require(name != "WEBP", "WebP decodes only to uint8")
    if dtype == np.uint8:
        return frames >> 8
    require(dtype in (np.uint16, np.float32), f"cannot decode an image to {dtype}")
    if name == "PNG" and frames.dtype == np.uint8:
        frames = frames.astype(np.uint16) * 257
    if dtype == np.float32:
        return frames * np.float32(1 / np.iinfo(frames.dtype).max)
    return frames if name == "PNG" else frames.astype(np.uint16) << 8


def _image_shape(*_: Static, channels: int) -> Sizes:
    return (None, None, channels or None)


@_jpeg_op(f"DecodeJpeg(contents: string; {_JPEG}) -> image: uint8", shape=_image_shape)
@_jpeg_op(
    f"DecodeAndCropJpeg(contents: string, crop_window: int32; {_JPEG}) -> image: uint8",
    shape=_image_shape,
)
@_pillow_op(f"DecodePng(contents: string; {_DEPTH}) -> image: dtype", shape=_image_shape)
@op("DecodeBmp(contents: string; channels: int = 0) -> image: uint8", shape=_image_shape)
def decode_still(
    contents: Array,
    window: Array | None = None,
    *,
    channels: int,
    dtype: DType = _UINT8,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    dct_method: str = "",
) -> Array:
    frames = _frames(
        contents, channels, dtype, ratio=ratio, fancy_upscaling=fancy_upscaling,
        try_recover_truncated=try_recover_truncated, dct_method=dct_method,
    )  # fmt: skip
    require(len(frames) == 1, f"the image has {len(frames)} frames: use DecodeGif or DecodeImage")
    return frames[0, ...] if window is None else _cropped(frames[0], window)


def _cropped(image: Array, window: Array) -> Array:
    require(window.shape == (4,), f"crop_window must have 4 elements, but is {window.shape}")
    top, left, height, width = window.tolist()
    crop = image[top : top + height, left : left + width]
    require(
        min(top, left) >= 0 and crop.size and crop.shape[:2] == (height, width),
        f"crop_window {window.tolist()} is not inside an image of shape {image.shape}",
    )
    return crop


@_pillow_op("DecodeGif(contents: string) -> image: uint8", shape=lambda _: (None, None, None, 3))
@_pillow_op(f"DecodeWebP(contents: string; {_DEPTH}) -> image: dtype", shape=lambda _: (None,) * 4)
def decode_frames(contents: Array, *, channels: int = 3, dtype: DType = _UINT8) -> Array:
    return _frames(contents, channels, dtype)


def _any_image_shape(contents: Static, *, channels: int, expand_animations: bool) -> Sizes:
    return None if expand_animations else _image_shape(channels=channels)


@op(
    f"DecodeImage(contents: string; {_DEPTH}, expand_animations: bool = True) -> image: dtype",
    shape=_any_image_shape,
    needs=["PIL", "simplejpeg"],
)
def decode_image(contents: Array, *, channels: int, dtype: DType, expand_animations: bool) -> Array:
    frames = _frames(contents, channels, dtype)
    animated = image_formats.identify(_file(contents)) in ("GIF", "WEBP")
    return frames if animated and expand_animations else frames[0]


@op(
    "ExtractJpegShape(contents: string; output_type: type = int32) -> image_shape: output_type",
    shape=lambda _: (3,),
)
def extract_jpeg_shape(contents: Array) -> Array:
    return np.array(jpeg.read_header(_file(contents)).shape)


@op(
    "EncodePng(image: T; compression: int = -1) -> contents: string",
    shape=lambda images: images.shape and images.shape[:-3],
    types=frozenset({"uint8", "uint16"}),
)
def encode_png(images: Array, *, compression: int) -> Array:
    require(images.ndim >= 3, f"an image must have at least 3 axes, but is {images.shape}")
    require(-1 <= compression <= 9, f"compression must be from -1 to 9, got {compression}")
    files = np.empty(images.shape[:-3], object)
    for index in np.ndindex(files.shape):
        files[index] = image_formats.encode_png(images[index], compression)
    return files


@_pillow_op(
    "EncodeJpeg(image: uint8; format: string = '', quality: int = 95, progressive: bool = False, "
    "optimize_size: bool = False, chroma_downsampling: bool = True, density_unit: string = 'in', "
    "x_density: int = 300, y_density: int = 300, xmp_metadata: bytes = '') -> contents: string",
    shape=shapes.scalar,
)
def encode_jpeg(
    image: Array,
    *,
    quality: int,
    format: str = "",
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: bytes = b"",
) -> Array:
    allowed = {"": (1, 3), "grayscale": (1,), "rgb": (3,)}.get(format, ())
    require(
        image.ndim == 3 and image.size and image.shape[2] in allowed,
        f"cannot write an image of shape {image.shape} as a JPEG of format {format!r}",
    )
    require(0 <= quality <= 100, f"quality must be from 0 to 100, got {quality}")
    units_per_inch = 2.54 if density_unit == "cm" else 1
    data = image_formats.encode_jpeg(
        image,
        quality=max(quality, 1),
        progressive=progressive,
        optimize=optimize_size,
        subsampling="4:2:0" if chroma_downsampling and image.shape[2] == 3 else "4:4:4",
        dpi=(x_density * units_per_inch, y_density * units_per_inch),
        xmp=xmp_metadata,
    )
    return np.array(data, object)


@_pillow_op(
    "EncodeJpegVariableQuality(images: uint8, quality: int32) -> contents: string",
    shape=shapes.scalar,
)
def encode_jpeg_at_quality(image: Array, quality: Array) -> Array:
    return encode_jpeg(image, quality=quality.item())
