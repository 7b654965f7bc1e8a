"""Damages the models of tokenizers, and runs them on awkward text."""

import functools

import numpy as np
from tensorflow_text.core.pybinds import pywrap_fast_bert_normalizer_model_builder as normalizer
from tensorflow_text.core.pybinds import pywrap_fast_wordpiece_tokenizer_model_builder as wordpiece
from tensorflow_text.core.pybinds import pywrap_model_converter as converter
from texts import BROKEN, array
from tokenizer_models import AWKWARD, VOCABULARY, WORDS, sentencepiece_model

from fuzz import hostile
from tensorlet.engine.eager import call_op
from tensorlet.ops.tokenizers.sentencepiece import SentencePieceModel

PIECES = [piece.encode() for piece in WORDS + AWKWARD] + BROKEN
FRAMING = {"add_bos": True, "add_eos": False, "reverse": False}
SETTINGS = {"nbest_size": 0, "alpha": 1.0} | FRAMING
IDS, SPLITS = np.int32([5, 6, 7, 0, 1, 20]), np.int64([0, 1, 1, 6])


def _wordpiece(model, lines):
    model = np.frombuffer(model, np.uint8)
    call_op("FastWordpieceTokenizeWithOffsets", {"input_values": lines, "wp_model": model})
    ids = {"input_values": IDS, "input_row_splits": SPLITS}
    call_op("TFText>FastWordpieceDetokenize", ids | {"wp_model": model})


def _normalize(model, lines):
    given = {"input_values": lines, "fast_bert_normalizer_model": np.frombuffer(model, np.uint8)}
    call_op("FastBertNormalize", given | {"get_offsets": True})


def _fast_encode(model, lines):
    given = {"sp_model": np.frombuffer(model, np.uint8), "input": lines}
    call_op("TFText>FastSentencepieceTokenize", given | SETTINGS)


def _fast_decode(model, _):
    given = {"sp_model": np.frombuffer(model, np.uint8), "input_values": IDS}
    call_op("TFText>FastSentencepieceDetokenize", given | {"input_splits": SPLITS})


def _sentencepiece(model, lines):
    handle = {"sp_handle": SentencePieceModel(model)}
    call_op("SentencepieceTokenizeWithOffsetsOp", handle | {"input": lines} | SETTINGS)
    ids = {"input_values": IDS, "input_splits": SPLITS}
    call_op("SentencepieceDetokenizeOp", handle | ids | FRAMING)


def prepare(folder):
    build = functools.partial(wordpiece.build_fast_wordpiece_model, VOCABULARY, 20, "##", "[UNK]")
    small = sentencepiece_model()
    seeds = [
        (_wordpiece, build(False, True)),
        (_wordpiece, build(True, True)),
        (_normalize, normalizer.build_fast_bert_normalizer_model(True)),
        (_fast_encode, converter.convert_sentencepiece_model(small)),
        (_fast_decode, converter.convert_sentencepiece_model_for_decoder(small)),
        (_sentencepiece, sentencepiece_model(normalization_rule_name="identity")),
        (_sentencepiece, small),
    ]

    def make_trial(rng):
        use, model = rng.choice(seeds)
        model = bytearray(model)
        # A FlatBuffer's tables are at its start, and a change of length spoils every offset.
        reach = rng.choice([128, len(model), len(model)])
        for _ in range(rng.choice([1, 2, reach // 200])):
            at = rng.randrange(reach - 4)
            model[at : at + 4] = hostile.damaged(rng, model[at : at + 4]).ljust(4, b"\0")[:4]
        if rng.random() < 0.1:
            model = hostile.damaged(rng, model)
        lines = array([b"".join(rng.choices(PIECES, k=rng.randrange(30))) for _ in range(8)])
        return functools.partial(use, bytes(model), lines)

    return make_trial
