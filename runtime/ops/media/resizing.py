"""Resizing, cropping and warping batches of images."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from tensorlet._ext.kernels.media.resizing import Crop, NearestGradient, Resize
from tensorlet._ext.kernels.media.warping import FillMode, Warp
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array
from tensorlet.core.errors import OutOfRangeError, require
from tensorlet.ops import operands, symbols
from tensorlet.ops.media.resampling import (
    Filter,
    Stretch,
    affine_filter,
    neighbours,
    round_half_away,
)
from tensorlet.ops.registry import Static, op
from tensorlet.ops.symbols import Size, Sizes

_CORNERS = "align_corners: bool = False, half_pixel_centers: bool = False"
_KERNEL = "kernel_type: string = 'lanczos3', antialias: bool = True"
_SAMPLING = "interpolation: string, fill_mode: string = 'CONSTANT'"


def _plane(images: Array) -> tuple[int, ...]:
    require(
        images.ndim == 4 and 0 not in images.shape[1:3],
        f"images must be (batch, height, width, channels) and have pixels, but are {images.shape}",
    )
    return images.shape[1:3]


def _size(size: Array) -> list[int]:
    require(size.shape == (2,) and size.min() > 0, f"{size.tolist()} is not a height and width")
    return [int(length) for length in size]


def _resized_shape(images: Static, size: Static, *_: Static) -> tuple[Size, ...]:
    batch, _height, _width, channels = operands.known_sizes(images, 4)
    plane = operands.described_shape(size) if size.value is None else _size(size.value)
    return batch, *(plane or (None, None)), channels


def _original_shape(gradient: Static, original: Static, *_: Static) -> Sizes:
    shape = operands.known_sizes(gradient, 4)
    return shape[0], *operands.known_sizes(original, 4)[1:3], shape[3]


def _stretches(
    source: Sequence[int], target: Sequence[int], align_corners: bool, half_pixel_centers: bool
) -> list[Stretch]:
    require(
        not (align_corners and half_pixel_centers),
        "align_corners and half_pixel_centers exclude each other",
    )
    sizes = zip(source, target, strict=True)
    return [Stretch(old, new, align_corners, half_pixel_centers) for old, new in sizes]


def _filtered(
    images: Array, filters: Sequence[Filter], size: Sequence[int], transposed: bool = False
) -> Array:
    # Height comes first, as in TensorFlow: results are often cast to integers, where order shows.
    for axis, (along_axis, length) in enumerate(zip(filters, size, strict=True), start=1):
        images = along_axis.apply(images, axis, length, transposed)
    return images


def _pixels(images: Array, which: Array, row: Array, column: Array) -> Array:
    """As images[which, row, column], which takes NumPy several times as long."""
    batch, height, width, channels = images.shape
    flat = images.reshape(batch * height * width, channels)
    return np.asarray(flat.take((which * np.int64(height) + row) * width + column, 0))


def _bilinear(images: Array, which: Array, rows: Array, columns: Array) -> Array:
    """Samples images[which] at fractional positions. The three arrays broadcast together."""
    top, bottom, down = neighbours(rows, images.shape[1])
    left, right, across = neighbours(columns, images.shape[2])

    def along(row: Array) -> Array:
        start = _pixels(images, which, row, left).astype(np.float32, copy=False)
        end = _pixels(images, which, row, right).astype(np.float32, copy=False)
        return np.asarray(start + (end - start) * across[..., None])

    upper = along(top)
    return np.asarray(upper + (along(bottom) - upper) * down[..., None])


_resize = functools.partial(op, shape=_resized_shape, types=dtypes.REALS)


_AS_SINGLES = dict.fromkeys(dtypes.REALS - {"float32", "uint8"}, dtypes.FLOAT32)


def _native_resize(nearest: bool, kernel: type[Resize] = Resize) -> Callable[..., Resize]:
    return lambda *, align_corners, half_pixel_centers: kernel(
        nearest, align_corners, half_pixel_centers
    )


def _native_crop(*, method: str, extrapolation_value: float) -> Crop:
    require(method in ("bilinear", "nearest"), f"unknown method {method!r}")
    return Crop(method == "nearest", extrapolation_value)


@_resize(
    f"ResizeBilinear(images: T, size: int32; {_CORNERS}) -> resized_images: float32",
    native_types=_AS_SINGLES,
    native=_native_resize(nearest=False),
)
def resize_bilinear(
    images: Array, size: Array, *, align_corners: bool, half_pixel_centers: bool
) -> Array:
    rows, columns = _stretches(_plane(images), _size(size), align_corners, half_pixel_centers)
    if images.shape[1:3] == (rows.target, columns.target):
        return images
    which = np.arange(len(images))[:, None, None]
    return _bilinear(images, which, rows.positions()[:, None], columns.positions())


@_resize(
    f"ResizeNearestNeighbor(images: T, size: int32; {_CORNERS}) -> resized_images: T",
    native=_native_resize(nearest=True),
)
def resize_nearest(
    images: Array, size: Array, *, align_corners: bool, half_pixel_centers: bool
) -> Array:
    rows, columns = _stretches(_plane(images), _size(size), align_corners, half_pixel_centers)
    return images.take(rows.nearest(), 1).take(columns.nearest(), 2)


@_resize(
    f"ResizeNearestNeighborGrad(grads: T, size: int32; {_CORNERS}) -> output: T",
    native=_native_resize(nearest=True, kernel=NearestGradient),
    widen=True,
)
def resize_nearest_gradient(
    gradient: Array, size: Array, *, align_corners: bool, half_pixel_centers: bool
) -> Array:
    rows, columns = _stretches(_size(size), _plane(gradient), align_corners, half_pixel_centers)
    result = np.zeros((len(gradient), *size, gradient.shape[3]), gradient.dtype)
    np.add.at(result, np.ix_(np.arange(len(result)), rows.nearest(), columns.nearest()), gradient)
    return result


def _resize_with(method: Callable[[Stretch], Filter]) -> Callable[..., Array]:
    def resize(
        images: Array, size: Array, *, align_corners: bool, half_pixel_centers: bool = False
    ) -> Array:
        stretches = _stretches(_plane(images), _size(size), align_corners, half_pixel_centers)
        return _filtered(images, [method(stretch) for stretch in stretches], _size(size))

    return resize


def _gradient_of(method: Callable[[Stretch], Filter]) -> Callable[..., Array]:
    def backward(
        gradient: Array, original: Array, *, align_corners: bool, half_pixel_centers: bool
    ) -> Array:
        size = _plane(original)
        stretches = _stretches(size, _plane(gradient), align_corners, half_pixel_centers)
        filters = [method(stretch) for stretch in stretches]
        return _filtered(gradient, filters, size, transposed=True)

    return backward


_resize(f"ResizeBicubic(images: T, size: int32; {_CORNERS}) -> resized_images: float32")(
    _resize_with(Stretch.cubic)
)
_resize(
    "ResizeArea(images: T, size: int32; align_corners: bool = False) -> resized_images: float32"
)(_resize_with(Stretch.area))
_resize(
    f"ResizeBilinearGrad(grads: float32, original_image: T; {_CORNERS}) -> output: T",
    shape=_original_shape,
)(_gradient_of(Stretch.linear))
_resize(
    f"ResizeBicubicGrad(grads: float32, original_image: T; {_CORNERS}) -> output: T",
    shape=_original_shape,
)(_gradient_of(Stretch.cubic))


def _affine_filters(
    sources: Sequence[int],
    targets: Sequence[int],
    scale: Array,
    shift: Array,
    kernel_type: str,
    antialias: bool,
) -> list[Filter]:
    require(scale.shape == shift.shape == (2,), "scale and translation must have 2 elements")
    axes = zip(sources, targets, scale, shift, strict=True)
    return [affine_filter(*axis, kernel_type, antialias) for axis in axes]


@_resize(
    "ScaleAndTranslate(images: T, size: int32, scale: float32, translation: float32; "
    f"{_KERNEL}) -> resized_images: float32"
)
def scale_and_translate(
    images: Array, size: Array, scale: Array, shift: Array, *, kernel_type: str, antialias: bool
) -> Array:
    filters = _affine_filters(_plane(images), _size(size), scale, shift, kernel_type, antialias)
    return _filtered(images, filters, _size(size))


@_resize(
    "ScaleAndTranslateGrad(grads: T, original_image: T, scale: float32, translation: float32; "
    f"{_KERNEL}) -> output: T",
    shape=_original_shape,
)
def scale_and_translate_gradient(
    gradient: Array, images: Array, scale: Array, shift: Array, *, kernel_type: str, antialias: bool
) -> Array:
    size = _plane(images)
    filters = _affine_filters(size, _plane(gradient), scale, shift, kernel_type, antialias)
    return _filtered(gradient, filters, size, transposed=True)


def crop_positions(start: Array, end: Array, size: int, count: int) -> Array:
    """For each box, `count` evenly spaced coordinates between two fractions of an axis."""
    if count == 1:
        return np.asarray(((start + end) * 0.5 * (size - 1))[:, None])
    step = (end - start) * (size - 1) / (count - 1)
    return np.asarray(
        (start * (size - 1))[:, None] + np.arange(count, dtype=np.float32) * step[:, None]
    )


def _crops_shape(images: Static, boxes: Static, which: Static, size: Static) -> Sizes:
    # If both inputs are empty, their shapes are not checked.
    count = boxes.shape[0] if boxes.shape and boxes.shape[1:] == (4,) else None
    if which.shape and len(which.shape) == 1:
        count = symbols.merged(count, which.shape[0])
    return count, *_resized_shape(images, size)[1:]


@_resize(
    "CropAndResize(image: T, boxes: float32, box_ind: int32, crop_size: int32; "
    "method: string = 'bilinear', extrapolation_value: float = 0.0) -> crops: float32",
    shape=_crops_shape,
    native_types=_AS_SINGLES,
    native=_native_crop,
)
def crop_and_resize(
    images: Array,
    boxes: Array,
    which: Array,
    size: Array,
    *,
    method: str,
    extrapolation_value: float,
) -> Array:
    (height, width), (crop_height, crop_width) = _plane(images), _size(size)
    if boxes.size == which.size == 0:
        return np.empty((0, crop_height, crop_width, images.shape[3]))
    require(
        which.ndim == 1 and boxes.shape == (len(which), 4),
        f"expected boxes (n, 4) and box_ind (n,), got {boxes.shape} and {which.shape}",
    )
    require(np.isfinite(boxes).all(), "boxes must be finite")
    if which.min() < 0 or which.max() >= len(images):
        raise OutOfRangeError(f"box_ind has values outside [0, {len(images)})")
    rows = crop_positions(boxes[:, 0], boxes[:, 2], height, crop_height)[:, :, None]
    columns = crop_positions(boxes[:, 1], boxes[:, 3], width, crop_width)[:, None, :]
    inside = (rows >= 0) & (rows <= height - 1) & (columns >= 0) & (columns <= width - 1)
    if method == "nearest":
        rows, columns = round_half_away(rows), round_half_away(columns)
    crops = _bilinear(images, which[:, None, None], rows, columns)
    return np.where(inside[..., None], crops, extrapolation_value)


def _fold_inside(x: Array, size: int, fill_mode: str) -> Array:
    """Maps coordinates that lie outside an axis to the ones that supply their values."""
    if fill_mode == "CONSTANT":
        return x
    if fill_mode == "REFLECT":
        x = np.where(x < 0, -x - 1, x) % (2 * size) if size > 1 else x
        x = np.where(x >= size, 2 * size - x - 1, x)
    elif fill_mode == "WRAP" and size > 1:
        laps = np.trunc(x / (size - 1))
        x = np.where(x < 0, x + size * (1 - laps), np.where(x > size - 1, x - size * laps, x))
    return np.clip(x, 0, size - 1)


def _native_warp(has_fill: bool, *, interpolation: str, fill_mode: str) -> Warp:
    require(interpolation in ("NEAREST", "BILINEAR"), f"unknown interpolation {interpolation!r}")
    require(fill_mode in FillMode.__members__, f"unknown fill_mode {fill_mode!r}")
    return Warp(FillMode[fill_mode], interpolation == "BILINEAR", has_fill)


@op(
    "ImageProjectiveTransformV2(images: dtype, transforms: float32, output_shape: int32; "
    f"{_SAMPLING}) -> transformed_images: dtype",
    shape=lambda images, transforms, size: _resized_shape(images, size),
    native=functools.partial(_native_warp, False),
    widen=True,
)
@op(
    "ImageProjectiveTransformV3(images: dtype, transforms: float32, output_shape: int32, "
    f"fill_value: float32; {_SAMPLING}) -> transformed_images: dtype",
    shape=lambda images, transforms, size, fill: _resized_shape(images, size),
    native=functools.partial(_native_warp, True),
    widen=True,
)
def warp(
    images: Array,
    transforms: Array,
    size: Array,
    fill_value: Array | float = 0,
    *,
    interpolation: str,
    fill_mode: str,
) -> Array:
    height, width = _plane(images)
    require(
        transforms.shape in ((1, 8), (len(images), 8)),
        f"transforms must be (1, 8) or ({len(images)}, 8), but are {transforms.shape}",
    )
    y, x = np.indices(_size(size), np.float32, sparse=True)
    xx, xy, x0, yx, yy, y0, px, py = transforms.T[..., None, None]
    projection = px * x + py * y + 1
    columns = _fold_inside((xx * x + xy * y + x0) / projection, width, fill_mode)
    rows = _fold_inside((yx * x + yy * y + y0) / projection, height, fill_mode)

    fill = np.array(fill_value).astype(images.dtype).reshape(())
    framed = np.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=fill)
    which = np.arange(len(images))[:, None, None]

    def read(row: Array, column: Array) -> Array:
        row, column = row.astype(np.int64).clip(-1, height), column.astype(np.int64).clip(-1, width)
        return _pixels(framed, which, row + 1, column + 1)

    def across(row: Array) -> Array:
        left = np.floor(columns)
        start, end = read(row, left).astype(np.float32), read(row, left + 1).astype(np.float32)
        return np.asarray(
            (left + 1 - columns)[..., None] * start + (columns - left)[..., None] * end
        )

    if interpolation == "NEAREST":
        warped = read(round_half_away(rows), round_half_away(columns))
    else:
        top = np.floor(rows)
        warped = (top + 1 - rows)[..., None] * across(top) + (rows - top)[..., None] * across(
            top + 1
        )
    return np.where(projection[..., None] == 0, fill, warped)
