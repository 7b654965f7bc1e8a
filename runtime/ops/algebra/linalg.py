"""Factorisations and solvers, over batches of matrices.

The signs of singular vectors and eigenvectors are arbitrary, and may differ from TensorFlow's.
"""

from functools import partial

import numpy as np

from tensorlet._ext.kernels.algebra import tridiagonal
from tensorlet._ext.vector import triangular
from tensorlet.core import dtypes
from tensorlet.core.blas import over_threads
from tensorlet.core.dtypes import Array
from tensorlet.core.errors import UnimplementedError, require
from tensorlet.ops import shapes, symbols
from tensorlet.ops.registry import Static, op
from tensorlet.ops.symbols import Sizes

_matrix_op = partial(op, types=dtypes.INEXACT, widen=True)
_NOT_COMPUTED = np.zeros(())
_SUBSTITUTION_BLOCK = 32


def _adjoint(matrix: Array) -> Array:
    return matrix.swapaxes(-1, -2).conj()


def require_square(matrix: Array) -> None:
    require(
        matrix.ndim >= 2 and matrix.shape[-1] == matrix.shape[-2],
        f"the input must hold square matrices, but has shape {matrix.shape}",
    )


def _require_system(matrix: Array, rhs: Array) -> None:
    require(
        matrix.ndim >= 2 and matrix.shape[:-1] == rhs.shape[:-1],
        f"matrices of shape {matrix.shape} do not fit right-hand sides of shape {rhs.shape}",
    )


def _batch_shape(matrix: Static) -> Sizes:
    return None if matrix.shape is None else matrix.shape[:-2]


def _factor_shapes(matrix: Static, *layouts: str) -> list[Sizes]:
    """Each layout spells a factor's axes: the matrix's height, its width, or the least of those."""
    if matrix.shape is None:
        return [None] * len(layouts)
    require(len(matrix.shape) >= 2, f"expected matrices, got shape {matrix.shape}")
    *batch, height, width = matrix.shape
    sizes = {"h": height, "w": width, "l": symbols.least(height, width)}
    return [(*batch, *map(sizes.get, layout)) for layout in layouts]


def _like_rhs(*inputs: Static) -> Sizes:
    return inputs[-1].shape


@_matrix_op("Cholesky(input: T) -> output: T", shape=shapes.same)
def cholesky(matrix: Array) -> Array:
    """A matrix that is not positive definite gives NaN, and leaves the rest of its batch alone."""
    require_square(matrix)
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        if matrix.ndim > 2:
            return np.stack([cholesky(item) for item in matrix])
        return np.tril(np.full_like(matrix, np.nan))


@_matrix_op(
    "MatrixInverse(input: T; adjoint: bool = False) -> output: T",
    shape=shapes.same,
    native=lambda *, adjoint: triangular.SolveSquare(has_rhs=False, adjoint=adjoint),
)
def inverse(matrix: Array, *, adjoint: bool) -> Array:
    return np.linalg.inv(_adjoint(matrix) if adjoint else matrix)


@_matrix_op(
    "MatrixSolve(matrix: T, rhs: T; adjoint: bool = False) -> output: T",
    shape=_like_rhs,
    native=lambda *, adjoint: triangular.SolveSquare(has_rhs=True, adjoint=adjoint),
)
def solve(matrix: Array, rhs: Array, *, adjoint: bool) -> Array:
    _require_system(matrix, rhs)
    return np.linalg.solve(_adjoint(matrix) if adjoint else matrix, rhs)


def _least_squares_shape(matrix: Static, rhs: Static, _: Static) -> Sizes:
    (unknowns,) = _factor_shapes(matrix, "w")
    return None if unknowns is None else (*unknowns, rhs.shape[-1] if rhs.shape else None)


@_matrix_op(
    "MatrixSolveLs(matrix: T, rhs: T, l2_regularizer: float64; fast: bool = True) -> output: T",
    shape=_least_squares_shape,
)
def solve_least_squares(matrix: Array, rhs: Array, l2: Array, *, fast: bool) -> Array:
    """Only the fast method, through the normal equations, applies the regulariser."""
    _require_system(matrix, rhs)
    require(l2.ndim == 0 and l2 >= 0, f"l2_regularizer must be a scalar of 0 or more, not {l2}")
    height, width = matrix.shape[-2:]
    solution: Array
    if not fast:
        cutoff = min(height, width) * np.finfo(matrix.dtype).eps
        solution = np.linalg.pinv(matrix, cutoff) @ rhs
        return solution
    adjoint = _adjoint(matrix)
    ridge = l2 * np.eye(min(height, width))
    if height >= width:
        return np.linalg.solve(adjoint @ matrix + ridge, adjoint @ rhs)
    solution = adjoint @ np.linalg.solve(matrix @ adjoint + ridge, rhs)
    return solution


def _substituted_shape(matrix: Static, rhs: Static) -> Sizes:
    batch = shapes.broadcast_shapes(_batch_shape(matrix), _batch_shape(rhs))
    return None if batch is None or rhs.shape is None else batch + rhs.shape[-2:]


@_matrix_op(
    "MatrixTriangularSolve(matrix: T, rhs: T; lower: bool = True, adjoint: bool = False) "
    "-> output: T",
    shape=_substituted_shape,
    native=lambda *, lower, adjoint: triangular.Solve(lower, adjoint),
)
def solve_triangular(matrix: Array, rhs: Array, *, lower: bool, adjoint: bool) -> Array:
    require_square(matrix)
    require(rhs.shape[-2:-1] == matrix.shape[-1:], f"cannot solve {matrix.shape} for {rhs.shape}")
    if adjoint:
        matrix, lower = _adjoint(matrix), not lower
    batch = np.broadcast_shapes(matrix.shape[:-2], rhs.shape[:-2])
    solution = np.broadcast_to(rhs, batch + rhs.shape[-2:]).copy()
    _substitute(matrix, solution, lower)
    return solution


def _substitute(matrix: Array, rhs: Array, lower: bool) -> None:
    """Solves in place by halves, so that most of the work is matrix products."""
    size = matrix.shape[-1]
    if size <= 1:
        rhs /= matrix.diagonal(0, -2, -1)[..., np.newaxis]
    elif size <= _SUBSTITUTION_BLOCK and matrix.diagonal(0, -2, -1).all():
        # Reversed, a lower triangle is an upper one, which LAPACK solves without pivoting.
        order = slice(None, None, -1 if lower else 1)
        rhs[..., order, :] = np.linalg.solve(np.triu(matrix[..., order, order]), rhs[..., order, :])
    else:
        halves = slice(size // 2), slice(size // 2, size)
        first, second = halves if lower else reversed(halves)
        _substitute(matrix[..., first, first], rhs[..., first, :], lower)
        rhs[..., second, :] -= matrix[..., second, first] @ rhs[..., first, :]
        _substitute(matrix[..., second, second], rhs[..., second, :], lower)


@_matrix_op("MatrixDeterminant(input: T) -> output: T", shape=_batch_shape)
def determinant(matrix: Array) -> Array:
    return np.asarray(np.linalg.det(matrix))


@_matrix_op(
    "LogMatrixDeterminant(input: T) -> sign: T, log_abs_determinant: T",
    shape=lambda matrix: (_batch_shape(matrix),) * 2,
)
def log_determinant(matrix: Array) -> tuple[Array, Array]:
    return np.linalg.slogdet(matrix)


@_matrix_op(
    "Lu(input: T; output_idx_type: type = int32) -> lu: T, p: output_idx_type",
    shape=lambda matrix: _factor_shapes(matrix, "hw", "h"),
    native=lambda *, output_idx_type: triangular.Lu(dtypes.number_of(output_idx_type)),
)
def lu(matrix: Array) -> tuple[Array, Array]:
    """Doolittle's method with partial pivoting: a column of L, then a row of U."""
    require_square(matrix)
    if not matrix.size:
        return matrix, np.empty(matrix.shape[:-1], int)
    size = matrix.shape[-1]
    factors = matrix.reshape(-1, size, size).copy()
    items = np.arange(len(factors))
    order = np.tile(np.arange(size), (len(factors), 1))
    for step in range(size):
        done, here, rest = slice(step), slice(step, step + 1), slice(step + 1, size)
        factors[:, step:, here] -= factors[:, step:, done] @ factors[:, done, here]
        pivots = step + np.abs(factors[:, step:, step]).argmax(axis=1)
        for rows in factors, order:
            rows[:, step], rows[items, pivots] = rows[items, pivots], rows[:, step].copy()
        require(factors[:, step, step].all(), "the input is not invertible")
        factors[:, rest, here] /= factors[:, here, here]
        factors[:, here, rest] -= factors[:, here, done] @ factors[:, done, rest]
    return factors.reshape(matrix.shape), order.reshape(matrix.shape[:-1])


def _qr_shapes(matrix: Static, *, full_matrices: bool) -> list[Sizes]:
    return _factor_shapes(matrix, *(("hh", "hw") if full_matrices else ("hl", "lw")))


@_matrix_op("Qr(input: T; full_matrices: bool = False) -> q: T, r: T", shape=_qr_shapes)
def qr(matrix: Array, *, full_matrices: bool) -> tuple[Array, Array]:
    return np.linalg.qr(matrix, "complete" if full_matrices else "reduced")


def _svd_shapes(matrix: Static, *, compute_uv: bool, full_matrices: bool) -> list[Sizes]:
    if not compute_uv:
        return [*_factor_shapes(matrix, "l"), (), ()]
    return _factor_shapes(matrix, "l", *(("hh", "ww") if full_matrices else ("hl", "wl")))


@_matrix_op(
    "Svd(input: T; compute_uv: bool = True, full_matrices: bool = False) -> s: T, u: T, v: T",
    shape=_svd_shapes,
)
def svd(matrix: Array, *, compute_uv: bool, full_matrices: bool) -> tuple[Array, Array, Array]:
    if not np.isfinite(matrix).all():  # LAPACK would give up on the whole batch.
        finite = np.isfinite(matrix).all(axis=(-2, -1), keepdims=True)
        options = {"compute_uv": compute_uv, "full_matrices": full_matrices}
        values, left, right = svd(np.where(finite, matrix, 0), **options)
        spoiled = np.where(finite, 0, np.nan)
        left, right = (left + spoiled, right + spoiled) if compute_uv else (left, right)
        return values + spoiled[..., 0], left, right
    if not compute_uv:
        return np.linalg.svd(matrix, compute_uv=False), _NOT_COMPUTED, _NOT_COMPUTED
    left, values, right = np.linalg.svd(matrix, full_matrices)
    return values, left, _adjoint(right)


def _eig_shapes(matrix: Static, *, compute_v: bool) -> list[Sizes]:
    values, vectors = _factor_shapes(matrix, "h", "hw")
    return [values, vectors if compute_v else ()]


@_matrix_op("SelfAdjointEigV2(input: T; compute_v: bool = True) -> e: T, v: T", shape=_eig_shapes)
def self_adjoint_eig(matrix: Array, *, compute_v: bool) -> tuple[Array, Array]:
    require(np.isfinite(np.tril(matrix)).all(), "the input must be finite")
    if not compute_v:
        return np.concatenate(over_threads(np.linalg.eigvalsh, matrix)), _NOT_COMPUTED
    values, vectors = zip(*over_threads(np.linalg.eigh, matrix), strict=True)
    return np.concatenate(values), np.concatenate(vectors)


@_matrix_op(
    "TridiagonalSolve(diagonals: T, rhs: T; partial_pivoting: bool = True, "
    "perturb_singular: bool = False) -> output: T",
    shape=_like_rhs,
)
def solve_tridiagonal(
    diagonals: Array, rhs: Array, *, partial_pivoting: bool, perturb_singular: bool
) -> Array:
    """A singular system gives NaN."""
    if perturb_singular:
        raise UnimplementedError("TridiagonalSolve does not support perturb_singular")
    require(
        rhs.ndim >= 2 and diagonals.shape == (*rhs.shape[:-2], 3, rhs.shape[-2]),
        f"diagonals of shape {diagonals.shape} do not fit right-hand sides of shape {rhs.shape}",
    )
    if not rhs.size:
        return rhs
    systems = np.empty((*rhs.shape[:-1], 3 + rhs.shape[-1]), np.promote_types(rhs.dtype, float))
    systems[..., :3] = diagonals.swapaxes(-1, -2)[..., ::-1]
    systems[..., 3:] = rhs
    tridiagonal.solve(systems.reshape(-1, *systems.shape[-2:]), partial_pivoting)
    return systems[..., 3:]


@op("Cross(a: T, b: T) -> product: T", shape=shapes.same, types=dtypes.REALS, widen=True)
def cross(a: Array, b: Array) -> Array:
    require(
        a.shape == b.shape and a.shape[-1:] == (3,),
        f"the inputs must have one shape that ends in 3, not {a.shape} and {b.shape}",
    )
    return np.cross(a, b)
