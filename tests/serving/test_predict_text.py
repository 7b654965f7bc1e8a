"""The native reader and writer agree with the general ones, whenever they do not decline."""

import json
import random
from types import SimpleNamespace

import numpy as np
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorlet as tl
from tensorlet._ext.predict_reader import PredictReader
from tensorlet.exchange import serving_json
from tensorlet.serving import rest_json

SIGNATURES = {
    "": {"a": np.dtype("f4"), "ż": np.dtype("O"), "c": np.dtype("?")},
    **{name: {"x": np.dtype(name)} for name in ("f4", "f8", "i4", "i8", "u1", "i2")},
}
READER = PredictReader(SIGNATURES)
ROWS = [{"a": [1, -2.5e-3], "ż": 'x\n"é', "c": True}, {"c": False, "ż": "", "a": [0.1, 1e30]}]
USUAL = [
    {"instances": ROWS},
    {"inputs": {name: [row[name] for row in ROWS] for name in ROWS[0]}, "signature_name": ""},
    {"signature_name": "i4", "instances": [[1, -2], [30, 0]]},
    {"instances": [{"x": 255}], "signature_name": "u1"},
    {"inputs": -0.0, "signature_name": "f8"},
]


def read_both(body):
    """Says whether the native reader took the request."""
    if (native := READER.read(body)) is None:
        return False
    request = serving_json.check_request(orjson.loads(body))
    name = request.get("signature_name", "")
    specs = {key: tl.TensorSpec(None, dtype) for key, dtype in SIGNATURES[name].items()}
    inputs = serving_json.request_inputs(SimpleNamespace(inputs=specs, defaults={}), request)
    assert (native[0], native[2]) == (name, serving_json.instance_count(request))
    np.testing.assert_equal(native[1], inputs)
    assert [(native[1][key].dtype, native[1][key].shape) for key in specs] == [
        (inputs[key].dtype, inputs[key].shape) for key in specs
    ]
    return True


@pytest.mark.parametrize("style", [{}, {"indent": 1, "ensure_ascii": False}])
@pytest.mark.parametrize("usual", USUAL)
def test_usual_requests_are_taken_and_damaged_ones_never_misread(usual, style):
    body = json.dumps(usual, **style).encode()
    assert read_both(body)
    for at in range(len(body)):
        read_both(body[:at])
        for byte in [b"", *(bytes([each]) for each in b'\0\xff"\\,:[]{}0-.e ')]:
            read_both(body[:at] + byte + body[at + 1 :])
            read_both(body[: at + 1] + byte + body[at + 1 :])


@settings(max_examples=200)
@given(st.recursive(st.integers() | st.floats(), lambda inner: st.lists(inner, max_size=2)))
def test_any_lists_of_numbers(value):
    for name in list(SIGNATURES)[1:]:
        for form in ("inputs", "instances"):
            read_both(json.dumps({"signature_name": name, form: value}).encode())


def test_decimals_are_rounded_correctly():
    draw = random.Random(0).randrange
    texts = [f"{draw(10 ** draw(8))}.{draw(10 ** draw(1, 21)):0{draw(24)}}" for _ in range(50_000)]
    texts += [f"{2**52 + odd}.{tail}" for odd in range(4) for tail in ("5", "499", "501", "500")]
    _, inputs, _ = READER.read(
        f'{{"signature_name": "f8", "inputs": [{",".join(texts)}]}}'.encode()
    )
    assert inputs["x"].tolist() == list(map(float, texts))


@pytest.mark.parametrize(
    "body",
    [
        '{"instances": [{"a": 1, "a": 2, "c": true}]}',
        '{"signature_name": "f4", "signature_name": "f8", "inputs": 1}',
        '{"signature_name": "f4", "inputs": 1, "instances": [1]}',
        '{"signature_name": "f4", "inputs": ' + "[" * 10**6,
    ],
    ids=range(4),
)
def test_odd_requests_are_declined(body):
    assert READER.read(body.encode()) is None


def test_an_array_that_is_still_held_is_not_filled_again():
    def read(number):
        return READER.read(b'{"signature_name": "i4", "inputs": [%d]}' % number)[1]["x"]

    held = [read(1), read(2)[:], read(3)]
    assert np.concatenate(held).tolist() == [1, 2, 3]


@pytest.mark.parametrize("count", [None, 2])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u8", "?", "c8"])
def test_both_writers_agree(dtype, count):
    matrix = np.array([[0.1, 2, 0], [3, 1e-7, 5]]).astype(dtype)
    odd = [matrix[:, ::2], np.array([np.nan, 1]), np.array([b"a", b"b"], object)]
    for results in [
        {"y": matrix},
        *({"y": matrix, "z": each} for each in [matrix[:, 0].copy(), *odd]),
    ]:
        if dtype != "c8" or count is None:
            expected = rest_json.dumps(serving_json.response(results, count))
            assert rest_json.prediction(results, count) == expected
