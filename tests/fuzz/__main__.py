"""Runs a fuzzer for a while, and saves a reproducer of each kind of failure that it finds.

A fuzzer is a module whose `prepare(folder)` returns a function from a random generator to a trial.
A trial is a picklable callable, which must return or raise one of `tl.errors`. Trials run in a
forked worker, so that crashes, sanitizer reports and hangs are findings too.
"""

import argparse
import contextlib
import faulthandler
import importlib
import multiprocessing
import os
import pickle
import random
import shutil
import signal
import sys
import time
import traceback
from pathlib import Path

from tensorlet import errors

FUZZERS = (
    "archives",
    "checkpoints",
    "graphs",
    "ops",
    "examples",
    "forests",
    "tokenizers",
    "modules",
    "bodies",
)
PATIENCE = 30  # seconds of CPU time for a trial


class Campaign:
    def __init__(self, name, folder, first_seed, seconds):
        self.name = name
        self.findings = folder / "findings"
        self.findings.mkdir(parents=True, exist_ok=True)
        self.trial_file = folder / f"{name}.pickle"
        self.log_file = folder / f"{name}.log"
        self.make_trial = importlib.import_module(f"fuzz.{name}").prepare(folder)
        self.context = multiprocessing.get_context("fork")
        self.first_seed = first_seed
        self.tried, self.accepted, self.failed = (self.context.RawValue("q") for _ in range(3))
        self.deadline = time.monotonic() + seconds

    def run(self):
        while time.monotonic() < self.deadline:
            worker = self.context.Process(target=self._work)
            worker.start()
            worker.join()
            if worker.exitcode:
                kind = "hang" if worker.exitcode == -signal.SIGPROF else "crash"
                self._save(f"{kind}-{self.first_seed + self.tried.value - 1}")
        print(
            f"{self.name}: {self.tried.value:,} trials from seed {self.first_seed}, "
            f"{self.accepted.value:,} gave results, {self.failed.value:,} failed"
        )
        return self.failed.value == 0

    def _work(self):
        with self.log_file.open("a") as log:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(log.fileno(), stream.fileno())
        faulthandler.register(signal.SIGPROF, chain=True)
        while time.monotonic() < self.deadline:
            self.tried.value += 1
            os.truncate(self.log_file, 0)
            signal.setitimer(signal.ITIMER_PROF, PATIENCE)
            trial = self.make_trial(random.Random(self.first_seed + self.tried.value - 1))
            self.trial_file.write_bytes(pickle.dumps(trial))
            try:
                with contextlib.suppress(errors.OpError):
                    trial()
                    self.accepted.value += 1
            except Exception as error:
                traceback.print_exc()
                where = traceback.extract_tb(error.__traceback__)[-1]
                self._save(f"{type(error).__name__}-{Path(where.filename).stem}-{where.lineno}")

    def _save(self, kind):
        self.failed.value += 1
        for file in (self.trial_file, self.log_file):
            shutil.copy(file, self.findings / f"{self.name}-{kind}{file.suffix}")


def main():
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("fuzzer", help=f"one of {', '.join(FUZZERS)}, or a reproducer to run again")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0, help="that of the first trial")
    parser.add_argument("--folder", type=Path, default=Path("build/fuzz"))
    options = parser.parse_args()
    if options.fuzzer in FUZZERS:
        return not Campaign(options.fuzzer, options.folder, options.seed, options.seconds).run()
    pickle.loads(Path(options.fuzzer).read_bytes())()
    return 0


sys.exit(main())
