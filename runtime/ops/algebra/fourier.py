"""Discrete Fourier transforms over the last one, two or three axes."""

from functools import partial
from typing import Any

import numpy as np

from tensorlet._ext.vector.fourier import Transform
from tensorlet.core.dtypes import Array, DType
from tensorlet.core.errors import require
from tensorlet.ops import shapes
from tensorlet.ops.registry import Static, op
from tensorlet.ops.symbols import Sizes

_COMPLEX = "Tcomplex) -> output: Tcomplex"
_FROM_REAL = "Treal, fft_length: int32; Tcomplex: type = complex64) -> output: Tcomplex"
_TO_REAL = "Tcomplex, fft_length: int32; Treal: type = float32) -> output: Treal"


def _axes(shape: tuple[Any, ...], rank: int) -> range:
    require(len(shape) >= rank, f"the input must have at least {rank} axes, but is {shape}")
    return range(-rank, 0)


def _complex_transform(declaration: str, rank: int, inverse: bool) -> None:
    transform = np.fft.ifftn if inverse else np.fft.fftn
    native = partial(Transform, rank, is_real=False, is_inverse=inverse)

    @op(declaration, shape=shapes.same, native=native)
    def kernel(x: Array) -> Array:
        axes = _axes(x.shape, rank)
        return transform(x, axes=axes) if x.size else x


def _real_transform(declaration: str, rank: int, inverse: bool) -> None:
    def extents(fft_length: Array) -> tuple[list[int], list[int]]:
        """The transformed axes' sizes in the input and in the output."""
        require(
            fft_length.shape == (rank,) and fft_length.min() >= 0,
            f"fft_length must be {rank} sizes, got {fft_length.tolist()}",
        )
        *outer, last = signal = fft_length.tolist()
        spectrum = [*outer, last // 2 + 1 if last or inverse else 0]
        return (spectrum, signal) if inverse else (signal, spectrum)

    def rule(x: Static, fft_length: Static) -> Sizes:
        if x.shape is None:
            return None
        _axes(x.shape, rank)
        sizes = [None] * rank if fft_length.value is None else extents(fft_length.value)[1]
        return (*x.shape[:-rank], *sizes)

    def native(*, Treal: DType, Tcomplex: DType) -> Transform | None:
        is_covered = not inverse and Tcomplex.kind == "c" and np.finfo(Tcomplex).dtype == Treal
        return Transform(rank, is_real=True, is_inverse=False) if is_covered else None

    @op(declaration, shape=rule, native=native)
    def kernel(x: Array, fft_length: Array) -> Array:
        axes, (needed, produced) = _axes(x.shape, rank), extents(fft_length)
        require(
            all(x.shape[axis] == 0 or x.shape[axis] >= needed[axis] for axis in axes),
            f"an input of shape {x.shape} is too short for fft_length {fft_length.tolist()}",
        )
        if not x.size or 0 in produced:
            return np.zeros((*x.shape[:-rank], *produced))
        transform = np.fft.irfftn if inverse else np.fft.rfftn
        return transform(x, fft_length.tolist(), axes)


_complex_transform(f"FFT(input: {_COMPLEX}", 1, inverse=False)
_complex_transform(f"FFT2D(input: {_COMPLEX}", 2, inverse=False)
_complex_transform(f"FFT3D(input: {_COMPLEX}", 3, inverse=False)
_complex_transform(f"IFFT(input: {_COMPLEX}", 1, inverse=True)
_complex_transform(f"IFFT2D(input: {_COMPLEX}", 2, inverse=True)
_complex_transform(f"IFFT3D(input: {_COMPLEX}", 3, inverse=True)
_real_transform(f"RFFT(input: {_FROM_REAL}", 1, inverse=False)
_real_transform(f"RFFT2D(input: {_FROM_REAL}", 2, inverse=False)
_real_transform(f"RFFT3D(input: {_FROM_REAL}", 3, inverse=False)
_real_transform(f"IRFFT(input: {_TO_REAL}", 1, inverse=True)
_real_transform(f"IRFFT2D(input: {_TO_REAL}", 2, inverse=True)
_real_transform(f"IRFFT3D(input: {_TO_REAL}", 3, inverse=True)
