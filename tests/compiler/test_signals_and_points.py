"""Filters, windows, sets and distances between points give NumPy's answers, by their quick ways."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from oracle import seeds
from programs import awkward, steps_of
from traces import check_traced

import tensorlet as tl

FLOATS = st.sampled_from([np.float32, np.float64])
PARTS = st.sampled_from([slice(None), slice(None, None, 4), slice(2, None, -1), slice(1, 1)])
MODES = ["full", "same", "valid"]


@given(seeds, st.integers(1, 700), st.sampled_from([1, 2, 5, 16, 129, 300]), FLOATS)
def test_filters(seed, length, width, dtype):
    rng = np.random.default_rng(seed)
    signal, taps = (rng.random(size).astype(dtype) for size in (length, width))
    max(signal, taps, key=len)[rng.integers(max(length, width))] = rng.choice([1, np.nan, np.inf])
    for mode in MODES:
        steps = steps_of(lambda a, v, m=mode: np.convolve(a, v, m), signal, taps, tolerance=1e-5)
        assert "FilterRows" in [step.rstrip("*") for step in steps]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int8, np.complex64])
@pytest.mark.parametrize("lengths", [(9, 4), (3, 8), (5, 5)])
def test_filters_of_unknown_lengths(dtype, lengths):
    arrays = [np.arange(1, length + 1).astype(dtype) for length in lengths]
    check_traced(lambda a, v: [np.convolve(a, v, mode) for mode in MODES], *arrays, unknown=True)


def test_filters_of_many_rows_and_of_none():
    images, taps = np.random.default_rng(0).random((2, 3, 150, 1)), np.arange(5.0)
    attrs = {"filter": taps.reshape(1, 5, 1, 1), "strides": [1] * 4, "padding": "VALID"}
    filtered = tl.function(lambda x: tl.raw_ops.Conv2D(input=x, **attrs))
    np.testing.assert_allclose(filtered(images), np.apply_along_axis(np.correlate, 2, images, taps))
    assert filtered(images[:0]).shape == (0, 3, 146, 1)
    with pytest.raises(ValueError, match="empty"):
        tl.function(lambda a, v: np.convolve(a, v))(taps, taps[:0])


@pytest.mark.parametrize("part", [slice(None, None, 128), slice(900, 3, -77), slice(5, 5)])
def test_only_the_windows_taken_are_made(part):
    def frames(x):
        return sliding_window_view(x, 200, -1)[..., part, :]

    x = np.random.default_rng(0).random((2, 3000))
    assert steps_of(frames, x)[-1] == "GatherV2"
    check_traced(frames, x, unknown=True, tensorflow=False)


@given(PARTS, PARTS, PARTS, PARTS, st.sampled_from([(9, 11), (40, 3000)]))
def test_some_patches(rows, columns, down, across, shape):
    x = np.random.default_rng(0).random(shape)
    steps_of(lambda x: sliding_window_view(x, (3, 4))[rows, columns, down, across], x)


@pytest.mark.parametrize("shape", [(9000,), (3, 2, 2500)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_moving_sums_are_filters(shape, dtype):
    rng = np.random.default_rng(0)
    x, weights = rng.random(shape).astype(dtype), rng.random(37).astype(dtype)
    x.flat[1000] = np.nan
    for total in lambda rows, w: rows.mean(-1), lambda rows, w: (w * rows).sum(-1):
        steps = steps_of(
            lambda x, w, f=total: f(sliding_window_view(x, 37, -1), w), x, weights, tolerance=1e-5
        )
        assert "FilterRows" in steps
    steps_of(lambda x: sliding_window_view(x, 37, -1)[..., ::2, :].sum(-1), x, tolerance=1e-5)


@pytest.mark.parametrize("types", ["f4 f4", "f8 i4", "f2 f2", "i8 i8", "u1 i1", "u8 u8", "? i4"])
@pytest.mark.parametrize("sizes", [(90, 20), (0, 20), (90, 0)])
def test_membership(types, sizes):
    x, members = (
        awkward(seed, (2, size), "u1" if dtype == "?" else dtype).astype(dtype)
        for seed, (size, dtype) in enumerate(zip(sizes, types.split(), strict=True))
    )

    def both_ways(x, y):
        return np.isin(x, y), np.isin(y, x, invert=True)

    for unknown in False, True:
        check_traced(both_ways, x, members, unknown=unknown)


def test_unique_values_need_no_order():
    x = awkward(0, 1000, np.int64)
    assert "TopKV2" not in steps_of(lambda x: np.stack(np.unique(x, return_counts=True)), x)


OF_GAPS = [
    lambda gaps, weights: np.sqrt((gaps**2).sum(-1)).min(1),
    lambda gaps, weights: (weights * abs(gaps)).mean(-1),
    lambda gaps, weights: abs(gaps).max(-1).sum(0),
    lambda gaps, weights: np.where(gaps > 0, gaps, -2 * gaps).min(-1, keepdims=True),
    lambda gaps, weights: (gaps * weights[0] + 1).prod(-1).sum(),
    lambda gaps, weights: gaps / (gaps**2).sum(-1, keepdims=True),
]


@pytest.mark.parametrize("formula", OF_GAPS)
@given(seeds, st.sampled_from([(97, 131), (3001, 3), (2, 4099), (0, 9)]), st.integers(2, 9), FLOATS)
def test_points_of_few_coordinates(formula, seed, counts, length, dtype):
    rng = np.random.default_rng(seed)
    a, b = (rng.random((count, length)).astype(dtype) for count in counts)
    b.flat[rng.integers(b.size)] = rng.choice([0, np.nan])
    weights = rng.random(length).astype(dtype)
    steps_of(lambda a, b, w: formula(a[:, None] - b, w), a, b, weights, tolerance=1e-4)


def test_a_nearest_point_is_found_in_one_region():
    a, b = np.random.default_rng(0).random((2, 300, 2))
    steps = steps_of(lambda a, b: ((a[:, None] - b) ** 2).sum(-1).min(1), a, b, tolerance=1e-12)
    assert [step for step in steps if step.startswith(("Split", "Fused"))] == [
        "Split", "Split", "FusedRegion",
    ]  # fmt: skip


@given(st.data(), seeds, st.sampled_from([512, 700, 2049]), st.sampled_from(["f4", "f8", "u1"]))
def test_operands_that_are_constant_along_rows(data, seed, length, dtype):
    sizes = st.tuples(*(st.sampled_from([1, size]) for size in (3, 1, 5, length)))
    arrays = [awkward(seed + index, data.draw(sizes)[index:], dtype) for index in range(3)]
    steps_of(lambda x, y, z: np.where(x > y, x * y + z, np.maximum(y, z)), *arrays)
