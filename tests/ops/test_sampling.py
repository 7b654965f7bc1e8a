import os

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_same, check_op, random_array, seeds, shapes

from tensorlet._ext.cell import Cell
from tensorlet.core import dtypes, errors
from tensorlet.engine.eager import call_op

floats = st.sampled_from(sorted(dtypes.FLOATS)).map(dtypes.from_name)
sample_shapes = shapes(max_rank=3).map(lambda shape: np.array(shape, np.int32))
words = st.sampled_from([0, 2**32 - 1, 2**64 - 3]) | st.integers(0, 2**64 - 1)


@st.composite
def seed_sources(draw):
    dtype = draw(st.sampled_from([np.int32, np.int64]))
    items = st.integers(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return {"seed": np.array([draw(items), draw(items)], dtype)}


@st.composite
def key_sources(draw):
    return {
        "key": np.array([draw(words)], np.uint64),
        "counter": np.array([draw(words), draw(words)], np.uint64),
        "alg": draw(st.sampled_from([1, 3])),
    }


forms = st.tuples(st.just(""), seed_sources()) | st.tuples(st.just("V2"), key_sources())


@pytest.mark.parametrize("name", ["RandomUniform", "RandomNormal", "TruncatedNormal"])
@given(forms, sample_shapes, floats)
def test_stateless_reals_are_bit_exact(name, form, shape, dtype):
    check_op(f"Stateless{name}{form[0]}", 0, shape=shape, dtype=dtype, **form[1])


@pytest.mark.parametrize("name", ["RandomUniform", "RandomNormal", "TruncatedNormal"])
@pytest.mark.parametrize("dtype", [dtypes.FLOAT32, dtypes.FLOAT64])
def test_threads_draw_one_stream(name, dtype):
    key, counter = np.array([7], np.uint64), np.array([2**64 - 999, 1], np.uint64)
    check_op(f"Stateless{name}V2", 0, shape=[50_001], key=key, counter=counter, alg=1, dtype=dtype)


@given(forms, sample_shapes, st.sampled_from([np.int32, np.int64]), st.data())
def test_stateless_integers(form, shape, dtype, data):
    bounds = st.integers(np.iinfo(dtype).min, np.iinfo(dtype).max).map(dtype)
    low, high = sorted([data.draw(bounds), data.draw(bounds)])
    check_op(f"StatelessRandomUniformInt{form[0]}", shape=shape, minval=low, maxval=high, **form[1])


@given(forms, sample_shapes, st.sampled_from(["int32", "uint32", "int64", "uint64"]))
def test_stateless_bits(form, shape, dtype):
    name = f"StatelessRandomUniformFullInt{form[0]}"
    check_op(name, shape=shape, dtype=np.dtype(dtype), **form[1])


@given(seed_sources())
def test_keys_from_seeds(source):
    check_op("StatelessRandomGetKeyCounter", **source)
    check_op("StatelessRandomGetKeyCounterAlg", **source)


@given(seeds, key_sources(), shapes(max_rank=2), st.sampled_from(["int32", "string"]))
def test_stateless_shuffle(seed, source, shape, dtype):
    value = random_array(np.random.default_rng(seed), shape, dtype)
    check_op("StatelessShuffle", value=value, **source)


@given(seeds, seed_sources(), st.integers(0, 3), st.integers(0, 6), st.integers(0, 5), floats)
def test_stateless_multinomial(seed, source, rows, classes, count, dtype):
    rng = np.random.default_rng(seed)
    logits = random_array(rng, (rows, classes), dtype)
    logits[rng.random(logits.shape) < 0.2] = -np.inf
    check_op("StatelessMultinomial", logits=logits, num_samples=count, **source)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("RandomUniform", {"shape": [2, 3], "dtype": dtypes.FLOAT32}),
        ("RandomStandardNormal", {"shape": [5], "dtype": dtypes.FLOAT64}),
        ("TruncatedNormal", {"shape": [7], "dtype": dtypes.FLOAT32}),
        ("RandomUniformInt", {"shape": [9], "minval": -5, "maxval": 99}),
        ("RandomShuffle", {"value": np.arange(10)}),
        ("Multinomial", {"logits": np.zeros((2, 9), np.float32), "num_samples": 3}),
    ],
)
def test_seeded_nodes_follow_the_stream_across_calls(name, arguments):
    for _ in range(3):
        check_op(name, 0, seed=-17, seed2=4, **arguments)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_draws_its_own_samples():
    def draw():
        return call_op("RandomUniform", {"shape": [4], "dtype": np.float64}).tobytes()

    draw()
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        os.write(writer, draw())
        os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        theirs = pipe.read()
    os.waitpid(child, 0)
    assert len(theirs) == 32
    assert theirs != draw()


@given(st.tuples(words, words, words), st.integers(0, 2**50))
def test_generator_state_advances(state, delta):
    state = np.array(state, np.uint64).view(np.int64)
    theirs, ours = tf.Variable(state), Cell(dtypes.INT64)
    ours.store(state)
    arguments = {"alg": 1, "delta": np.uint64(delta)}
    want = tf.raw_ops.RngReadAndSkip(resource=theirs.handle, **arguments)
    assert_same(call_op("RngReadAndSkip", {"resource": ours, **arguments}), want)
    assert_same(ours.read(), theirs.numpy())


def test_other_algorithms_are_named():
    words = np.zeros(2, np.uint64)
    with pytest.raises(errors.UnimplementedError, match="algorithm 2"):
        call_op(
            "StatelessRandomUniformV2", {"shape": [1], "key": words[:1], "counter": words, "alg": 2}
        )


def test_unseeded_samples_have_their_distribution():
    samples = call_op("RandomStandardNormal", {"shape": [100_000], "dtype": np.float32})
    assert abs(samples.mean()) < 0.05
    assert abs(samples.std() - 1) < 0.05
