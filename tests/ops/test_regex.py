import random
import subprocess
import sys

import pytest
import texts
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import check_op

from tensorlet.ops import registry

PUNCTUATION = r"""[!"#$%&()\*\+,-\./:;<=>?@\[\\\]^_`{|}~\']"""
SCANS = [PUNCTUATION, r"\s+", "[^a-z0-9 ]", r"\W+", "ab", "É", "([,!])", ".", r"a\d+", "[]a-]"]
WIDE_CLASSES = [r"\pP", "[[:punct:]]+", r"[^\p{L}\s]", "[€!]"]
GENERAL = ["a*", "", "^ +| +$", r"(a)|(b)", r"\b", "(?i)z", "É+", r"\C", "(", "[b-a]", r"[a-\d]"]
USUAL = [
    r"<[^>]*>|https?://\S+",
    r"(?i)\b(a|an|the|żó)\b\s*",
    r"^(\w+)@(?P<host>[\w.]+?)\.[a-z]{2,3}$",
    r"(?m)^\s+|(\pL)\x21{2,}",
]

rewrites = st.sampled_from(["", " ", "<>", r" \1 ", r"\0\0", r"\\", r"\2", r"x\ny", "long one"])
inputs = texts.tensors() | texts.vectors(texts.ascii_strings)


def check_pattern(strings, pattern, rewrite, is_global):
    check_op("StaticRegexFullMatch", input=strings, pattern=pattern)
    check_op(
        "StaticRegexReplace",
        input=strings,
        pattern=pattern,
        rewrite=rewrite,
        replace_global=is_global,
    )


@pytest.mark.parametrize("pattern", SCANS + WIDE_CLASSES + USUAL + GENERAL)
@settings(max_examples=12)
@given(inputs, rewrites, st.booleans())
def test_patterns(pattern, strings, rewrite, is_global):
    check_pattern(strings, pattern, rewrite, is_global)


@settings(max_examples=300)
@given(texts.strings_of([*"[[]]^-+.ab!\\():", r"\d", r"\S", r"\n", "[:alpha:]", "É"], 6), rewrites)
def test_random_patterns(pattern, rewrite):
    singles = [bytes([byte]) for byte in range(1, 128)]
    check_pattern(texts.array([b"".join(singles), b"aab!", *singles]), pattern, rewrite, True)
    check_pattern(texts.array(["aÉÉb€".encode(), *texts.BROKEN]), pattern, rewrite, True)


ITEMS = [*"aabk é.^$]{", "", "[ab]", "[^a]", "(?i)", "(?-i)", r"\pL"]
ITEMS += ["\\" + letter for letter in "wWbBnAz"]
OPENINGS = ["(", "(", "(?:", "(?i:", "(?s:", "(?m:", "(?U:"]
REPEATS = ["*", "+", "?", "*?", "+?", "??", "{2}", "{0}", "{1,}", "{0,2}", "{2,3}?", "{0,}"]


def random_pattern(rng, depth):
    def item():
        is_group = depth and rng.random() < 0.4
        body = f"{rng.choice(OPENINGS)}{random_pattern(rng, depth - 1)})" if is_group else ""
        return (body or rng.choice(ITEMS)) + rng.choice(REPEATS) * (rng.random() < 0.3)

    rows = ("".join(item() for _ in range(rng.randint(1, 3))) for _ in range(rng.randint(1, 2)))
    return "|".join(rows)


def test_random_expressions():
    rng = random.Random(0)
    letters = [*(each.encode() for each in "aaabbAk \néÉ\u212a]"), b"\xe9"]
    for _ in range(300):
        pattern, some = random_pattern(rng, 2), letters[: rng.choice([5, -1, -1, None])]
        strings = texts.array([b"".join(rng.choices(some, k=size % 8)) for size in range(40)])
        groups = range(min(pattern.count("(") - pattern.count("(?"), 9) + 1)
        rewrite = "<" + ",".join(f"\\{group}" for group in groups) + ">"
        check_pattern(strings, pattern, rewrite, rng.random() < 0.8)


@pytest.mark.parametrize("pattern", ["(a|aa)+b", "(a+)+b|a", "a?" * 30 + "b", "(.*a){12}c"])
def test_backtracking_does_not_explode(pattern):
    check_op("StaticRegexFullMatch", input=texts.array([b"a" * 3000]), pattern=pattern)
    check_op("StaticRegexReplace", input=texts.array([b"a" * 3000]), pattern=pattern, rewrite="-")


@pytest.mark.parametrize(("pattern", "rewrite"), [(PUNCTUATION, ""), (r"\s+", " "), (",", " , ")])
def test_large_batches(pattern, rewrite):
    check_pattern(texts.many_lines(), pattern, rewrite, True)


@given(inputs, st.sampled_from(SCANS + GENERAL), rewrites)
def test_patterns_as_inputs(strings, pattern, rewrite):
    check_op("RegexFullMatch", input=strings, pattern=pattern)
    check_op("RegexReplace", input=strings, pattern=pattern, rewrite=rewrite)


@pytest.mark.parametrize("pattern", SCANS + WIDE_CLASSES + USUAL)
def test_usual_patterns_are_native(pattern):
    attrs = {"pattern": pattern.encode(), "rewrite": b"", "replace_global": True}
    assert registry.find("StaticRegexReplace").native_kernel(attrs) is not None


def test_scans_do_not_import_re2():
    program = f"""
import sys
from tensorlet.engine.eager import call_op
for pattern in {SCANS!r}:
    call_op("StaticRegexReplace", dict(input=["a, b"], pattern=pattern, rewrite=""))
assert "re2" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@given(
    st.sampled_from([r"\p{Mn}", r"\p{Cc}|\p{So}", r"\pL+|\s", r"É|[\x{20AC}ß]+|,", r"([^\pL]+)"]),
    st.sampled_from(["", " ", "<\\\\>", "\\0"]),
    texts.vectors(texts.utf8_strings | texts.any_strings),
)
def test_a_choice_among_unicode_classes(pattern, rewrite, lines):
    check_op("StaticRegexReplace", input=lines, pattern=pattern, rewrite=rewrite)
