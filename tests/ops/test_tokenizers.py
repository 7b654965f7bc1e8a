"""Models that use TensorFlow Text, saved and run on both runtimes."""

import pickle
import sys
from importlib.metadata import version

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_text as text
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_same, seeds
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from tensorflow_text.python.ops.whitespace_tokenizer import gen_whitespace_tokenizer
from texts import array
from tokenizer_models import VOCABULARY, any_lines, sentencepiece_model, valid_lines

import tensorlet as tl
from tensorlet.engine.eager import call_op

LINES = tf.TensorSpec([None], tf.string)


@pytest.fixture
def export(tmp_path):
    """Saves a function, and gives a check that both runtimes answer alike."""

    def export(function, *specs, owns=None):
        root = tf.Module()
        root.owns = owns
        root.f = tf.function(
            lambda *inputs: tf.nest.flatten(function(*inputs), expand_composites=True),
            specs or [LINES],
            autograph=False,
        )
        tf.saved_model.save(root, tmp_path)

        def check(*inputs):
            assert_same(check.model.f(*inputs), root.f(*inputs))

        check.model = tl.load(tmp_path)
        return check

    return export


def on(*strategies):
    return lambda check: given(st.tuples(*strategies))(lambda inputs: check(*inputs))()


def vocabulary_table(kind=tf.lookup.StaticHashTable):
    ids = tf.range(len(VOCABULARY), dtype=tf.int64)
    return kind(tf.lookup.KeyValueTensorInitializer(VOCABULARY, ids), -1)


def normal_forms(lines):
    forms = [text.normalize_utf8(lines, form) for form in ("NFC", "nfd", "NFKC", "NFKD")]
    return text.case_fold_utf8(lines), forms


def test_normal_forms(export):
    on(any_lines)(export(normal_forms))


def test_every_assigned_character(export):
    codes = [*range(1, 0xD800), *range(0xE000, 0x20000), *range(0x2F800, 0x2FA20)]
    lines = array(
        ["".join(map(chr, codes[at : at + 50])).encode() for at in range(0, len(codes), 50)]
    )
    fast = text.FastWordpieceTokenizer(VOCABULARY)
    splitters = text.UnicodeScriptTokenizer(), text.WhitespaceTokenizer(), fast
    export(lambda x: (normal_forms(x), [s.tokenize_with_offsets(x) for s in splitters]))(lines)


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "NFKD"])
def test_offsets_before_normalizing(export, form):
    def sources(lines):
        normalized, offsets_map = text.normalize_utf8_with_offsets_map(lines, form)
        offsets = tf.ragged.range(tf.cast(tf.strings.length(normalized), tf.int64) + 2)
        return normalized, text.find_source_offsets(offsets_map, offsets)

    on(any_lines.filter(len))(export(sources))  # TensorFlow crashes on an empty batch


def test_white_space_and_scripts(export):
    def split(lines):
        codes = tf.strings.unicode_decode(lines, "UTF-8")
        return (
            text.WhitespaceTokenizer().tokenize_with_offsets(lines),
            text.UnicodeScriptTokenizer().tokenize_with_offsets(lines),
            text.UnicodeScriptTokenizer(keep_whitespace=True).tokenize_with_offsets(lines),
            gen_whitespace_tokenizer.whitespace_tokenize_with_offsets(
                codes.values, codes.row_splits
            ),
        )

    on(any_lines.filter(any))(export(split))  # TensorFlow's older op crashes on no text


def test_regular_expressions(export):
    patterns = st.sampled_from([
        r"\s", r"\s+", r"\s+|[!-/]|\p{P}", r"[ #]|[# ]+", r"\pL+|\p{Mn}", r"é|\x{4E2D}+|a",
        r"[^\w]+", r"##|#|\s", r"\[unused\d+\]|\s+|\[", r"^.|\b[ae]", r"(?i)the|(a)",
        r"s+?|un?|.\x21", r"\Q#\E",
    ])  # fmt: skip

    def split(lines, delimiter, kept):
        gen = sys.modules[text.regex_split.__module__].gen_regex_split_ops
        return gen.regex_split_with_offsets(lines, delimiter, kept)

    scalar = tf.TensorSpec([], tf.string)
    check = export(split, LINES, scalar, scalar)
    grouped = (patterns | st.just("")).map(lambda pattern: f"({pattern})".encode())
    on(any_lines, grouped.filter(lambda pattern: pattern != b"()"), grouped)(check)
    for pattern, problem in (b"(a*)", "empty delimiter"), (b"([a)", "invalid pattern"):
        with pytest.raises(tl.errors.InvalidArgumentError, match=problem):
            check.model.f([b"b"], pattern, b"")


@pytest.mark.parametrize(
    "options",
    [
        {"max_bytes_per_word": 12},
        {"split_unknown_characters": True, "max_chars_per_token": 3},
        {"split_unknown_characters": True, "unknown_token": None, "suffix_indicator": "#"},
    ],
)
def test_wordpiece(export, options):
    tokenizer = text.WordpieceTokenizer(vocabulary_table(), token_out_type=tf.string, **options)
    words = text.WhitespaceTokenizer().tokenize
    on(any_lines)(export(lambda x: tokenizer.tokenize_with_offsets(words(x)), owns=tokenizer))


def test_wordpiece_sees_changes_to_its_table(export):
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
    gen = sys.modules[text.WordpieceTokenizer.__module__].gen_wordpiece_tokenizer

    def learn_and_split(word):
        table.insert(word, tf.ones_like(word, tf.int64))
        return gen.wordpiece_tokenize_with_offsets(
            ["abc"], table.resource_handle, "##", 100, True, "?"
        )

    check = export(learn_and_split, owns=table)
    for word in b"a", b"##bc", b"abc":
        check(array([word]))


def test_bert(export):
    tokenizer = text.BertTokenizer(vocabulary_table(), lower_case=True, preserve_unused_token=True)
    check = export(tokenizer.tokenize_with_offsets, owns=tokenizer)
    on(any_lines)(check)


@pytest.mark.parametrize("no_pretokenization", [False, True])
def test_fast_wordpiece(export, no_pretokenization):
    options = {"no_pretokenization": no_pretokenization, "max_bytes_per_word": 14}
    ids = text.FastWordpieceTokenizer(VOCABULARY, support_detokenization=True, **options)
    names = text.FastWordpieceTokenizer(VOCABULARY, token_out_type=tf.string, **options)

    def split(lines):
        if no_pretokenization:
            lines = tf.strings.split(lines).values
        return names.tokenize_with_offsets(lines), ids.detokenize(ids.tokenize(lines))

    on(any_lines)(export(split))


def test_fast_bert_normalizer(export):
    normalizers = text.FastBertNormalizer(True), text.FastBertNormalizer(False)

    def normalize(lines):
        return [(each.normalize(lines), each.normalize_with_offsets(lines)) for each in normalizers]

    on(any_lines)(export(normalize))


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ({}, {"add_bos": True, "add_eos": True, "reverse": True}),
        ({}, {"out_type": tf.string, "add_eos": True}),
        ({}, {"nbest_size": 2, "return_nbest": True}),
        ({"kind": "bpe", "byte_fallback": True, "normalization_rule_name": "identity"}, {}),
    ],
)
def test_sentencepiece(export, model, options):
    tokenizer = text.SentencepieceTokenizer(sentencepiece_model(**model), **options)

    def split(lines):
        tokens = tokenizer.tokenize(lines)
        names = tokenizer.id_to_string(tf.range(tokenizer.vocab_size()))
        vocabulary = names, tokenizer.string_to_id(tf.concat([names, lines], 0))
        return (
            tokens,
            tokenizer.tokenize_with_offsets(lines),
            tokenizer.detokenize(tokens),
            vocabulary,
        )

    check = export(split, owns=tokenizer)
    on(any_lines)(check)
    check.model = pickle.loads(pickle.dumps(check.model))
    check(array([b"the unbelievable cafe " * 20] * 40))


@pytest.mark.skipif(version("sentencepiece") != "0.2.1", reason="not the release of the text extra")
def test_ties_between_sentencepieces(export):
    rng = np.random.default_rng(0)
    lines = array([b"".join(rng.choice([b"#", b"s", b"a", b" ", b"un"], 60)) for _ in range(2000)])
    tokenizer = text.SentencepieceTokenizer(sentencepiece_model())
    export(tokenizer.tokenize, owns=tokenizer)(lines)


def with_piece(kind, piece, type):
    model = ModelProto.FromString(sentencepiece_model(kind))
    model.pieces.add(piece=piece, type=type)
    return model.SerializeToString()


@pytest.mark.parametrize(
    "change",
    [("unigram", "\0a", "NORMAL"), ("unigram", "\0", "UNUSED"), ("bpe", "a\0", "USER_DEFINED")],
)
def test_pieces_that_would_abort_sentencepiece_are_refused(change):
    with pytest.raises(tl.errors.InvalidArgumentError, match=r"piece \d+ .* NUL"):
        call_op("SentencepieceOp", {"model": with_piece(*change)})


@pytest.mark.parametrize("change", [("bpe", "\0", "NORMAL"), ("unigram", "\0", "CONTROL")])
def test_other_pieces_may_have_a_nul(export, change):
    tokenizer = text.SentencepieceTokenizer(with_piece(*change))
    export(tokenizer.tokenize, owns=tokenizer)(array([b"the \0 un\0"]))


@pytest.mark.parametrize("spec", ["normalizer_spec", "denormalizer_spec"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda table: table[:4] + b"\0\xfe\xff\x7f" + table[8:],
        lambda table: table[: 4 + int.from_bytes(table[:4], "little")] + b"a\0",
        lambda table: table[:-1],
        lambda table: table[:2000],
    ],
    ids=["far root", "few strings", "open string", "cut trie"],
)
def test_a_damaged_normalization_is_refused(spec, damage):
    model = ModelProto.FromString(sentencepiece_model())
    getattr(model, spec).precompiled_charsmap = damage(model.normalizer_spec.precompiled_charsmap)
    with pytest.raises(tl.errors.InvalidArgumentError, match="normalization is damaged"):
        call_op("SentencepieceOp", {"model": model.SerializeToString()})


def test_sampled_sentencepieces_spell_the_same_text(export):
    tokenizer = text.SentencepieceTokenizer(sentencepiece_model(), nbest_size=-1, alpha=0.1)
    model = export(
        lambda x: (t := tokenizer.tokenize(x), tokenizer.detokenize(t)), owns=tokenizer
    ).model
    _, splits, lines = model.f([b"the unbelievable"] * 50)
    assert set(lines) == {b"the unbelievable"} and len(set(np.diff(splits))) > 1


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ({}, {"add_bos": True, "add_eos": True, "reverse": True}),
        ({"add_dummy_prefix": False, "remove_extra_whitespaces": False}, {"add_eos": True}),
    ],
)
def test_fast_sentencepiece(export, model, options):
    tokenizer = text.FastSentencepieceTokenizer(sentencepiece_model(**model), **options)
    on(any_lines)(export(lambda x: (ids := tokenizer.tokenize(x), tokenizer.detokenize(ids))))


@pytest.mark.parametrize("at_spaces", [False, True])
def test_splitting_where_a_model_says(export, at_spaces):
    def split(lines, seed):
        lengths = tf.strings.length(lines, "UTF8_CHAR")
        logits = tf.random.stateless_uniform([tf.size(lines), 32 * 16, 2], [seed, 0])
        labels = tf.RaggedTensor.from_tensor(tf.argmax(logits, 2, tf.int32), lengths)
        return (
            text.SplitMergeFromLogitsTokenizer(at_spaces).tokenize_with_offsets(lines, logits),
            text.SplitMergeTokenizer().tokenize_with_offsets(lines, labels, at_spaces),
        )

    on(valid_lines, seeds)(export(split, LINES, tf.TensorSpec([], tf.int64)))


def test_bytes(export):
    def split(lines):
        _, starts, stops = text.WhitespaceTokenizer().tokenize_with_offsets(lines)
        splitter = text.ByteSplitter()
        return splitter.split_with_offsets(lines), splitter.split_by_offsets(lines, starts, stops)

    on(any_lines)(export(split))


def test_bits(export):
    on(any_lines)(export(lambda lines: text.utf8_binarize(lines, 5, 18, 77)))


def test_ngrams(export):
    join = {"reduction_type": text.Reduction.STRING_JOIN, "string_separator": "|"}
    on(any_lines)(export(lambda x: text.ngrams(text.WhitespaceTokenizer().tokenize(x), 2, **join)))


@pytest.mark.parametrize("width", [1, 3, 5])
def test_ngrams_of_a_dense_tensor(width):
    """TensorFlow's kernel for these writes out of bounds, so it is compared with plainer ops."""
    tokens = np.arange(24).astype("S").astype(object).reshape(2, 3, 4)
    attrs = {"width": width, "axis": -1, "string_separator": "|"}
    got, _ = call_op(
        "TFText>NgramsStringJoin", {"input_values": tokens, "input_row_splits": []} | attrs
    )
    assert_same(got, tf.strings.reduce_join(tf.signal.frame(tokens, width, 1), -1, separator="|"))


def test_trimmers(export):
    def trim(lengths, budget):
        segments = [tf.ragged.range(row) for row in tf.unstack(lengths)]
        trimmer = text.RoundRobinTrimmer(budget)
        names = [tf.strings.as_string(segment) for segment in segments]
        return trimmer.trim(segments), trimmer.trim(names[:2]), trimmer.generate_mask(segments)

    lengths = seeds.map(lambda seed: np.random.default_rng(seed).integers(0, 9, (3, 40), np.int32))
    specs = tf.TensorSpec([3, None], tf.int32), tf.TensorSpec([], tf.int32)
    on(lengths, st.integers(0, 25))(export(trim, *specs))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "icu", None)
    with pytest.raises(tl.errors.UnimplementedError, match="'text' extra"):
        tl.function(lambda x: tl.raw_ops.CaseFoldUTF8(input=x))(array([b"A"]))
