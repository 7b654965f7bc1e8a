import numpy as np
import pytest
import texts
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from oracle import check_op, random_array, seeds, shapes

from tensorlet.core import errors
from tensorlet.engine.confinement import FileAccess
from tensorlet.engine.eager import call_op
from tensorlet.engine.scope import DEFAULT_SETTINGS, ModelScope
from tensorlet.ops.text.formatting import print_string

TYPES = ["int32", "int64", "int8", "uint64", "float32", "float64", "float16", "bool", "string"]


@settings(max_examples=150)
@given(
    seeds,
    st.sampled_from([*TYPES, "complex64", "bfloat16"]),
    st.fixed_dictionaries(
        {},
        optional={
            "precision": st.integers(0, 9),
            "scientific": st.booleans(),
            "shortest": st.booleans(),
            "width": st.integers(0, 12),
            "fill": st.sampled_from([" ", "0", "+", "-", "#", "x"]),
        },
    ),
)
def test_as_string(seed, dtype, attrs):
    check_op("AsString", input=random_array(np.random.default_rng(seed), (2, 3), dtype), **attrs)


@pytest.mark.parametrize("fill", ["", "0", "+"])
def test_as_string_extremes(fill):
    check_op("AsString", input=np.int64([-(2**63), 2**63 - 1, 0]), fill=fill)
    check_op(
        "AsString", input=np.float32([np.nan, -np.nan, -np.inf, -0.0, 3e38]), fill=fill, width=7
    )


@pytest.mark.parametrize("precision", [-1, 0, 1, 2, 12, 13])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_round_as_printf_does(precision, dtype):
    rng = np.random.default_rng(0)
    ties = (np.arange(-300, 300) / [[256], [20], [200], [2e6], [2e12]]).ravel()
    spread = rng.standard_normal(500) * 10.0 ** rng.integers(-14, 3, 500)
    for numbers in [*ties, *spread, -0.0], [1, 9.9e11], [1, 3e38], [1, np.nan]:
        check_op("AsString", input=dtype(numbers), precision=precision)


@given(seeds, shapes(max_rank=3), st.sampled_from(TYPES), st.sampled_from([3, 1, -1]))
def test_string_format(seed, shape, dtype, summarize):
    x = random_array(np.random.default_rng(seed), shape, dtype)
    assume(x.size or dtype != "bool")  # for which TensorFlow prints nothing at all
    inputs = [x, np.float32(0.1), texts.array([b"\"'\\\n\x01"])]
    check_op(
        "StringFormat", inputs=inputs, template="{}, {}{}.", placeholder="{}", summarize=summarize
    )


def test_string_format_counts_placeholders():
    check_op("StringFormat", inputs=[np.int32(1)], template="%s %s")


def test_printing(capsys):
    call_op("PrintV2", {"input": "out", "output_stream": "stdout", "end": "!"})
    call_op("PrintV2", {"input": "err"})
    for _ in range(2):
        passed = call_op("Print", {"input": 5, "data": [[1, 2]], "message": "x=", "first_n": 1})
    assert passed == 5
    assert capsys.readouterr() == ("out!", "err\nx=[1 2]\n")


def test_printing_appends_only_to_granted_files(tmp_path):
    log = tmp_path / "log"
    with pytest.raises(errors.PermissionDeniedError, match="PrintV2"):
        call_op("PrintV2", {"input": "refused", "output_stream": f"file://{log}"})
    scope = ModelScope(FileAccess(writable=[tmp_path]), DEFAULT_SETTINGS)
    for line in (b"one", b"two"):
        print_string(texts.array(line), output_stream=f"file://{log}", end=b"\n", scope=scope)
    assert log.read_text() == "one\ntwo\n"
