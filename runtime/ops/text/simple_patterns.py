"""Compiles the regular expressions that need no engine: a row of characters and classes.

The last may be repeated with `+`, and a group may surround the whole. Each becomes a table that
gives, for every first byte, the size of the character that matches there, or zero.
"""

import re
import string
from collections.abc import Collection
from typing import NamedTuple

MAX_CLASSES = 64  # a scan takes up to this many steps a byte

_ASCII = frozenset(range(128))
_NAMED_CLASSES = {
    rb"\d": string.digits.encode(),
    rb"\s": b" \t\n\f\r",
    rb"\w": (string.ascii_letters + string.digits + "_").encode(),
}
_CONTROLS = {rb"\t": 9, rb"\n": 10, rb"\v": 11, rb"\f": 12, rb"\r": 13}
# RE2 takes any lead byte with enough continuation bytes for a character beyond ASCII.
_BEYOND_ASCII = bytes(0xC2 - 0x80) + b"\2" * 30 + b"\3" * 16 + b"\4" * 5 + bytes(11)

_CHARACTER = rb"\\[tnvfr]|\\[^\w\x80-\xff]|[^\\\x80-\xff]"
_MEMBER = re.compile(rb"(\\[dsw])|(%b)(?:-(%b)|(?!-.))" % (_CHARACTER, _CHARACTER), re.DOTALL)
ATOM = re.compile(
    rb"\[\^?+\]?+(?:(?<!-)\[:\^?\w+:\]|\\.|[^\]\\])*+\]"
    rb"|\\[pP](?:\{\^?\w+\}|\w)|\\.|[^\\\[\]()|?*+{}^$]",
    re.DOTALL,
)


class SimplePattern(NamedTuple):
    classes: list[bytes]
    repeats_last: bool
    groups: int


def simplify(pattern: bytes) -> SimplePattern | None:
    groups = int(pattern.startswith(b"(") and pattern.endswith(b")"))
    body = pattern[1:-1] if groups else pattern
    atoms: list[bytes] = []
    position = 0
    while len(atoms) < MAX_CLASSES and (atom := ATOM.match(body, position)):
        atoms.append(atom[0])
        position = atom.end()
    repeats_last = body[position:] == b"+"
    if not atoms or position + repeats_last != len(body) or not _is_utf8(pattern):
        return None
    if repeats_last and atoms[-1][0] not in _ASCII:
        return None
    classes = list(filter(None, map(_compile_atom, atoms)))
    return SimplePattern(classes, repeats_last, groups) if len(classes) == len(atoms) else None


def _is_utf8(text: bytes) -> bool:
    return text.decode(errors="ignore").encode() == text


def _table(members: Collection[int], is_negated: bool = False) -> bytes:
    table = bytearray(256)
    for byte in _ASCII.difference(members) if is_negated else members:
        table[byte] = 1
    if is_negated:
        table[128:] = _BEYOND_ASCII
    return bytes(table)


def _compile_atom(atom: bytes) -> bytes | None:
    if atom == b".":
        return _table(b"\n", is_negated=True)
    if len(atom) == 1:
        return _table(atom)
    if atom.lower() in _NAMED_CLASSES:
        return _table(_NAMED_CLASSES[atom.lower()], is_negated=atom.isupper())
    is_negated = atom.startswith(b"[^")
    members = _members(atom[1 + is_negated : -1] if atom.startswith(b"[") else atom)
    return None if members is None else _table(members, is_negated)


def _members(listed: bytes) -> set[int] | None:
    """Reads what stands between brackets, if it is all ASCII members, ranges and named classes."""
    if b"[:" in listed:
        return None
    members: set[int] = set()
    position = 0
    while member := _MEMBER.match(listed, position):
        named, first, last = member.groups()
        codes = _NAMED_CLASSES[named] if named else range(_code(first), _code(last or first) + 1)
        if not codes:
            return None
        members.update(codes)
        position = member.end()
    return members if position == len(listed) else None


def _code(character: bytes) -> int:
    return _CONTROLS.get(character, character[-1])
