import re
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import tensorlet as tl

TEXT = """
signature {
  name: "f" input_arg { name: "x" type: DT_FLOAT } output_arg { name: "y" type: DT_FLOAT }
}
node_def { name: "a" op: "Neg" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
node_def { name: "b" op: "Exp" input: "a:y:0" attr { key: "T" value { type: DT_FLOAT } } }
ret { key: "y" value: "b:y:0" }
"""

USER_TESTS = f"""
import sys

def test_the_plugin_costs_nothing():
    loaded = {{name for name in sys.modules if name.startswith(("numpy", "tensorlet"))}}
    hooks = {{"tensorlet.core" + name for name in ("", ".collector", ".locks", ".pickling")}}
    assert loaded == {{"tensorlet", "tensorlet.pytest_plugin", *hooks}}

def test_a_fake(tensorlet_runtime):
    import tensorlet as tl
    tensorlet_runtime.create_function(tl.testing.function_from_text({TEXT!r}))
    tensorlet_runtime.register_op("Exp", lambda x: x * 10)
    assert tensorlet_runtime.call_function("f", [1.0]) == [-10]

def test_the_fake_is_gone(tensorlet_runtime):
    import tensorlet as tl
    tensorlet_runtime.create_function(tl.testing.function_from_text({TEXT!r}))
    assert tensorlet_runtime.call_function("f", [0.0]) == [1]
"""


def test_the_pytest_plugin(tmp_path, monkeypatch):
    (tmp_path / "test_user.py").write_text(USER_TESTS)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    command = [sys.executable, "-m", "pytest", "-p", "tensorlet.pytest_plugin"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "3 passed" in done.stdout, done.stdout


def test_a_misspelt_field_is_an_error():
    with pytest.raises(tl.errors.InvalidArgumentError, match="inputs"):
        tl.testing.function_from_text(TEXT.replace("input:", "inputs:"))


def test_results_that_agree():
    ragged = tl.RaggedTensor.from_list([[1], [2, 3]])
    actual = {"a": [np.float32([np.nan, np.inf, 1]), None], "b": np.array([b"x"], object)}
    expected = {"b": ["x"], "a": ([np.nan, np.inf, 1.000001], None)}
    tl.testing.assert_close(
        [actual, ragged, np.float64(2)], [expected, ragged, tf.ones((), "double") * 2]
    )


@pytest.mark.parametrize(
    ("actual", "expected", "message"),
    [
        (
            {"a": np.float32([1, 2, 9])},
            {"a": [1, 3, 4]},
            "['a']: 2 of 3 values differ; at [2] got 9",
        ),
        (np.float32([1]), np.float64([1]), "got float32 of shape (1,), expected float64"),
        (np.float32([1]), [[1]], "expected float32 of shape (1, 1)"),
        (np.float32(np.nan), 0, "got nan, expected 0"),
        (np.int64(2**62), 2**62 + 1, "expected 4611686018427387905"),
        (np.int32(1), 1.5, "cannot be compared"),
        (np.array(["a", "b"]), ["a", "c"], "at [1] got b'b', expected b'c'"),
        ({"a": 1}, {"b": 1}, "keys ['a'], expected a dict with keys ['b']"),
        ([None], [0], "result[0]: got None"),
        (
            tl.RaggedTensor.from_list([[1], [2, 3]]),
            tl.RaggedTensor.from_list([[1, 2], [3]]),
            "result['row_splits']",
        ),
    ],
)
def test_results_that_differ(actual, expected, message):
    with pytest.raises(AssertionError, match=re.escape(message)):
        tl.testing.assert_close(actual, expected)


def test_graphs():
    function, reordered = (tl.testing.function_from_text(TEXT) for _ in range(2))
    reordered.node_def.reverse()
    tl.testing.assert_graphs_equal(function, reordered)
    with pytest.raises(AssertionError) as failure:
        changed = tl.testing.function_from_text(TEXT.replace("Exp", "Log"))
        tl.testing.assert_graphs_equal(changed, function)
    assert 'node \'b\' of function \'f\':\n name: "b"\n-op: "Exp"\n+op: "Log"' in str(failure.value)
    assert "node 'a'" not in str(failure.value)


def test_trace_counts():
    double = tl.function(lambda x: x * 2)
    with tl.testing.assert_traces(double, 1):
        double(np.ones(2))
        double(np.zeros(2))
    with pytest.raises(AssertionError, match=r"float64\[3\]"), tl.testing.assert_traces(double, 0):
        double(np.ones(3))


def test_tensorflow_reads_our_records():
    record = tl.testing.make_example({"f": 0.5, "i": np.eye(2, dtype=bool), "s": "ż", "none": []})
    kinds = {"f": tf.float32, "i": tf.int64, "s": tf.string, "none": tf.int64}
    features = {name: tf.io.RaggedFeature(dtype) for name, dtype in kinds.items()}
    parsed = {
        name: each.numpy() for name, each in tf.io.parse_single_example(record, features).items()
    }
    tl.testing.assert_close(parsed, {"f": [0.5], "i": [1, 0, 0, 1], "s": ["ż"], "none": []})

    record = tl.testing.make_sequence_example({}, {"i": [[1, 2], 3]})
    _, lists = tf.io.parse_single_sequence_example(record, None, {"i": features["i"]})
    assert lists["i"].to_list() == [[1, 2], [3]]
    with pytest.raises(TypeError, match="feature 'mixed'"):
        tl.testing.make_example({"mixed": ["a", 1]})


def test_inputs_cover_what_is_valid(shop_model):
    signatures = tl.load(shop_model).signatures
    ids = tl.testing.make_inputs(signatures["basket"], batch_size=4, length=50)["ids"]
    assert (ids.shape, ids.dtype, set(ids.flat)) == ((4, 50), np.int32, {0, 1, 2, 3, 4})
    items = tl.testing.make_inputs(signatures["serving_default"], batch_size=50)["item"]
    assert set(items) == {b"apple", b"pear", "żurek".encode()}
    records = tl.testing.make_inputs(signatures["parse"], batch_size=50)
    assert signatures["parse"](**records)["total"].shape == (50,)


def test_inputs_for_a_traced_function_are_seeded_and_change_nothing():
    calls = tl.Variable(0)

    @tl.function(input_signature=[tl.TensorSpec([], bool), tl.TensorSpec([None, 3], np.float16)])
    def count(flag, x):
        calls.assign_add(1)
        return np.where(flag, x, -x)

    inputs = tl.testing.make_inputs(count)
    tl.testing.assert_close(inputs, tl.testing.make_inputs(count))
    assert (inputs["x"] != tl.testing.make_inputs(count, seed=1)["x"]).any()
    assert calls.numpy() == 0
    assert count(**inputs).shape == (2, 3)
