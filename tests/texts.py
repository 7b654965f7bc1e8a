"""Strategies for strings and string tensors."""

import math

import numpy as np
from hypothesis import strategies as st
from oracle import shapes

PIECES = ["a", "b", "Zq", "7", " ", "  ", "\t", "\n", "\v", ",", "-", "!", "É", "ß", "€", "😀"]
BROKEN = [b"\xff", b"\x80", b"\xe2\x82", b"\xed\xa0\x80", b"\xc0\x80", b"\0"]


def strings_of(pieces, max_size=12):
    encoded = [piece.encode() if isinstance(piece, str) else piece for piece in pieces]
    return st.lists(st.sampled_from(encoded), max_size=max_size).map(b"".join)


ascii_strings = strings_of([piece for piece in PIECES if piece.isascii()])
utf8_strings = strings_of(PIECES)
any_strings = strings_of(PIECES + BROKEN)
small_shapes = shapes(max_rank=3, size=st.sampled_from([2, 1, 3, 0]))


def array(strings):
    return np.array(strings, dtype=object)


@st.composite
def tensors(draw, strings=any_strings, shape=small_shapes):
    shape = shape if isinstance(shape, tuple) else draw(shape)
    size = math.prod(shape)
    return array(draw(st.lists(strings, min_size=size, max_size=size))).reshape(shape)


def vectors(strings=any_strings, max_size=6):
    return st.lists(strings, max_size=max_size).map(array)


def many_lines(count=600):
    """Enough text to be shared among threads, in lines of every length up to a few blocks."""
    rng = np.random.default_rng(0)
    letters = np.frombuffer(b"abcXYZ,!  \t", np.uint8)
    return array([rng.choice(letters, size % 300).tobytes() for size in range(count)])
