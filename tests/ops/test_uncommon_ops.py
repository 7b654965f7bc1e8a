"""Ops of older exports, of training steps and of serving wrappers."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_same, check_op, random_array, seeds
from programs import check, normal

import tensorlet as tl
from tensorlet.engine.eager import call_op


@given(seeds, st.booleans(), st.booleans(), st.booleans())
def test_ctc_loss(seed, collapse, merge, ignore):
    rng = np.random.default_rng(seed)
    indices = np.argwhere(np.arange(4) < rng.integers(1, 5, (3, 1)))
    check_op(
        "CTCLoss",
        inputs=random_array(rng, (9, 3, 4)),
        labels_indices=indices,
        labels_values=rng.integers(0, 3 + (rng.random() < 0.2), len(indices), np.int32),
        sequence_length=rng.choice(np.int32([0, 3, 5, 9, 9]), 3),
        preprocess_collapse_repeated=collapse,
        ctc_merge_repeated=merge,
        ignore_longer_outputs_than_inputs=ignore,
    )


@given(seeds, st.sampled_from([(7,), (3, 5), (2, 0)]), st.booleans(), st.booleans())
def test_sparse_counts(seed, shape, binary, weighted):
    rng = np.random.default_rng(seed)
    values, weights = rng.integers(0, 6, shape), random_array(rng, shape if weighted else (0,))
    lowest, highest = rng.choice([-1, -1, 3, 9], 2).tolist()
    attrs = {"binary_output": binary, "minlength": lowest, "maxlength": highest}
    check_op("DenseCountSparseOutput", values=values, weights=weights, **attrs)
    kept = values != 2
    check_op(
        "SparseCountSparseOutput",
        indices=np.argwhere(kept),
        values=values[kept],
        dense_shape=np.int64(shape),
        weights=weights[kept] if weighted else weights,
        **attrs,
    )


@pytest.mark.parametrize("dtype", ["quint8", "qint8", "qint16"])
@pytest.mark.parametrize("narrow", [False, True])
@pytest.mark.parametrize(
    ("mode", "axis"),
    [("MIN_COMBINED", -1), ("MIN_COMBINED", 0), ("MIN_FIRST", -1), ("SCALED", -1), ("SCALED", 0)],
)
def test_dequantize(mode, dtype, axis, narrow):
    levels = np.arange(256).reshape(2, -1).astype(dtype.removeprefix("q"))
    low, high = np.float32([[-3.1, -0.7], [1.7, 4]])[:, slice(None) if axis == 0 else 0]
    rest = {"min_range": low, "max_range": high, "mode": mode, "axis": axis, "narrow_range": narrow}
    want = tf.raw_ops.Dequantize(input=tf.bitcast(levels, dtype), **rest)
    assert_same(call_op("Dequantize", {"input": levels, **rest}), want, 1e-5)


@pytest.mark.parametrize("op", ["InplaceUpdate", "InplaceAdd", "InplaceSub"])
def test_row_updates(op):
    check_op(op, x=normal(4, 3), i=np.int32([1, -1, 6, 1]), v=normal(4, 3, seed=1))
    check_op(op, x=normal(4, 3), i=np.int32([1]), v=normal(2, 3))


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("batch", [(2,), (2, 3)])
def test_convolution_of_any_rank(batch, rank):
    x, filters = normal(*batch, *[5] * rank, 4), normal(*[2] * rank, 4, 3)
    strides = [1, *[2] * rank, 1]
    check_op(
        "Conv", input=x, filter=filters, strides=strides, padding="SAME", batch_dims=len(batch)
    )


@pytest.mark.parametrize(
    "layer",
    [
        lambda x: tf.nn.local_response_normalization(x, 2, 1.5, 0.3, 0.75),
        lambda x: tf.image.resize(x, [3, 11], "lanczos3", antialias=True),
    ],
)
def test_gradients(layer):
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.sin(layer(x))
        return tape.gradient(y, x)

    assert check(gradient, normal(2, 6, 5, 7))


@pytest.mark.parametrize("scales", [False, True])
def test_the_oldest_batch_norm(scales):
    x, (mean, variance, offset, gain) = normal(2, 3, 3, 5), normal(4, 5) ** 2
    attrs = {"variance_epsilon": 0.01, "scale_after_normalization": scales}
    inputs = {"t": x, "m": mean, "v": variance, "beta": offset, "gamma": gain}
    want = tf.nn.batch_norm_with_global_normalization(x, mean, variance, offset, gain, 0.01, scales)
    assert_same(call_op("BatchNormWithGlobalNormalization", inputs | attrs), want)


@pytest.mark.parametrize("names", [["GPU", "CPU"], ["GPU", "TPU"]])
def test_the_device_is_a_cpu(names):
    check_op("DeviceIndex", device_names=names)


def test_a_fake_result():
    assert call_op("FakeParam", {"dtype": np.dtype("int32"), "shape": (2, 3)}).shape == (2, 3)


def test_a_batched_function_with_anonymous_tables(tmp_path):
    root, anonymous = tf.Module(), {"experimental_is_anonymous": True}
    words = tf.lookup.KeyValueTensorInitializer(["a", "b"], [1, 2])
    root.fixed = tf.lookup.StaticHashTable(words, -1, **anonymous)
    root.others = [
        tf.lookup.experimental.MutableHashTable(tf.string, tf.int32, 0, **anonymous) for _ in "ab"
    ]
    root.others[0].insert("b", 7)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    @tf.nondifferentiable_batch_function(1, 8, 10)
    def look_up(keys):
        return tf.stack([table.lookup(keys) for table in (root.fixed, *root.others)], 1)

    root.look_up = look_up
    tf.saved_model.save(root, tmp_path)
    assert tl.load(tmp_path).look_up(["b", "c"]).tolist() == [[2, 7, 0], [-1, 0, 0]]
