"""Times single ops on large tensors beside TensorFlow, and lists those that fall behind.

    python benchmarks/ops.py [PATTERN] [--below RATIO] [--times FILE]

PATTERN is sought in "group op label dtype". The exit status is 1 if a case is below the ratio.
FILE keeps TensorFlow's times, so that a later run on the same machine times only tensorlet.
"""

import argparse
import functools
import json
import os
import re
import statistics
import sys
import time
from pathlib import Path

import numpy as np
from op_cases import GROUPS, V, X, values

import tensorlet as tl

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

REPEATS, ENOUGH_SECONDS = 20, 0.02  # the first calls may find the other threads asleep
cached_values = functools.lru_cache(64)(values)


def best_seconds(call):
    call()
    times = []
    while len(times) < REPEATS and sum(times) < ENOUGH_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def realised(value, dtype, tensor, variable):
    """An argument, with `tensor` applied to its arrays and `variable` to its variables' values."""
    if isinstance(value, list):
        return [realised(item, dtype, tensor, variable) for item in value]
    if isinstance(value, X):
        array = cached_values(tuple(value), dtype)
        return variable(array) if isinstance(value, V) else tensor(array)
    return tensor(value) if isinstance(value, np.ndarray) else value


def tensorflow_seconds(case):
    """On tensors made beforehand, except that strings come and go as NumPy's, as they do for us.

    None if TensorFlow has no kernel for the dtype.
    """
    import tensorflow as tf

    op, variables = getattr(tf.raw_ops, case.op), []

    def variable(array):
        variables.append(tf.Variable(array))
        return variables[-1].handle

    def tensor(array):
        return array if array.dtype.hasobject else tf.constant(array)

    arguments = {
        name: realised(x, case.dtype, tensor, variable) for name, x in case.arguments.items()
    }

    def call(_kept=variables):
        results = tf.nest.flatten(op(**arguments))
        return [x.numpy() for x in results if x is not None and x.dtype == tf.string]

    try:
        return best_seconds(call)
    except (tf.errors.NotFoundError, tf.errors.UnimplementedError, TypeError):
        return None
    except tf.errors.InvalidArgumentError as error:
        if "allowed values" not in error.message:
            raise
        return None


def tensorlet_call(case):
    """A traced function, which takes the arrays as arguments so that nothing is folded."""
    op, arrays = getattr(tl.raw_ops, case.op), []
    for value in case.arguments.values():
        realised(value, case.dtype, arrays.append, lambda _: None)
    held = {
        name: realised(x, case.dtype, None, tl.Variable)
        for name, x in case.arguments.items()
        if isinstance(x, V)
    }

    @tl.function
    def traced(*tensors):
        rest = iter(tensors)
        arguments = {
            name: held[name].handle
            if name in held
            else realised(x, case.dtype, lambda _: next(rest), None)
            for name, x in case.arguments.items()
        }
        return op(**arguments)

    return functools.partial(traced, *arrays)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--below", type=float, default=0.5, metavar="RATIO")
    parser.add_argument("--times", type=Path, default=Path(os.devnull), metavar="FILE")
    options = parser.parse_args()
    lines = options.times.read_text().splitlines() if options.times.exists() else []
    kept = dict(map(json.loads, lines))
    ratios = []
    for group, cases in GROUPS.items():
        for case in cases():
            name = " ".join(filter(None, [group, case.op, case.label, case.dtype]))
            if not re.search(options.pattern, name):
                continue
            if name not in kept:
                kept[name] = tensorflow_seconds(case)
                with options.times.open("a") as file:
                    print(json.dumps([name, kept[name]]), file=file)
            if kept[name] is None:
                continue
            try:
                ours = best_seconds(tensorlet_call(case))
            except tl.errors.UnimplementedError:
                ours = np.inf
            ratios.append(kept[name] / ours)
            if ratios[-1] < options.below:
                print(f"{ratios[-1]:5.2f}x {ours * 1e3:8.2f} ms  {name}", flush=True)
    behind = sum(ratio < options.below for ratio in ratios)
    mean = statistics.geometric_mean(filter(None, ratios))
    print(
        f"{len(ratios)} cases, {mean:.2f}x TensorFlow on average; {behind} below {options.below}x"
    )
    return behind > 0


if __name__ == "__main__":
    sys.exit(main())
