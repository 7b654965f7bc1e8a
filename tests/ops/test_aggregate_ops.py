"""Reductions, scans, counts, orderings and products."""

import numpy as np
import pytest
from array_checks import (
    broadcastable,
    check,
    generators,
    index_types,
    some_axes,
    some_axis,
    with_specials,
)
from hypothesis import given
from hypothesis import strategies as st
from oracle import random_array, shapes

from tensorlet.engine.eager import call_op

int32 = np.int32
reals = st.sampled_from(["float32", "int32", "float32", "int64", "float64", "uint8"])
flags = st.booleans()


@pytest.mark.parametrize("name", ["Sum", "Mean", "Prod", "Max", "Min", "All", "Any"])
@given(generators, shapes(), reals, index_types, flags)
def test_reductions(name, rng, shape, dtype, index, keep_dims):
    x = random_array(rng, shape, "bool" if name in ("All", "Any") else dtype)
    for values in (x, with_specials(rng, x)) if name != "Prod" else (x,):
        check(name, input=values, axis=some_axes(rng, x.ndim, index), keep_dims=keep_dims)


@pytest.mark.parametrize("name", ["Sum", "Mean", "Prod", "EuclideanNorm"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "complex64", "int32", "float32"])
def test_reductions_of_other_types(name, dtype):
    x = random_array(np.random.default_rng(0), (2, 3, 2), dtype)
    for axes in ([1], [0, 2], [], [1, -2], [3]):
        check(name, input=x, axis=int32(axes))


@pytest.mark.parametrize("shape", [(300, 257), (3, 20011), (20011, 3), (5, 700, 40), (70, 9, 130)])
@pytest.mark.parametrize("name", ["Mean", "Max", "Min"])
def test_large_reductions(name, shape):
    x = random_array(np.random.default_rng(0), shape)
    for axes in ([0], [1], [-1], [0, 1], [0, -1]):
        check(name, input=x, axis=int32(axes))


@pytest.mark.parametrize("shape", [(1 << 21,), (1 << 20, 2), (1 << 16, 32)])
def test_long_sums_stay_accurate(shape):
    x = np.full(shape, 0.1, np.float32)
    np.testing.assert_allclose(call_op("Mean", {"input": x, "axis": 0}), 0.1, 1e-5)


@pytest.mark.parametrize("name", ["ArgMax", "ArgMin"])
@given(generators, shapes(min_rank=1), reals, index_types)
def test_arg_extremes(name, rng, shape, dtype, index):
    x = with_specials(rng, random_array(rng, shape, dtype))
    check(name, input=x, dimension=index(some_axis(rng, x.ndim)), output_type=np.dtype(index))


@given(generators, shapes(min_rank=1, max_rank=3), reals, flags, flags)
def test_scans(rng, shape, dtype, exclusive, reverse):
    x = random_array(rng, shape, dtype)
    for name in ["Cumsum", "Cumprod", *["CumulativeLogsumexp"] * ("float" in dtype)]:
        check(name, x=x, axis=int32(some_axis(rng, x.ndim)), exclusive=exclusive, reverse=reverse)


@given(generators, shapes(1, 2), st.sampled_from(["float32", "int64"]), flags, flags)
def test_bincounts(rng, shape, dtype, weighted, binary):
    values, size = int32(rng.integers(7, size=shape)), int32(rng.integers(1, 9))
    weights = random_array(rng, shape if weighted and not binary else (0,), dtype)
    check("Bincount", arr=values, size=size, weights=weights)
    check("DenseBincount", input=values, size=size, weights=weights, binary_output=binary)


@given(generators, shapes(max_rank=3), st.sampled_from(["float32", "float64", "int32", "int64"]))
def test_histogram_and_bucketize(rng, shape, dtype):
    x = random_array(rng, shape, dtype)
    limits = np.array([-1, 3], dtype)
    check("HistogramFixedWidth", values=x, value_range=limits, nbins=int32(rng.integers(1, 7)))
    boundaries = sorted(rng.choice([-3, -1, 0, 0.1, 0.5, 1, 7], rng.integers(7)).tolist())
    check("Bucketize", input=with_specials(rng, x), boundaries=boundaries)


@given(generators, shapes(1, 3, st.sampled_from([1, 2, 5, 0, 70])), reals)
def test_top_k_and_nth_element(rng, shape, dtype):
    x = random_array(rng, shape, dtype)
    for k in {0, 1, 3, shape[-1]}:
        check("TopKV2", input=x, k=int32(k))
        check("NthElement", input=x, n=int32(k), reverse=bool(rng.integers(2)))


@given(generators, shapes(2, 2), index_types)
def test_in_top_k(rng, shape, index):
    predictions = with_specials(rng, random_array(rng, shape).round())
    targets = index(rng.integers(-1, shape[1] + 1, shape[0]))
    check("InTopKV2", predictions=predictions, targets=targets, k=index(2))
    check("InTopK", predictions=predictions, targets=targets, k=1)


@given(generators, shapes(2, 2), reals, index_types)
def test_bounds(rng, shape, dtype, index):
    rows = np.sort(random_array(rng, shape, dtype))
    values = random_array(rng, (shape[0], 6), dtype)
    for name in ("LowerBound", "UpperBound"):
        check(name, sorted_inputs=rows, values=values, out_type=np.dtype(index))


@given(generators, st.sampled_from(["int32", "int64", "string", "float32"]), index_types)
def test_unique_and_list_diff(rng, dtype, index):
    x = with_specials(rng, random_array(rng, rng.choice([0, 1, 9, 200]), dtype))
    out_idx = np.dtype(index)
    check("Unique", x=x, out_idx=out_idx)
    check("UniqueWithCounts", x=x, out_idx=out_idx)
    check("UniqueV2", x=x, axis=int32([]), out_idx=out_idx)
    check("ListDiff", x=x, y=x[:4], out_idx=out_idx)
    grid = random_array(rng, 2, dtype)[rng.integers(2, size=(6, 2, 1))]
    check("UniqueWithCountsV2", x=grid, axis=int32([some_axis(rng, 3)]), out_idx=out_idx)


products = st.sampled_from(["float32", "float64", "complex64", "int32", "float16"])


@given(generators, shapes(3, 3), shapes(0, 2, st.integers(1, 3)), products, flags, flags)
def test_matrix_products(rng, sizes, batch, dtype, flip_x, flip_y):
    left = sizes[1::-1] if flip_x else sizes[:2]
    right = sizes[:0:-1] if flip_y else sizes[1:]
    a, b = random_array(rng, left, dtype), random_array(rng, right, dtype)
    check("MatMul", a=a, b=b, transpose_a=flip_x, transpose_b=flip_y)
    check("MatMul", a=a, b=b)
    x = random_array(rng, broadcastable(rng, batch) + left, dtype)
    y = random_array(rng, broadcastable(rng, batch) + right, dtype)
    check("BatchMatMul", x=x, y=y, adj_x=flip_x, adj_y=flip_y)
    check("BatchMatMulV2", x=x, y=y, adj_x=flip_x, adj_y=flip_y)
    if dtype != "float16":
        check("BatchMatMulV3", x=x, y=y, Tout=x.dtype, adj_x=flip_x, adj_y=flip_y)


def test_product_of_bytes_accumulates_in_the_output_type():
    x = np.full((2, 3, 3), 100, np.int8)
    check("BatchMatMulV3", x=x, y=x, Tout=np.dtype(int32))


@pytest.mark.parametrize(
    ("equation", "given_shapes"),
    [
        ("ij,jk->ik", [(2, 3), (3, 4)]),
        ("ij,jk->ik", [(2, 1), (3, 4)]),
        ("ij,jk->ik", [(2, 0), (0, 4)]),
        ("abc,cde->abde", [(2, 3, 4), (4, 2, 5)]),
        ("aecd,abcd->acbe", [(2, 3, 4, 5), (2, 6, 4, 5)]),
        ("...ij,...jk->...ki", [(4, 1, 2, 3), (5, 3, 2)]),
        ("i...,i->...", [(3, 2, 2), (3,)]),
        ("...i->i", [(2, 3)]),
        ("ii->i", [(3, 3)]),
        ("ij->iji", [(2, 3)]),
        ("ij,k->", [(2, 3), (4,)]),
        (",->", [(), ()]),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_einsum(equation, given_shapes, dtype):
    rng = np.random.default_rng(0)
    inputs = [random_array(rng, shape, dtype) for shape in given_shapes]
    check("Einsum", inputs=inputs, equation=equation)
