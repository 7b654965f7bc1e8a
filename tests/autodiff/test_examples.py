import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tensorlet as tl

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def run(monkeypatch, script, *arguments):
    monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
    runpy.run_path(str(EXAMPLES / script), run_name="__main__")


def test_fine_tuning_changes_the_last_layers_alone(monkeypatch, tmp_path, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "is"]
    rng, model = np.random.default_rng(0), tf.Module()
    shapes = {"embeddings": (len(words), 16), "classifier.weight": (16, 2)}
    model.weights = {name: tf.Variable(rng.normal(0, 0.1, shape)) for name, shape in shapes.items()}

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int32)])
    def classify(ids):
        first_words = tf.gather(model.weights["embeddings"], ids[:, 1])
        return {"y": tf.nn.softmax(first_words @ model.weights["classifier.weight"])}

    model.classify = classify
    tf.saved_model.save(model, tmp_path / "old", classify)
    (tmp_path / "old/vocab.txt").write_text("\n".join(words))
    run(monkeypatch, "fine_tune.py", tmp_path / "old", tmp_path / "new")
    assert "After training" in capsys.readouterr().out
    tuned = tf.saved_model.load(tmp_path / "new")
    np.testing.assert_array_equal(tuned.weights["embeddings"], model.weights["embeddings"])
    statement_and_question = [[2, 1], [2, 4]]
    before, after = (
        np.trace(each.classify(statement_and_question)["y"]) for each in (model, tuned)
    )
    assert after > before


@pytest.mark.parametrize("options", [[], ["--layer", "features"]])
@pytest.mark.parametrize("shape", [(8, 8, 3), (3, 8, 8)])
def test_the_saliency_map_marks_what_the_model_sees(monkeypatch, tmp_path, options, shape):
    @tf.function(input_signature=[tf.TensorSpec([None, *shape])])
    def brightest(images):
        images = tf.transpose(images, [0, 2, 3, 1]) if shape[0] == 3 else images
        features = tf.nn.relu(images - 0.5, "features")
        return {"scores": tf.reduce_sum(features, [1, 2])}

    tf.saved_model.save(tf.Module(), tmp_path / "model", brightest)
    image = np.zeros((8, 8, 3), np.uint8)
    image[2:4, 5:7] = 255
    (tmp_path / "in.png").write_bytes(tf.io.encode_png(image).numpy())
    run(
        monkeypatch,
        "saliency.py",
        tmp_path / "model",
        tmp_path / "in.png",
        tmp_path / "map.png",
        *options,
    )
    drawn = tl.raw_ops.DecodePng(contents=(tmp_path / "map.png").read_bytes())
    np.testing.assert_array_equal(drawn[..., 0] > drawn[..., 2], image[..., 0] > 0)
