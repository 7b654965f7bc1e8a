"""The fixed cost of a call. Each library gets arrays of its own kind, its best case."""

import itertools

import numpy as np
import pytest

X = np.ones(4, np.float32)

# How to make the arguments, given a maker of arrays, and a body that adds two of them.
CASES = {
    "3 arrays": (
        lambda new: (new(), new(), new()),
        lambda a, b, c: a + b,
    ),
    "100 arrays": (
        lambda new: ([new() for _ in range(100)],),
        lambda arrays: arrays[0] + arrays[-1],
    ),
    "20 nested dicts": (
        lambda new: ([{"a": new(), "b": {"c": new(), "d": [new(), new()]}} for _ in range(20)],),
        lambda dicts: dicts[0]["a"] + dicts[-1]["b"]["c"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_encode(benchmark, library, case):
    benchmark.group = f"encode {case}"
    make_arguments, _ = CASES[case]
    arguments = make_arguments(lambda: library.array(X))
    # Timed singly, the quickest would be doubled by the cost of reading the clock.
    benchmark.pedantic(library.encode, (arguments,), iterations=100, rounds=20)


@pytest.mark.parametrize("case", CASES)
def test_cached_call(benchmark, library, case):
    benchmark.group = f"cached call with {case}"
    make_arguments, body = CASES[case]
    function, arguments = library.function(body), make_arguments(lambda: library.array(X))
    np.testing.assert_array_equal(function(*arguments), X + X)
    benchmark(function, *arguments)


@pytest.mark.parametrize("seen", [False, True], ids=["unseen", "repeated"])
def test_batch_size(benchmark, saving_library, seen):
    """Both variants time one call at each of the same batch sizes."""
    benchmark.group = "first call with a batch size"
    weights = np.eye(64, dtype=np.float32)

    def layers(x):
        for _ in range(8):
            x = saving_library.tanh(x @ weights + 0.5)
        return x

    function = saving_library.trace(layers, saving_library.module.TensorSpec([None, 64], "float32"))
    sizes = itertools.count(2)

    def batch(size):
        return saving_library.array(np.ones((size, 64), np.float32))

    def prepare():
        size = next(sizes)
        function(batch(size if seen else size - 1))  # either way, the caches are warm
        return (batch(size),), {}

    benchmark.pedantic(function, setup=prepare, rounds=100)
