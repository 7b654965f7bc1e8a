"""Sorts, searches and reductions of pairs give NumPy's answers, in the steps meant for them."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from oracle import seeds
from programs import awkward, steps_of

import tensorlet as tl

FLOATS = st.sampled_from([np.float32, np.float64])
LENGTHS = st.sampled_from([1, 2, 3, 8, 16, 17, 31, 33, 64, 130, 300, 1025, 4097, 9000])
SORTED = st.sampled_from([np.float32, np.float64, np.int32, np.int64, np.uint8])
PARTS = st.builds(
    slice,
    st.none() | st.integers(-9, 9),
    st.none() | st.integers(-9, 9),
    st.sampled_from([1, -1, 2, -3]),
)


@given(seeds, LENGTHS, SORTED, PARTS, PARTS)
def test_parts_of_an_order(seed, length, dtype, first, second):
    x = awkward(seed, (2, length), dtype)
    steps_of(lambda x: np.argsort(x, kind="stable")[:, first][..., second], x)
    steps_of(lambda x: np.argsort(x, 1, kind="stable"), x)
    steps_of(lambda x: np.sort(x.T, 0), x)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_only_what_is_needed_is_sorted(dtype):
    x = awkward(0, 1000, dtype)
    assert "ReverseV2" in steps_of(lambda x: np.argsort(x, kind="stable")[::-1][:3], x)
    assert steps_of(lambda x: np.sort(x), x) == ["Sort*"]
    assert "Sort*" in steps_of(lambda x: np.sort(x, 0), x.reshape(50, 20))


@given(seeds, LENGTHS, st.sampled_from([1, 3, 300]), SORTED, st.integers(0, 1))
def test_positions_of_extremes(seed, length, width, dtype, axis):
    x = awkward(seed, (width, min(length, 1100) if width > 3 else length), dtype)
    steps = steps_of(lambda x: np.stack([x.argmax(axis), x.argmin(axis)]), x)
    assert "IsNan" not in steps or 1 in x.shape


@given(seeds, st.sampled_from([(129, 700), (1000, 257), (2, 30_001, 3)]), SORTED, st.integers(2, 7))
def test_extremes_of_rows_that_threads_share(seed, shape, dtype, threads):
    x = awkward(seed, shape, dtype)
    x[..., 0] = x.min(where=x == x, initial=0)  # so that no row beats the first

    def positions(x):
        return np.stack([x.argmax(-2), x.argmin(-2)])

    def positions_past_nan(x):
        return tl.raw_ops.ArgMax(input=x, dimension=-2, output_type=np.int32)

    runtime = tl.Runtime(threads)
    np.testing.assert_array_equal(runtime.function(positions)(x), positions(x))
    want = tf.argmax(x, -2, tf.int32).numpy()
    np.testing.assert_array_equal(runtime.function(positions_past_nan)(x), want, strict=True)


@given(seeds, LENGTHS, SORTED, st.sampled_from(["left", "right"]))
def test_searches(seed, length, dtype, side):
    ordered, values = np.sort(awkward(seed, length, dtype)), awkward(seed + 1, 203, dtype)
    steps_of(lambda ordered, values: np.searchsorted(ordered, values, side), ordered, values)


FORMULAS = [
    lambda x, y, axis: (x * y).sum(axis),
    lambda x, y, axis: (y * x).mean(axis, keepdims=True),
    lambda x, y, axis: ((y - x) ** 2).mean(axis),
    lambda x, y, axis: abs(x - y).sum(axis),
    lambda x, y, axis: abs(y - x).max(axis),
    lambda x, y, axis: np.exp(x - y).sum(axis),
    lambda x, y, axis: np.exp(y - x).sum(axis),
    lambda x, y, axis: np.sqrt((x * x).sum(axis)),
    lambda x, y, axis: (np.tanh(x) * y).mean(axis),
    lambda x, y, axis: x / abs(x).max(axis, keepdims=True),
    lambda x, y, axis: x.var(axis),
    lambda x, y, axis: x.max(axis) + x.min(axis) + x.sum(axis),
]


@pytest.mark.parametrize("formula", FORMULAS)
@given(st.data(), seeds, LENGTHS, FLOATS)
def test_reductions_of_pairs(formula, data, seed, length, dtype):
    others = st.sampled_from([1, 2, 5] if length > 300 else [1, 3, 19])
    shape = data.draw(st.permutations([length, data.draw(others), data.draw(others)]))
    axis = data.draw(st.sampled_from([0, 1, 2, (0, 1), (1, 2), (0, 2), None]))
    broadcast = [data.draw(st.sampled_from([size, 1])) for size in shape]
    rng = np.random.default_rng(seed)
    x, y = (rng.uniform(0.1, 1, each).astype(dtype) for each in (shape, broadcast))
    if data.draw(st.booleans()):
        x.flat[rng.integers(x.size)] = np.nan
    steps = steps_of(lambda x, y: formula(x, y, axis), x, y, tolerance=np.finfo(dtype).eps * 2000)
    assert not any(step.endswith("*") for step in steps)


@given(seeds, LENGTHS, st.sampled_from([1, 2, 37]), FLOATS)
def test_products_with_a_vector(seed, length, width, dtype):
    rng = np.random.default_rng(seed)
    shapes = (length, width), length, width
    arrays = [rng.random(shape).astype(dtype) for shape in shapes]
    steps = steps_of(lambda a, u, v: (2 * a.T) @ (a @ v - u + 2), *arrays, tolerance=1e-4)
    assert not {"Transpose", "MatMul*"} & set(steps)
    steps_of(lambda a, u, v: u @ a + v @ v, *arrays, tolerance=1e-4)


@given(seeds, st.integers(1, 12), FLOATS)
def test_small_systems(seed, size, dtype):
    rng = np.random.default_rng(seed)
    matrices = (rng.random((3, size, size)) + size * rng.permutation(np.eye(size))).astype(dtype)
    rhs = rng.random((3, size, 2)).astype(dtype)
    assert steps_of(np.linalg.solve, matrices, rhs, tolerance=1e-6) == ["MatrixSolve"]
    assert steps_of(np.linalg.inv, matrices, tolerance=1e-6) == ["MatrixInverse"]


@given(st.data(), seeds, LENGTHS, FLOATS)
def test_a_product_is_rounded_before_it_is_added(data, seed, length, dtype):
    shapes = [data.draw(st.sampled_from([(), (length,), (2, 1)])) for _ in range(3)]
    arrays = [awkward(seed + index, shape, dtype) for index, shape in enumerate(shapes)]
    steps_of(lambda x, y, z: (z - x * 3) * y - (x * x + 0.1 * z), *arrays)
    steps_of(lambda x, y, z: (0.3 * y - (z + 2) * x) * z + (5 * x + (y - 7)), *arrays)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32, np.float16])
@pytest.mark.parametrize("axis", [0, 1])
def test_large_narrow_reductions(dtype, axis):
    x = np.random.default_rng(0).integers(-100, 30, (301, 333)).astype(dtype)
    total = x.sum(axis, np.float64)
    for name, want in {"Sum": total, "Mean": total / x.shape[axis]}.items():
        want = (want if dtype == np.float16 else want.astype(np.int64)).astype(dtype)
        reduce = tl.function(lambda x, axis, op=name: getattr(tl.raw_ops, op)(input=x, axis=axis))
        any_size = reduce.get_concrete_function(tl.TensorSpec([None, None], dtype), axis)
        for got in reduce(x, axis), reduce(x, np.array(axis, np.int32)), any_size(x, axis):
            np.testing.assert_array_equal(got, want, strict=True)


@given(seeds, LENGTHS, st.sampled_from([0, 1, 7]))
def test_softmax_and_norm_in_float64(seed, length, rows):
    x = awkward(seed, (rows, length), np.float64)

    def results(ops, x):
        return ops.Softmax(logits=x), ops.LogSoftmax(logits=x), ops.EuclideanNorm(input=x, axis=1)

    traced = tl.function(lambda x: results(tl.raw_ops, x))
    for got, want in zip(traced(x), results(tf.raw_ops, x), strict=True):
        np.testing.assert_allclose(got, want.numpy(), 1e-9, 1e-12, strict=True)


@given(seeds, LENGTHS, FLOATS, st.integers(0, 1))
def test_running_sums_of_exponentials(seed, length, dtype, axis):
    x = awkward(seed, (length, 3), dtype)
    got = tl.function(lambda x: tl.raw_ops.CumulativeLogsumexp(x=x, axis=axis))(x)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(got, np.logaddexp.accumulate(x, axis), 1e-4, 1e-5, strict=True)


@pytest.mark.parametrize("shape", [(301, 8, 8), (3, 101, 8, 8), (0, 8, 8), (8, 8)])
def test_batches_of_eigenproblems(shape):
    x = np.random.default_rng(0).random(shape)
    steps_of(np.linalg.eigvalsh, x, tolerance=1e-9)
    steps_of(lambda x: abs(np.linalg.eigh(x)[1]), x, tolerance=1e-9)
