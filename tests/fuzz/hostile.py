"""Values at the edges of what code expects, and mutations of bytes and of protocol buffers."""

import contextlib
import math

from google.protobuf.descriptor import FieldDescriptor

MEMORY_LIMIT = 32 << 20
TIME_LIMIT = 0.5

_POWERS = [2**bits for bits in (7, 8, 15, 16, 20, 24, 30, 31, 32, 33, 40, 48, 61, 62, 63)]
_FLOATS = [0.0, -0.0, -1.0, 0.5, 1e-45, 1e-9, 1e9, -1e9, 3e38, 2.0**31, 2.0**63, -(2.0**63)]
_TEXTS = [b"", b"\0", b"\xff", b"\xf0\x9f", b"\xed\xa0\x80", b"-1", b":", b"...", b"../x", b"\\1"]


def integer(rng, near=0):
    """An int64."""
    edge = rng.choice(_POWERS) * rng.choice([1, 1, -1]) + rng.choice([-1, 0, 0, 1])
    choices = [near + 1, near - 1, -near, 2 * near, 0, -1, rng.randint(-9, 70), edge, edge, edge]
    return min(max(rng.choice(choices), -(2**63)), 2**63 - 1)


def real(rng):
    return rng.choice([*_FLOATS, math.inf, -math.inf, math.nan, rng.gauss(0, 3)])


def text(rng, near=b""):
    return rng.choice([rng.choice(_TEXTS), damaged(rng, near), near[:100] * rng.choice([2, 70])])


def damaged(rng, data):
    """Bytes with a few of them changed, dropped, repeated or added."""
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        start = rng.randint(0, len(data))
        stop = start + rng.choice([1, 1, 1, 2, 4, 8, len(data)])
        part = data[start:stop]
        shifted = bytes((byte + rng.choice([1, -1, 128])) % 256 for byte in part[:8])
        edge = rng.choice([b"\0", b"\x7f", b"\x80", b"\xff"]) * len(part[:8])
        longest_varint = b"\xff" * 9 + b"\1"
        data[start:stop] = rng.choice(
            [shifted, shifted, edge, rng.randbytes(len(part[:8])), b"", part * 2, longest_varint]
        )
    return bytes(data)


def reorder(rng, items):
    """Drops, repeats or moves an item of a list or a repeated field."""
    if items:
        item = items.pop(rng.randrange(len(items)))
        for _ in range(rng.choice([0, 1, 2, 2, 9])):
            items.insert(rng.randint(0, len(items)), item)


def mutate_message(rng, message, names=()):
    """Changes one field at any depth. A string may become one of `names`."""
    present = [field for field, _ in message.ListFields()]
    fields = present if present and rng.random() < 0.9 else message.DESCRIPTOR.fields
    if not fields:
        return
    field = rng.choice(fields)
    value = getattr(message, field.name)
    if rng.random() < 0.05:
        message.ClearField(field.name)
    elif field.message_type and field.message_type.GetOptions().map_entry:
        key_field, value_field = field.message_type.fields
        key = rng.choice(sorted(value) or [key_field.default_value])
        if key in value and rng.random() < 0.15:
            del value[key]
        else:
            _mutate_item(rng, value_field, value, key, names)
    elif field.is_repeated and value and rng.random() < 0.25:
        reorder(rng, value)
    elif field.is_repeated:
        if not value:
            value.add() if field.message_type else value.append(_zero(field))
        _mutate_item(rng, field, value, rng.randrange(len(value)), names)
    elif field.message_type:
        value.SetInParent()
        mutate_message(rng, value, names)
    else:
        with contextlib.suppress(ValueError):  # out of the field's range
            setattr(message, field.name, _scalar(rng, field, value, names))


def _mutate_item(rng, field, container, key, names):
    if field.message_type:
        mutate_message(rng, container[key], names)
        return
    with contextlib.suppress(ValueError):
        container[key] = _scalar(rng, field, container[key], names)


def _zero(field):
    zeros = {field.TYPE_STRING: "", field.TYPE_BYTES: b"", field.TYPE_BOOL: False}
    return zeros.get(field.type, 0)


def _scalar(rng, field, value, names):
    match field.type:
        case FieldDescriptor.TYPE_BOOL:
            return not value
        case FieldDescriptor.TYPE_ENUM:
            return rng.choice([*sorted(field.enum_type.values_by_number)[:24], -1, 33, 101, 999])
        case FieldDescriptor.TYPE_FLOAT | FieldDescriptor.TYPE_DOUBLE:
            return real(rng)
        case FieldDescriptor.TYPE_BYTES:
            return text(rng, value)
        case FieldDescriptor.TYPE_STRING if names and rng.random() < 0.7:
            return rng.choice(names)
        case FieldDescriptor.TYPE_STRING:
            return text(rng, value.encode()).decode(errors="replace")
    return integer(rng, value)
