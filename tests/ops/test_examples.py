import contextlib

import numpy as np
import pytest
import tensorflow as tf
import texts
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import check_op, random_array, seeds

from tensorlet.core import dtypes, errors
from tensorlet.engine.eager import call_op

TYPES = [dtypes.FLOAT32, dtypes.INT64, dtypes.STRING]
SPLIT_TYPES = [dtypes.INT32, dtypes.INT64, dtypes.INT64]
LISTS = ["float_list", "int64_list", "bytes_list"]
SPARSE, DENSE, RAGGED = ([f"{kind} {name}" for name in LISTS] for kind in "sdr")
NO_NAMES = texts.array([])
batch_shapes = st.sampled_from([(3,), (), (1,), (0,), (200,)])


def fill(rng, feature, key, count):
    index = LISTS.index(key.split()[1])
    if count or key in DENSE or rng.random() < 0.5:
        getattr(feature, LISTS[index]).SetInParent()
        getattr(feature, LISTS[index]).value.extend(random_array(rng, count, TYPES[index]).tolist())


def fill_features(rng, features, dense_counts):
    for key in [*SPARSE, *DENSE, *RAGGED, "unwanted bytes_list"]:
        if rng.random() < 0.8:
            count = rng.choice(dense_counts) if key in DENSE else rng.integers(4)
            fill(rng, features.feature[key], key, count)


def example(rng, dense_counts=(2,)):
    record = tf.train.Example()
    fill_features(rng, record.features, dense_counts)
    return record.SerializeToString(deterministic=True)


def sequence_example(rng):
    record = tf.train.SequenceExample()
    fill_features(rng, record.context, [2])
    for key in SPARSE + DENSE + RAGGED:
        if rng.random() < 0.9:
            steps = record.feature_lists.feature_list[key].feature
            for _ in range(rng.integers(4)):
                fill(rng, steps.add(), key, 2 if key in DENSE else rng.integers(3))
    return record.SerializeToString(deterministic=True)


def batch(shape, make):
    return texts.array([make() for _ in np.ndindex(shape)]).reshape(shape)


def defaults(rng, shape):
    return [random_array(rng, shape, dtype) for dtype in TYPES]


def example_arguments(rng, dense_shape=(2,), default_shape=(2,)):
    return {
        "sparse_keys": SPARSE,
        "sparse_types": TYPES,
        "dense_keys": DENSE,
        "dense_shapes": [list(dense_shape)] * 3,
        "dense_defaults": defaults(rng, default_shape),
    }


V2 = {
    "names": NO_NAMES,
    "num_sparse": 3,
    "ragged_keys": RAGGED,
    "ragged_value_types": TYPES,
    "ragged_split_types": SPLIT_TYPES,
}


@settings(max_examples=60)
@given(
    seeds,
    batch_shapes,
    st.sampled_from(
        [
            ((2,), (2,), [2]),
            ((), (), [1]),
            ((2, 2), (0,), [4]),
            ((None,), (), [0, 1, 3]),
            ((None, 2), (), [0, 2, 4]),
            ((None, 2), (), [3]),
            ((2,), (2,), [0, 2, 2]),
            ((2,), (3,), [2]),
        ]
    ),
)
def test_examples(seed, shape, dense):
    rng = np.random.default_rng(seed)
    records = batch(shape, lambda: example(rng, dense[2]))
    arguments = example_arguments(rng, *dense[:2]) | {"serialized": records}
    check_op("ParseExampleV2", **arguments, **V2)
    check_op("ParseExample", names=NO_NAMES, **arguments)
    check_op("ParseSingleExample", num_sparse=3, **arguments)


def test_concatenated_examples_merge():
    rng = np.random.default_rng(0)
    records = batch((20,), lambda: example(rng) + example(rng))
    assert check_op("ParseExampleV2", serialized=records, **example_arguments(rng), **V2)


def test_unpacked_numbers():
    floats = b"\x12\x0a" + b"\x0d\x00\x00\x80\x3f" * 2
    integers = b"\x1a\x05\x08\x01\x08\x81\x01"
    record = b""
    for key, feature in zip(DENSE, [floats, integers], strict=False):
        entry = b"\x0a%c%b\x12%c%b" % (len(key), key.encode(), len(feature), feature)
        record += b"\x0a%c\x0a%c%b" % (len(entry) + 2, len(entry), entry)
    arguments = example_arguments(np.random.default_rng(0))
    assert check_op("ParseExampleV2", serialized=record, **arguments, **V2)[3][1].tolist() == [
        1,
        129,
    ]


def test_errors_name_the_feature():
    record = tf.train.Example()
    record.features.feature["age"].float_list.value.append(1)
    arguments = {"serialized": record.SerializeToString(), "num_sparse": 0, "sparse_keys": []}
    arguments |= {"sparse_types": [], "dense_shapes": [[]], "dense_defaults": [np.int64([])]}
    with pytest.raises(
        errors.InvalidArgumentError, match="'age' of record 0 has values of another"
    ):
        call_op("ParseSingleExample", arguments | {"dense_keys": ["age"]})
    with pytest.raises(errors.InvalidArgumentError, match="'height' of record 0 is required"):
        call_op("ParseSingleExample", arguments | {"dense_keys": ["height"]})


def sequence_arguments(rng):
    return {
        "context_sparse_keys": SPARSE,
        "context_sparse_types": TYPES,
        "context_dense_keys": DENSE,
        "context_dense_shapes": [[2]] * 3,
        "context_dense_defaults": defaults(rng, 2),
        "feature_list_sparse_keys": SPARSE,
        "feature_list_sparse_types": TYPES,
        "feature_list_dense_keys": DENSE,
        "feature_list_dense_types": TYPES,
        "feature_list_dense_shapes": [[2], [1, 2], [2]],
    }


SEQUENCE_COUNTS = {"Ncontext_sparse": 3, "Nfeature_list_sparse": 3, "Nfeature_list_dense": 3}
SEQUENCE_V2 = SEQUENCE_COUNTS | {
    f"{part}_ragged_{name}": value
    for part in ("context", "feature_list")
    for name, value in [("keys", RAGGED), ("value_types", TYPES), ("split_types", SPLIT_TYPES)]
}


@given(seeds, batch_shapes, st.sampled_from([3, 3, 2]))
def test_sequence_examples(seed, shape, optional_count):
    rng = np.random.default_rng(seed)
    records = batch(shape, lambda: sequence_example(rng))
    arguments = sequence_arguments(rng) | {"serialized": records}
    optional = "feature_list_dense_missing_assumed_empty"
    flags, keys = {optional: np.arange(3) < optional_count}, {optional: DENSE[:optional_count]}
    # TensorFlow leaves a lone record's outer splits uninitialised.
    no_ragged = {"context_ragged_keys": NO_NAMES, "feature_list_ragged_keys": NO_NAMES}
    v2 = SEQUENCE_V2 if shape else SEQUENCE_COUNTS | no_ragged
    check_op("ParseSequenceExampleV2", debug_name=NO_NAMES, **arguments, **flags, **v2)
    if shape:
        counts = SEQUENCE_COUNTS | {"Ncontext_dense": 3}
        check_op("ParseSequenceExample", debug_name=NO_NAMES, **arguments, **keys, **counts)
    else:
        check_op("ParseSingleSequenceExample", debug_name="", **arguments, **keys)


def test_damaged_records_parse_or_are_rejected():
    rng = np.random.default_rng(0)
    arguments = sequence_arguments(rng) | SEQUENCE_V2 | {"debug_name": NO_NAMES}
    arguments["feature_list_dense_missing_assumed_empty"] = [True] * 3
    parsed = 0
    for _ in range(300):
        record = bytearray(sequence_example(rng))
        record[rng.integers(len(record))] = rng.integers(256)
        cut = rng.choice([len(record), rng.integers(len(record))])
        with contextlib.suppress(errors.InvalidArgumentError):
            call_op("ParseSequenceExampleV2", arguments | {"serialized": bytes(record[:cut])})
            parsed += 1
    assert 0 < parsed < 200
