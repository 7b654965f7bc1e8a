"""Eigenvalues and eigenvectors of general matrices, in TensorFlow's order and with its phases."""

from collections.abc import Sequence

import numpy as np

from tensorlet._ext.kernels.algebra import schur
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array
from tensorlet.core.errors import require
from tensorlet.ops.algebra.linalg import require_square
from tensorlet.ops.registry import Static, op
from tensorlet.ops.symbols import Sizes

_FAR_FROM_OVERFLOW = 1e100


def _values(forms: Array) -> Array:
    """Of Schur forms. In a conjugate pair, the positive imaginary part comes first."""
    values = forms.diagonal(0, 1, 2).astype(np.complex128)
    batch, at = np.nonzero(forms.diagonal(-1, 1, 2))
    half = (values[batch, at] - values[batch, at + 1]).real / 2
    coupling = (forms[batch, at, at + 1] * forms[batch, at + 1, at]).real
    values[batch, at] = values[batch, at + 1] + half + 1j * np.sqrt(abs(half * half + coupling))
    values[batch, at + 1] = values[batch, at].conj()
    return values


def _vectors(forms: Array, bases: Array, values: Array, epsilon: float) -> Array:
    """Unit columns, by back substitution."""
    forms, bases = forms.astype(np.complex128), bases.astype(np.complex128)
    # A 2 x 2 block becomes triangular once its first axis is its first eigenvector.
    batch, at = np.nonzero(forms.diagonal(-1, 1, 2))
    slope = (values[batch, at] - forms[batch, at + 1, at + 1]) / forms[batch, at + 1, at]
    x, y = np.array([slope, np.ones_like(slope)])[..., None] * 1j / np.hypot(abs(slope), 1)[:, None]
    for lines, p, q in (bases, x, y), (forms.mT, x, y), (forms, x.conj(), y.conj()):
        one, other = lines[batch, at], lines[batch, at + 1]
        lines[batch, at] = p * one + q * other
        lines[batch, at + 1] = p.conj() * other - q.conj() * one

    size = forms.shape[-1]
    least_gap = epsilon * np.maximum(np.linalg.norm(forms, axis=(1, 2)), 1)[:, None]
    solved = np.tile(np.eye(size, dtype=np.complex128), (len(forms), 1, 1))
    for row in reversed(range(size - 1)):
        rest = slice(row + 1, size)
        gaps = values[:, row, None] - values[:, rest]
        sums = (forms[:, row, None, rest] @ solved[:, rest, rest])[:, 0]
        solved[:, row, rest] = -sums / np.where(gaps == 0, least_gap, gaps)
        if (growth := abs(solved[:, row, None])).max() > _FAR_FROM_OVERFLOW:
            solved /= np.maximum(growth, 1)
    vectors: Array = bases.mT @ solved
    vectors[batch, :, at + 1] = vectors[batch, :, at].conj()
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors


def _selection_order(keys: Array) -> Array:
    """Ascending in each row, with ties where a selection sort leaves them."""
    rows = np.arange(len(keys))
    order: Array = np.indices(keys.shape)[1]
    for place in range(keys.shape[1] - 1):
        least = place + np.take_along_axis(keys, order[:, place:], 1).argmin(1)
        order[rows, place], order[rows, least] = order[rows, least], order[rows, place]
    return order


def _shapes(matrix: Static, *, compute_v: bool) -> Sequence[Sizes]:
    return matrix.shape and matrix.shape[:-1], matrix.shape if compute_v else None


@op(
    "Eig(input: T; compute_v: bool = True) -> e: Tout, v: Tout",
    shape=_shapes,
    types=dtypes.INEXACT,
    widen=True,
)
def eigen(matrix: Array, *, compute_v: bool) -> tuple[Array, Array]:
    """Only a complex matrix's values are sorted, by modulus."""
    require_square(matrix)
    require(np.isfinite(matrix).all(), "the matrix must not contain infinities or NaNs")
    if not matrix.size:
        return np.zeros(matrix.shape[:-1]), np.zeros(matrix.shape if compute_v else ())
    size, limits = matrix.shape[-1], np.finfo(matrix.dtype)
    stack = matrix.reshape(-1, size, size)
    scales = np.maximum(abs(stack).max((1, 2)), limits.tiny)[:, None]
    if matrix.dtype.kind == "c":  # TensorFlow does not scale these, so scale without rounding.
        scales = np.ldexp(np.ones_like(scales), np.frexp(scales)[1] - 1)
    forms = np.divide(stack, scales[..., None], order="C")
    bases = np.tile(np.eye(size, dtype=forms.dtype), (len(forms), 1, 1)) if compute_v else None
    require(schur.triangularize(forms, bases), "the eigenvalues did not converge")

    values, vectors = _values(forms), np.zeros(())
    if bases is not None:
        vectors = _vectors(forms, bases, values, float(limits.eps))
    if matrix.dtype.kind == "c":
        order = _selection_order(abs(values).astype(limits.dtype))
        values = np.take_along_axis(values, order, 1)
        vectors = np.take_along_axis(vectors, order[:, None], 2) if compute_v else vectors
    values = (values * scales).reshape(matrix.shape[:-1])
    return values, vectors.reshape(matrix.shape if compute_v else ())
