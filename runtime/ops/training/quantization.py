"""Ops that round floats to the values that an integer type could hold.

A different last bit can move a value by a whole step, so the arithmetic follows TensorFlow's
operation for operation.
"""

import functools
from typing import NamedTuple

import numpy as np

from tensorlet._ext.kernel import Kernel
from tensorlet._ext.vector.quantization import FakeQuantize
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, Shape
from tensorlet.core.errors import UnimplementedError, require
from tensorlet.ops import loops, shapes
from tensorlet.ops.media.resampling import round_half_away
from tensorlet.ops.registry import Op, Static, op
from tensorlet.ops.symbols import Sizes

_LEVELS = "num_bits: int = 8, narrow_range: bool = False"
_RANGE = f"min: float = -6.0, max: float = 6.0, {_LEVELS}"
_ROUNDING = (
    f"{_LEVELS}, signed_input: bool = True, range_given: bool = False, "
    "round_mode: string = 'HALF_TO_EVEN', axis: int = -1"
)


def _end_levels(num_bits: int, narrow_range: bool) -> tuple[int, int]:
    require(2 <= num_bits <= 16, f"num_bits must be from 2 to 16, got {num_bits}")
    return int(narrow_range), (1 << num_bits) - 1


def _native(*, num_bits: int, narrow_range: bool) -> FakeQuantize:
    return FakeQuantize(*_end_levels(num_bits, narrow_range))


class Grid(NamedTuple):
    """Evenly spaced levels, shifted so that zero is one of them."""

    low: Array
    high: Array
    step: Array
    inverse_step: Array
    unset: Array
    """Variables start with the range [0, 0], which maps everything to zero."""

    @classmethod
    def spanning(cls, low: Array, high: Array, num_bits: int, narrow_range: bool) -> "Grid":
        first, last = _end_levels(num_bits, narrow_range)
        step = (high - low) / (last - first)
        zero = np.floor(np.clip(first - low / step, first, last).astype(np.float64) + 0.5)
        zero = zero.astype(np.float32)
        return cls(
            low=(first - zero) * step,
            high=(last - zero) * step,
            step=step,
            inverse_step=(last - first) / (high - low),
            unset=(low == 0) & (high == 0),
        )

    def snap(self, x: Array, by_division: bool) -> Array:
        zero = np.floor(-self.low * self.inverse_step + 0.5)
        above_low = np.maximum(np.minimum(x, self.high), self.low) - self.low
        levels = above_low / self.step if by_division else above_low * self.inverse_step
        snapped: Array = np.floor(levels - zero + 0.5) * self.step
        return np.where(self.unset, 0, snapped) if self.unset.any() else snapped

    def gradients(self, gradient: Array, x: Array) -> tuple[Array, Array, Array]:
        """Those of the input and of the range's two ends."""
        require(gradient.shape == x.shape, f"gradients are {gradient.shape}, inputs {x.shape}")
        axes = tuple(range(x.ndim - self.low.ndim))
        below, above = gradient * (x < self.low), gradient * (x > self.high)
        return gradient * (self.unset | self.holds(x)), below.sum(axes), above.sum(axes)

    def holds(self, x: Array) -> Array:
        return (x >= self.low) & (x <= self.high)


def _fixed_grid(low: float, high: float, num_bits: int, narrow_range: bool) -> Grid:
    require(low < high, f"min must be below max, got {low} and {high}")
    ends = np.array(low, np.float32), np.array(high, np.float32)
    return Grid.spanning(*ends, num_bits, narrow_range)


def _learned_grid(x: Array, low: Array, high: Array, num_bits: int, narrow_range: bool) -> Grid:
    require(
        low.shape == high.shape and low.shape in ((), x.shape[-1:]),
        f"min {low.shape} and max {high.shape} do not suit inputs of shape {x.shape}",
    )
    return Grid.spanning(low, high, num_bits, narrow_range)


def _native_fixed(*, min: float, max: float, num_bits: int, narrow_range: bool) -> Kernel | None:
    grid = _fixed_grid(min, max, num_bits, narrow_range)
    return loops.map_kernel(lambda x: grid.snap(x, by_division=False), 1, dtypes.FLOAT32)


@op(
    f"FakeQuantWithMinMaxArgs(inputs: float32; {_RANGE}) -> outputs: float32",
    shape=shapes.same,
    native=_native_fixed,
)
def fake_quantize(x: Array, *, min: float, max: float, num_bits: int, narrow_range: bool) -> Array:
    return _fixed_grid(min, max, num_bits, narrow_range).snap(x, by_division=False)


def _native_fixed_gradient(
    *, min: float, max: float, num_bits: int, narrow_range: bool
) -> Kernel | None:
    grid = _fixed_grid(min, max, num_bits, narrow_range)
    return loops.map_kernel(lambda gradient, x: gradient * grid.holds(x), 2, dtypes.FLOAT32)


@op(
    f"FakeQuantWithMinMaxArgsGradient(gradients: float32, inputs: float32; {_RANGE}) -> "
    "backprops: float32",
    shape=shapes.same,
    native=_native_fixed_gradient,
)
def fake_quantize_gradient(
    gradient: Array, x: Array, *, min: float, max: float, num_bits: int, narrow_range: bool
) -> Array:
    return _fixed_grid(min, max, num_bits, narrow_range).gradients(gradient, x)[0]


@op(
    f"FakeQuantWithMinMaxVars(inputs: float32, min: float32, max: float32; {_LEVELS}) -> "
    "outputs: float32",
    shape=shapes.same,
    native=_native,
)
@op(
    "FakeQuantWithMinMaxVarsPerChannel(inputs: float32, min: float32, max: float32; "
    f"{_LEVELS}) -> outputs: float32",
    shape=shapes.same,
    native=_native,
)
def fake_quantize_learned(
    x: Array, low: Array, high: Array, *, num_bits: int, narrow_range: bool
) -> Array:
    return _learned_grid(x, low, high, num_bits, narrow_range).snap(x, by_division=low.ndim == 0)


def _input_shapes(gradient: Static, *inputs: Static) -> list[Sizes]:
    return [known.shape for known in inputs]


_LEARNED_GRADIENT = (
    f"inputs: float32, min: float32, max: float32; {_LEVELS}) -> "
    "backprops_wrt_input: float32, backprop_wrt_min: float32, backprop_wrt_max: float32"
)


@op(f"FakeQuantWithMinMaxVarsGradient(gradients: float32, {_LEARNED_GRADIENT}", shape=_input_shapes)
@op(
    f"FakeQuantWithMinMaxVarsPerChannelGradient(gradients: float32, {_LEARNED_GRADIENT}",
    shape=_input_shapes,
)
def fake_quantize_learned_gradient(
    gradient: Array, x: Array, low: Array, high: Array, *, num_bits: int, narrow_range: bool
) -> tuple[Array, Array, Array]:
    return _learned_grid(x, low, high, num_bits, narrow_range).gradients(gradient, x)


_round_trip = functools.partial(op, shape=shapes.same, types=dtypes.FLOATS)


def _range_of(x: Array, low: Array, high: Array, given: bool, axis: int) -> tuple[Array, Array]:
    """The ends of the range, shaped to broadcast against x. Axis -1 means one for all of x."""
    require(-1 <= axis < x.ndim, f"axis {axis} is out of range for rank {x.ndim}")
    others = tuple(other for other in range(x.ndim) if other != axis)
    if not given:
        least = x.min(others, keepdims=True, initial=np.inf)
        return least, x.max(others, keepdims=True, initial=-np.inf)
    _check_range(low, high, () if axis == -1 else (x.shape[axis],))
    return np.expand_dims(low, others), np.expand_dims(high, others)


def _check_range(low: Array, high: Array, shape: Shape) -> None:
    require(low.shape == high.shape == shape, f"input_min and input_max must be {shape}")
    require((low <= high).all(), "input_min must not exceed input_max")


def _scaling(
    low: Array, high: Array, num_bits: int, is_signed: bool, narrow_range: bool
) -> tuple[Array, ...]:
    """The adjusted range, the factor from values to levels, and the one back."""
    require(0 < num_bits < 63 - is_signed, f"num_bits is out of range: {num_bits}")
    number = low.dtype.type
    first = number(narrow_range - 2 ** (num_bits - 1) if is_signed else 0)
    last = number(2 ** (num_bits - is_signed) - 1)
    # The end that needs the coarser scale keeps its place, and the other moves.
    unbounded = np.nextafter(number(np.inf), number(0))
    low_scale = np.where(first * low > 0, first / low, unbounded)
    high_scale = np.where(last * high > 0, last / high, unbounded)
    low_binds = low_scale < high_scale
    step = np.where(low_binds, low / first, high / last)
    low, high = np.where(low_binds, low, first * step), np.where(low_binds, last * step, high)
    return low, high, np.where(low_binds, low_scale, high_scale), step


def _given_scaling(
    low: Array, high: Array, *, num_bits: int, signed_input: bool, narrow_range: bool
) -> tuple[Array, ...]:
    _check_range(low, high, ())
    return _scaling(low, high, num_bits, signed_input, narrow_range)


SCALING = Op(
    "scaling(input_min: T, input_max: T; num_bits: int, signed_input: bool, narrow_range: bool) "
    "-> low: T, high: T, scale: T, step: T",
    _given_scaling,
)
"""For the compiler. The name is in lower case, which keeps it out of the registry."""


@_round_trip(
    f"QuantizeAndDequantizeV2(input: T, input_min: T, input_max: T; {_ROUNDING}) -> output: T"
)
@_round_trip(
    f"QuantizeAndDequantizeV4(input: T, input_min: T, input_max: T; {_ROUNDING}) -> output: T"
)
def quantize_and_dequantize(
    x: Array,
    low: Array,
    high: Array,
    *,
    num_bits: int,
    signed_input: bool,
    range_given: bool,
    narrow_range: bool,
    axis: int,
    round_mode: str = "HALF_TO_EVEN",
) -> Array:
    require(round_mode in ("HALF_TO_EVEN", "HALF_UP"), f"unknown round_mode {round_mode!r}")
    low, high = _range_of(x, low, high, range_given, axis)
    low, high, scale, step = _scaling(low, high, num_bits, signed_input, narrow_range)
    levels = np.empty_like(x)  # one buffer for every pass, since fresh memory is slow
    if range_given:
        x = np.maximum(np.minimum(x, high, out=levels), low, out=levels)
    np.multiply(x, scale, out=levels)
    if round_mode == "HALF_TO_EVEN":
        np.rint(levels, out=levels)
    else:
        np.floor(np.add(levels, x.dtype.type(0.5), out=levels), out=levels)
    levels *= step
    return levels


@_round_trip(
    "QuantizeAndDequantizeV3(input: T, input_min: T, input_max: T, num_bits: int32; "
    "signed_input: bool = True, range_given: bool = True, narrow_range: bool = False, "
    "axis: int = -1) -> output: T"
)
def quantize_and_dequantize_v3(
    x: Array,
    low: Array,
    high: Array,
    num_bits: Array,
    *,
    signed_input: bool,
    range_given: bool,
    narrow_range: bool,
    axis: int,
) -> Array:
    return quantize_and_dequantize(
        x, low, high, num_bits=num_bits.item(), signed_input=signed_input,
        range_given=range_given, narrow_range=narrow_range, axis=axis,
    )  # fmt: skip


@op(
    "Dequantize(input: T, min_range: float32, max_range: float32; mode: string = 'MIN_COMBINED', "
    "narrow_range: bool = False, axis: int = -1, dtype: type = float32) -> output: dtype",
    shape=shapes.same,
    types=dtypes.INTEGERS,
)
def dequantize(
    levels: Array, low: Array, high: Array, *, mode: str, narrow_range: bool, axis: int
) -> Array:
    require(mode in ("MIN_COMBINED", "MIN_FIRST", "SCALED"), f"unknown mode {mode!r}")
    require(-1 <= axis < levels.ndim, f"there is no axis {axis} in shape {levels.shape}")
    if mode == "MIN_FIRST" and axis != -1:
        raise UnimplementedError("mode MIN_FIRST is not supported along an axis")
    shape = () if axis == -1 else (levels.shape[axis], *[1] * (levels.ndim - axis - 1))
    low, high, limits = low.reshape(shape), high.reshape(shape), np.iinfo(levels.dtype)
    values = levels.astype(np.float32)
    if mode == "SCALED":
        from_low = low / (limits.min + narrow_range) if limits.min else -np.inf
        return np.asarray(values * np.maximum(from_low, high / limits.max))
    step = (high - low) / (limits.max - limits.min)
    if mode == "MIN_FIRST":  # zero lies on a level
        low = np.where(step == 0, low, round_half_away(low / step) * step)
    return np.asarray((values - limits.min) * step + low)
