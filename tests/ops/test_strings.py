import numpy as np
import pytest
import texts
from hypothesis import given
from hypothesis import strategies as st
from oracle import check_op, seeds

from tensorlet.core import errors
from tensorlet.engine.eager import call_op

separators = st.sampled_from(["", " ", ",", ", ", "aa"])
units = st.sampled_from(["BYTE", "UTF8_CHAR"])


@pytest.mark.parametrize("name", ["StringLower", "StringUpper"])
@given(texts.tensors() | texts.tensors(texts.ascii_strings), st.sampled_from(["", "utf-8"]))
def test_case(name, strings, encoding):
    check_op(name, input=strings, encoding=encoding)


@given(texts.tensors(), units)
def test_strip_and_length(strings, unit):
    check_op("StringStrip", input=strings)
    check_op("StringLength", input=strings, unit=unit)


@given(texts.utf8_strings, st.integers(-6, 6), st.integers(0, 8), units)
def test_substring(string, position, length, unit):
    check_op("Substr", input=string, pos=position, len=length, unit=unit)


@pytest.mark.parametrize("shape", [(), (3,), (2, 1), (2, 3), (4,)])
@pytest.mark.parametrize("length", [2, -1])
def test_substring_broadcasts(shape, length):
    strings = texts.array([b"abcdef", b"ghijklm", b"nopqrstu"])
    positions = np.arange(np.prod(shape), dtype=np.int64).reshape(shape)
    check_op("Substr", input=strings, pos=positions, len=np.full(shape, length))


@given(texts.vectors(), separators, st.integers(-1, 3), st.booleans())
def test_split(lines, separator, limit, skips_empty):
    check_op("StringSplitV2", input=lines, sep=separator, maxsplit=limit)
    check_op("StringSplit", input=lines, delimiter=separator, skip_empty=skips_empty)


def test_large_batches():
    lines = texts.many_lines()
    check_op("StringLower", input=lines)
    check_op("StringSplitV2", input=lines, sep="")
    check_op("StringSplit", input=lines, delimiter=" ,")


def test_split_needs_a_vector():
    check_op("StringSplitV2", input=texts.array([[b"a"]]), sep="")


@given(st.data(), texts.small_shapes, separators)
def test_join(data, shape, separator):
    parts = texts.tensors(shape=st.sampled_from([shape, shape, (), (2,)]))
    inputs = data.draw(st.lists(parts, min_size=1, max_size=3))
    check_op("StringJoin", inputs=inputs, separator=separator)


@given(texts.tensors(), seeds, separators, st.booleans())
def test_reduce_join(strings, seed, separator, keep_dims):
    rng = np.random.default_rng(seed)
    axes = rng.permutation(strings.ndim)[: rng.integers(strings.ndim + 1)]
    axes = (axes - strings.ndim * rng.integers(2, size=len(axes))).astype(np.int32)
    check_op(
        "ReduceJoin",
        inputs=strings,
        reduction_indices=axes,
        separator=separator,
        keep_dims=keep_dims,
    )


@pytest.mark.parametrize("axes", [[1], [-2], [0, 0]])
def test_reduce_join_rejects_bad_axes(axes):
    with pytest.raises(errors.InvalidArgumentError, match="axis"):
        call_op("ReduceJoin", {"inputs": [b"a"], "reduction_indices": axes})


@given(texts.tensors().filter(lambda x: x.ndim and x.size), seeds, separators)
def test_segment_join(strings, seed, separator):
    rng = np.random.default_rng(seed)
    ids = rng.integers(3, size=strings.shape[: rng.integers(strings.ndim) + 1])
    count = np.int32(rng.integers(2, 5))
    check_op(
        "UnsortedSegmentJoin",
        inputs=strings,
        segment_ids=ids,
        num_segments=count,
        separator=separator,
    )


@given(
    st.lists(st.lists(texts.any_strings, max_size=4), max_size=4),
    st.lists(st.integers(1, 7), min_size=1, max_size=3),
    st.integers(-1, 2),
    st.booleans(),
    st.sampled_from([np.int32, np.int64]),
)
def test_ngrams(rows, widths, pad_width, preserves_short, dtype):
    check_op(
        "StringNGrams",
        data=texts.array([word for row in rows for word in row]),
        data_splits=np.cumsum([0, *map(len, rows)]).astype(dtype),
        separator="|",
        ngram_widths=widths,
        left_pad="<",
        right_pad=">>",
        pad_width=pad_width,
        preserve_short_sequences=preserves_short,
    )


@pytest.mark.parametrize(
    ("splits", "width"), [([1, 2], 2), ([0, 3], 2), ([0, 3, 2], 2), ([0, 2], 0)]
)
def test_ngrams_rejects(splits, width):
    pads = {"separator": "", "left_pad": "", "right_pad": "", "pad_width": 0}
    check_op(
        "StringNGrams",
        data=texts.array([b"a", b"b"]),
        data_splits=np.array(splits),
        ngram_widths=[width],
        preserve_short_sequences=False,
        **pads,
    )
