import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import check_op, random_array, seeds, shapes

numbers = st.sampled_from(["float32", "float64", "int32", "int64", "int16", "float16", "bfloat16"])
floats = st.sampled_from(["float32", "float64", "float16"])
index_types = st.sampled_from([np.int32, np.int64])
row_shapes = shapes(max_rank=2, size=st.sampled_from([1, 3, 17]))
lengths = st.integers(0, 9)


@pytest.mark.parametrize("reduction", ["Sum", "Mean", "Prod", "Max", "Min"])
@given(seeds, lengths, row_shapes, numbers, index_types)
def test_sorted(reduction, seed, length, row_shape, dtype, index_type):
    rng = np.random.default_rng(seed)
    data = random_array(rng, (length, *row_shape), dtype)
    ids = np.sort(rng.integers(0, 6, length, index_type))
    check_op(f"Segment{reduction}", data=data, segment_ids=ids)


@pytest.mark.parametrize("reduction", ["Sum", "Prod", "Max", "Min"])
@given(seeds, shapes(max_rank=2, size=st.integers(0, 4)), row_shapes, numbers, index_types)
def test_unsorted(reduction, seed, id_shape, row_shape, dtype, index_type):
    rng = np.random.default_rng(seed)
    data = random_array(rng, id_shape + row_shape, dtype)
    ids = rng.integers(-1, 6, id_shape, index_type)
    count = rng.integers(5, 9, dtype=index_type)
    check_op(f"UnsortedSegment{reduction}", data=data, segment_ids=ids, num_segments=count)


@pytest.mark.parametrize("reduction", ["Sum", "Mean", "SqrtN"])
@given(seeds, lengths, row_shapes, floats, index_types)
def test_gathered(reduction, seed, length, row_shape, dtype, index_type):
    rng = np.random.default_rng(seed)
    data = random_array(rng, (7, *row_shape), dtype)
    name = f"SparseSegment{reduction}"
    rows = {
        "indices": rng.integers(0, 7, length, index_type),
        "segment_ids": np.sort(rng.integers(0, 6, length, index_type)),
    }
    check_op(name, data=data, **rows)
    check_op(f"{name}WithNumSegments", data=data, num_segments=rng.integers(5, 9), **rows)
    if length:  # without rows, TensorFlow leaves its output uninitialised
        check_op(f"{name}Grad", grad=data, output_dim0=8, **rows)


@pytest.mark.parametrize("ids", [[1, 0, 1], [-1, 0, 0], [0, 1], [[0, 1, 2]]])
def test_bad_ids_are_rejected(ids):
    data = np.ones((3, 2), np.float32)
    assert check_op("SegmentSum", data=data, segment_ids=ids) is None
    assert check_op("SparseSegmentSum", data=data, indices=[0, 1, 2], segment_ids=ids) is None


@pytest.mark.parametrize("index", [-1, 3])
def test_bad_indices_are_rejected(index):
    data = np.ones((3, 2), np.float32)
    assert check_op("SparseSegmentMean", data=data, indices=[index], segment_ids=[0]) is None


def test_threads_share_the_segments():
    rng = np.random.default_rng(0)
    data, ids = random_array(rng, (5000, 33)), rng.integers(0, 700, 5000)
    check_op("UnsortedSegmentSum", data=data, segment_ids=ids, num_segments=701)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("length", [5, 200])
def test_means_of_narrow_integers_wrap_around(dtype, length):
    data = np.random.default_rng(0).integers(-(2**15), 2**15, (length + 1, 19)).astype(dtype)
    check_op("SegmentMean", data=data, segment_ids=[0] * length + [2])
