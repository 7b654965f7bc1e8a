import numpy as np
import pytest
import tensorflow as tf
from array_checks import check
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_same, random_array, seeds, shapes

from tensorlet.engine.eager import call_op

filled = st.sampled_from([1, 2, 3, 5, 17])


@pytest.mark.parametrize("version", ["", "V2", "V3"])
@given(seed=seeds, shape=shapes(4, 4, filled), first=st.booleans())
def test_batch_norm_in_training(version, seed, shape, first):
    rng = np.random.default_rng(seed)
    x, gradient = random_array(rng, (2, *shape))
    scale, offset, mean, variance = rng.random((4, shape[1 if first else 3]), np.float32)
    common = {"x": x, "scale": scale, "epsilon": 0.01, "data_format": "NCHW" if first else "NHWC"}
    running = {"mean": mean, "variance": variance, "exponential_avg_factor": 0.1 if seed % 2 else 1}
    results = check(f"FusedBatchNorm{version}", offset=offset, **running, **common)
    saved = {f"reserve_space_{index}": value for index, value in enumerate(results[3:], 1)}
    name = f"FusedBatchNormGrad{version}"
    for training in (True,) if first else (True, False):
        check(name, 1e-3, y_backprop=gradient, is_training=training, **saved, **common)


@pytest.mark.parametrize("channels", [3, 4])
def test_batch_norm_of_half_precision_volumes(channels):
    vectors = dict.fromkeys(["scale", "offset", "mean", "variance"], np.float32([1, 2, 3]))
    x = random_array(np.random.default_rng(0), (2, 3, 2, 5, channels), "float16")
    check("FusedBatchNormV3", x=x, data_format="NDHWC", **vectors)


@pytest.mark.parametrize("version", ["", "V2", "V3"])
@given(seed=seeds, shape=shapes(4, 4), first=st.booleans())
def test_batch_norm_at_inference(version, seed, shape, first):
    """TensorFlow leaves the reserve spaces uninitialised here."""
    rng, name = np.random.default_rng(seed), f"FusedBatchNorm{version}"
    vectors = rng.random((4, shape[1 if first else 3]), np.float32)
    arguments = dict(zip(["scale", "offset", "mean", "variance"], vectors, strict=True))
    arguments |= {"x": random_array(rng, shape), "is_training": False}
    arguments["data_format"] = "NCHW" if first else "NHWC"
    assert_same(call_op(name, arguments)[0], getattr(tf.raw_ops, name)(**arguments)[0])


@given(seeds, shapes(4, 4, filled), st.integers(0, 6), st.sampled_from([0.5, 0.75, 1.0, 0.3]))
def test_local_response_norm(seed, shape, radius, beta):
    x = random_array(np.random.default_rng(seed), shape)
    check("LRN", input=x, depth_radius=radius, bias=2.0, alpha=0.3, beta=beta)
