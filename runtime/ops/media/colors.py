"""Colour spaces and colour adjustments."""

import functools

import numpy as np

from tensorlet._ext.kernels.media.colors import Change, Recolor
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array
from tensorlet.core.errors import require
from tensorlet.ops import shapes
from tensorlet.ops.registry import op

_per_pixel = functools.partial(op, shape=shapes.same, types=dtypes.FLOATS, widen=True)


for _declaration, _change in {
    "RGBToHSV(images: T) -> output: T": Change.TO_HSV,
    "HSVToRGB(images: T) -> output: T": Change.TO_RGB,
    "AdjustHue(images: T, delta: float32) -> output: T": Change.HUE,
    "AdjustSaturation(images: T, scale: float32) -> output: T": Change.SATURATION,
}.items():
    _per_pixel(_declaration, native=functools.partial(Recolor, _change))


@_per_pixel("AdjustContrastv2(images: T, contrast_factor: float32) -> output: T")
def adjust_contrast(images: Array, factor: Array) -> Array:
    require(images.ndim >= 3, f"images must have at least 3 axes, but are {images.shape}")
    require(factor.ndim == 0, f"contrast_factor must be a scalar, but is {factor.shape}")
    height, width = images.shape[-3:-1]
    totals = images.sum(-3, keepdims=True).sum(-2, keepdims=True)
    # A whole row of means, since NumPy is slow to broadcast over a few channels at a time.
    mean = np.repeat(totals / (height * width), width, -2)
    adjusted: Array = images - mean
    adjusted *= factor
    adjusted += mean
    return adjusted
