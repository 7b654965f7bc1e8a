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
@pytest.mark.parametrize(("dtype", "tolerance"), [("complex64", 1e-3), ("complex128", 1e-12)])
def test_columns_that_fill_several_vectors(shape, rank, dtype, tolerance):
    spectrum = random_array(np.random.default_rng(0), shape, dtype)
    check(f"FFT{rank}D", tolerance, input=spectrum)
    check(f"IFFT{rank}D", tolerance, input=spectrum)
    lengths = {"fft_length": np.int32(shape[-rank:]), "Tcomplex": spectrum.dtype}
    check(f"RFFT{rank}D", tolerance, input=spectrum.real, **lengths)


@pytest.mark.parametrize("length", [4096, 7 * 11 * 13, 3 * 5 * 128])
def test_long_rows_keep_double_precision(length):
    check("FFT", 1e-12, input=random_array(np.random.default_rng(0), (9, length), "complex128"))
