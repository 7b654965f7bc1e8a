"""Convolutions and their gradients. Each is a grouped N-d convolution over a patch matrix."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlet._ext.kernel import Kernel
from tensorlet._ext.kernels.layers.cells import Cells, Task
from tensorlet._ext.vector.taps import (
    DepthwiseFilterGradient,
    DepthwiseInputGradient,
    Sliding,
)
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array
from tensorlet.core.errors import require
from tensorlet.ops import operands, symbols
from tensorlet.ops.layers.windows import Window, windowed
from tensorlet.ops.registry import AnyFunction, Static, op
from tensorlet.ops.symbols import Size, Sizes

_STEPS = "strides: list(int), padding: string"
_PLANE = (
    f"{_STEPS}, explicit_paddings: list(int) = [], data_format: string = 'NHWC', "
    "dilations: list(int) = [1, 1, 1, 1]"
)
_CONV_2D = f"{_PLANE}, use_cudnn_on_gpu: bool = True"
_CONV_3D = f"{_STEPS}, data_format: string = 'NDHWC', dilations: list(int) = [1, 1, 1, 1, 1]"


def _group_count(window: Window, image_shape: Sequence[int], filter_shape: Sequence[int]) -> int:
    require(
        len(filter_shape) == window.rank and min(filter_shape) > 0,
        f"the filter must have {window.rank} axes and not be empty, but is {filter_shape}",
    )
    channels, (*_, group_inputs, outputs) = image_shape[-1], filter_shape
    require(
        channels > 0 and channels % group_inputs == 0,
        f"the input has {channels} channels, which is no multiple of the filter's {group_inputs}",
    )
    groups = channels // group_inputs
    require(outputs % groups == 0, f"{outputs} output channels do not divide into {groups} groups")
    return groups


def _by_group(array: Array, groups: int, row_axes: int) -> Array:
    """A matrix for each group of channels, whose rows are the array's leading axes."""
    rows, inner = math.prod(array.shape[:row_axes]), math.prod(array.shape[row_axes:-1])
    width = array.shape[-1] // groups
    grouped = np.moveaxis(array.reshape(*array.shape[:-1], groups, width), -2, 0)
    return grouped.reshape(groups, rows, inner * width)


def _from_groups(matrices: Array, shape: Sequence[int]) -> Array:
    """Undoes `_by_group`."""
    groups = len(matrices)
    grouped = matrices.reshape(groups, *shape[:-1], shape[-1] // groups)
    return np.moveaxis(grouped, 0, -2).reshape(shape)


def convolve(window: Window, images: Array, filters: Array) -> Array:
    if operands.are_exact_as_doubles([images, filters], math.prod(filters.shape[:-1])):
        sums = convolve(window, images.astype(np.float64), filters.astype(np.float64))
        return sums.astype(np.int64).astype(images.dtype)
    images, rows = window.channels_last("the input", images), window.rank - 1
    groups = _group_count(window, images.shape, filters.shape)
    patches = window.patches(images, filters.shape[:-2])
    products = _by_group(patches, groups, rows) @ _by_group(filters, groups, rows)
    return window.restored(_from_groups(products, (*patches.shape[:rows], filters.shape[-1])))


def input_gradient(window: Window, sizes: Array, filters: Array, gradient: Array) -> Array:
    """Also known as transposed convolution."""
    gradient, rows = window.channels_last("out_backprop", gradient), window.rank - 1
    if sizes.shape == (window.rank - 2,) and filters.ndim == window.rank:
        shape = (len(gradient), *_as_shape(sizes), filters.shape[-2])
    else:
        shape = window.reordered("input_sizes", _as_shape(sizes))
    groups = _group_count(window, shape, filters.shape)
    taps = filters.shape[:-2]
    window.check_gradient(gradient, shape, taps, filters.shape[-1])
    products = _by_group(gradient, groups, rows) @ _by_group(filters, groups, rows).mT
    patches = _from_groups(products, (*gradient.shape[:-1], *taps, shape[-1]))
    return window.restored(window.overlap_add(patches, shape))


def filter_gradient(window: Window, images: Array, sizes: Array, gradient: Array) -> Array:
    images, rows = window.channels_last("the input", images), window.rank - 1
    gradient, shape = window.channels_last("out_backprop", gradient), _as_shape(sizes)
    if len(shape) == window.rank and 0 in shape:
        return np.empty(shape, images.dtype)
    groups = _group_count(window, images.shape, shape)
    window.check_gradient(gradient, images.shape, shape[:-2], shape[-1])
    patches = window.patches(images, shape[:-2])
    products = _by_group(patches, groups, rows).mT @ _by_group(gradient, groups, rows)
    return _from_groups(products, shape)


def _as_shape(sizes: Array) -> tuple[int, ...]:
    require(sizes.ndim == 1 and (sizes >= 0).all(), f"{sizes.tolist()} is not a shape")
    return tuple(sizes.tolist())


def _as_grouped(window: Window, image_shape: Sequence[int], shape: Sequence[int]) -> list[int]:
    """The shape of a depthwise filter, read as one with a group for each channel."""
    require(len(shape) == 4, f"a depthwise filter must have 4 axes, but is {shape}")
    height, width, channels, multiplier = shape
    given = window.reordered("the input", image_shape)[-1]
    require(given == channels, f"the input has {given} channels, but the filter has {channels}")
    return [height, width, 1, channels * multiplier]


def depthwise(window: Window, images: Array, filters: Array) -> Array:
    grouped = filters.reshape(_as_grouped(window, images.shape, filters.shape))
    return convolve(window, images, grouped)


def depthwise_input_gradient(
    window: Window, sizes: Array, filters: Array, gradient: Array
) -> Array:
    """A tap at a time: a group of one channel is too thin for a matrix product."""
    shape = window.reordered("input_sizes", _as_shape(sizes))
    spread = _depthwise_gradient(window, _as_shape(sizes), filters.shape, gradient)
    patches = np.einsum("bhwcm,ijcm->ijbhwc", spread, filters)
    return window.restored(window.overlap_add(np.moveaxis(patches, (0, 1), (3, 4)), shape))


def depthwise_filter_gradient(
    window: Window, images: Array, sizes: Array, gradient: Array
) -> Array:
    shape = _as_shape(sizes)
    spread = _depthwise_gradient(window, images.shape, shape, gradient)
    patches = window.patches(window.channels_last("the input", images), shape[:2])
    # Summing the columns last leaves NumPy whole rows to work along.
    columns = np.einsum("bhwijc,bhwcm->ijmwc", patches, spread)
    return np.asarray(columns.sum(3).swapaxes(2, 3))


def _depthwise_gradient(
    window: Window, image_shape: Sequence[int], filter_shape: Sequence[int], gradient: Array
) -> Array:
    """The checked gradient, with an axis for the channel and one for its multiple."""
    grouped = _as_grouped(window, image_shape, filter_shape)
    shape = window.reordered("the input", image_shape)
    _group_count(window, shape, grouped)
    gradient = window.channels_last("out_backprop", gradient)
    window.check_gradient(gradient, shape, grouped[:2], grouped[3])
    return gradient.reshape(*gradient.shape[:3], *filter_shape[2:])


def _known_filter(window: Window, filters: Static) -> tuple[Size, ...]:
    shape = (None,) * window.rank if filters.shape is None else filters.shape
    require(len(shape) == window.rank, f"the filter must have {window.rank} axes, but is {shape}")
    return shape


def _convolved_shape(window: Window, images: Static, filters: Static) -> Sizes:
    *taps, _, outputs = _known_filter(window, filters)
    return window.output_shape(images.shape, taps, outputs)


def _depthwise_shape(window: Window, images: Static, filters: Static) -> Sizes:
    *taps, channels, multiplier = _known_filter(window, filters)
    return window.output_shape(images.shape, taps, symbols.product([channels, multiplier]))


def _stated_shape(position: int) -> Callable[..., Sizes]:
    """The rule of a gradient op, one of whose inputs is the result's shape."""

    def rule(window: Window, *inputs: Static) -> Sizes:
        sizes = operands.described_shape(inputs[position])
        return sizes if sizes and len(sizes) == window.rank else (None,) * window.rank

    return rule


def _correlation(window: Window) -> Sliding:
    from tensorlet._ext.vector.correlation import FilterGradient

    return FilterGradient(window)


def _convolution(
    declaration: str,
    spatial_rank: int,
    kernel: AnyFunction,
    shape: AnyFunction,
    native: Callable[[Window], Kernel] | None = None,
) -> None:
    def native_kernel(window: Window) -> Kernel | None:
        return None if native is None or window.channels_first else native(window)

    op(
        declaration,
        shape=windowed(spatial_rank, shape),
        native=native and windowed(spatial_rank, native_kernel),
        types=dtypes.REALS,
        widen=True,
    )(windowed(spatial_rank, kernel))


_convolution(f"Conv2D(input: T, filter: T; {_CONV_2D}) -> output: T", 2, convolve, _convolved_shape)
_convolution(f"Conv3D(input: T, filter: T; {_CONV_3D}) -> output: T", 3, convolve, _convolved_shape)
_convolution(
    f"DepthwiseConv2dNative(input: T, filter: T; {_PLANE}) -> output: T",
    2, depthwise, _depthwise_shape, lambda window: Cells(Task.WEIGHTED_SUM, window),
)  # fmt: skip
_convolution(
    f"Conv2DBackpropInput(input_sizes: int32, filter: T, out_backprop: T; {_CONV_2D}) -> output: T",
    2, input_gradient, _stated_shape(0),
)  # fmt: skip
_convolution(
    "Conv3DBackpropInputV2(input_sizes: Tshape, filter: T, out_backprop: T; "
    f"{_CONV_3D}) -> output: T",
    3, input_gradient, _stated_shape(0),
)  # fmt: skip
_convolution(
    "DepthwiseConv2dNativeBackpropInput(input_sizes: int32, filter: T, out_backprop: T; "
    f"{_PLANE}) -> output: T",
    2, depthwise_input_gradient, _stated_shape(0),
    lambda window: Cells(Task.WEIGHTED_SUM_GRADIENT, window, faster=DepthwiseInputGradient(window)),
)  # fmt: skip
_convolution(
    "Conv2DBackpropFilter(input: T, filter_sizes: int32, out_backprop: T; "
    f"{_CONV_2D}) -> output: T",
    2, filter_gradient, _stated_shape(1), _correlation,
)  # fmt: skip
_convolution(
    "Conv3DBackpropFilterV2(input: T, filter_sizes: int32, out_backprop: T; "
    f"{_CONV_3D}) -> output: T",
    3, filter_gradient, _stated_shape(1), _correlation,
)  # fmt: skip
_convolution(
    "DepthwiseConv2dNativeBackpropFilter(input: T, filter_sizes: int32, out_backprop: T; "
    f"{_PLANE}) -> output: T",
    2, depthwise_filter_gradient, _stated_shape(1),
    lambda window: Cells(Task.WEIGHTS_GRADIENT, window, faster=DepthwiseFilterGradient(window)),
)  # fmt: skip


def _any_rank_window(spatial_rank: int, data_format: str, *attrs: Any) -> Window:
    require(data_format in ("CHANNELS_LAST", "CHANNELS_FIRST"), f"unknown format {data_format!r}")
    strides, padding, explicit_paddings, dilations = attrs
    layout = "NHWC" if data_format == "CHANNELS_LAST" else "NCHW"
    return Window(spatial_rank, strides, padding, explicit_paddings, layout, dilations)


def _any_rank_shape(
    images: Static,
    filters: Static,
    *,
    strides: Sequence[int],
    padding: str,
    explicit_paddings: Sequence[int],
    data_format: str,
    dilations: Sequence[int],
    batch_dims: int,
) -> Sizes:
    if images.shape is None:
        return None
    batch, item = images.shape[:batch_dims], images.shape[batch_dims:]
    window = _any_rank_window(
        len(item) - 1, data_format, strides, padding, explicit_paddings, dilations
    )
    return batch + (_convolved_shape(window, Static((None, *item)), filters) or ())[1:]


@op(
    f"Conv(input: T, filter: T; {_STEPS}, explicit_paddings: list(int) = [], "
    "data_format: string = 'CHANNELS_LAST', dilations: list(int) = [], batch_dims: int = 1, "
    "groups: int = 1) -> output: T",
    shape=_any_rank_shape,
    types=dtypes.REALS,
    widen=True,
)
def convolve_any_rank(
    images: Array,
    filters: Array,
    *,
    strides: Sequence[int],
    padding: str,
    explicit_paddings: Sequence[int],
    data_format: str,
    dilations: Sequence[int],
    batch_dims: int,
    groups: int,
) -> Array:
    require(0 <= batch_dims <= images.ndim - 3, f"{images.shape} has no spatial axes")
    batch, item = images.shape[:batch_dims], images.shape[batch_dims:]
    window = _any_rank_window(
        len(item) - 1, data_format, strides, padding, explicit_paddings, dilations
    )
    images = images.reshape(math.prod(batch), *item)
    implied = _group_count(window, window.reordered("the input", images.shape), filters.shape)
    require(groups == implied, f"the shapes imply {implied} groups, not {groups}")
    result = convolve(window, images, filters)
    return result.reshape(*batch, *result.shape[1:])


def extract_patches(window: Window, taps: Sequence[int], images: Array) -> Array:
    patches = window.patches(window.channels_last("the input", images), taps)
    return patches.reshape(*patches.shape[: window.rank - 1], math.prod(taps) * images.shape[-1])


def _patches_shape(window: Window, taps: Sequence[int], images: Static) -> Sizes:
    channels = images.shape[-1] if images.shape else None
    return window.output_shape(images.shape, taps, symbols.product([channels, *taps]))


op(
    f"ExtractImagePatches(images: T; ksizes: list(int), {_STEPS}, rates: list(int)) -> patches: T",
    shape=windowed(2, _patches_shape),
    types=dtypes.NUMBERS | {"bool"},
)(windowed(2, extract_patches))
_convolution(
    f"ExtractVolumePatches(input: T; ksizes: list(int), {_STEPS}) -> patches: T",
    3, extract_patches, _patches_shape,
)  # fmt: skip
