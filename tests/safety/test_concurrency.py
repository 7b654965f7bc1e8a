"""Threads, forks, signals and the caller's floating-point settings."""

import ctypes.util
import os
import platform
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from served import WIDTH, batch

import tensorlet as tl

THREADS = 8


@pytest.fixture
def model(served_folder):
    return tl.Runtime(threads=3).load(served_folder)


def race(task):
    """Runs `task(number)` on threads that start together and switch often."""
    barrier, interval = threading.Barrier(THREADS), sys.getswitchinterval()

    def start(number):
        barrier.wait()
        task(number)

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(start, range(THREADS)))
    finally:
        sys.setswitchinterval(interval)


def test_threads_get_their_own_answers_and_errors_from_the_first_call(model):
    def serve(number):
        for rows in [1, 300, 7, 0] * 10:
            np.testing.assert_array_equal(model(batch(rows, number)), batch(rows, 2 * number))
            assert model.parse([f" {number}"] * (rows + 1)).tolist() == [number] * (rows + 1)
            with pytest.raises(tl.errors.InvalidArgumentError, match=f"bad{number}"):
                model.parse([f"bad{number}"])

    race(serve)


def test_racing_first_calls_trace_once():
    function = tl.function(lambda x: x + 1)
    race(lambda number: np.testing.assert_equal(function(np.int32(number)), number + 1))
    assert function.tracing_count == 1


def test_no_update_is_lost(model):
    def count(_):
        for _ in range(100):
            model.tick()
            model.count.assign_add(2)

    race(count)
    assert model.count.numpy() == THREADS * 300


def test_a_call_sees_whole_values_and_none_older_than_the_last_assignment(model):
    assigned = [1]

    def assign_or_call(number):
        for value in range(2, 60):
            if number == 0:
                model.weights.assign(np.eye(WIDTH, dtype=np.float32) * value)
                assigned.append(value)
            oldest = assigned[-1]
            result = model(batch(40))
            assert result.min() == result.max() >= 2 * oldest

    race(assign_or_call)


def test_a_long_call_lets_other_threads_run(served_folder):
    model = tl.Runtime(time_limit=0.5).load(served_folder)
    model.halve(1.0)
    with ThreadPoolExecutor(1) as pool:
        endless, finished = pool.submit(model.halve, np.inf), 0
        while not endless.done():
            finished += endless.running() and model.halve(8.0) == 1
    assert finished > 10
    assert isinstance(endless.exception(), tl.errors.DeadlineExceededError)


@pytest.mark.parametrize(
    "scenario",
    [
        "interrupt",
        "fork_after_threaded_calls",
        "fork_during_calls",
        "fork_while_tracing",
        "exit_during_calls",
    ],
)
def test_in_its_own_process(served_folder, scenario):
    script = Path(__file__).with_name("scenarios.py")
    command = [sys.executable, "-W", "ignore::DeprecationWarning", script, scenario, served_folder]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert (process.returncode, process.stderr) == (0, "")


def test_numpy_error_settings_neither_apply_nor_change():
    function = tl.function(lambda x: (np.float64(1) / x, np.log(x.astype(np.complex64))))
    with np.errstate(all="raise"):
        assert np.isinf(function(np.zeros(3))).all()
        assert set(np.geterr().values()) == {"raise"}
        assert np.ones(1) + 1 == 2


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the mode's number is that of x86")
def test_rounding_and_subnormals_stay_as_the_caller_set_them(model):
    libm, upward = ctypes.CDLL(ctypes.util.find_library("m")), 0x800
    one, tiny = 1.0, 5e-324
    libm.fesetround(upward)
    try:
        model(batch(500))
        model.pick([1.0], [0])
        assert one + 1e-30 > one
    finally:
        libm.fesetround(0)
    assert tiny + tiny > 0
