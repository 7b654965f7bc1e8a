"""Functions of matrices, and banded matrices."""

from functools import partial

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array
from tensorlet.core.errors import require
from tensorlet.core.extras import require_extra
from tensorlet.ops import shapes
from tensorlet.ops.algebra.linalg import require_square
from tensorlet.ops.registry import Static, op
from tensorlet.ops.symbols import Sizes

_matrix_op = partial(op, types=dtypes.INEXACT, widen=True)


def _by_scipy(name: str, matrix: Array) -> Array:
    """NaN where a real matrix has no real result."""
    require_square(matrix)
    function, results = getattr(require_extra("scipy.linalg"), name), matrix.copy()
    for index in np.ndindex(matrix.shape[:-2] if matrix.size else (0,)):
        result = function(matrix[index].astype(np.result_type(matrix, np.float64)))
        results[index] = result if matrix.dtype.kind == "c" or np.isrealobj(result) else np.nan
    return results


_scipy_op = partial(_matrix_op, shape=shapes.same, needs=["scipy"])
_scipy_op("MatrixSquareRoot(input: T) -> output: T")(partial(_by_scipy, "sqrtm"))
_scipy_op("MatrixLogarithm(input: T) -> output: T", types=dtypes.COMPLEX)(
    partial(_by_scipy, "logm")
)


@_matrix_op(
    "TridiagonalMatMul(superdiag: T, maindiag: T, subdiag: T, rhs: T) -> output: T",
    shape=lambda *inputs: inputs[-1].shape,
)
def multiply_tridiagonal(above: Array, main: Array, below: Array, rhs: Array) -> Array:
    expected = (*rhs.shape[:-2], 1, *rhs.shape[-2:-1])
    require(
        rhs.ndim >= 2 and above.shape == main.shape == below.shape == expected,
        f"each diagonal must have shape {expected}",
    )
    product: Array = main.mT * rhs
    product[..., :-1, :] += above.mT[..., :-1, :] * rhs[..., 1:, :]
    product[..., 1:, :] += below.mT[..., 1:, :] * rhs[..., :-1, :]
    return product


def _banded_shape(bands: Static, rhs: Static) -> Sizes:
    if bands.shape is None or rhs.shape is None:
        return None
    batch = shapes.broadcast_shapes(bands.shape[:-2], rhs.shape[:-2])
    return None if batch is None else batch + rhs.shape[-2:]


@_matrix_op(
    "BandedTriangularSolve(matrix: T, rhs: T; lower: bool = True, adjoint: bool = False)"
    " -> output: T",
    shape=_banded_shape,
)
def solve_banded(bands: Array, rhs: Array, *, lower: bool, adjoint: bool) -> Array:
    """The bands go from the highest down, and each has an element for each row."""
    require(
        bands.ndim >= 2 and rhs.shape[-2:-1] == bands.shape[-1:] and bands.size,
        f"cannot solve bands of shape {bands.shape} for {rhs.shape}",
    )
    count, size = bands.shape[-2:]
    bands = bands if lower else bands[..., ::-1, :]  # by distance from the diagonal
    bands = bands.conj() if adjoint else bands
    batch = np.broadcast_shapes(bands.shape[:-2], rhs.shape[:-2])
    solution = np.broadcast_to(rhs, batch + rhs.shape[-2:]).copy()
    is_forward = lower != adjoint
    for row in range(size)[:: 1 if is_forward else -1]:
        distances = np.arange(1, min(count, row + 1 if is_forward else size - row))
        others = row - distances if is_forward else row + distances
        weights = bands[..., distances, (np.maximum if lower else np.minimum)(row, others)]
        solution[..., row, :] -= (weights[..., None] * solution[..., others, :]).sum(-2)
        solution[..., row, :] /= bands[..., 0, row, None]
    return solution
