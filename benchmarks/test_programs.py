"""Ordinary NumPy programs, with and without the decorator: ours, and the shared suite's."""

import collections
import copy
import runpy
import statistics
import time
from pathlib import Path

import numpy as np
import pytest
from numpy_programs import PROGRAMS

import tensorlet as tl
from tensorlet.core import nest

SUITE = Path(__file__).resolve().parents[2] / "shared/suites/programs.py"
SHARED = runpy.run_path(str(SUITE))["PROGRAMS"] if SUITE.exists() else {}
SIZES = {"small": 8, "large": 400}
LEAST_MEAN_ON_SMALL, LEAST_ON_LARGE = 3, 0.8
SECONDS, LEAST_CALLS, TURNS = 0.01, 3, 5
GLANCE_SECONDS = 0.012  # the kernel adds up other threads' time as seldom as every 10 ms
MOST_GLANCES = 50

# The shared programs make only small arguments. By the start of a name, what their lengths become
# in large ones. The Kalman filters' sizes are fixed by their constants.
ENLARGED = {
    "adam": {4: 160_000},
    "attention": {2: 256, 4: 64},
    "beam_search": {5: 20, 7: 2000},
    "black_scholes": {5: 160_000},
    "clip_by_norm": {9: 160_000},
    "dataclass": {5: 2000, 3: 128, 2: 64},
    "features": {20: 20_000},
    "heat": {8: 400},
    "hist_equalise": {8: 400},
    "image_norm": {8: 400},
    "kmeans": {50: 20_000},
    "library_softmax": {4: 400, 5: 400},
    "logreg": {40: 10_000, 3: 16},
    "nbody": {8: 200},
    "pca": {30: 5000, 4: 32},
    "ridge": {30: 5000, 4: 32},
    "safe_divide": {9: 160_000},
    "softmax_out": {4: 400, 5: 400},
    "spectrum": {64: 65_536},
    "target_encode": {20: 20_000},
}


class Enlarging:
    """A generator that draws other lengths than it is asked for."""

    def __init__(self, lengths):
        self.rng, self.lengths = np.random.default_rng(0), lengths

    def shape(self, size):
        return [self.lengths.get(length, length) for length in np.atleast_1d(size)]

    def normal(self, size):
        return self.rng.normal(size=self.shape(size))

    def random(self, size):
        return self.rng.random(self.shape(size))

    def integers(self, low, high, size, dtype=np.int64):
        return self.rng.integers(low, high, self.shape(size), dtype)


def with_floats(given, dtype):
    return nest.map_structure(
        lambda x: x.astype(dtype) if np.ndim(x) and x.dtype.kind == "f" else x, given
    )


def cases(size, dtype):
    """Each program's name, function and arguments."""
    for name, (program, make) in PROGRAMS.items():
        yield name, program, with_floats(make(np.random.default_rng(0), SIZES[size]), dtype)
    for name, (program, make) in SHARED.items():
        found = (lengths for start, lengths in ENLARGED.items() if name.startswith(start))
        lengths = next(found, {}) if size == "large" else {}
        yield name, program, with_floats(make(Enlarging(lengths)), dtype)


def await_idle_threads():
    """The threads of each side go on spinning after a call, and would slow the other."""
    for _ in range(MOST_GLANCES):
        used = time.process_time()
        time.sleep(GLANCE_SECONDS)
        if time.process_time() - used < GLANCE_SECONDS / 4:
            return


def least_seconds(function, given):
    await_idle_threads()
    function(*copy.deepcopy(given))
    times, deadline = [], time.perf_counter() + SECONDS
    while len(times) < LEAST_CALLS or time.perf_counter() < deadline:
        fresh = copy.deepcopy(given)  # Some programs write their arguments.
        start = time.perf_counter()
        function(*fresh)
        times.append(time.perf_counter() - start)
    return min(times)


def median_times(size, dtype):
    """For each program, NumPy's time and ours, from the turn with the median ratio.

    A virtual machine's speed changes for seconds at a time. So a turn times the two sides one after
    the other, and a program's turns are a whole pass apart.
    """
    entries = [(name, (f, tl.function(f)), given) for name, f, given in cases(size, dtype)]
    turns = collections.defaultdict(list)
    for name, sides, given in entries * TURNS:
        turns[name].append([least_seconds(side, given) for side in sides])
    return {
        name: sorted(pairs, key=lambda pair: pair[0] / pair[1])[TURNS // 2]
        for name, pairs in turns.items()
    }


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", SIZES)
def test_programs(size, dtype, capsys):
    times = median_times(size, dtype)
    speedups = {name: plain / ours for name, (plain, ours) in times.items()}
    mean, worst = statistics.geometric_mean(speedups.values()), min(speedups, key=speedups.get)
    with capsys.disabled():
        print(f"\n{'':24}{'NumPy, us':>12}{'tensorlet':>12}")
        for name, (plain, ours) in times.items():
            print(f"{name:24}{plain * 1e6:12.1f}{ours * 1e6:12.1f}{speedups[name]:7.2f}x")
        print(f"{size} {dtype.__name__}: mean {mean:.2f}x, least {speedups[worst]:.2f}x ({worst})")
    assert mean >= LEAST_MEAN_ON_SMALL if size == "small" else speedups[worst] >= LEAST_ON_LARGE
