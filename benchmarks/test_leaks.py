"""The memory of the process levels off, whether the work succeeds or fails."""

import contextlib
import itertools

import numpy as np
import psutil
import pytest
import served

import tensorlet as tl

MOST_GROWTH = 5  # megabytes


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return served.save(tmp_path_factory.mktemp("served"))


def assert_levels_off(action, count):
    """The first tenth of the work is left out, as it fills caches."""
    sizes = []
    for repeats in (count // 10, count):
        for _ in range(repeats):
            with contextlib.suppress(tl.errors.InvalidArgumentError):
                action()
        sizes.append(psutil.Process().memory_info().rss / 2**20)
    print(f"grew by {sizes[1] - sizes[0]:.2f} MB in {count:,} repeats")
    assert sizes[1] - sizes[0] <= MOST_GROWTH


either_way = pytest.mark.parametrize("index", [0, -1], ids=["succeeding", "failing"])


@either_way
def test_load_call_drop(folder, index):
    def cycle():
        model = tl.load(folder)
        model(served.batch(100))
        model.parse(["1"])
        model.pick([1.0], [index])

    assert_levels_off(cycle, 1_000)


@either_way
def test_a_million_calls(folder, index):
    pick, x, indices = tl.load(folder).pick, np.ones(8, np.float32), np.int32([index])
    assert_levels_off(lambda: pick(x, indices), 1_000_000)


def test_a_million_large_results(folder):
    fill, size = tl.load(folder).fill, np.int32(5000)
    assert_levels_off(lambda: fill(size), 1_000_000)


@either_way
def test_distinct_shapes(folder, index):
    pick, sizes = tl.load(folder).pick, itertools.count(1)
    assert_levels_off(lambda: pick(np.ones(next(sizes), np.float32), [index]), 10_000)


def test_distinct_shapes_that_are_each_traced():
    function, sizes = tl.function(lambda x: np.tanh(x) + 1), itertools.count(1)
    assert_levels_off(lambda: function(np.ones(next(sizes), np.float32)), 10_000)
