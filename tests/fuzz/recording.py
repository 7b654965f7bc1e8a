"""A pytest plugin that records the op calls that tests make, for the op fuzzer to start from.

pytest -p fuzz.recording --record-calls=FILE tests/ops
"""

import collections
import pickle
import random
from pathlib import Path

import pytest

from tensorlet.engine import eager

CALLS_AN_OP = 60
LARGEST_CALL = 100_000  # bytes


def pytest_addoption(parser):
    parser.addoption("--record-calls", type=Path, required=True)


@pytest.fixture(scope="session", autouse=True)
def record_calls(request):
    calls = collections.defaultdict(list)
    execute = eager.execute

    def execute_and_record(op, inputs, attrs):
        results = execute(op, inputs, attrs)
        if len(call := pickle.dumps((list(inputs), attrs))) <= LARGEST_CALL:
            calls[op.name].append(call)
        return results

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(eager, "execute", execute_and_record)
        yield
    sample = random.Random(0).sample
    kept = {name: sample(made, min(len(made), CALLS_AN_OP)) for name, made in calls.items()}
    request.config.getoption("--record-calls").write_bytes(pickle.dumps(kept))
