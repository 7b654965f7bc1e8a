"""Conversions between dtypes, and the parts of complex numbers."""

import functools
from typing import Any

import numpy as np

from tensorlet._ext.kernels.arrays.reshaping import Bitcast
from tensorlet._ext.kernels.numeric.formulas import Map
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, DType
from tensorlet.core.errors import UnimplementedError, require
from tensorlet.ops import shapes, symbols
from tensorlet.ops.formulas import joined, loop_of
from tensorlet.ops.registry import Static, Trait, op
from tensorlet.ops.symbols import Sizes

MANTISSA_BITS = {
    "bfloat16": 7, "float16": 10, "float32": 23, "complex64": 23, "float64": 52, "complex128": 52,
}  # fmt: skip

_of_complex = functools.partial(
    op, shape=shapes.same, types=dtypes.COMPLEX, traits=Trait.ELEMENTWISE
)

_of_complex("Real(input: T; Tout: type = float32) -> output: Tout")(np.real)
_of_complex("Imag(input: T; Tout: type = float32) -> output: Tout")(np.imag)
_of_complex("Angle(input: T; Tout: type = float32) -> output: Tout")(np.angle)
_of_complex("ComplexAbs(x: T; Tout: type = float32) -> y: Tout")(np.absolute)
_of_complex("Conj(input: T) -> output: T")(np.conjugate)

op(
    "Complex(real: T, imag: T; Tout: type = complex64) -> out: Tout",
    shape=shapes.broadcast,
    traits=Trait.ELEMENTWISE,
    types=dtypes.FLOATS - dtypes.HALVES,
)(joined)


def _truncated(x: Array, target: DType) -> Array:
    """Clears the mantissa bits that `target` lacks, so that converting cannot round up."""
    have, keep = (MANTISSA_BITS.get(dtypes.name_of(dtype)) for dtype in (x.dtype, target))
    if have is None or keep is None or have <= keep:
        return x
    if x.dtype.kind == "c":
        return joined(_truncated(x.real, target), _truncated(x.imag, target))
    cleared = x.view(f"u{x.itemsize}") & (1 << 8 * x.itemsize) - (1 << have - keep)
    return np.where(np.isnan(x), x, cleared.view(x.dtype))


def _native_truncation(*, SrcT: DType, DstT: DType, Truncate: bool) -> Map | None:
    """Other casts are elementwise steps."""
    loop = loop_of(lambda x: _truncated(x, DstT).astype(DstT), [SrcT]) if Truncate else None
    return None if loop is None else Map(loop, 1, dtypes.number_of(DstT))


@op(
    "Cast(x: SrcT; Truncate: bool = False) -> y: DstT",
    shape=shapes.same,
    native=_native_truncation,
    traits=Trait.ELEMENTWISE,
)
def cast(x: Array, *, SrcT: DType, DstT: DType, Truncate: bool) -> Array:
    if SrcT == DstT:
        return x
    if SrcT.hasobject or DstT.hasobject:
        source, target = dtypes.name_of(SrcT), dtypes.name_of(DstT)
        raise UnimplementedError(f"Cast {source} to {target} is not supported")
    if SrcT.kind == "c" and DstT.kind != "c":
        x = x.real
    if DstT.kind in "iu" and DstT.itemsize < 4 and SrcT.kind not in "biu":
        # TensorFlow's vector code goes by way of int32, and saturates from there.
        limits = np.iinfo(DstT)
        x = np.clip(x.astype(np.int32), limits.min, limits.max)
    return (_truncated(x, DstT) if Truncate else x).astype(DstT)


def _bitcast_sizes(shape: tuple[Any, ...], source: DType, target: DType) -> tuple[Any, ...]:
    require(not target.hasobject, f"cannot bitcast to {dtypes.name_of(target)}")
    if source.itemsize == target.itemsize:
        return shape
    if source.itemsize > target.itemsize:
        return (*shape, source.itemsize // target.itemsize)
    parts = target.itemsize // source.itemsize
    require(
        shape and symbols.may_equal(shape[-1], parts),
        f"to bitcast {source} to {target}, the last dimension of {shape} must be {parts}",
    )
    return shape[:-1]


def _bitcast_shape(x: Static, *, T: DType, type: DType) -> Sizes:
    return None if x.shape is None else _bitcast_sizes(x.shape, T, type)


def _native_bitcast(*, T: DType, type: DType) -> Bitcast | None:
    are_real = {dtypes.name_of(T), dtypes.name_of(type)} <= dtypes.REALS
    return Bitcast(dtypes.number_of(type)) if are_real and T.itemsize == type.itemsize else None


@op(
    "Bitcast(input: T) -> output: type",
    shape=_bitcast_shape,
    native=_native_bitcast,
    types=dtypes.NUMBERS | {"bool"},
)
def bitcast(x: Array, *, type: DType) -> Array:
    return x.ravel().view(type).reshape(_bitcast_sizes(x.shape, x.dtype, type))
