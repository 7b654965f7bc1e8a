"""Gathering and scattering."""

import numpy as np
import pytest
from array_checks import check, generators, index_types, movable_types
from hypothesis import given
from hypothesis import strategies as st
from oracle import random_array, shapes

filled = st.sampled_from([1, 2, 3, 5, 9])


def coordinates(rng, outer, shape, index):
    """Indices into some leading dimensions of `shape`, now and then out of range."""
    limits = np.array(shape[: rng.integers(1, len(shape) + 1)])
    slack = int(rng.random() < 0.2)
    return index(rng.integers(-slack, limits + slack, (*outer, limits.size)))


@given(generators, shapes(min_rank=1), shapes(max_rank=2), movable_types, index_types)
def test_gather(rng, shape, picked, dtype, index):
    params = random_array(rng, shape, dtype)
    for axis, size in enumerate(shape):
        batch = int(rng.integers(axis + 1))
        indices = np.asarray(rng.integers(max(size, 1), size=shape[:batch] + picked), index)
        along = index(axis - params.ndim * rng.integers(2))
        check("GatherV2", params=params, indices=indices, axis=along, batch_dims=batch)
    check("Gather", params=params, indices=np.asarray(rng.integers(-1, 3, picked), index))


@given(generators, shapes(1, 4, filled), shapes(max_rank=2), movable_types, index_types)
def test_gather_nd(rng, shape, outer, dtype, index):
    params = random_array(rng, shape, dtype)
    indices = coordinates(rng, outer, shape, index)
    check("GatherNd", params=params, indices=indices)
    check("GatherNd", params=params, indices=indices, bad_indices_policy="IGNORE")
    check("GatherNd", params=params, indices=indices[..., :0])


def test_large_gathers():
    rng = np.random.default_rng(0)
    table = random_array(rng, (500, 33))
    check("GatherV2", params=table, indices=rng.integers(500, size=(64, 99)), axis=np.int32(0))
    check("GatherV2", params=table, indices=rng.integers(33, size=400), axis=np.int32(1))
    check("GatherNd", params=table, indices=rng.integers(33, size=(40000, 2)))


@given(generators, shapes(1, 4, filled), shapes(1, 2), st.sampled_from(["f4", "i8"]), index_types)
def test_scatter_nd(rng, shape, outer, dtype, index):
    tensor = random_array(rng, shape, dtype)
    indices = coordinates(rng, outer, shape, index)
    updates = random_array(rng, outer + shape[indices.shape[-1] :], dtype)
    for policy in ("", "IGNORE"):
        common = {"indices": indices, "updates": updates, "bad_indices_policy": policy}
        check("ScatterNd", shape=index(shape), **common)
        for kind in ("Update", "Add", "Sub", "Max", "Min"):
            check(f"TensorScatter{kind}", tensor=tensor, **common)


@pytest.mark.parametrize("dtype", ["string", "bool"])
def test_scatter_of_other_types(dtype):
    tensor, updates = random_array(np.random.default_rng(0), (2, 3), dtype)
    indices = np.int32([[0], [2], [0]])
    check("TensorScatterUpdate", tensor=tensor, indices=indices, updates=updates)
    check("ScatterNd", indices=indices, updates=updates, shape=np.int32([4]))


@given(generators, shapes(), st.sampled_from(["bool", "float32", "int32", "int64", "uint8"]))
def test_where(rng, shape, dtype):
    if shape:
        check("Where", condition=random_array(rng, shape, "bool").astype(dtype))


@given(generators, shapes(max_rank=2), shapes(max_rank=2, size=filled), movable_types)
def test_partition_and_stitch(rng, outer, inner, dtype):
    data = random_array(rng, outer + inner, dtype)
    owners = np.asarray(rng.integers(3, size=outer), np.int32)
    parts = check("DynamicPartition", data=data, partitions=owners, num_partitions=4)
    check("DynamicPartition", data=data, partitions=owners, num_partitions=2)
    rows = [np.int32(np.flatnonzero(owners == owner)) for owner in range(4)]
    check("DynamicStitch", indices=rows, data=parts)
    check("ParallelDynamicStitch", indices=rows, data=parts)
