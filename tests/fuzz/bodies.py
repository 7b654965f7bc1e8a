"""Makes predict requests, whole and damaged. The native reader must decline or read them right."""

import functools
import json
import struct
from types import SimpleNamespace

import numpy as np

import tensorlet as tl
from fuzz import hostile
from tensorlet._ext.predict_reader import PredictReader
from tensorlet.serving import rest_json

SIGNATURES = {
    "": {"a": np.dtype("f4"), "ż": np.dtype("O"), "c": np.dtype("?")},
    "b64": {"b64": np.dtype("O")},
    **{name: {"x": np.dtype(name)} for name in ("f2", "f4", "f8", "i4", "i8", "u1", "i2", "O")},
}
READER = PredictReader(SIGNATURES)

_STRINGS = [
    "", "YQ==", "é😀", r"\u0000", r"\ud83d\ude00", r"\ud83d", r"\/\b\"\\", r"\x", "\x7f",
    r"\"signature_name\": \"f4\"",
]  # fmt: skip
_ODD_ITEMS = ["-0", "-0.0", "1e400", "1E-400", "1.", "1e+", "01", "NaN", "null", "true", "{}", "[]"]


def prepare(folder):
    return lambda rng: functools.partial(_require_taken, _body(rng))


def read_both(body):
    """Says whether the native reader took the request."""
    if (native := READER.read(body)) is None:
        return False
    try:
        general = rest_json.read_any(SimpleNamespace(endpoint=_endpoint), body)
    except Exception as error:
        raise AssertionError(f"only the native reader takes {body!r}") from error
    assert _contents(*native) == _contents(*general), body
    return True


def _require_taken(body):
    if not read_both(body):
        raise tl.errors.InvalidArgumentError("declined")


def _endpoint(name, absence):
    specs = {key: tl.TensorSpec(None, dtype) for key, dtype in SIGNATURES[name].items()}
    return SimpleNamespace(signature=SimpleNamespace(inputs=specs, defaults={}))


def _contents(name, inputs, count):
    """Numbers as their bits, which tell the zeros apart."""
    arrays = {
        key: (each.dtype, each.shape, each.tolist() if each.dtype == object else each.tobytes())
        for key, each in inputs.items()
    }
    return name, arrays, count


def _body(rng):
    name = rng.choice(["", *SIGNATURES])
    inputs = SIGNATURES[name]
    shapes = {key: rng.choices([1, 1, 2, 3], k=rng.randrange(3)) for key in inputs}
    if rng.random() < 0.05:
        shapes = {key: [1] * rng.randrange(29, 35) for key in inputs}
    is_named = len(inputs) > 1 or rng.random() < 0.5

    def instance():
        members = {key: _value(rng, inputs[key], shapes[key]) for key in inputs}
        return _object(rng, members) if is_named else members.popitem()[1]

    rows = _joined(rng, "[]", [instance() for _ in range(rng.choice([1, 2, 20]))])
    request = rng.choice([{"instances": rows}, {"inputs": instance()}])
    if name or rng.random() < 0.5:
        request["signature_name"] = f'"{name}"'
    body = _object(rng, request).encode()
    return hostile.damaged(rng, body) if rng.random() < 0.4 else body


def _object(rng, members):
    keys = rng.sample(list(members), len(members))
    if rng.random() < 0.03:
        hostile.reorder(rng, keys)
    quoted = functools.partial(json.dumps, ensure_ascii=rng.random() < 0.5)
    return _joined(rng, "{}", [f"{quoted(key)}:{members[key]}" for key in keys])


def _joined(rng, brackets, items):
    space = rng.choice(["", " ", "\r\n\t"])
    return space.join([brackets[0], f"{space},{space}".join(items), brackets[1]])


def _value(rng, dtype, shape):
    if rng.random() < 0.005:
        return rng.choice(_ODD_ITEMS)
    if shape:
        return _joined(rng, "[]", [_value(rng, dtype, shape[1:]) for _ in range(shape[0])])
    if dtype.kind == "O":
        return f'"{rng.choices(_STRINGS, [20, 20, 20, 5, 5, 1, 5, 1, 5, 1])[0]}"'
    if dtype.kind == "b":
        return rng.choice(["true", "false"])
    whole = hostile.integer(rng) if rng.random() < 0.2 else rng.randrange(256)
    if dtype.kind != "f":
        return str(whole)
    decimal = f"{rng.gauss(0, 1) * 10 ** rng.randint(-9, 18):.{rng.randrange(25)}f}"
    (any_double,) = struct.unpack("d", rng.randbytes(8))
    return rng.choice([str(whole), decimal, decimal, json.dumps(any_double)])
