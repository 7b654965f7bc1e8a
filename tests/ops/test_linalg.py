import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_same, check_op, random_array, seeds, shapes

from tensorlet.engine.eager import call_op

inexact = st.sampled_from(["float32", "float64", "complex128"])
any_dtype = st.sampled_from(["float32", "int64", "bool", "float16"])
batches = shapes(max_rank=2, size=st.sampled_from([1, 2, 3, 0]))
sizes = st.sampled_from([1, 2, 3, 6, 0])
alignments = st.sampled_from(["LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"])


def well_conditioned(rng, batch, height, width, dtype):
    noise = random_array(rng, (*batch, height, width), dtype)
    return noise + (2 * max(height, width) + 2) * np.eye(height, width, dtype=dtype)


@given(seeds, batches, sizes, inexact, st.booleans())
def test_square_matrices(seed, batch, size, dtype, adjoint):
    rng = np.random.default_rng(seed)
    matrix = well_conditioned(rng, batch, size, size, dtype)
    check_op("Cholesky", input=matrix)
    matrix = rng.permutation(matrix, axis=-2) if matrix.size else matrix
    check_op("MatrixInverse", input=matrix, adjoint=adjoint)
    check_op("MatrixDeterminant", input=matrix)
    check_op("LogMatrixDeterminant", input=matrix)
    check_op("Lu", input=matrix)
    rhs = random_array(rng, (*batch, size, 2), dtype)
    check_op("MatrixSolve", matrix=matrix, rhs=rhs, adjoint=adjoint)


def test_singular_matrices():
    matrix = np.array([[[1, 2], [2, 4]], [[2, 0], [0, 2]], [[1, 0], [1, 0]]], np.float32)
    # TensorFlow leaves the upper triangle of a failed factor uninitialised.
    assert_same(call_op("Cholesky", {"input": matrix}), np.tril(tf.raw_ops.Cholesky(input=matrix)))
    for name in "MatrixInverse", "MatrixDeterminant", "LogMatrixDeterminant", "Lu":
        check_op(name, input=matrix)
    check_op("MatrixSolve", matrix=matrix, rhs=matrix)
    check_op("MatrixTriangularSolve", matrix=matrix, rhs=matrix + 1)


@given(seeds, batches, sizes | st.just(70), inexact, st.booleans(), st.booleans())
def test_triangular_solve(seed, batch, size, dtype, lower, adjoint):
    rng = np.random.default_rng(seed)
    matrix = well_conditioned(rng, batch[rng.integers(2) :], size, size, dtype)
    rhs = random_array(rng, (*batch[rng.integers(2) :], size, 3), dtype)
    check_op("MatrixTriangularSolve", matrix=matrix, rhs=rhs, lower=lower, adjoint=adjoint)


@given(seeds, batches, st.integers(1, 5), st.integers(1, 5), inexact, st.booleans())
def test_least_squares(seed, batch, height, width, dtype, fast):
    rng = np.random.default_rng(seed)
    matrix = well_conditioned(rng, batch, height, width, dtype)
    rhs = random_array(rng, (*batch, height, 2), dtype)
    check_op("MatrixSolveLs", matrix=matrix, rhs=rhs, l2_regularizer=rng.random(), fast=fast)


@given(seeds, batches, sizes, sizes, inexact, st.booleans())
def test_qr_and_svd(seed, batch, height, width, dtype, full):
    matrix = random_array(np.random.default_rng(seed), (*batch, height, width), dtype)
    check_op("Qr", input=matrix, full_matrices=full)
    values, left, right = call_op("Svd", {"input": matrix, "full_matrices": full})
    want = tf.raw_ops.Svd(input=matrix, full_matrices=full)
    assert (left.shape, right.shape) == (want.u.shape, want.v.shape)
    assert_same(values, want.s)
    assert_same(call_op("Svd", {"input": matrix, "compute_uv": False})[0], want.s)
    rank = min(height, width)
    scaled = left[..., :rank] * values[..., np.newaxis, :]
    assert_same(scaled @ right[..., :rank].conj().swapaxes(-1, -2), matrix)


def test_svd_of_a_batch_with_nan():
    matrix = np.array([[[np.nan, 1], [2, 3]], [[1, 0], [0, 2]]])
    assert_same(call_op("Svd", {"input": matrix})[0], tf.raw_ops.Svd(input=matrix).s)


@given(seeds, batches, sizes, inexact)
def test_self_adjoint_eig(seed, batch, size, dtype):
    matrix = random_array(np.random.default_rng(seed), (*batch, size, size), dtype)
    matrix = np.tril(matrix + matrix.conj().swapaxes(-1, -2))
    want = tf.raw_ops.SelfAdjointEigV2(input=matrix)
    values, vectors = call_op("SelfAdjointEigV2", {"input": matrix})
    assert_same(values, want.e)
    assert_same(abs(vectors), abs(want.v), 1e-3)
    assert_same(call_op("SelfAdjointEigV2", {"input": matrix, "compute_v": False})[0], want.e)


@given(seeds, batches, st.integers(1, 6), st.sampled_from(["float64", "complex128"]), st.booleans())
def test_tridiagonal_solve(seed, batch, size, dtype, pivoting):
    rng = np.random.default_rng(seed)
    diagonals = random_array(rng, (*batch, 3, size), dtype)
    rhs = random_array(rng, (*batch, size, 2), dtype)
    check_op("TridiagonalSolve", diagonals=diagonals, rhs=rhs, partial_pivoting=pivoting)


def test_singular_tridiagonal_system():
    check_op("TridiagonalSolve", diagonals=np.ones((3, 2)), rhs=np.array([[1.0], [2.0]]))


@given(seeds, batches, st.sampled_from(["float32", "int32"]))
def test_cross(seed, batch, dtype):
    a, b = random_array(np.random.default_rng(seed), (2, *batch, 3), dtype)
    check_op("Cross", a=a, b=b)


@pytest.mark.parametrize("version", ["V2", "V3"])
@given(seeds, batches, st.integers(1, 5), st.integers(1, 5), any_dtype, alignments)
def test_bands(version, seed, batch, height, width, dtype, align):
    rng = np.random.default_rng(seed)
    matrix, other = random_array(rng, (2, *batch, height, width), dtype)
    padding = random_array(rng, (), dtype)
    band = {"k": np.sort(rng.integers(1 - height, width, rng.integers(1, 3), np.int32))}
    if version == "V3":
        band["align"] = align
    packed = check_op(f"MatrixDiagPart{version}", input=matrix, padding_value=padding, **band)
    check_op(f"MatrixSetDiag{version}", input=other, diagonal=packed, **band)
    for rows, columns in (height, width), (-1, -1), (height, -1), (height + 1, width + 1):
        size = {"num_rows": rows, "num_cols": columns}
        check_op(f"MatrixDiag{version}", diagonal=packed, padding_value=padding, **size, **band)


@given(seeds, batches, sizes, sizes, st.integers(-1, 3), st.integers(-1, 3))
def test_main_diagonals(seed, batch, height, width, lower, upper):
    matrix = random_array(np.random.default_rng(seed), (*batch, height, width))
    diagonal = check_op("MatrixDiagPart", input=matrix)
    check_op("MatrixDiag", diagonal=diagonal)
    check_op("MatrixSetDiag", input=matrix, diagonal=-diagonal)
    check_op("DiagPart", input=check_op("Diag", diagonal=diagonal))
    check_op("MatrixBandPart", input=matrix, num_lower=lower, num_upper=upper)


@pytest.mark.parametrize("largest", [100, 2**31])
def test_integer_einsums_wrap_around(largest):
    inputs = list(np.random.default_rng(0).integers(-largest, largest, (2, 3, 4, 5), np.int32))
    check_op("Einsum", inputs=inputs, equation="bij,bkj->ik")
