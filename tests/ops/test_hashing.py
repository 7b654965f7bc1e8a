import numpy as np
import pytest
import texts
from hypothesis import given
from hypothesis import strategies as st
from oracle import check_op, random_array, seeds, shapes

from tensorlet.core import dtypes, errors
from tensorlet.engine.eager import call_op

bucket_counts = st.sampled_from([0, 7, 2**62])


@pytest.mark.parametrize("buckets", [1, 5001, 2**63 - 1])
def test_buckets_for_every_length(buckets):
    rng = np.random.default_rng(0)
    strings = texts.array([rng.bytes(size % 300) for size in range(1500)]).reshape(3, -1)
    check_op("StringToHashBucketFast", input=strings, num_buckets=buckets)
    check_op("StringToHashBucket", string_tensor=strings, num_buckets=buckets)
    check_op("StringToHashBucketStrong", input=strings, num_buckets=buckets, key=[-3, 2**62])


def test_no_buckets():
    check_op("StringToHashBucketFast", input=b"a", num_buckets=0)


@given(
    seeds,
    shapes(max_rank=3, size=st.integers(1, 9)),
    st.sampled_from(["string", "float32", "uint8", "int64", "bool"]),
)
def test_fingerprint(seed, shape, dtype):
    data = random_array(np.random.default_rng(seed), shape, dtype)
    check_op("Fingerprint", data=data, method="farmhash64")
    check_op("Fingerprint", data=data, method="md5")


def random_values(rng, shape, dtype=None):
    return random_array(rng, shape, dtype or rng.choice(["string", "int64"]))


def sparse_columns(rng, rows, count):
    indices = [np.argwhere(rng.random((rows, 3)) < 0.6) for _ in range(count)]
    values = [random_values(rng, len(index)) for index in indices]
    return {"indices": indices, "values": values, "shapes": [np.int64([rows, 3])] * count}


def dense_columns(rng, rows, count, dtype=None):
    return [random_values(rng, (rows, rng.integers(1, 3)), dtype) for _ in range(count)]


@given(seeds, st.integers(0, 4), st.sampled_from([(0, 2), (1, 1), (3, 0)]), bucket_counts)
def test_sparse_cross(seed, rows, counts, buckets):
    rng = np.random.default_rng(seed)
    columns = sparse_columns(rng, rows, counts[0])
    dense = dense_columns(rng, rows, counts[1])
    for dtype in (dtypes.INT64, dtypes.STRING):
        attrs = {
            "hashed_output": dtype == dtypes.INT64,
            "out_type": dtype,
            "internal_type": "int64",
        }
        check_op(
            "SparseCross", dense_inputs=dense, num_buckets=buckets, hash_key=-5, **attrs, **columns
        )
    check_op("SparseCrossV2", dense_inputs=dense, sep="+", **columns)
    hashing = {"num_buckets": np.int64(buckets), "salt": np.int64([1, 2]), **columns}
    check_op("SparseCrossHashed", dense_inputs=dense, strong_hash=False, **hashing)
    # TensorFlow crashes on the strong hash of dense integers.
    dense = dense_columns(rng, rows, counts[1], "string")
    check_op("SparseCrossHashed", dense_inputs=dense, strong_hash=True, **hashing)


@given(
    seeds, st.integers(0, 4), st.text("RSD", min_size=1, max_size=4), st.booleans(), bucket_counts
)
def test_ragged_cross(seed, rows, order, is_hashed, buckets):
    rng = np.random.default_rng(seed)
    dtype = np.dtype(rng.choice(["int32", "int64"]))
    lengths = rng.integers(3, size=(order.count("R"), rows))
    splits = [np.cumsum([0, *row], dtype=dtype) for row in lengths]
    sparse = sparse_columns(rng, rows, order.count("S"))
    check_op(
        "RaggedCross",
        ragged_values=[random_values(rng, split[-1]) for split in splits],
        ragged_row_splits=splits,
        sparse_indices=sparse["indices"],
        sparse_values=sparse["values"],
        sparse_shape=sparse["shapes"],
        dense_inputs=dense_columns(rng, rows, order.count("D")),
        input_order=order,
        hashed_output=is_hashed,
        num_buckets=buckets,
        hash_key=11,
        out_values_type=dtypes.INT64 if is_hashed else dtypes.STRING,
        out_row_splits_type=dtype,
    )


@pytest.mark.parametrize(
    ("indices", "shape", "cause"),
    [
        ([[1, 0], [0, 0]], [2, 1], "out of order"),
        ([[0, 0], [5, 0]], [2, 1], "out of range"),
        ([[0, 0]], [2, 1], "one pair of indices"),
        ([[0, 0], [1, 0]], [3, 1], "rows"),
        ([[0, 0], [1, 0]], [-2, 1], "negative"),
    ],
)
def test_cross_rejects_bad_columns(indices, shape, cause):
    column = {"indices": [indices], "values": [[b"a", b"b"]], "shapes": [shape]}
    with pytest.raises(errors.InvalidArgumentError, match=cause):
        call_op("SparseCrossV2", column | {"dense_inputs": [[[b"c"], [b"d"]]], "sep": ""})
