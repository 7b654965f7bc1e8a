"""Quotas on the process, and the threads of NumPy's BLAS."""

import subprocess
import sys
import time

import numpy as np
import pytest
import threadpoolctl

import tensorlet as tl
from tensorlet.core import blas

GB = 1 << 30
FIRST_VERSION = {
    "cpu/jobs/cpu.cfs_quota_us": "250000",
    "cpu/jobs/cpu.cfs_period_us": "100000",
    "cpu/jobs/one/cpu.cfs_quota_us": "-1",
    "cpu/jobs/one/cpu.cfs_period_us": "100000",
    "memory/jobs/memory.limit_in_bytes": str(2**63 - 4096),
    "memory/jobs/one/memory.limit_in_bytes": str(GB),
}
SECOND_VERSION = {
    "unified/jobs/cpu.max": "300000 100000",
    "unified/jobs/one/cpu.max": "max 100000",
    "unified/jobs/memory.max": str(GB),
    "unified/jobs/one/memory.max": "max",
    "unified/jobs/other/cpu.max": "100000 100000",
}


# A machine with 64 CPUs, whose /proc and /sys are in the current folder.
ON_ANOTHER_MACHINE = """
import io, os
from tensorlet.engine.scope import Settings

def relocated(path, *arguments, open=io.open):
    return open(str(path).lstrip("/"), *arguments)

io.open, os.sched_getaffinity = relocated, lambda _: range(64)
limits = Settings().limits
print(limits.threads, limits.memory)
"""


@pytest.mark.parametrize("files", [FIRST_VERSION, SECOND_VERSION])
@pytest.mark.parametrize("root", ["/", "/jobs"])
def test_the_tightest_quota_above_the_process_binds(tmp_path, monkeypatch, files, root):
    mounts = [("cpu", "cgroup", "rw,cpu,cpuacct"), ("memory", "cgroup", "rw,memory")]
    tree = {f"sys/fs/cgroup/{name.replace(f'{root}/', '/')}": text for name, text in files.items()}
    tree["proc/self/cgroup"] = "3:cpu,cpuacct:/jobs/one\n2:memory:/jobs/one\n0::/jobs/one"
    tree["proc/self/mountinfo"] = "\n".join(
        f"30 20 0:1 {root} /sys/fs/cgroup/{name} rw shared:1 - {kind} cgroup {options}"
        for name, kind, options in [*mounts, ("unified", "cgroup2", "rw")]
    )
    for name, text in tree.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    printed = subprocess.check_output([sys.executable, "-c", ON_ANOTHER_MACHINE], cwd=tmp_path)
    assert list(map(int, printed.split())) == [3, GB]


def test_one_thread_multiplies_doubles_alone():
    def work_of_other_threads(action):
        start = time.process_time() - time.thread_time()
        action()
        return time.process_time() - time.thread_time() - start

    square = tl.function(lambda x: x @ x).get_concrete_function(
        tl.TensorSpec([None] * 2, np.float64)
    )
    runtime, x = tl.Runtime(threads=1), np.ones((1200, 1200))
    runtime.create_function(definition := square.function_def)

    def multiply():
        runtime.call_function(definition.signature.name, [x])

    multiply()  # If an earlier test forked, this makes BLAS start its threads again.
    for _ in range(100):  # They spin for a while before they sleep.
        if work_of_other_threads(lambda: time.sleep(0.05)) < 0.001:
            break
    assert work_of_other_threads(multiply) < 0.01


def blas_threads():
    return {
        each["num_threads"]
        for each in threadpoolctl.threadpool_info()
        if each["user_api"] == "blas"
    }


@pytest.mark.skipif(not blas_threads(), reason="NumPy's BLAS has no threads to set")
def test_a_runtimes_threads_bind_blas_while_its_kernels_run(monkeypatch):
    seen, invert = [], np.linalg.inv
    monkeypatch.setattr(blas, "visible_cpus", lambda: 2)
    monkeypatch.setattr(np.linalg, "inv", lambda x: seen.append(blas_threads()) or invert(x))
    inverse = tl.function(lambda x: tl.raw_ops.MatrixInverse(input=x))
    definition = inverse.get_concrete_function(tl.TensorSpec([None, None], np.float64)).function_def
    with threadpoolctl.threadpool_limits(2, "blas"):
        for threads in (1, 2):
            runtime = tl.Runtime(threads)
            runtime.create_function(definition)
            runtime.call_function(definition.signature.name, [np.eye(64)])
        assert (seen, blas_threads()) == ([{1}, {2}], {2})
