import runpy
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest

from tensorlet import cli

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def tensorlet(capsys):
    """Runs a command line in this process."""

    def run(*arguments):
        status = cli.main(list(map(str, arguments)))
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def examples():
    return EXAMPLES


@pytest.fixture(scope="session")
def example_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example") / "model"
    with mock.patch.object(sys, "argv", ["train_example.py", str(folder)]):
        runpy.run_path(str(EXAMPLES / "train_example.py"), run_name="__main__")
    return folder


@pytest.fixture(scope="session")
def shop_model(tmp_path_factory):
    """A TF2 model with an asset, a table, an embedding, an Example parser and a file reader."""
    import tensorflow as tf

    folder = tmp_path_factory.mktemp("shop")
    (folder / "words.txt").write_text("apple\npear\nżurek\n", encoding="utf-8")
    model = tf.Module()
    lines = tf.lookup.TextFileInitializer(str(folder / "words.txt"), tf.string, -2, tf.int64, -1)
    model.words = tf.lookup.StaticHashTable(lines, -1)
    model.prices = tf.Variable([0.5, 2.0, 4.0, 8.0, 16.0])
    strings = tf.TensorSpec([None], tf.string)

    @tf.function(input_signature=[strings, tf.TensorSpec([None])])
    def total(item, amount):
        return {"item": item, "total": tf.gather(model.prices, model.words.lookup(item)) * amount}

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int32)])
    def basket(ids):
        return {"../sum": tf.reduce_sum(tf.gather(model.prices, ids), axis=1)}

    @tf.function(input_signature=[strings])
    def parse(records):
        features = {
            "item": tf.io.FixedLenFeature([], tf.string),
            "amount": tf.io.FixedLenFeature([], tf.float32),
            "extras": tf.io.VarLenFeature(tf.int64),
        }
        parsed = tf.io.parse_example(records, features)
        extras = tf.reduce_sum(tf.gather(model.prices, parsed["extras"].values))
        return {"total": total(parsed["item"], parsed["amount"])["total"] + extras}

    @tf.function(input_signature=[strings])
    def look(images):
        def brightness(image):
            return tf.reduce_max(tf.io.decode_jpeg(tf.io.decode_base64(image)))

        return {"brightness": tf.map_fn(brightness, images, fn_output_signature=tf.uint8)}

    @tf.function(input_signature=[])
    def noise():
        return {"noise": tf.raw_ops.RandomUniform(shape=[8], dtype=tf.float32)}  # never seeded

    @tf.function(input_signature=[tf.TensorSpec([], tf.string), tf.TensorSpec([], tf.bool)])
    def peek(path, wanted):
        return {"text": tf.cond(wanted, lambda: tf.io.read_file(path), lambda: path)}

    model.peek = peek
    signatures = {each.__name__: each for each in (basket, parse, look, noise, peek)}
    tf.saved_model.save(model, folder / "model", {"serving_default": total, **signatures})
    return folder / "model"
