"""Counts what calls and loads leave behind. benchmarks/test_leaks.py weighs the whole process."""

import contextlib
import ctypes
import gc
import itertools
import platform
import sys
import tracemalloc

import numpy as np
import pytest
from served import batch

import tensorlet as tl
from tensorlet.compiler import contraction


def bytes_kept_by(action, count):
    """NumPy's arrays are counted. Nothing may need the collector, which servers often turn off."""
    action()
    gc.collect()
    gc.disable()
    tracemalloc.start()
    try:
        sizes = []
        for _ in range(2):
            for _ in range(count):
                action()
            assert gc.collect() == 0
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
        gc.enable()
    return (sizes[1] - sizes[0]) / count


def test_loading_calling_and_dropping(served_folder):
    def cycle():
        model = tl.load(served_folder)
        model.signatures["serving_default"](x=batch(1))
        model.tick()
        model.halve(4.0)
        with contextlib.suppress(tl.errors.InvalidArgumentError):
            model.pick([1.0], [1])
        contraction._result_shape.cache_clear()  # It is bounded, but takes 256 loads to fill.

    assert bytes_kept_by(cycle, 10) < 1000


def test_loads_that_fail(served_folder, tmp_path):
    (tmp_path / "saved_model.pb").write_bytes((served_folder / "saved_model.pb").read_bytes())

    def cycle():
        with contextlib.suppress(tl.errors.NotFoundError):
            tl.load(tmp_path)

    assert bytes_kept_by(cycle, 30) < 1000


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("__call__", [batch(100)]),
        ("__call__", [np.ones(3)]),
        ("pick", [np.ones(9000, np.float32), np.int32([0])]),
        ("pick", [np.ones(9000, np.float32), np.int32([9000])]),
        ("parse", [np.array([b" 1"], object)]),
        ("parse", [np.array([b"1", b"x"], object)]),
        ("parse", [np.array([b"1", None], object)]),
        ("fill", [np.array(10**9, np.int32)]),
    ],
)
def test_calls_that_succeed_or_fail(served_folder, name, arguments):
    function = getattr(tl.Runtime(memory_limit=1 << 20).load(served_folder), name)

    def call():
        with contextlib.suppress(tl.errors.OpError, TypeError, ValueError):
            function(*arguments)

    references = list(map(sys.getrefcount, arguments))
    assert bytes_kept_by(call, 300) < 16
    assert list(map(sys.getrefcount, arguments)) == references


def test_failed_calls_give_their_share_of_the_memory_limit_back(served_folder):
    model = tl.Runtime(memory_limit=1 << 20).load(served_folder)
    x = np.zeros(100_000, np.float32)
    for _ in range(20):
        with pytest.raises(tl.errors.InvalidArgumentError):
            model.pick(x, [-1])
    assert model.fill(250_000).size == 250_000


def test_distinct_shapes(served_folder):
    model, sizes = tl.load(served_folder), itertools.count(1)
    assert bytes_kept_by(lambda: model.pick(np.ones(next(sizes), np.float32), [0]), 500) < 16


class HeapUse(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = (
        ("_", ctypes.c_size_t * 7),
        ("in_use", ctypes.c_size_t),
        ("__", ctypes.c_size_t * 2),
    )


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="asks glibc about its heap")
@pytest.mark.parametrize(
    "body",
    [np.sin, lambda x: np.linalg.inv(np.sin(x)).sum()],
    ids=["to the caller", "to a NumPy kernel"],
)
def test_buffers_that_are_handed_over(body):
    function, x = tl.function(body), np.eye(70, dtype=np.float32)
    heap_use = ctypes.CFUNCTYPE(HeapUse)(("mallinfo2", ctypes.CDLL(None)))
    sizes = []
    for _ in range(2):
        for _ in range(2000):
            function(x)
        sizes.append(heap_use().in_use)
    assert (sizes[1] - sizes[0]) / 2000 < 16
