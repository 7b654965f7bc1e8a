"""A large result's memory is used again, but only once nothing can see it."""

import numpy as np

import tensorlet as tl


def test_results_that_are_kept_are_never_overwritten():
    shifted = tl.function(lambda x, by: x + by)
    rng, kept = np.random.default_rng(0), {}
    for turn in range(300):
        x = np.zeros(rng.integers(5000, 40000), np.float32)
        kept[turn] = shifted(x, np.float32(turn))[1::2]  # only a view holds the memory
        if rng.random() < 0.8:
            del kept[rng.choice(list(kept))]
    assert all((view == turn).all() for turn, view in kept.items())


def test_more_results_are_dropped_than_can_be_kept():
    doubled, x = tl.function(lambda x: 2 * x), np.ones(5000, np.float32)
    for _ in range(2):
        results = [doubled(x) for _ in range(1200)]
        assert len({each.ctypes.data for each in results}) == len(results)
        assert all((each == 2).all() for each in results)
        del results
