"""The native reader and writer agree with the general ones, whenever they do not decline."""

import contextlib
import json
import random

import numpy as np
import pytest
from fuzz.bodies import READER, prepare, read_both

import tensorlet as tl
from tensorlet.exchange import serving_json
from tensorlet.serving import rest_json

ROWS = [{"a": [1, -2.5e-3], "ż": 'x\n"é', "c": True}, {"c": False, "ż": "", "a": [0.1, 1e30]}]
USUAL = [
    {"instances": ROWS},
    {"inputs": {name: [row[name] for row in ROWS] for name in ROWS[0]}, "signature_name": ""},
    {"signature_name": "i4", "instances": [[1, -2], [30, 0]]},
    {"instances": [{"x": 255}], "signature_name": "u1"},
    {"inputs": -0.0, "signature_name": "f8"},
]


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


def test_the_first_trials_of_the_fuzzer(tmp_path):
    make_trial, taken = prepare(tmp_path), 0
    for seed in range(2000):
        with contextlib.suppress(tl.errors.InvalidArgumentError):
            make_trial(random.Random(seed))()
            taken += 1
    assert 400 < taken < 1600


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
        '{"signature_name": "f4", "inputs": 1, "signature_name": "f4"}',
        '{"signature_name": "f4", "inputs": 1, "instances": [1]}',
        '{"signature_name": "f4", "inputs": ' + "[" * 10**6,
    ],
    ids=range(5),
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
