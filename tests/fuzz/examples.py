"""Feeds damaged Example and SequenceExample records to the recorded calls of the parsing ops."""

import pickle
from functools import partial

from google.protobuf.message import DecodeError

from fuzz import hostile, ops
from tensorlet.core.varints import Cursor, encode_varint
from tensorlet.protos import SequenceExample

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5


def prepare(folder):
    recorded = pickle.loads((folder / "calls.pickle").read_bytes())
    names = sorted(name for name in recorded if name.startswith("Parse") and "Example" in name)

    def make_trial(rng):
        name = rng.choice(names)
        call = ops.Call(name, *pickle.loads(rng.choice(recorded[name])))
        call.inputs[0] = records = call.inputs[0].copy()
        for index in rng.choices(range(records.size), k=min(records.size, rng.choice([1, 1, 3]))):
            mutate = rng.choice([hostile.damaged, _change_meaning, _change_wire, _change_wire])
            records.flat[index] = mutate(rng, records.flat[index])
        if rng.random() < 0.2:
            return ops.mutated_trial(rng, call)
        return partial(ops.run, call, rng.getrandbits(32))

    return make_trial


def _change_meaning(rng, record):
    """An Example reads as a SequenceExample that has only a context."""
    try:
        message = SequenceExample.FromString(record)
    except DecodeError:
        return record
    hostile.mutate_message(rng, message)
    return message.SerializeToString(deterministic=True)


def _change_wire(rng, message):
    """Damages a field at some depth, and keeps the lengths of the fields around it right."""
    try:
        fields = _split(message)
        index = rng.randrange(len(fields))
    except (ValueError, KeyError):
        return hostile.damaged(rng, message)
    tag, payload = fields[index]
    if tag & 7 == DELIMITED and rng.random() < 0.8:
        fields[index] = tag, _change_wire(rng, payload)
    elif rng.random() < 0.5:
        fields[index] = rng.randrange(40), payload
    else:
        hostile.reorder(rng, fields)
    encoded = b""
    for tag, payload in fields:
        length = len(payload) if rng.random() < 0.98 else hostile.integer(rng, len(payload)) % 2**64
        prefix = encode_varint(length) if tag & 7 == DELIMITED else b""
        encoded += encode_varint(tag) + prefix + payload
    return encoded


def _split(message):
    cursor, fields = Cursor(message), []
    while not cursor.at_end:
        tag = cursor.varint()
        if tag & 7 == VARINT:
            fields.append((tag, encode_varint(cursor.varint())))
        else:
            size = cursor.varint() if tag & 7 == DELIMITED else {FIXED64: 8, FIXED32: 4}[tag & 7]
            fields.append((tag, cursor.take(size)))
    return fields
