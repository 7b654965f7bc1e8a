"""Ten times the nodes, variables or vocabulary costs at most twelve times the memory.

Time may grow sixteen times, since the larger graph no longer fits the processor's caches.

Each measurement runs this file as a script, in a fresh process that has warmed up on a tiny model.
"""

import itertools
import json
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import tensorlet as tl

SIZES = {"nodes": 10_000, "variables": 2_000, "vocabulary": 100_000}
MOST_GROWTH = {"megabytes": 12, "seconds": 16}
REPEATS = 5
# Smaller amounts are lost in the noise of the clock and of the allocator.
FLOORS = {"seconds": 0.005, "megabytes": 2}
X = np.ones((1, 4), np.float32)


class Nodes(tl.Module):
    def __init__(self, size):
        self.size = size
        self.weights = tl.Variable(np.eye(4, dtype=np.float32))

    @tl.function(input_signature=[tl.TensorSpec([None, 4])])
    def __call__(self, x):
        for index in range(self.size // 5):
            x = np.tanh(x @ self.weights + index)
        return x


class Variables(tl.Module):
    def __init__(self, size):
        self.terms = [tl.Variable(np.full(4, index, np.float32)) for index in range(size)]

    @tl.function(input_signature=[tl.TensorSpec([None, 4])])
    def __call__(self, x):
        return sum(self.terms, x)


class Vocabulary(tl.Module):
    def __init__(self, size):
        self.words = tl.Variable([b"word %d" % index for index in range(size)])
        self.numbers = tl.Variable(np.arange(size, dtype=np.int64))

    @tl.function(input_signature=[tl.TensorSpec([None, 4])])
    def __call__(self, x):
        name = f"words {self.words.shape}"
        table = tl.raw_ops.HashTableV2(key_dtype=str, value_dtype=np.int64, shared_name=name)
        tl.raw_ops.LookupTableImportV2(table_handle=table, keys=self.words, values=self.numbers)
        keys = tl.raw_ops.AsString(input=x)
        return tl.raw_ops.LookupTableFindV2(
            table_handle=table, keys=keys, default_value=np.int64(0)
        )


def peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def making(kind, size, folder):
    """Yields the name of each stage once it is done."""
    model = {"nodes": Nodes, "variables": Variables, "vocabulary": Vocabulary}[kind](size)
    model.__call__.get_concrete_function()
    yield "trace"
    tl.save(model, folder)
    yield "save"


def using(kind, size, folder):
    model = tl.load(folder)
    yield "load"
    model(X)
    yield "compile"


def measure(activity, kind, size, folder):
    """Each stage's CPU time, and how far the peak of memory has risen by its end."""
    stages = {"making": making, "using": using}[activity]
    list(stages(kind, 10, f"{folder}/tiny"))
    costs, baseline, start = {}, peak_megabytes(), time.process_time()
    for stage in stages(kind, int(size), f"{folder}/{size}"):
        costs[f"{stage} seconds"] = time.process_time() - start
        costs[f"{stage} megabytes"] = peak_megabytes() - baseline
        start = time.process_time()
    return costs


def least_costs(kind, folder):
    """At both sizes, which take turns so that no slow spell of the machine covers one of them."""
    least = {SIZES[kind]: {}, 10 * SIZES[kind]: {}}
    for size, activity in [*itertools.product(least, ("making", "using"))] * REPEATS:
        command = [sys.executable, __file__, activity, kind, str(size), folder]
        for name, cost in json.loads(subprocess.check_output(command)).items():
            least[size][name] = min(cost, least[size].get(name, cost))
    return least.values()


@pytest.mark.skipif(sys.platform != "linux", reason="the peak of memory is read from /proc")
@pytest.mark.parametrize("kind", SIZES)
def test_ten_times(kind, tmp_path):
    small, large = least_costs(kind, tmp_path)
    growth = {name: large[name] / max(small[name], FLOORS[name.split()[1]]) for name in small}
    for name, factor in growth.items():
        print(f"{kind:12}{name:20}{small[name]:10.3f}{large[name]:10.3f}{factor:7.1f}x")
    assert all(factor <= MOST_GROWTH[name.split()[1]] for name, factor in growth.items())


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
