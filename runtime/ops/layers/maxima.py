"""Dilation, and the ops that move gradients between windows and the places of their maxima."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet._ext.kernels.layers.cells import Cells, Task
from tensorlet._ext.vector.taps import Dilation
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array
from tensorlet.core.errors import require
from tensorlet.ops import shapes
from tensorlet.ops.layers import pooling
from tensorlet.ops.layers.windows import Window, lowest, windowed
from tensorlet.ops.operands import check_indices
from tensorlet.ops.registry import Static, op
from tensorlet.ops.symbols import Sizes

_WINDOW = "ksize: list(int), strides: list(int), padding: string"
_POOLED = "orig_input: T, orig_output: T, grad: T"
_ARGMAX = f"input: T, grad: T, argmax: Targmax; {_WINDOW}, include_batch_in_index: bool = False"
_STEPS = "strides: list(int), rates: list(int), padding: string"
_DILATED = f"input: T, filter: T, out_backprop: T; {_STEPS}"

_op = functools.partial(op, types=dtypes.REALS, widen=True)


def _second(first: Static, second: Static, *_: Static) -> Sizes:
    return second.shape


def _pick(window: Window, taps: Sequence[int], images: Array, pooled: Array, x: Array) -> Array:
    """The elements of `x` that lie where each window of `images` has its maximum."""
    require(x.shape == images.shape, f"grad is {x.shape}, but orig_input is {images.shape}")
    images, x = (window.channels_last("orig_input", array) for array in (images, x))
    window.check_gradient(window.channels_last("orig_output", pooled), x.shape, taps, x.shape[-1])
    if not x.size:
        return np.zeros_like(pooled)
    return window.restored(x.ravel()[pooling.positions_of_maxima(window, taps, images)])


def _native_pick(window: Window, taps: Sequence[int]) -> Cells | None:
    return None if window.channels_first else Cells(Task.AT_MAXIMUM, window, taps)


_op(
    f"MaxPoolGradGrad({_POOLED}; {_WINDOW}, data_format: string = 'NHWC') -> output: T",
    shape=_second,
    native=windowed(2, _native_pick),
)(windowed(2, _pick))
_op(
    f"MaxPool3DGradGrad({_POOLED}; {_WINDOW}, data_format: string = 'NDHWC') -> output: T",
    shape=_second,
    native=windowed(3, _native_pick),
)(windowed(3, _pick))
_op(
    f"MaxPoolGradGradV2({_POOLED}, ksize: int32, strides: int32; padding: string, "
    "data_format: string = 'NHWC') -> output: T",
    shape=_second,
)(pooling.window_from_inputs(windowed(2, _pick)))


def _flat_places(images: Array, argmax: Array, include_batch_in_index: bool) -> Array:
    fits = images.ndim == argmax.ndim == 4 and len(images) == len(argmax)
    require(fits, f"argmax of shape {argmax.shape} does not suit an input of shape {images.shape}")
    per_image = math.prod(images.shape[1:])
    check_indices(argmax, images.size if include_batch_in_index else per_image, "argmax")
    starts = (
        0 if include_batch_in_index else np.arange(len(images)).reshape(-1, 1, 1, 1) * per_image
    )
    return np.asarray(argmax + starts)


@_op(f"MaxPoolGradWithArgmax({_ARGMAX}) -> output: T", shape=shapes.same)
def unpool(images: Array, gradient: Array, argmax: Array, *, include_batch_in_index: bool) -> Array:
    require(gradient.shape == argmax.shape, f"grad is {gradient.shape}, but argmax {argmax.shape}")
    result = np.zeros(images.size, gradient.dtype)
    np.add.at(
        result, _flat_places(images, argmax, include_batch_in_index).ravel(), gradient.ravel()
    )
    return result.reshape(images.shape)


@_op(
    f"MaxPoolGradGradWithArgmax({_ARGMAX}) -> output: T", shape=lambda x, grad, argmax: argmax.shape
)
def pick_at(images: Array, x: Array, argmax: Array, *, include_batch_in_index: bool) -> Array:
    require(x.shape == images.shape, f"grad is {x.shape}, but the input is {images.shape}")
    return np.asarray(x.ravel()[_flat_places(images, argmax, include_batch_in_index)])


def dilate(window: Window, images: Array, filters: Array) -> Array:
    """Greyscale morphology: convolution with maximum and sum in place of sum and product."""
    images = window.channels_last("the input", images)
    require(
        filters.ndim == 3 and filters.shape[2] == images.shape[3],
        f"a filter of shape {filters.shape} does not suit an input of shape {images.shape}",
    )
    taps = filters.shape[:2]
    inside = window.patches(np.ones((1, *images.shape[1:3], 1), bool), taps, fill=False)
    sums = window.patches(images, taps) + filters
    largest: Array = np.fmax.reduce(sums, (3, 4), initial=lowest(images.dtype), where=inside)
    return largest


def _dilated_shape(window: Window, images: Static, filters: Static) -> Sizes:
    *taps, channels = filters.shape or (None,) * 3
    return window.output_shape(images.shape, taps, channels)


_op(
    f"Dilation2D(input: T, filter: T; {_STEPS}) -> output: T",
    shape=windowed(2, _dilated_shape),
    native=windowed(2, lambda window: Cells(Task.MAXIMUM, window, faster=Dilation(window))),
)(windowed(2, dilate))


def _at_winners(window: Window, images: Array, filters: Array, gradient: Array) -> Array:
    """Patches that hold each window's gradient at the first tap with the largest sum."""
    fits = images.ndim == 4 and filters.ndim == 3 and filters.shape[2] == images.shape[3]
    require(
        fits, f"a filter of shape {filters.shape} does not suit an input of shape {images.shape}"
    )
    taps, depth = filters.shape[:2], filters.shape[2]
    window.check_gradient(gradient, images.shape, taps, depth)
    inside = window.patches(np.ones((1, *images.shape[1:3], 1), bool), taps, fill=False)
    sums: Any = np.where(inside, window.patches(images, taps) + filters, lowest(images.dtype))
    winners = sums.reshape(*gradient.shape[:3], math.prod(taps), depth).argmax(3, keepdims=True)
    is_winner = np.arange(math.prod(taps))[:, None] == winners
    return np.where(is_winner, gradient[..., None, :], 0).reshape(sums.shape)


_op(
    f"Dilation2DBackpropInput({_DILATED}) -> in_backprop: T",
    shape=shapes.same,
    native=windowed(2, functools.partial(Cells, Task.MAXIMUM_GRADIENT)),
)(windowed(2, lambda window, x, *rest: window.overlap_add(_at_winners(window, x, *rest), x.shape)))
_op(
    f"Dilation2DBackpropFilter({_DILATED}) -> filter_backprop: T",
    shape=_second,
    native=windowed(2, functools.partial(Cells, Task.FILTER_GRADIENT)),
)(windowed(2, lambda *arguments: _at_winners(*arguments).sum((0, 1, 2))))
