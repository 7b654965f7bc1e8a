"""Filters that resample one axis of an image. Coordinates are float32, as in TensorFlow."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tensorlet._ext.kernels.media.blending import blend
from tensorlet.core.dtypes import FLOAT32, Array
from tensorlet.core.errors import require
from tensorlet.ops.halves import converted

_CUBIC_PHASES = 1024


class Filter(NamedTuple):
    """For each output position, the input positions that it sums, and their weights."""

    indices: Array
    weights: Array

    def apply(self, images: Array, axis: int, size: int, transposed: bool = False) -> Array:
        before, after = images.shape[:axis], images.shape[axis + 1 :]
        source = np.ascontiguousarray(converted(images, FLOAT32))
        source = source.reshape(math.prod(before), images.shape[axis], math.prod(after))
        indices, weights = self.indices.astype(np.int64, "C"), self.weights.astype(np.float32, "C")
        return blend(source, indices, weights, size, transposed).reshape(*before, size, *after)


def round_half_away(x: Array) -> Array:
    whole = np.trunc(x)
    rounded: Array = whole + np.trunc(2 * (x - whole))
    return rounded


def neighbours(positions: Array, size: int) -> tuple[Array, Array, Array]:
    """The pixels on either side of each position, and how far it lies from the first."""
    floor = np.floor(positions)
    lower, upper = np.clip(np.array([floor, np.ceil(positions)], np.int64), 0, size - 1)
    return lower, upper, positions - floor


def _normalized(weights: Array) -> Array:
    totals = weights.sum(1, keepdims=True)
    return np.where(np.abs(totals) >= 1000 * np.finfo(np.float32).tiny, weights / totals, 0)


def _cubic(x: Array, sharpness: float) -> Array:
    near = ((2 - sharpness) * x - (3 - sharpness)) * x * x + 1
    far = -sharpness * (((x - 5) * x + 8) * x - 4)
    return np.where(x <= 1, near, np.where(x < 2, far, 0))


class Stretch(NamedTuple):
    """How the Resize ops map an axis of `target` pixels onto one of `source` pixels."""

    source: int
    target: int
    align_corners: bool
    half_pixel_centers: bool

    @property
    def scale(self) -> np.float32:
        corners = self.align_corners and self.target > 1
        return np.float32(self.source - corners) / np.float32(self.target - corners)

    def positions(self) -> Array:
        steps = np.arange(self.target, dtype=np.float32)
        return (steps + 0.5) * self.scale - 0.5 if self.half_pixel_centers else steps * self.scale

    def nearest(self) -> Array:
        steps = np.arange(self.target, dtype=np.float32) + 0.5 * self.half_pixel_centers
        rounding = round_half_away if self.align_corners else np.floor
        return np.minimum(rounding(steps * self.scale).astype(np.int64), self.source - 1)

    def linear(self) -> Filter:
        lower, upper, fraction = neighbours(self.positions(), self.source)
        return Filter(np.stack([lower, upper], 1), np.stack([1 - fraction, fraction], 1))

    def cubic(self) -> Filter:
        positions = self.positions()[:, None]
        floor, offsets = np.floor(positions), np.arange(-1, 3)
        phase = np.rint((positions - floor) * _CUBIC_PHASES) / _CUBIC_PHASES
        weights = _cubic(np.abs(offsets - phase), 0.5 if self.half_pixel_centers else 0.75)
        indices = np.clip(floor + offsets, 0, self.source - 1)
        if self.half_pixel_centers:
            weights = _normalized(np.where(indices == floor + offsets, weights, 0))
        return Filter(indices, weights)

    def area(self) -> Filter:
        edges = np.arange(self.target + 1, dtype=np.float32)[:, None] * self.scale
        indices = np.floor(edges[:-1]) + np.arange(math.ceil(self.scale) + 1)
        covered = np.minimum(indices + 1, edges[1:]) - np.maximum(indices, edges[:-1])
        weights = np.maximum(covered, 0) / self.scale if self.scale else np.ones_like(covered)
        return Filter(np.minimum(indices, self.source - 1), weights)


def _lanczos(x: Array, radius: int) -> Array:
    return np.where(x <= radius, np.sinc(x) * np.sinc(x / radius), 0)


def _mitchell(x: Array) -> Array:
    near = (7 / 6 * x - 2) * x * x + 8 / 9
    far = ((-7 / 18 * x + 2) * x - 10 / 3) * x + 16 / 9
    return np.where(x < 1, near, np.where(x < 2, far, 0))


_RADIUS_AND_PROFILE: dict[str, tuple[float, Callable[[Array], Array]]] = {
    "box": (1, lambda x: np.heaviside(0.5 - x, 0.5)),
    "triangle": (1, lambda x: np.maximum(1 - x, 0)),
    "gaussian": (1.5, lambda x: np.where(x < 1.5, np.exp(-2 * x * x), 0)),
    "keyscubic": (2, functools.partial(_cubic, sharpness=0.5)),
    "mitchellcubic": (2, _mitchell),
    "lanczos1": (1, functools.partial(_lanczos, radius=1)),
    "lanczos3": (3, functools.partial(_lanczos, radius=3)),
    "lanczos5": (5, functools.partial(_lanczos, radius=5)),
}


def affine_filter(
    source: int, target: int, scale: Array, shift: Array, kernel_type: str, antialias: bool
) -> Filter:
    """Samples an axis that was scaled and then shifted. Whatever lies outside it is zero."""
    require(kernel_type.lower() in _RADIUS_AND_PROFILE, f"unknown kernel_type {kernel_type!r}")
    require(scale > 0, f"scale must be positive, got {scale}")
    radius, profile = _RADIUS_AND_PROFILE[kernel_type.lower()]
    step = 1 / scale
    spread = np.maximum(step, 1) if antialias else np.float32(1)
    centres = (np.arange(target, dtype=np.float32)[:, None] + 0.5) * step - step * shift
    inside = (centres >= 0) & (centres <= source)
    first = np.where(inside, np.ceil(centres - radius * spread - 0.5), 0).clip(0)
    taps = min(2 * math.ceil(radius * spread) + 1, source)
    indices = first + np.arange(taps, dtype=np.float32)
    weights = profile(np.abs((indices + 0.5 - centres) * (1 / spread)))
    weights = _normalized(np.where(inside & (indices < source), weights, 0))
    return Filter(np.minimum(indices, source - 1), weights)
