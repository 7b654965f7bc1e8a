"""Runs a pretrained DistilBERT sentiment classifier on tensorlet.

    pip install tensorflow-cpu huggingface_hub safetensors
    python examples/sentiment.py FOLDER "A gripping, funny film." "Two hours that I want back."

If FOLDER holds no model yet, this downloads the weights (270 MB), exports them with TensorFlow and
checks that both runtimes agree. Later runs need only tensorlet.
"""

import argparse
import re
import shutil
import unicodedata
from pathlib import Path

import numpy as np

import tensorlet as tl

REPOSITORY = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
LAYERS, HEADS, WIDTH, MAX_TOKENS = 6, 12, 768, 512


def build(weights):
    """DistilBERT as a TensorFlow module, over weights in PyTorch's names and layouts."""
    import tensorflow as tf

    model = tf.Module()
    model.weights = {
        name: tf.Variable(array if "embeddings" in name else array.T)
        for name, array in weights.items()
    }

    def dense(x, name):
        return x @ model.weights[f"{name}.weight"] + model.weights[f"{name}.bias"]

    def normalize(x, name):
        mean, variance = tf.nn.moments(x, -1, keepdims=True)
        gain, offset = model.weights[f"{name}.weight"], model.weights[f"{name}.bias"]
        return tf.nn.batch_normalization(x, mean, variance, offset, gain, 1e-12)

    def attend(x, penalty, name):
        by_head = [tf.shape(x)[0], -1, HEADS, WIDTH // HEADS]
        q, k, v = (tf.reshape(dense(x, f"{name}.{part}_lin"), by_head) for part in "qkv")
        scores = tf.einsum("bqhd,bkhd->bhqk", q * (WIDTH // HEADS) ** -0.5, k)
        mixed = tf.einsum("bhqk,bkhd->bqhd", tf.nn.softmax(scores + penalty), v)
        return dense(tf.reshape(mixed, tf.shape(x)), f"{name}.out_lin")

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int32)], autograph=False)
    def classify(ids):
        penalty = tf.where(ids == 0, -1e9, 0.0)[:, None, None]  # nothing attends to padding
        words = model.weights["distilbert.embeddings.word_embeddings.weight"]
        positions = model.weights["distilbert.embeddings.position_embeddings.weight"]
        x = tf.gather(words, ids) + positions[: tf.shape(ids)[1]]
        x = normalize(x, "distilbert.embeddings.LayerNorm")
        for index in range(LAYERS):
            layer = f"distilbert.transformer.layer.{index}"
            x = normalize(x + attend(x, penalty, f"{layer}.attention"), f"{layer}.sa_layer_norm")
            hidden = tf.nn.gelu(dense(x, f"{layer}.ffn.lin1"))
            x = normalize(x + dense(hidden, f"{layer}.ffn.lin2"), f"{layer}.output_layer_norm")
        pooled = tf.nn.relu(dense(x[:, 0], "pre_classifier"))
        return {"y": tf.nn.softmax(dense(pooled, "classifier"))}

    model.classify = classify
    return model


def export(folder, sentences):
    import tensorflow as tf
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    model = build(load_file(hf_hub_download(REPOSITORY, "model.safetensors")))
    vocabulary = hf_hub_download(REPOSITORY, "vocab.txt")
    tf.saved_model.save(model, folder, model.classify)
    shutil.copyfile(vocabulary, folder / "vocab.txt")
    ids = tokenize(folder, sentences)
    ours, theirs = tl.load(folder).classify(ids)["y"], model.classify(ids)["y"]
    np.testing.assert_allclose(ours, theirs, rtol=1e-3)
    print(f"Largest difference from TensorFlow: {np.abs(ours - theirs).max():.1e}")


def word_pieces(word, vocabulary):
    """Takes the longest known prefix, again and again."""
    pieces = []
    while word:
        mark = "##" if pieces else ""
        known = [end for end in range(1, len(word) + 1) if mark + word[:end] in vocabulary]
        if not known:
            return ["[UNK]"]
        pieces.append(mark + word[: known[-1]])
        word = word[known[-1] :]
    return pieces


def tokenize(folder, sentences):
    """A row of token ids for each sentence, padded with zeros."""
    tokens = (folder / "vocab.txt").read_text(encoding="utf-8").split("\n")
    vocabulary = {token: index for index, token in enumerate(tokens)}
    rows = []
    for sentence in sentences:
        letters = unicodedata.normalize("NFD", sentence.lower())
        unaccented = "".join(letter for letter in letters if not unicodedata.combining(letter))
        words = re.findall(r"[^\W_]+|\S", unaccented)
        pieces = [piece for word in words for piece in word_pieces(word, vocabulary)]
        rows.append([vocabulary[each] for each in ["[CLS]", *pieces[: MAX_TOKENS - 2], "[SEP]"]])
    width = max(map(len, rows))
    return np.int32([row + [0] * (width - len(row)) for row in rows])


def main():
    parser = argparse.ArgumentParser(description="Tells positive English sentences from negative.")
    parser.add_argument("folder", type=Path, help="where the exported model is kept")
    parser.add_argument("sentences", nargs="+")
    options = parser.parse_args()
    if not (options.folder / "vocab.txt").exists():
        export(options.folder, options.sentences)
    chances = tl.load(options.folder).classify(tokenize(options.folder, options.sentences))["y"]
    for sentence, chance in zip(options.sentences, chances, strict=True):
        print(f"{('negative', 'positive')[chance.argmax()]} {chance.max():.4f}  {sentence}")


if __name__ == "__main__":
    main()
