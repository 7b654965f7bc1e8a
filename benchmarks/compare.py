"""Times tensorlet beside TensorFlow, XLA, ONNX Runtime, LiteRT and OpenVINO, on Linux.

Every runtime has a process to itself, takes and returns NumPy arrays, and must give TensorFlow's
answers before it is timed. The runtimes take turns for several rounds, and the best round counts.
tensorlet keeps its defaults; a peer is tried with one thread and with all, and keeps the better.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import recording
import report
from catalog import GROUPS, START_UP
from runtimes import RUNTIMES

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent / "build" / "benchmarks"
CORES = len(os.sched_getaffinity(0))
PAUSE_SECONDS = 0.06  # idle threads spin for a while, and would slow the next runtime

Reply = dict[str, Any]  # figures, or an "error"


class Worker:
    """A process running worker.py. It starts when first needed, and again after a crash."""

    def __init__(self, runtime: str, threads: int, peers_python: str) -> None:
        self.runtime, self.threads = runtime, threads
        self.python = sys.executable if runtime == "tensorlet" else peers_python
        self.process: subprocess.Popen[str] | None = None

    def ask(self, *request: str) -> Reply:
        if self.process is None:
            self.process = subprocess.Popen(
                [self.python, HERE / "worker.py", self.runtime, str(self.threads)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
                # Without cached bytecode, start-up would mostly measure Python's compiler.
                env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""},
            )
        print(json.dumps(request), file=self.process.stdin, flush=True)
        if line := self.process.stdout.readline():
            return json.loads(line)
        self.close()
        return {"error": "the process died"}

    def close(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.communicate()
            self.process = None


def keep_best(results: dict[str, Reply], worker: Worker, reply: Reply) -> None:
    """Keeps a runtime's quickest reply, or its error if it has nothing else."""
    replies = [reply | {"threads": worker.threads}, results.get(worker.runtime, {})]
    results[worker.runtime] = min(replies, key=lambda reply: reply.get("seconds", float("inf")))


def time_calls(folder: Path, workers: list[Worker], rounds: int) -> dict[str, Reply]:
    results: dict[str, Reply] = {}
    ready = []
    for worker in workers:
        reply = worker.ask("load", str(folder))
        if "error" not in reply:
            reply = worker.ask("warm_up")
        if "error" not in reply:
            ready.append(worker)
        keep_best(results, worker, reply)
    for worker in ready * rounds:
        time.sleep(PAUSE_SECONDS)
        keep_best(results, worker, worker.ask("time_round"))
    return results


def time_start_up(folder: Path, workers: list[Worker], rounds: int) -> dict[str, Reply]:
    """From the start of a process to its first answer, with the files in the page cache."""
    results: dict[str, Reply] = {}
    for worker in workers * rounds:
        with closing(worker):
            start = time.perf_counter()
            reply = worker.ask("load", str(folder))
            if "error" not in reply:
                reply["seconds"] = time.perf_counter() - start
        keep_best(results, worker, reply)
    return results


def describe_machine(peers_python: str) -> dict[str, Any]:
    with closing(Worker("tensorflow", CORES, peers_python)) as worker:
        versions = worker.ask("versions")
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "processor": processor[1] if processor else os.uname().machine,
        "cores": CORES,
        "versions": versions,
    }


def parse_options() -> argparse.Namespace:
    models = [name for group in GROUPS.values() for name in group]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=models, default=models, metavar="NAME", help="%(choices)s")
    add("--runtimes", nargs="+", choices=RUNTIMES, default=list(RUNTIMES))
    add("--rounds", type=int, default=5, help="of calls, for each model (default: 5)")
    add("--starts", type=int, default=3, help="of a fresh process, to time start-up (default: 3)")
    add("--peers", default=sys.executable, metavar="PYTHON", help="has the peers and converters")
    add("--cache", type=Path, default=BUILD, help="keeps the models; delete one to rebuild it")
    add("--output", type=Path, default=BUILD / "results.json")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    folders = [options.cache / name for name in options.models]
    if missing := [folder.name for folder in folders if not (folder / recording.FILE).exists()]:
        subprocess.run([options.peers, HERE / "export.py", options.cache, *missing], check=True)

    workers = [
        Worker(runtime, threads, options.peers)
        for runtime in options.runtimes
        for threads in ({CORES} if runtime == "tensorlet" else {1, CORES})
    ]
    results = {"machine": describe_machine(options.peers), "calls": {}, "start_up": {}}
    options.output.parent.mkdir(parents=True, exist_ok=True)

    def record(section: str, folder: Path, row: dict[str, Reply]) -> None:
        results[section][folder.name] = row
        options.output.write_text(json.dumps(results, indent=1))
        print(section, folder.name, report.describe_lead(row), file=sys.stderr)

    with ExitStack() as stack:
        for worker in workers:
            stack.callback(worker.close)
        for folder in folders:
            record("calls", folder, time_calls(folder, workers, options.rounds))
    on_all_cores = [worker for worker in workers if worker.threads == CORES]
    for folder in folders:
        if folder.name in START_UP and options.starts:
            record("start_up", folder, time_start_up(folder, on_all_cores, options.starts))
    print(report.markdown(results))


if __name__ == "__main__":
    main()
