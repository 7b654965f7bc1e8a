"""Quantizing, and moving integers from one range of reals to another.

Each tensor travels with the reals that its lowest and highest integers stand for. A different last
bit can move a value by a whole step, so the arithmetic follows TensorFlow's, which has one rule in
float32 for tensors and another in float64 for single values.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, SupportsFloat

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, DType
from tensorlet.core.errors import UnimplementedError, require
from tensorlet.ops.media.resampling import round_half_away
from tensorlet.ops.operands import single
from tensorlet.ops.registry import Static, op
from tensorlet.ops.symbols import Sizes

UINT8 = dtypes.from_name("uint8")
_LARGEST_INT32_FLOAT = 2147483520
_FIXED_POINT_BITS = 16


def _round(value: Any) -> Any:
    return round_half_away(np.asarray(value))[()]


class Range(NamedTuple):
    low: np.float32
    high: np.float32
    dtype: DType

    @classmethod
    def read(cls, low: Array, high: Array, dtype: DType) -> "Range":
        require(dtype.kind in "iu" and dtype.itemsize <= 4, f"{dtype} is not a quantized type")
        return cls(single(low, "a minimum").flat[0], single(high, "a maximum").flat[0], dtype)

    @property
    def lowest(self) -> int:
        return int(np.iinfo(self.dtype).min)

    @property
    def steps(self) -> int:
        return (1 << 8 * self.dtype.itemsize) - 1

    @property
    def step(self) -> np.float32:
        return np.float32(float(self.high - self.low) / self.steps)

    def level_of(self, value: SupportsFloat) -> int:
        """It may lie beyond the type."""
        if self.low == self.high:
            return self.lowest
        scale = (self.steps + 1) / (float(self.high - self.low) * ((self.steps + 1) / self.steps))
        return int(_round(float(value) * scale) - _round(float(self.low) * scale)) + self.lowest

    def nearest_level(self, value: SupportsFloat) -> int:
        return min(max(self.level_of(value), self.lowest), self.lowest + self.steps)

    def value_of(self, level: int) -> np.float32:
        if self.low == self.high:
            return self.low
        step = float(self.high - self.low) * ((self.steps + 1) / self.steps) / (self.steps + 1)
        offset = float(np.float32(level)) - self.lowest
        return np.float32(float(self._rounded_low(np.float32(step))) + offset * step)

    def quantize(self, values: Array) -> Array:
        scale = np.float32(self.low != self.high and self.steps / float(self.high - self.low))
        levels = _round(values * scale) - (_round(self.low * scale) - np.float32(self.lowest))
        highest = min(self.lowest + self.steps, _LARGEST_INT32_FLOAT)
        return np.asarray(np.clip(levels, self.lowest, highest), self.dtype)

    def dequantize(self, levels: Array) -> Array:
        low = self.low if self.low == self.high else self._rounded_low(self.step)
        return np.asarray(low - self.lowest * self.step + levels.astype(np.float32) * self.step)

    def _rounded_low(self, step: np.float32) -> np.float32:
        """Moved so that zero is on a level."""
        return np.float32(_round(self.low / step) * step)


def with_range(first: Static, *_: Any) -> Sequence[Sizes]:
    return first.shape, (), ()


def _quantize_combined(values: Array, low: Array, high: Array, dtype: DType) -> Array:
    limits = np.iinfo(dtype)
    scale = ((limits.max - limits.min) / (high - low).astype(np.float64)).astype(np.float32)
    levels = np.asarray(np.clip(values, low, high))
    levels -= low
    levels *= scale
    levels += np.float32(limits.min or 0.5)
    return round_half_away(levels) if limits.min else levels


def _quantized_shapes(values: Static, *_: Static, axis: int) -> Sequence[Sizes]:
    return values.shape, *[() if axis == -1 else (None,)] * 2


@op(
    "QuantizeV2(input: float32, min_range: float32, max_range: float32; "
    "mode: string = 'MIN_COMBINED', round_mode: string = 'HALF_AWAY_FROM_ZERO', "
    "narrow_range: bool = False, axis: int = -1, ensure_minimum_range: float = 0.01)"
    " -> output: T, output_min: float32, output_max: float32",
    shape=_quantized_shapes,
    types=frozenset({"int8", "uint8", "int16", "uint16", "int32"}),
)
def quantize(
    values: Array,
    low: Array,
    high: Array,
    *,
    T: DType,
    mode: str,
    round_mode: str,
    narrow_range: bool,
    axis: int,
    ensure_minimum_range: float,
) -> tuple[Array, Array, Array]:
    require(mode in ("MIN_COMBINED", "MIN_FIRST", "SCALED"), f"unknown mode {mode!r}")
    is_even = round_mode == "HALF_TO_EVEN" and mode == "SCALED"
    require(is_even or round_mode == "HALF_AWAY_FROM_ZERO", f"{mode} cannot round {round_mode}")
    require(-1 <= axis < values.ndim, f"there is no axis {axis} in shape {values.shape}")
    if mode == "MIN_FIRST" and axis != -1:
        raise UnimplementedError("mode MIN_FIRST is not supported along an axis")
    shape = () if axis == -1 else (values.shape[axis], *[1] * (values.ndim - axis - 1))
    low, high = low.reshape(shape), high.reshape(shape)
    require(not (high < low).any(), "max_range must not be below min_range")
    least = np.maximum(1, np.maximum(abs(low), abs(high))) * np.float32(ensure_minimum_range)
    low = np.minimum(low, 0)
    high = np.maximum(0, np.maximum(high, low + least))
    if mode == "MIN_FIRST":
        levels = Range.read(low, high, T).quantize(values)
    elif mode == "MIN_COMBINED":
        levels = _quantize_combined(values, low, high, T)
    else:
        ends = np.float32(np.iinfo(T).min + narrow_range), np.float32(np.iinfo(T).max)
        from_low, from_high = (
            np.where(end * real > 0, end / real, np.finfo(np.float32).max)
            for end, real in zip(ends, (low, high), strict=True)
        )
        scale = np.minimum(from_low, from_high)
        low, high = ends[0] / scale, ends[1] / scale
        scaled = np.asarray(np.clip(values, low, high) * scale)
        levels = np.rint(scaled) if is_even else round_half_away(scaled)
    exact = np.float64 if T.itemsize > 2 else np.float32  # which holds the type's limits
    levels = np.clip(np.asarray(levels, exact), np.iinfo(T).min, np.iinfo(T).max)
    return levels, low.reshape(shape[:1]), high.reshape(shape[:1])


def _narrowed(levels: Array, source: Range, target: Range) -> tuple[Array, np.float32, np.float32]:
    """From 32 bits to 8, in fixed point."""
    if (source.dtype, target.dtype) != (dtypes.INT32, UINT8):
        raise UnimplementedError("only qint32 can be requantized, and only to quint8")
    one, width = 1 << _FIXED_POINT_BITS, target.high - target.low
    scale, offset = 0, one // 2
    if width:
        middle = np.float32(float(source.low + source.high) / 2)
        scale = int(255.0 * one * float(source.high - source.low) / float(width))
        offset += int(middle * np.float32(255 / float(width)) * one)
        offset -= int(one * (float(target.low) * 255) / float(width))
    fixed = (levels.astype(np.int64) * scale >> 32) + offset
    return np.clip(fixed >> _FIXED_POINT_BITS, 0, 255), target.low, target.high


_ACCUMULATED = "input: Tinput, input_min: float32, input_max: float32"
_ENDS = "output_min: float32, output_max: float32"
_narrowing_op = partial(op, shape=with_range)


@op(f"RequantizationRange({_ACCUMULATED}) -> {_ENDS}", shape=lambda *_: ((), ()))
def range_in_use(levels: Array, low: Array, high: Array) -> tuple[np.float32, np.float32]:
    source = Range.read(low, high, levels.dtype)
    require(levels.size, "there are no values to find the range of")
    least, most = source.value_of(int(levels.min())), source.value_of(int(levels.max()))
    return min(least, np.float32(0)), most


@_narrowing_op(
    f"Requantize({_ACCUMULATED}, requested_output_min: float32, requested_output_max: float32)"
    f" -> output: out_type, {_ENDS}"
)
def requantize(
    levels: Array, low: Array, high: Array, new_low: Array, new_high: Array, *, out_type: DType
) -> Sequence[Any]:
    target = Range.read(new_low, new_high, out_type)
    require(target.low <= 0 and target.low <= target.high, "the range must rise, from 0 or less")
    return _narrowed(levels, Range.read(low, high, levels.dtype), target)


@_narrowing_op(f"QuantizeDownAndShrinkRange({_ACCUMULATED}) -> output: out_type, {_ENDS}")
def shrink(levels: Array, low: Array, high: Array, *, out_type: DType) -> Sequence[Any]:
    target = Range(*range_in_use(levels, low, high), out_type)
    return _narrowed(levels, Range.read(low, high, levels.dtype), target)
