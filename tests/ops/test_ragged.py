import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_same, check_op, random_array, seeds, shapes

from tensorlet.engine.eager import call_op

any_dtype = st.sampled_from(["float32", "int64", "string", "bool", "int16"])
ragged_ranks = st.sampled_from([1, 1, 2, 3])
small_shapes = shapes(max_rank=2, size=st.integers(1, 3))


def random_ragged(rng, ragged_rank, inner_shape, dtype):
    split_type = rng.choice([np.int32, np.int64])
    nested_splits, count = [], rng.integers(0, 5)
    for _ in range(ragged_rank):
        nested_splits.append(np.cumsum([0, *rng.integers(0, 4, count)], dtype=split_type))
        count = nested_splits[-1][-1]
    return nested_splits, random_array(rng, (count, *inner_shape), dtype)


@pytest.mark.parametrize("kind", ["ROW_SPLITS", "VALUE_ROWIDS"])
@given(seeds, ragged_ranks, small_shapes, any_dtype, st.booleans())
def test_to_dense(kind, seed, ragged_rank, inner_shape, dtype, has_shape):
    rng = np.random.default_rng(seed)
    partitions, values = random_ragged(rng, ragged_rank, inner_shape, dtype)
    kinds = [kind] * ragged_rank
    if kind == "VALUE_ROWIDS":
        rows = [np.arange(len(splits) - 1).repeat(np.diff(splits)) for splits in partitions]
        partitions, kinds = [np.int64(len(partitions[0]) - 1), *rows], ["FIRST_DIM_SIZE", *kinds]
    shape = [*rng.integers(-1, 5, ragged_rank + 1), *inner_shape] if has_shape else -1
    check_op(
        "RaggedTensorToTensor",
        shape=np.array(shape),
        values=values,
        default_value=random_array(rng, inner_shape[rng.integers(3) :], dtype),
        row_partition_tensors=partitions,
        row_partition_types=kinds,
    )


@given(seeds, ragged_ranks, small_shapes, any_dtype)
def test_to_sparse(seed, ragged_rank, inner_shape, dtype):
    splits, values = random_ragged(np.random.default_rng(seed), ragged_rank, inner_shape, dtype)
    check_op("RaggedTensorToSparse", rt_nested_splits=splits, rt_dense_values=values)


@pytest.mark.parametrize("splits", [[], [1, 2], [0, 2, 1, 2], [0, 3]])
def test_bad_splits_are_rejected(splits):
    parts = {"rt_nested_splits": [np.array(splits, np.int64)], "rt_dense_values": [1, 2]}
    assert check_op("RaggedTensorToSparse", **parts) is None


@given(seeds, ragged_ranks, small_shapes, small_shapes, any_dtype)
def test_gather(seed, ragged_rank, inner_shape, index_shape, dtype):
    rng = np.random.default_rng(seed)
    splits, values = random_ragged(rng, ragged_rank, inner_shape, dtype)
    index_shape = index_shape or (0,)
    check_op(
        "RaggedGather",
        params_nested_splits=splits,
        params_dense_values=values,
        indices=rng.integers(0, max(len(splits[0]) - 1, 1), index_shape),
        OUTPUT_RAGGED_RANK=ragged_rank + len(index_shape) - 1,
    )


@given(seeds, st.sampled_from(["int32", "int64", "float32", "float64"]), st.integers(0, 4))
def test_range(seed, dtype, count):
    rng = np.random.default_rng(seed)
    starts, limits, deltas = (
        random_array(rng, (count,) * rng.integers(2), dtype) for _ in range(3)
    )
    check_op("RaggedRange", starts=starts, limits=limits, deltas=deltas)


@given(seeds, st.sampled_from(["float32", "int64"]), st.booleans(), st.booleans())
def test_bincount(seed, dtype, weighted, binary):
    rng = np.random.default_rng(seed)
    (splits,), values = random_ragged(rng, 1, (), "int64")
    weights = random_array(rng, len(values) * weighted, dtype)
    parts = {"splits": splits.astype(np.int64), "values": values % 6, "weights": weights}
    check_op("RaggedBincount", **parts, size=5, binary_output=binary)


@given(seeds, ragged_ranks, small_shapes, any_dtype, st.booleans(), st.booleans())
def test_variants(seed, ragged_rank, inner_shape, dtype, batched, as_matrix):
    splits, values = random_ragged(np.random.default_rng(seed), ragged_rank, inner_shape, dtype)
    parts = {"rt_nested_splits": splits, "rt_dense_values": values, "batched_input": batched}
    theirs = tf.raw_ops.RaggedTensorToVariant(
        rt_nested_splits=[tf.constant(row_splits) for row_splits in splits],
        rt_dense_values=tf.constant(values, values.dtype),
        batched_input=batched,
    )
    ours = call_op("RaggedTensorToVariant", parts)
    if as_matrix:
        theirs, ours = tf.reshape(theirs, (1, -1)), ours.reshape(1, -1)
    attrs = {
        "input_ragged_rank": ragged_rank - batched,
        "output_ragged_rank": ragged_rank - batched + ours.ndim,
        "Tvalues": values.dtype,
        "Tsplits": splits[0].dtype,
    }
    assert_same(
        call_op("RaggedTensorFromVariant", {"encoded_ragged": ours, **attrs}),
        tf.raw_ops.RaggedTensorFromVariant(encoded_ragged=theirs, **attrs),
    )
