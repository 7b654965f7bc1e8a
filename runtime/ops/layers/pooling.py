"""Maximum and average pooling, and their gradients."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet._ext.kernel import Kernel
from tensorlet._ext.kernels.choosing import Chosen
from tensorlet._ext.kernels.layers.cells import Cells, Task
from tensorlet._ext.vector.pooling import Pool, PoolGradient
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, DType
from tensorlet.core.errors import require
from tensorlet.ops import operands, shapes, symbols
from tensorlet.ops.layers.windows import Window, lowest, windowed
from tensorlet.ops.registry import AnyFunction, Static, op
from tensorlet.ops.symbols import Sizes

_WINDOW = "ksize: list(int), strides: list(int), padding: string"
_PLANE = f"{_WINDOW}, data_format: string = 'NHWC'"
_PADDED_PLANE = f"{_PLANE}, explicit_paddings: list(int) = []"
_VOLUME = f"{_WINDOW}, data_format: string = 'NDHWC'"
_WINDOW_INPUTS = "ksize: int32, strides: int32; padding: string, data_format: string = 'NHWC'"
# float32 holds narrow integers exactly, which is all that a maximum needs.
_EXACT_AS_SINGLES = dict.fromkeys(operands.NARROW_AS_INT32, dtypes.FLOAT32)


def _tap_axes(window: Window) -> tuple[int, ...]:
    return tuple(range(1 - window.rank, -1))


def _coverage(window: Window, taps: Sequence[int], shape: Sequence[int]) -> Array:
    """How many of each window's taps fall on the input rather than on padding."""
    inside = window.patches(np.ones((1, *shape[1:-1], 1), np.float32), taps)
    counts: Array = inside.sum(_tap_axes(window))
    return counts


def max_pool(window: Window, taps: Sequence[int], images: Array) -> Array:
    floor = lowest(images.dtype)
    patches = window.patches(window.channels_last("the input", images), taps, floor)
    return window.restored(window.fold(np.fmax, patches, floor))


def average_pool(window: Window, taps: Sequence[int], images: Array) -> Array:
    images = window.channels_last("the input", images)
    sums = window.fold(np.add, window.patches(images, taps), 0)
    return window.restored(sums / _coverage(window, taps, images.shape))


def positions_of_maxima(window: Window, taps: Sequence[int], images: Array) -> Array:
    """For each window and channel, the flat index in `images` of the first largest element."""
    patches = window.patches(
        images, taps, -np.inf if images.dtype.kind == "f" else lowest(images.dtype)
    )
    steps = patches.shape[: window.rank - 1]
    winners = patches.reshape(*steps, math.prod(taps), images.shape[-1]).argmax(-2)
    batch, *cells, channel = np.indices(winners.shape, sparse=True)
    placements = window.placements(images.shape, taps)
    offsets = np.unravel_index(winners, taps)
    coordinates = [
        cell * stride - placement.before + offset
        for cell, stride, placement, offset in zip(
            cells, window.strides, placements, offsets, strict=True
        )
    ]
    # Padding wins only a tie with every element of its window; clipping picks the first of those.
    return np.asarray(np.ravel_multi_index((batch, *coordinates, channel), images.shape, "clip"))


def max_pool_gradient(
    window: Window, taps: Sequence[int], images: Array, pooled: Array, gradient: Array
) -> Array:
    images = window.channels_last("orig_input", images)
    pooled, gradient = (window.channels_last("grad", array) for array in (pooled, gradient))
    for array in (pooled, gradient):
        window.check_gradient(array, images.shape, taps, images.shape[-1])
    result = np.zeros(images.size, gradient.dtype)
    if images.size:
        np.add.at(result, positions_of_maxima(window, taps, images).ravel(), gradient.ravel())
    return window.restored(result.reshape(images.shape))


def average_pool_gradient(
    window: Window, taps: Sequence[int], sizes: Array, gradient: Array
) -> Array:
    shape = window.reordered("orig_input_shape", sizes.tolist())
    gradient = window.channels_last("grad", gradient)
    window.check_gradient(gradient, shape, taps, shape[-1])
    shares = np.expand_dims(gradient / _coverage(window, taps, shape), _tap_axes(window))
    patches = np.broadcast_to(shares, (*gradient.shape[:-1], *taps, shape[-1]))
    return window.restored(window.overlap_add(patches, shape))


def _pooled_shape(window: Window, taps: Sequence[int], images: Static) -> Sizes:
    channels = window.reordered("the input", images.shape)[-1] if images.shape else None
    return window.output_shape(images.shape, taps, channels)


def _unpooled_shape(window: Window, taps: Sequence[int], sizes: Static, _: Static) -> Sizes:
    return operands.described_shape(sizes) or (None,) * window.rank


def _native(task: Task, faster: type[Pool]) -> AnyFunction:
    def create(window: Window, taps: Sequence[int]) -> Kernel | None:
        if window.channels_first:
            return None
        return Cells(task, window, taps, faster(window, taps, average))

    average = task in (Task.MEAN, Task.MEAN_GRADIENT)
    return create


def _max_pool_channels(size: int, images: Array) -> Array:
    require(images.ndim == 4, f"the input must have 4 axes, but is {images.shape}")
    require(images.shape[3] % size == 0, f"{images.shape[3]} channels do not divide by {size}")
    return np.asarray(images.reshape(*images.shape[:3], images.shape[3] // size, size).max(-1))


def _pooled_channels_shape(size: int, images: Static) -> Sizes:
    *leading, channels = images.shape or (None,) * 4
    return (*leading, symbols.quotient(channels, size))


def _either_way(over_space: AnyFunction, over_channels: AnyFunction) -> AnyFunction:
    """MaxPool alone may pool groups of channels instead of a spatial window."""

    def choose(
        *inputs: Any,
        ksize: Sequence[int],
        strides: Sequence[int],
        padding: str,
        data_format: str,
        explicit_paddings: Sequence[int] = (),
    ) -> Any:
        if data_format == "NHWC" and len(ksize) == 4 and ksize[3] > 1:
            require(
                tuple(ksize) == tuple(strides) == (1, 1, 1, ksize[3]),
                "pooling over channels needs a stride equal to its window, and no spatial window",
            )
            return over_channels(ksize[3], *inputs)
        window = Window(2, strides, padding, explicit_paddings, data_format)
        return over_space(window, window.spatial("ksize", ksize), *inputs)

    return choose


def window_from_inputs(kernel: AnyFunction) -> AnyFunction:
    """The V2 ops take the window's size and strides as their last two inputs."""

    def with_window(*inputs: Array, padding: str, data_format: str) -> Array:
        ksize, strides = (values.ravel().tolist() for values in inputs[-2:])
        result: Array = kernel(
            *inputs[:-2], ksize=ksize, strides=strides, padding=padding, data_format=data_format
        )
        return result

    return with_window


def _native_from_inputs(create: AnyFunction, first: int) -> AnyFunction:
    def choose(ksize: Array, strides: Array, **attrs: str) -> Any:
        return remembered(
            ksize=tuple(ksize.ravel().tolist()), strides=tuple(strides.ravel().tolist()), **attrs
        )

    remembered = functools.lru_cache(64)(create)
    return lambda *, padding, data_format: Chosen(
        functools.partial(choose, padding=padding, data_format=data_format), first, first + 2
    )


def _shape_from_inputs(images: Static, *window: Static, padding: str, data_format: str) -> Any:
    if any(operand.value is None for operand in window):
        return (operands.known_length(images), None, None, None)
    rule = window_from_inputs(_either_way(_pooled_shape, _pooled_channels_shape))
    return rule(images, *(each.value for each in window), padding=padding, data_format=data_format)


def _pooling(
    declaration: str,
    kernel: AnyFunction,
    shape: AnyFunction,
    native: AnyFunction | None = None,
) -> None:
    only_compares = declaration.startswith("Max") and "Grad" not in declaration
    exact = _EXACT_AS_SINGLES if only_compares else None
    op(declaration, shape=shape, native=native, types=dtypes.REALS, widen=True, native_types=exact)(
        kernel
    )


_pooling(
    f"MaxPool(input: T; {_PADDED_PLANE}) -> output: T",
    _either_way(max_pool, _max_pool_channels),
    _either_way(_pooled_shape, _pooled_channels_shape),
    _either_way(_native(Task.MAXIMUM, Pool), lambda size: None),
)
_pooling(
    f"MaxPoolV2(input: T, {_WINDOW_INPUTS}) -> output: T",
    window_from_inputs(_either_way(max_pool, _max_pool_channels)),
    _shape_from_inputs,
    _native_from_inputs(_either_way(_native(Task.MAXIMUM, Pool), lambda size: None), 1),
)
_pooling(
    f"MaxPool3D(input: T; {_VOLUME}) -> output: T",
    windowed(3, max_pool),
    windowed(3, _pooled_shape),
    windowed(3, _native(Task.MAXIMUM, Pool)),
)
_pooling(
    f"AvgPool(value: T; {_PLANE}) -> output: T",
    windowed(2, average_pool),
    windowed(2, _pooled_shape),
    windowed(2, _native(Task.MEAN, Pool)),
)
_pooling(
    f"AvgPool3D(input: T; {_VOLUME}) -> output: T",
    windowed(3, average_pool),
    windowed(3, _pooled_shape),
    windowed(3, _native(Task.MEAN, Pool)),
)
_pooling(
    f"MaxPoolGrad(orig_input: T, orig_output: T, grad: T; {_PADDED_PLANE}) -> output: T",
    windowed(2, max_pool_gradient),
    shapes.same,
    windowed(2, _native(Task.MAXIMUM_GRADIENT, PoolGradient)),
)
_pooling(
    f"MaxPoolGradV2(orig_input: T, orig_output: T, grad: T, {_WINDOW_INPUTS}) -> output: T",
    window_from_inputs(windowed(2, max_pool_gradient)),
    shapes.same,
    _native_from_inputs(windowed(2, _native(Task.MAXIMUM_GRADIENT, PoolGradient)), 3),
)
_pooling(
    f"MaxPool3DGrad(orig_input: TInput, orig_output: TInput, grad: T; {_VOLUME}) -> output: T",
    windowed(3, max_pool_gradient),
    shapes.same,
    windowed(3, _native(Task.MAXIMUM_GRADIENT, PoolGradient)),
)
_pooling(
    f"AvgPoolGrad(orig_input_shape: int32, grad: T; {_PLANE}) -> output: T",
    windowed(2, average_pool_gradient),
    windowed(2, _unpooled_shape),
    windowed(2, _native(Task.MEAN_GRADIENT, PoolGradient)),
)
_pooling(
    f"AvgPool3DGrad(orig_input_shape: int32, grad: T; {_VOLUME}) -> output: T",
    windowed(3, average_pool_gradient),
    windowed(3, _unpooled_shape),
    windowed(3, _native(Task.MEAN_GRADIENT, PoolGradient)),
)


def _argmax_window(
    ksize: Sequence[int], strides: Sequence[int], padding: str
) -> tuple[Window, tuple[int, ...]]:
    """TensorFlow ignores what this op's window says of the channels."""
    window = Window(2, [*strides[:-1], 1], padding)
    return window, window.spatial("ksize", [*ksize[:-1], 1])


def _shapes_with_argmax(
    images: Static, *, ksize: Sequence[int], strides: Sequence[int], padding: str
) -> list[Sizes]:
    return [_pooled_shape(*_argmax_window(ksize, strides, padding), images)] * 2


def _native_with_argmax(
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: str,
    include_batch_in_index: bool,
    Targmax: DType,
) -> Kernel | None:
    task = Task.BATCH_ARGMAX if include_batch_in_index else Task.ARGMAX
    return Cells(task, *_argmax_window(ksize, strides, padding)) if Targmax == np.int64 else None


@op(
    f"MaxPoolWithArgmax(input: T; {_WINDOW}, Targmax: type = int64, "
    "include_batch_in_index: bool = False) -> output: T, argmax: Targmax",
    shape=_shapes_with_argmax,
    native=_native_with_argmax,
    native_types=_EXACT_AS_SINGLES,
    types=dtypes.REALS,
    widen=True,
)
def max_pool_with_argmax(
    images: Array,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: str,
    include_batch_in_index: bool,
) -> tuple[Array, Array]:
    window, taps = _argmax_window(ksize, strides, padding)
    pooled = max_pool(window, taps, images)
    if not pooled.size:
        return pooled, np.empty(pooled.shape, np.int64)
    positions = positions_of_maxima(window, taps, images)
    return pooled, positions if include_batch_in_index else positions % images[0].size
