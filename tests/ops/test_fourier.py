import numpy as np
import pytest
from array_checks import check
from hypothesis import given
from hypothesis import strategies as st
from oracle import random_array, seeds, shapes


@pytest.mark.parametrize(("suffix", "rank"), [("", 1), ("2D", 2), ("3D", 3)])
@given(seed=seeds, shape=shapes(2, 4), double=st.booleans())
def test_transforms(suffix, rank, seed, shape, double):
    rng = np.random.default_rng(seed)
    spectrum = random_array(rng, shape, "complex128" if double else "complex64")
    signal = spectrum.real
    check(f"FFT{suffix}", input=spectrum)
    check(f"IFFT{suffix}", input=spectrum)
    if 0 in shape[-rank:]:
        return  # TensorFlow leaves the result uninitialised
    lengths = np.maximum(shape[-rank:] - rng.choice([0, 0, 1, 2, -1], len(shape[-rank:])), 1)
    lengths = np.int32(lengths)
    half = check(f"RFFT{suffix}", input=signal, fft_length=lengths, Tcomplex=spectrum.dtype)
    for given_spectrum in (spectrum,) if half is None else (spectrum, half):
        check(f"IRFFT{suffix}", input=given_spectrum, fft_length=lengths, Treal=signal.dtype)


@pytest.mark.parametrize("shape", [(2, 6, 20, 34), (3, 1, 8), (14, 5, 80), (4, 17, 2)])
@pytest.mark.parametrize("rank", [2, 3])
def test_columns_that_fill_several_vectors(shape, rank):
    spectrum = random_array(np.random.default_rng(0), shape, "complex64")
    check(f"FFT{rank}D", 1e-3, input=spectrum)
    check(f"IFFT{rank}D", input=spectrum)
    check(f"RFFT{rank}D", 1e-3, input=spectrum.real, fft_length=np.int32(shape[-rank:]))
