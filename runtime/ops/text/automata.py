"""Compiles regular expressions to the tables that `_ext/kernels/text/matching.pyx` runs.

Only the structure is read here: RE2 has accepted the pattern, and says which characters each
class holds. What is rare, or where RE2's preferences are peculiar, is left to it altogether.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from tensorlet._ext.kernels.text import matching
from tensorlet._ext.kernels.text.characters import CharacterTable
from tensorlet._ext.kernels.text.matching import Place
from tensorlet.ops.text.class_choices import CLASS

MOST_CLASSES = 8 * matching.CLASSES_IN_TABLE
MOST_DEPTH = 40
MOST_STEPS = 200_000  # of compiling

_CLASS = re.compile(rb"\\x[0-9a-fA-F]{2}|[\]}]|\{(?!\d)|%b" % CLASS, re.DOTALL)
_GROUP = re.compile(rb"\((?:\?P?<\w+>|\?([imsU]*)-?([imsU]*)([:)])|(?!\?))")
_REPEAT = re.compile(rb"([*+?]|\{(0|[1-9]\d*)(?:,(0|[1-9]\d*|))?\})(\??)")
_COUNTS = {b"*": (0, None), b"+": (1, None), b"?": (0, 1)}
_ASSERTION = re.compile(rb"[$^]|\\[AzbB]")
_PLACES = {
    b"^": Place.TEXT_START, b"$": Place.TEXT_END, rb"\A": Place.TEXT_START, rb"\z": Place.TEXT_END,
    rb"\b": Place.WORD_EDGE, rb"\B": Place.NO_WORD_EDGE,
}  # fmt: skip
_LINE_PLACES = _PLACES | {b"^": Place.LINE_START, b"$": Place.LINE_END}


class _LeftToRE2Error(Exception):
    pass


class _Node(NamedTuple):
    """Reads a character of a class if it has one, and goes on to one of several nodes.

    Attributes:
        following: In order of preference. The node that has none accepts.
        needs: Where in the text it may be passed.
        saves: A bit for each end of a group that lies here.
    """

    following: list[int]
    character_class: bytes = b""
    needs: int = 0
    saves: int = 0


_Builder: TypeAlias = Callable[[int], int]
"""Adds the nodes of an expression, before a given one, and returns the first."""


class _Graph:
    def __init__(self, pattern: bytes) -> None:
        self.pattern, self.position, self.groups, self.steps = pattern, 0, 0, 0
        self.nodes = [_Node([])]

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MOST_STEPS:
            raise _LeftToRE2Error

    def add(self, *following: int, members: bytes = b"", needs: int = 0, saves: int = 0) -> int:
        self.spend(1)
        self.nodes.append(_Node(list(following), members, needs, saves))
        return len(self.nodes) - 1

    def take(self, token: re.Pattern[bytes]) -> re.Match[bytes] | None:
        found = token.match(self.pattern, self.position)
        self.position = found.end() if found else self.position
        return found

    def read_choice(self, flags: set[int], depth: int) -> tuple[_Builder, bool]:
        """Up to the end of a group. Like `read_item`, it also says whether that may be empty."""
        rows: list[list[tuple[_Builder, bool]]] = [[]]
        while (next_byte := self.pattern[self.position : self.position + 1]) not in b")":
            if next_byte == b"|":
                self.position += 1
                rows.append([])
            elif item := self.read_item(flags, depth):
                rows[-1].append(self.repeated(*item, flags))
        self.position += 1

        def build(after: int) -> int:
            starts = [after] * len(rows)
            for index, row in enumerate(rows):
                for item, _ in reversed(row):
                    starts[index] = item(starts[index])
            return self.add(*starts)

        return build, any(all(may_be_empty for _, may_be_empty in row) for row in rows)

    def read_item(self, flags: set[int], depth: int) -> tuple[_Builder, bool] | None:
        """None if it only changes the flags."""
        if found := self.take(_ASSERTION):
            places = _LINE_PLACES if ord("m") in flags else _PLACES
            return partial(self.add, needs=places[found[0]]), True
        if found := self.take(_CLASS):
            letters = bytes(sorted(flags & set(b"is")))
            members = b"(?%b:%b)" % (letters, found[0]) if letters else found[0]
            return partial(self.add, members=members), False
        if depth == MOST_DEPTH or not (found := self.take(_GROUP)):
            raise _LeftToRE2Error
        added, removed, ending = found.groups(b"")
        inner = flags if ending == b")" else set(flags)
        inner.update(added)
        inner.difference_update(removed)
        if ending:
            return None if ending == b")" else self.read_choice(inner, depth + 1)
        self.groups += 1
        start = 1 << 2 * self.groups if self.groups < matching.GROUPS else 0
        body, may_be_empty = self.read_choice(inner, depth + 1)
        return lambda to: self.add(body(self.add(to, saves=2 * start)), saves=start), may_be_empty

    def repeated(
        self, body: _Builder, may_be_empty: bool, flags: set[int]
    ) -> tuple[_Builder, bool]:
        if not (found := self.take(_REPEAT)):
            return body, may_be_empty
        sign, low, high, lazy = found.groups()
        least, most = _COUNTS.get(sign) or (int(low), None if high == b"" else int(high or low))
        order = -1 if bool(lazy) != (ord("U") in flags) else 1
        if may_be_empty and most != 1:
            raise _LeftToRE2Error

        def build(after: int) -> int:
            start, copies = after, least
            if most is None:
                loop = self.add()
                start, copies = body(loop), least - 1
                self.nodes[loop].following.extend([start, after][::order])
                start = start if least else loop
            for _ in range(least, most or 0):
                start = self.add(*[body(start), after][::order])
            for _ in range(copies):
                start = body(start)
            return start

        return build, may_be_empty or not least

    def moves(self, start: int) -> Iterator[tuple[int, int, int]]:
        """The nodes that read or accept next, best first, with what the way needs and saves."""
        pending, seen = [(start, 0, 0)], set()
        while pending:
            index, needs, saves = pending.pop()
            if (index, needs) in seen:
                continue
            seen.add((index, needs))
            node = self.nodes[index]
            self.spend(len(node.following))
            if node.character_class or not node.following:
                yield index, needs, saves
            else:
                way = needs | node.needs, saves | node.saves
                pending += [(each, *way) for each in reversed(node.following)]


def compile_automaton(
    pattern: bytes, test_for: Callable[[bytes], Callable[[bytes], bool]], *, whole: bool
) -> matching.Automaton | None:
    """`test_for` makes a function that tells whether a valid pattern matches all of a text."""
    if b"-[:" in pattern:  # which may end a range or start a named class
        return None
    graph = _Graph(pattern)
    try:
        build, _ = graph.read_choice(set(), 0)
        return _tabulate(graph, build(graph.add(0, needs=Place.TEXT_END * whole)), test_for)
    except _LeftToRE2Error:
        return None


def _tabulate(
    graph: _Graph, start: int, test_for: Callable[[bytes], Callable[[bytes], bool]]
) -> matching.Automaton:
    """A state is the start, or a node that has just read. Bytes that act alike share a symbol."""
    readers = [index for index, node in enumerate(graph.nodes) if node.character_class]
    classes = list(dict.fromkeys(graph.nodes[index].character_class for index in readers))
    if len(classes) > MOST_CLASSES:
        raise _LeftToRE2Error
    tests = list(map(test_for, classes))
    memberships = [tuple(test(bytes([byte])) for test in tests) for byte in range(128)]
    memberships += [tuple(not each.isalnum() for each in classes)] * 128
    kinds = list(dict.fromkeys([(False,) * len(classes), *memberships]))  # the text's end is first
    symbols_of = [np.flatnonzero(column).tolist() for column in np.transpose(kinds)]

    origins = [start, *(graph.nodes[index].following[0] for index in readers)]
    moves = [list(graph.moves(origin)) for origin in origins]
    arrivals = np.bincount([move[0] for each in moves for move in each], minlength=len(graph.nodes))
    joins = [index for index in readers if arrivals[index] > 1]
    bits = {index: bit for bit, index in enumerate(joins)}
    targets = {
        index: (state * len(kinds), classes.index(graph.nodes[index].character_class))
        for state, index in enumerate(readers, 1)
    }
    ending = (matching.EXHAUSTED, 0, 0, 0, -1)
    edges, firsts = [ending], []
    for state_moves in moves:
        lists: list[list[tuple[int, int, int, int, int]]] = [[] for _ in kinds]
        for index, needs, saves in state_moves:
            target, number = targets.get(index, (matching.ACCEPT, 0))
            for symbol in symbols_of[number] if index else range(len(kinds)):
                lists[symbol].append((target, number, needs, saves, bits.get(index, -1)))
        graph.spend(sum(map(len, lists)) + len(lists) // 4)
        for each in lists:
            firsts.append(len(edges) if each else 0)
            edges += [*each, ending] if each else []

    def classes_of(first: int, code: int) -> int:
        some, character = tests[first : first + matching.CLASSES_IN_TABLE], chr(code).encode()
        return sum(test(character) << bit for bit, test in enumerate(some))

    parts = range(0, len(tests), matching.CLASSES_IN_TABLE)
    return matching.Automaton(
        bytes(map(kinds.index, memberships)),
        np.array(firsts, np.int32).tobytes(),
        np.array(edges, np.int32).tobytes(),
        tuple(CharacterTable(partial(classes_of, first)) for first in parts),
        len(joins),
    )
