"""Replays the calls that TensorFlow's own kernel tests make."""

import runpy

import pytest
from samples import CASES

RECORDING = CASES.parent / "suites" / "kernel_tests.jsonl.xz"

# Records that TensorFlow itself does not reproduce: it gives other numbers on each call.
UNREPEATABLE = {
    r"^Eig .*_False: output 1: 1 of 1:": "without compute_v, a scalar of uninitialised memory",
    r"^ExtractGlimpse .*(LowerRightCorner|NoOverlap)": "noise that has no seed",
    r"^Session .*SelectDistortedCropBoxTest.test\w*(BoxShape|BoundingBox):": "crops with no seed",
}


@pytest.mark.skipif(not RECORDING.exists(), reason="the recording is absent")
@pytest.mark.filterwarnings("ignore")
def test_no_recorded_call_fails_or_differs():
    tool = runpy.run_path(CASES.parent / "tools" / "kernel_tests.py")
    tool["KNOWN"].update(UNREPEATABLE)
    assert not tool["main"](RECORDING)
