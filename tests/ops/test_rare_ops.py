import platform

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_same, check_op, random_array, seeds

import tensorlet as tl

INEXACT = st.sampled_from(["float32", "float64", "complex128"])


def eig(module, matrix, compute_v=True):
    result = np.result_type(matrix, np.complex64)
    return [*map(np.asarray, module.raw_ops.Eig(input=matrix, Tout=result, compute_v=compute_v))]


@given(seeds, INEXACT, st.sampled_from([(4, 4), (2, 3, 3), (2, 2), (1, 1), (0, 2, 2), (8, 8)]))
def test_eig(seed, dtype, shape):
    matrix = random_array(np.random.default_rng(seed), shape, dtype)
    (values, vectors), (their_values, their_vectors) = eig(tl, matrix), eig(tf, matrix)
    assert_same([values, eig(tl, matrix, compute_v=False)[0]], [their_values] * 2, 1e-3)
    # Rounding can decide whether there is one more sweep, which turns the vectors.
    phases = np.sign((vectors.conj() * their_vectors).sum(-2, keepdims=True))
    assert_same(vectors * phases, their_vectors, 1e-3)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="TensorFlow rounds otherwise")
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@pytest.mark.parametrize("size", [3, 6, 15, 24])
def test_eigenvectors_have_tensorflows_phases(dtype, size):
    matrices = random_array(np.random.default_rng(0), (10, size, size), dtype)
    assert_same(eig(tl, matrices), eig(tf, matrices), 1e-4)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
def test_eig_of_awkward_matrices(dtype):
    for matrix in np.zeros((3, 3)), np.eye(3), np.diag([2, -2, 1, 0]), [[0, -1], [1, 0]]:
        assert_same(eig(tl, np.array(matrix, dtype)), eig(tf, np.array(matrix, dtype)))
    cycles = [np.roll(np.eye(size), 1, 0) for size in (3, 4, 9)]
    for matrix in *cycles, np.eye(40) + np.eye(40, k=1), np.ones((5, 5)), cycles[1] * 1e30:
        values, vectors = eig(tl, matrix.astype(dtype))
        assert abs(matrix @ vectors - vectors * values).max() < 1e-5 * matrix.max()
        np.testing.assert_allclose(np.linalg.norm(vectors, axis=0), 1, 1e-5)
    with pytest.raises(tl.errors.InvalidArgumentError, match="NaN"):
        eig(tl, np.array([[np.nan, 1], [1, 1]], dtype))


@given(seeds, INEXACT, st.booleans(), st.booleans(), st.integers(1, 5))
def test_matrices(seed, dtype, lower, adjoint, count):
    rng = np.random.default_rng(seed)
    square = random_array(rng, (2, 3, 3), dtype) + 6 * np.eye(3, dtype=dtype)
    check_op("MatrixSquareRoot", input=square)
    check_op("MatrixLogarithm", input=square.astype(np.complex128))
    bands, rhs = random_array(rng, (2, count, 5), dtype), random_array(rng, (2, 5, 3), dtype)
    bands[:, 0 if lower else -1] += 6
    check_op("BandedTriangularSolve", matrix=bands, rhs=rhs[:1], lower=lower, adjoint=adjoint)
    above, main, below = random_array(rng, (3, 2, 1, 5), dtype)
    check_op("TridiagonalMatMul", superdiag=above, maindiag=main, subdiag=below, rhs=rhs)


@given(seeds, st.booleans(), st.integers(1, 9), st.sampled_from([0, -1]))
def test_ranking(seed, is_max, k, axis):
    x = random_array(np.random.default_rng(seed), (9, 40)).round(1)
    check_op("IsotonicRegression", input=np.round(x * 4))
    values, indices = tl.raw_ops.ApproxTopK(input=x, k=k, reduction_dimension=axis, is_max_k=is_max)
    order = np.argsort(-x if is_max else x, axis, kind="stable").take(range(k), axis)
    assert_same([values, indices], [np.take_along_axis(x, order, axis), order.astype(np.int32)])


@given(
    st.permutations("NHWC"), st.permutations("NHWC"), st.sampled_from([(4,), (2,), (4, 2), (3,)])
)
def test_data_formats(source, target, shape):
    formats = {"src_format": "".join(source), "dst_format": "".join(target)}
    check_op("DataFormatDimMap", x=np.arange(-4, 4, dtype=np.int32), **formats)
    check_op("DataFormatVecPermute", x=np.arange(np.prod(shape)).reshape(shape), **formats)


@pytest.mark.parametrize("dtype", ["float32", "string"])
@pytest.mark.parametrize("form", [tf.string, tf.variant])
def test_sparse_tensors_in_strings_and_variants(dtype, form):
    parts = {
        "sparse_indices": np.int64([[0, 1, 0], [0, 2, 2], [2, 0, 1]]),
        "sparse_values": random_array(np.random.default_rng(1), (3,), dtype),
        "sparse_shape": np.int64([4, 3, 3]),
    }
    for name in "SerializeSparse", "SerializeManySparse":

        def there_and_back(ops=tl.raw_ops, name=name):
            packed = getattr(ops, name)(**parts, out_type=form)
            return ops.DeserializeSparse(serialized_sparse=packed, dtype=tf.as_dtype(dtype))

        assert_same(tl.function(lambda: there_and_back())(), there_and_back(tf.raw_ops))
        if form == tf.string:
            packed = check_op(name, **parts)
            batch = np.stack([packed.reshape(-1, 3)[0]] * 2)
            check_op("DeserializeManySparse", serialized_sparse=batch, dtype=tf.as_dtype(dtype))


def test_older_forms():
    rng = np.random.default_rng(0)
    a, b = random_array(rng, (3, 4)), random_array(rng, (3, 5))
    check_op("SparseMatMul", a=a, b=b, transpose_a=True, a_is_sparse=True)
    check_op("ScatterNdNonAliasingAdd", input=a, indices=np.int32([[2], [0], [2]]), updates=a)


def test_the_gradient_of_the_first_batch_norm():
    rng = np.random.default_rng(0)
    (x, gradient), terms = random_array(rng, (2, 2, 3, 3, 4)), abs(random_array(rng, (4, 4)))
    inputs = tf.nest.map_structure(tf.constant, [x, *terms])
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        y = tf.nn.batch_normalization(*inputs, 0.01)
    given = {"t": x, "m": terms[0], "v": terms[1], "gamma": terms[3], "backprop": gradient}
    options = {"variance_epsilon": 0.01, "scale_after_normalization": True}
    got = tl.raw_ops.BatchNormWithGlobalNormalizationGrad(**given, **options)
    assert_same(got, tape.gradient(y, inputs, tf.constant(gradient)))


def test_examples_in_json():
    text = b'{"features": {"feature": {"a": {"bytesList": {"value": ["aGk="]}}}}}'
    numbers = b"""{"features": {"feature": {
        "z": {"int64List": {"value": [1, "-2", 0]}}, "a": {"float_list": {"value": [0, 1.5]}},
        "none": {"floatList": {}}, "": {}}}}"""
    texts = [text, numbers, b"{}", b'{"features": {}}']
    check_op("DecodeJSONExample", json_examples=np.array(texts, object))
    check_op("DecodeJSONExample", json_examples=np.array([b"{]"], object))


@pytest.mark.parametrize("name", ["Expint", "FresnelSin", "FresnelCos"])
def test_integrals(name):
    check_op(name, x=np.float32([-30, -1.5, 0, 1e-3, 0.7, 4, 30, np.nan]))
