"""Hosts one runtime for compare.py: `python worker.py RUNTIME THREADS`.

Each line of input is a JSON list, a method of Host and its arguments. Each line of output is a JSON
object: the method's result, or an `error`. Little is imported here, as start-up is measured too.
"""

import gc
import json
import os
import resource
import sys
import time
from pathlib import Path

import recording
from runtimes import RUNTIMES

ROUND_SECONDS = 0.15
SAMPLE_SECONDS = 0.0005  # quick calls are timed in groups this long, to hide the clock's cost
FEWEST_SAMPLES = 3
PEER_PACKAGES = ("tensorflow-cpu", "onnxruntime", "ai-edge-litert", "openvino")


class Host:
    def __init__(self, runtime: str, threads: str) -> None:
        self.open_model = RUNTIMES[runtime]
        self.threads = int(threads)

    def versions(self) -> dict[str, str]:
        from importlib.metadata import distributions

        return {name: found.version for name in PEER_PACKAGES for found in distributions(name=name)}

    def load(self, folder: str) -> dict[str, float]:
        """Opens a model and gets its first answer."""
        self.recorded = recording.read(Path(folder))
        sample = self.recorded.inputs[0]
        self.predict = self.open_model(Path(folder), sample, self.threads)
        self.recorded.check(0, self.predict(sample))
        return {"megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}

    def warm_up(self) -> dict[str, float]:
        """Checks every answer, more than once, since a runtime may change its plan after a call."""
        gc.collect()  # the previous model
        for _ in range(2):
            for index, inputs in enumerate(self.recorded.inputs):
                self.recorded.check(index, self.predict(inputs))
        return {}

    def time_round(self) -> dict[str, float]:
        """The median time of a call. The inputs take turns, so that no answer can be reused."""
        inputs = self.recorded.inputs
        deadline = time.perf_counter() + ROUND_SECONDS
        repeats = 1 + int(SAMPLE_SECONDS / self._seconds_a_call(inputs))
        samples = []
        while len(samples) < FEWEST_SAMPLES or time.perf_counter() < deadline:
            samples.append(self._seconds_a_call(inputs * repeats))
        return {"seconds": sorted(samples)[len(samples) // 2]}

    def _seconds_a_call(self, calls: list[dict[str, object]]) -> float:
        predict = self.predict
        start = time.perf_counter()
        for inputs in calls:
            predict(inputs)
        return (time.perf_counter() - start) / len(calls)


def main() -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # runtimes print; keep that out of replies
    host = Host(*sys.argv[1:])
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        try:
            reply = getattr(host, method)(*arguments)
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
