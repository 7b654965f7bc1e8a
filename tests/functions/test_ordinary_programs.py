import runpy
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from numpy_programs import PROGRAMS, arguments
from traces import assert_like_numpy, check_like_plain

import tensorlet as tl
from tensorlet.core import nest

SUITE = Path(__file__).resolve().parents[3] / "shared/suites/programs.py"
SHARED = runpy.run_path(str(SUITE))["PROGRAMS"] if SUITE.exists() else {}


def check_saved(program, given, folder):
    """TensorFlow runs the saved program. It takes the arrays, whatever structures held them."""
    arrays, module = [np.asarray(x) for x in nest.flatten(given)], tl.Module()
    module.f = tl.function(
        lambda *flat: nest.flatten(program(*nest.pack_sequence_as(given, flat))),
        [tl.TensorSpec.from_tensor(x) for x in arrays],
    )
    tl.save(module, folder)
    got = tf.saved_model.load(str(folder)).f(*map(tf.constant, arrays))
    want = nest.flatten(program(*given))
    assert_like_numpy([x.numpy() for x in got], want, 1e-6)


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name, tmp_path):
    program, _ = PROGRAMS[name]
    traced = check_like_plain(program, *(arguments(name, seed) for seed in range(3)))
    assert traced.tracing_count == 1
    check_saved(program, arguments(name), tmp_path)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", SHARED)
def test_shared_program(name, tmp_path):
    program, make = SHARED[name]
    calls = [make(np.random.default_rng(seed)) for seed in range(2)]
    check_like_plain(program, *calls, tolerance=1e-6)
    check_saved(program, calls[0], tmp_path)
