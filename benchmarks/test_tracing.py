"""Tracing a function of 1,000 ops, with and without compiling and running it."""

import numpy as np

X = np.linspace(-1, 1, 16, dtype=np.float32).reshape(4, 4)
ROUNDS = 5


def new_body(tanh):
    """A new function each time, since JAX remembers the traces of one that it has seen."""

    def body(x, y):
        for _ in range(250):
            x = tanh(x * 0.5 + y) - y
        return x

    return body


def test_trace(benchmark, library):
    benchmark.group = "trace 1,000 ops"
    x = library.array(X)
    benchmark.pedantic(
        lambda: library.trace(new_body(library.tanh), x, x), rounds=ROUNDS, warmup_rounds=1
    )


def test_trace_and_call(benchmark, library):
    benchmark.group = "trace 1,000 ops and call once"
    x = library.array(X)

    def first_answer():
        return np.asarray(library.function(new_body(library.tanh))(x, x))

    answer = benchmark.pedantic(first_answer, rounds=ROUNDS, warmup_rounds=1)
    np.testing.assert_allclose(answer, new_body(np.tanh)(X, X), atol=1e-5)
