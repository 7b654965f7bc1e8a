import numpy as np
import pytest

import tensorlet as tl
from tensorlet.engine import profiling


@tl.function
def halve_and_invert(matrix, count):
    def step(index, value):
        return index + 1, tl.cond(index % 2 == 0, lambda: np.linalg.inv(value), lambda: value / 2)

    return tl.while_loop(lambda index, _: index < count, step, (np.int32(0), matrix))[1]


@pytest.fixture
def arguments():
    given = np.eye(64, dtype=np.float32), np.int32(10)
    halve_and_invert(*given)
    return given


def test_steps_are_counted_by_op_and_by_node(arguments):
    profile = tl.profile(halve_and_invert, arguments[0], count=arguments[1])
    tl.testing.assert_close(profile.result, halve_and_invert(*arguments))
    by_op = {timing.op: (timing.runs, timing.on_numpy) for timing in profile.by_op}
    assert by_op["While"] == (1, False)
    assert by_op["Branch"] == (10, False)
    assert by_op["MatrixInverse"] == (5, True)
    assert sum(timing.seconds for timing in profile.by_node) == pytest.approx(profile.seconds)
    assert "NumPy   MatrixInverse" in str(profile)


def test_self_time_leaves_out_inner_steps(arguments):
    profile = tl.profile(halve_and_invert, *arguments)
    events = profile.chrome_trace()["traceEvents"]
    seconds = {timing.op: timing.seconds for timing in profile.by_op}
    loop = next(event for event in events if event["name"] == "While")
    inner = [event for event in events if 0 < event["ts"] - loop["ts"] < loop["dur"]]
    assert sum(seconds[op] for op in ("While", "Branch", "MatrixInverse")) * 1e6 <= loop["dur"]
    assert [event["name"] for event in inner].count("MatrixInverse") == 5


def test_events_are_bounded_but_totals_are_not(arguments, monkeypatch):
    monkeypatch.setattr(profiling, "MAX_EVENTS", 7)
    profile = tl.profile(halve_and_invert, *arguments)
    trace = profile.chrome_trace()
    assert len(trace["traceEvents"]) == 7
    assert trace["otherData"]["dropped_events"] == sum(each.runs for each in profile.by_op) - 7


def test_observing_ends_with_an_error(arguments, monkeypatch):
    with pytest.raises(tl.errors.InvalidArgumentError):
        tl.profile(halve_and_invert, arguments[0] * 0, arguments[1])
    heard = []
    monkeypatch.setattr(profiling._Recorder, "__call__", lambda *event: heard.append(event))
    halve_and_invert(*arguments)
    assert not heard
