import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import check_op, random_array, seeds


@given(
    seeds, st.integers(0, 40), st.integers(1, 3), st.sampled_from([-1, 1, 4]), st.integers(-1, 50)
)
def test_wav(seed, samples, channels, desired_channels, desired_samples):
    audio = random_array(np.random.default_rng(seed), (samples, channels))
    audio[:1] = 2.5 / 2**15
    contents = check_op("EncodeWav", audio=audio, sample_rate=np.int32(8000)).item()
    desired = {"desired_channels": desired_channels, "desired_samples": desired_samples}
    check_op("DecodeWav", 0, contents=contents, **desired)


@pytest.mark.parametrize("length", [0, 10, 30, 50])
def test_truncated_wav(length):
    contents = check_op("EncodeWav", audio=np.ones((9, 2), np.float32), sample_rate=np.int32(8000))
    assert check_op("DecodeWav", contents=contents.item()[:length]) is None


@given(seeds, st.integers(0, 900), st.integers(2, 400), st.integers(1, 200), st.booleans())
def test_spectrogram(seed, samples, window_size, stride, squared):
    audio = random_array(np.random.default_rng(seed), (samples, 1 + seed % 2))
    attrs = {"window_size": window_size, "stride": stride, "magnitude_squared": squared}
    check_op("AudioSpectrogram", input=audio, **attrs)


@given(seeds, st.sampled_from([65, 257, 513]), st.sampled_from([8000, 16000, 44100]))
def test_mfcc(seed, bins, rate):
    rng = np.random.default_rng(seed)
    check_op(
        "Mfcc",
        spectrogram=rng.random((2, 3, bins), np.float32),
        sample_rate=np.int32(rate),
        lower_frequency_limit=float(rng.choice([0, 20, 300])),
        upper_frequency_limit=float(rng.choice([3000, 4000, rate / 2])),
        filterbank_channel_count=int(rng.integers(13, 41)),
    )
