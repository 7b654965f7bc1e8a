"""Gradients of diagonals, solvers and decompositions."""

from typing import Any

from tensorlet.core import dtypes
from tensorlet.ops.calculus import Gradients, Term, apply, gradient, ops
from tensorlet.ops.derivatives import (
    cast,
    conj,
    defined_as,
    joined,
    moves_elements,
    or_zeros,
    real,
    shape,
    total,
    unbroadcast,
)
from tensorlet.ops.signature import Attrs

gradient(
    "Diag", "DiagPart", "MatrixDiag", "MatrixDiagV2", "MatrixDiagV3", "MatrixDiagPart",
    "MatrixDiagPartV2", "MatrixDiagPartV3", "MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3",
)(moves_elements)  # fmt: skip


def _adjoint(x: Term) -> Term:
    return conj(ops.Einsum([x], equation="...ij->...ji"))


def _inner(x: Term, y: Term) -> Term:
    return ops.BatchMatMulV2(x, y, adj_x=True)


def _outer(x: Term, y: Term) -> Term:
    return ops.BatchMatMulV2(x, y, adj_y=True)


def _real_part(x: Term) -> Term:
    return cast(real(x), x.dtype)


def _lower(x: Term, diagonal_weight: float) -> Term:
    return ops.MatrixSetDiag(ops.MatrixBandPart(x, -1, 0), diagonal_weight * ops.MatrixDiagPart(x))


def _inverse_gaps(values: Term) -> Term:
    """Equal values contribute nothing, which is right if their vectors are treated alike."""
    return ops.DivNoNan(1, values[..., None, :] - values[..., None])


@gradient("MatrixBandPart")
def band_part(dy: Term, x: Term, *widths: Term) -> Gradients:
    return ops.MatrixBandPart(dy, *widths)


@gradient("Cross")
def cross(dy: Term, a: Term, b: Term) -> Gradients:
    return ops.Cross(b, dy), ops.Cross(dy, a)


@gradient("MatrixInverse")
def inverse(dy: Term, x: Term, *, adjoint: bool, result: Term) -> Gradients:
    dx = -_inner(result, _outer(dy, result))
    return _adjoint(dx) if adjoint else dx


@gradient("MatrixDeterminant")
def determinant(dy: Term, x: Term, *, result: Term) -> Gradients:
    return (dy * conj(result))[..., None, None] * ops.MatrixInverse(x, adjoint=True)


@gradient("LogMatrixDeterminant")
def log_determinant(dy: tuple[Any, Any], x: Term, *, result: tuple[Term, Term]) -> Gradients:
    of_sign, of_logarithm = map(or_zeros, dy, result)
    turn = of_sign * conj(result[0])
    scale = _real_part(of_logarithm) + turn - _real_part(turn)
    return scale[..., None, None] * ops.MatrixInverse(x, adjoint=True)


def _through_matrix(db: Term, solution: Term, adjoint: bool) -> Term:
    """The gradient of a system's matrix, given that of its right-hand side."""
    return -(_outer(solution, db) if adjoint else _outer(db, solution))


@gradient("MatrixSolve")
def solve(dx: Term, a: Term, b: Term, *, adjoint: bool, result: Term) -> Gradients:
    db = ops.MatrixSolve(a, dx, adjoint=not adjoint)
    return _through_matrix(db, result, adjoint), db


@gradient("MatrixTriangularSolve")
def solve_triangular(
    dx: Term, a: Term, b: Term, *, lower: bool, adjoint: bool, result: Term
) -> Gradients:
    db = ops.MatrixTriangularSolve(a, dx, lower=lower, adjoint=not adjoint)
    da = _through_matrix(db, result, adjoint)
    band = (-1, 0) if lower else (0, -1)
    return unbroadcast(ops.MatrixBandPart(da, *band), a), unbroadcast(db, b)


@gradient("MatrixSolveLs")
def least_squares(
    dx: Term, a: Term, b: Term, ridge: Term, *, fast: bool, result: Term
) -> Gradients:
    """Differentiates a pseudo-inverse. The regularizer is further rows of the matrix."""

    def solved(matrix: Term, right: Term) -> Term:
        return ops.MatrixSolveLs(matrix, right, 0.0, fast=False)

    rows, x = shape(a)[-2], result
    if fast:
        diagonal = ops.Fill(joined(shape(a)[:-2], shape(a)[-1:]), cast(ops.Sqrt(ridge), a.dtype))
        a = ops.ConcatV2([a, ops.MatrixDiag(diagonal)], -2)
        b = ops.ConcatV2([b, ops.ZerosLike(x)], -2)
    db = solved(_adjoint(a), dx)
    twice = solved(a, db)
    da = (
        _outer(b - a @ x, twice)
        + _outer(solved(_adjoint(a), x), dx - _inner(a, db))
        - _outer(db, x)
    )
    for_ridge = cast(-total(conj(twice) * x), dtypes.FLOAT64) if fast else None
    return da[..., :rows, :], db[..., :rows, :], for_ridge


@gradient("BandedTriangularSolve")
def solve_banded(
    dx: Term, bands: Term, b: Term, *, lower: bool, adjoint: bool, result: Term
) -> Gradients:
    db = ops.BandedTriangularSolve(bands, dx, lower=lower, adjoint=not adjoint)
    da = _through_matrix(db, result, adjoint)
    width = shape(bands)[-2] - 1
    packed = ops.MatrixDiagPartV3(da, [-width, 0] if lower else [0, width], 0, align="LEFT_RIGHT")
    packed = ops.Reshape(packed, joined(shape(da)[:-2], shape(bands)[-2:]))
    return unbroadcast(packed, bands), unbroadcast(db, b)


def _following(rows: Term) -> Term:
    return ops.ConcatV2([rows[..., 1:, :], ops.ZerosLike(rows[..., :1, :])], -2)


def _preceding(rows: Term) -> Term:
    return ops.ConcatV2([ops.ZerosLike(rows[..., :1, :]), rows[..., :-1, :]], -2)


@defined_as("TridiagonalMatMul")
def multiply_tridiagonal(upper: Term, main: Term, lower: Term, x: Term) -> Term:
    upper, main, lower = (each[..., 0, :, None] for each in (upper, main, lower))
    return upper * _following(x) + main * x + lower * _preceding(x)


@gradient("TridiagonalSolve")
def solve_tridiagonal(
    dx: Term, diagonals: Term, b: Term, *, attrs: Attrs, result: Term
) -> Gradients:
    upper, main, lower = apply("Unpack", conj(diagonals)[..., None], num=3, axis=-3)
    flipped = ops.Pack([_following(lower), main, _preceding(upper)], axis=-3)[..., 0]
    db, x = ops.TridiagonalSolve(flipped, dx, **attrs), conj(result)
    parts = [-ops.Sum(db * each, -1) for each in (_following(x), x, _preceding(x))]
    return ops.Pack(parts, axis=-2), db


@gradient("Cholesky")
def cholesky(dy: Term, x: Term, *, result: Term) -> Gradients:
    """The input is taken to stay Hermitian, so the gradient is too."""
    half = ops.MatrixTriangularSolve(result, _lower(_inner(result, dy), 0.5), adjoint=True)
    whole = ops.MatrixTriangularSolve(result, _adjoint(half), adjoint=True)
    return 0.5 * (whole + _adjoint(whole))


@gradient("SelfAdjointEigV2")
def eigenvectors(dy: tuple[Any, Any], x: Term, *, compute_v: bool) -> Gradients:
    """Only the lower triangle is read."""
    values, vectors = apply("SelfAdjointEigV2", x, compute_v=True)
    middle = ops.MatrixDiag(or_zeros(dy[0], values))
    if compute_v and dy[1]:
        middle += _inverse_gaps(values) * _inner(vectors, dy[1])
    dx = vectors @ _outer(middle, vectors)
    return _lower(dx + _adjoint(dx), 0.5)


@gradient("Eig")
def general_eigenvectors(
    dy: tuple[Any, Any], x: Term, *, compute_v: bool, result: tuple[Term, Term]
) -> Gradients:
    """The vectors keep their unit length."""
    values, vectors = apply("Eig", x, compute_v=True, Tout=result[0].dtype)
    middle = ops.MatrixDiag(or_zeros(dy[0], values))
    if compute_v and dy[1]:
        along = _inner(vectors, dy[1])
        lengths = _real_part(ops.MatrixDiagPart(along))[..., None, :]
        middle += conj(_inverse_gaps(values)) * (along - _inner(vectors, vectors) * lengths)
    return cast(ops.MatrixSolve(vectors, _outer(middle, vectors), adjoint=True), x.dtype)


@gradient("MatrixSquareRoot")
def square_root(dy: Term, x: Term) -> Gradients:
    """A function of the block matrix [[A, E], [0, A]] has its derivative along E in a corner."""
    flipped, size = _adjoint(x), shape(x)[-1]
    rows = [ops.ConcatV2(row, -1) for row in ([flipped, dy], [ops.ZerosLike(x), flipped])]
    return ops.MatrixSquareRoot(ops.ConcatV2(rows, -2))[..., :size, size:]


def _thin(dq: Term, q: Term, rank: Term, is_full: bool) -> tuple[Term, Term]:
    """The first columns of an orthonormal basis, and a gradient that covers the others too."""
    if not is_full:
        return dq, q
    of_rest = dq[..., rank:]
    is_defined = (shape(of_rest)[-1] < 2) | ops.All(ops.Reshape(ops.Equal(of_rest, 0), [-1]), 0)
    complaint = "the extra columns of full_matrices are not unique, so they have no gradient"
    ops.Assert(is_defined, [complaint])
    return dq[..., :rank] - q[..., rank:] @ _inner(of_rest, q[..., :rank]), q[..., :rank]


@gradient("Qr")
def qr(
    dy: tuple[Any, Any], x: Term, *, full_matrices: bool, result: tuple[Term, Term]
) -> Gradients:
    rank = ops.Minimum(shape(x)[-2], shape(x)[-1])
    dq, dr = map(or_zeros, dy, result)
    dq, q = _thin(dq, result[0], rank, full_matrices)
    square, of_square, of_rest = (
        result[1][..., :rank, :rank],
        dr[..., :rank, :rank],
        dr[..., :rank, rank:],
    )
    dq += _outer(x[..., rank:], of_rest)
    half = _lower(_outer(square, of_square) - _inner(dq, q), 0.5)
    right = _adjoint(dq + q @ (half + _adjoint(half)))
    return ops.ConcatV2(
        [_adjoint(ops.MatrixTriangularSolve(square, right, lower=False)), q @ of_rest], -1
    )


@gradient("Svd")
def svd(dy: tuple[Any, ...], x: Term, *, compute_uv: bool, full_matrices: bool) -> Gradients:
    is_full = compute_uv and full_matrices
    s, u, v = apply("Svd", x, compute_uv=True, full_matrices=is_full)
    rank, middle = shape(s)[-1], ops.MatrixDiag(_real_part(or_zeros(dy[0], s)))
    if not (compute_uv and any(dy[1:])):
        return u[..., :rank] @ _outer(middle, v[..., :rank])
    du, u = _thin(or_zeros(dy[1], u), u, rank, is_full)
    dv, v = _thin(or_zeros(dy[2], v), v, rank, is_full)
    left, right, gaps = _inner(u, du), _inner(v, dv), _inverse_gaps(s * s)
    across, inverses = s[..., None, :], ops.DivNoNan(1, s)[..., None, :]
    middle += gaps * ((left - _adjoint(left)) * across + s[..., None] * (right - _adjoint(right)))
    phases = ops.MatrixDiagPart(left)
    middle += ops.MatrixDiag(phases - _real_part(phases)) * inverses
    return _outer(u @ middle + (du - u @ left) * inverses, v) + _outer(u * inverses, dv - v @ right)
