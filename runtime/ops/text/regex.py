"""Regular expressions, with RE2's meaning.

The simplest run as scans and need no RE2. Most others become automata, and RE2 runs the rest.
"""

import contextlib
import functools
import re
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from tensorlet._ext.kernel import Kernel
from tensorlet._ext.kernels.choosing import Chosen
from tensorlet._ext.kernels.text import matching, patterns
from tensorlet.core.dtypes import Array
from tensorlet.core.errors import InvalidArgumentError, require
from tensorlet.ops import shapes
from tensorlet.ops.registry import op
from tensorlet.ops.text.automata import compile_automaton
from tensorlet.ops.text.simple_patterns import simplify
from tensorlet.ops.text.strings import map_strings

Spans: TypeAlias = list[tuple[int, int]]
"""Where the whole match and each group lie, or (-1, -1) for what did not match."""


@functools.lru_cache(maxsize=64)
def _compile(pattern: bytes) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise InvalidArgumentError(f"invalid pattern {pattern!r}: {reason}") from None


def matcher(pattern: bytes, *, whole: bool) -> Callable[[bytes | memoryview, int, int], Spans]:
    """RE2's own Match, of a text between two positions. The module's wrappers cost ten times it."""
    from re2._re2 import RE2

    anchor = RE2.Anchor.ANCHOR_BOTH if whole else RE2.Anchor.UNANCHORED
    return functools.partial(_compile(pattern)._regexp.Match, anchor)


def full_test(pattern: bytes) -> Callable[[bytes], bool]:
    match = matcher(pattern, whole=True)
    return lambda text: match(text, 0, len(text))[0][0] == 0


@functools.lru_cache(maxsize=64)
def _automaton(pattern: bytes, *, whole: bool) -> matching.Automaton | None:
    _compile(pattern)
    return compile_automaton(pattern, full_test, whole=whole)


class _Rewrite:
    """A replacement: literal texts, with a group's number between each two."""

    def __init__(self, rewrite: bytes) -> None:
        self.texts, self.groups = [b""], []
        self.is_valid = True
        self.highest_group = 0
        for escape, text in re.findall(rb"(\\.?)|([^\\]+)", rewrite, re.DOTALL):
            if escape[1:].isdigit():
                self.highest_group = max(self.highest_group, int(escape[1:]))
            elif escape not in (b"", b"\\\\"):
                self.is_valid = False
            if not self.is_valid:
                continue  # RE2 keeps what comes before a bad escape
            if escape[1:].isdigit():
                self.groups.append(int(escape[1:]))
                self.texts.append(b"")
            else:
                self.texts[-1] += text or b"\\"

    def expand(self, subject: bytes, spans: Spans) -> bytes:
        if not self.groups:
            return self.texts[0]
        parts = [self.texts[0]]
        for group, text in zip(self.groups, self.texts[1:], strict=True):
            parts += subject[slice(*spans[group])], text
        return b"".join(parts)


def _character_size(text: bytes, position: int) -> int:
    """One, if the bytes are not a character."""
    for size in (1, 2, 3, 4):
        with contextlib.suppress(UnicodeDecodeError):
            if len(text[position : position + size].decode(errors="surrogatepass")) == 1:
                return size
    return 1


def _replace_in(text: bytes, search: Any, rewrite: _Rewrite, is_global: bool) -> bytes:
    """As RE2's GlobalReplace, which, unlike `sub`, allows no empty match right after a match."""
    parts: list[bytes] = []
    copied = position = 0
    while position <= len(text):
        spans = search(text, position, len(text))
        start, stop = spans[0]
        if start < 0:
            break
        if parts and stop == copied:
            position += _character_size(text, position)
            continue
        parts += text[copied:start], rewrite.expand(text, spans)
        copied = position = stop
        if not is_global:
            break
    return b"".join([*parts, text[copied:]])


@functools.lru_cache(maxsize=64)
def _replacer(pattern: bytes, rewrite: bytes, is_global: bool) -> Kernel | None:
    simple, parsed = simplify(pattern), _Rewrite(rewrite)
    if not parsed.is_valid:
        return None
    if simple and len(parsed.groups) <= 1 and parsed.highest_group <= simple.groups:
        return patterns.Replace(simple, tuple(parsed.texts), is_global)
    automaton = _automaton(pattern, whole=False)
    if automaton is None or parsed.highest_group > _compile(pattern).groups:
        return None
    return matching.Replace(automaton, rewrite, is_global)


def _from_inputs(make: Callable[..., Kernel | None], count: int, *attrs: bool) -> Kernel:
    """The pattern, and the rewrite if there is one, follow the texts."""

    def choose(*scalars: Array) -> Kernel | None:
        are_scalars = not any(each.ndim for each in scalars)
        return make(*(each.item() for each in scalars), *attrs) if are_scalars else None

    return Chosen(choose, 1, 1 + count)


@op(
    "StaticRegexReplace(input: string; pattern: bytes, rewrite: bytes, replace_global: bool = True)"
    " -> output: string",
    shape=shapes.same,
    native=lambda *, pattern, rewrite, replace_global: _replacer(pattern, rewrite, replace_global),
)
def static_replace(texts: Array, *, pattern: bytes, rewrite: bytes, replace_global: bool) -> Array:
    search, parsed = matcher(pattern, whole=False), _Rewrite(rewrite)
    if parsed.highest_group > _compile(pattern).groups or not (parsed.is_valid or replace_global):
        return texts
    return map_strings(lambda text: _replace_in(text, search, parsed, replace_global), texts)


@op(
    "RegexReplace(input: string, pattern: string, rewrite: string; replace_global: bool = True)"
    " -> output: string",
    shape=shapes.same,
    native=lambda *, replace_global: _from_inputs(_replacer, 2, replace_global),
)
def replace(texts: Array, pattern: Array, rewrite: Array, *, replace_global: bool) -> Array:
    require(pattern.ndim == rewrite.ndim == 0, "the pattern and the rewrite must be scalars")
    return static_replace(
        texts, pattern=pattern.item(), rewrite=rewrite.item(), replace_global=replace_global
    )


@functools.lru_cache(maxsize=64)
def _full_matcher(pattern: bytes) -> Kernel | None:
    if simple := simplify(pattern):
        return patterns.FullMatch(simple)
    automaton = _automaton(pattern, whole=True)
    return None if automaton is None else matching.Matches(automaton)


@op(
    "StaticRegexFullMatch(input: string; pattern: bytes) -> output: bool",
    shape=shapes.same,
    native=lambda *, pattern: _full_matcher(pattern),
)
def static_full_match(texts: Array, *, pattern: bytes) -> Array:
    return map_strings(full_test(pattern), texts).astype(np.bool_)


@op(
    "RegexFullMatch(input: string, pattern: string) -> output: bool",
    shape=shapes.same,
    native=lambda: _from_inputs(_full_matcher, 1),
)
def full_match(texts: Array, pattern: Array) -> Array:
    require(pattern.ndim == 0, "the pattern must be a scalar")
    return static_full_match(texts, pattern=pattern.item())
