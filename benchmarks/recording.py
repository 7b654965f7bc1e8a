"""The inputs of a benchmark model and the answers that TensorFlow gave for them."""

import pickle
from pathlib import Path
from typing import Any, NamedTuple

FILE = "recording.pickle"


class Recording(NamedTuple):
    inputs: list[dict[str, Any]]
    answers: list[Any]
    tolerance: float  # as a fraction of the largest answer

    def check(self, index: int, answer: Any) -> None:
        expected = self.answers[index]
        if (answer.dtype, answer.shape) != (expected.dtype, expected.shape):
            raise ValueError(f"wrong answer: it is {answer.dtype}{list(answer.shape)}")
        error = abs(answer - expected).max() / abs(expected).max()
        if not error <= self.tolerance:  # NaN fails too
            raise ValueError(f"wrong answer: off by {error:.2g} of the largest value")


def write(folder: Path, recording: Recording) -> None:
    (folder / FILE).write_bytes(pickle.dumps(recording))


def read(folder: Path) -> Recording:
    return pickle.loads((folder / FILE).read_bytes())
