"""Compiles the regular expressions that are a choice among classes of any of Unicode's characters.

BERT's are of this kind. RE2 is asked about each character once, and a native scan does the rest.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from tensorlet._ext.kernels.text import choices
from tensorlet._ext.kernels.text.characters import CharacterTable
from tensorlet.ops.text.simple_patterns import ATOM

# The atoms that match exactly one character.
CLASS = rb"(?:\\x\{\w+\}|[\xc2-\xf4][\x80-\xbf]+|(?!\\[^\WdDsSwWpPtnvfr])(?>%b))" % ATOM.pattern
# An alternative that is a row of classes, of which the first must occur.
_ALTERNATIVE = re.compile(rb"(%b)(\+?)((?:%b[+*?]?)*+)(?:\|(?!\Z)|\Z)" % (CLASS, CLASS), re.S)


class Classes(NamedTuple):
    """What a pattern matches.

    Attributes:
        classes: In order of preference, each with whether it takes a whole run of its members.
        others: The class of the characters at which other matches may start.
    """

    classes: list[tuple[bytes, bool]]
    others: bytes


ANYTHING = Classes([], rb"(?s:.)")


def parse(pattern: bytes) -> Classes:
    body = pattern[1:-1] if pattern.startswith(b"(") and pattern.endswith(b")") else pattern
    classes: list[tuple[bytes, bool]] = []
    others = []
    position = 0
    while position < len(body):
        alternative = _ALTERNATIVE.match(body, position)
        if alternative is None:
            return ANYTHING
        first, repeats, rest = alternative.groups()
        if rest:
            others.append(first)
        elif not repeats and classes and not classes[-1][1]:
            classes[-1] = classes[-1][0] + b"|" + first, False
        else:
            classes.append((first, bool(repeats)))
        position = alternative.end()
    return ANYTHING if len(classes) > choices.CLASS_LIMIT else Classes(classes, b"|".join(others))


def compile_choice(
    test_for: Callable[[bytes], Callable[[bytes], bool]], *patterns: Classes
) -> choices.Choice:
    """Searches for the first pattern, and tests its matches against the second, if there is one.

    `test_for` makes a function that tells whether a pattern matches all of a text.
    """
    bits, repeating = [], 0
    for first_bit, pattern in zip((1, 1 << choices.CLASS_LIMIT), patterns, strict=False):
        bits.append((test_for(pattern.others), choices.ENGINE_FLAG))
        for index, (members, repeats) in enumerate(pattern.classes):
            bits.append((test_for(members), first_bit << index))
            repeating |= first_bit << index if repeats else 0

    def classes_of(code: int) -> int:
        return sum({bit for matches, bit in bits if matches(chr(code).encode())})

    return choices.Choice(CharacterTable(classes_of), repeating)
