"""Fine-tunes the pretrained DistilBERT of sentiment.py to tell questions from statements.

    python examples/sentiment.py FOLDER "Any sentence."      exports the model, once
    python examples/fine_tune.py FOLDER NEW_FOLDER

The last layer and the head are trained. NEW_FOLDER gets a SavedModel that TensorFlow loads too.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
from sentiment import LAYERS, tokenize

import tensorlet as tl

TRAINED = ("classifier", "pre_classifier", f"distilbert.transformer.layer.{LAYERS - 1}.")
STEPS, BATCH_SIZE, LEARNING_RATE = 60, 16, 3e-4

SUBJECTS = ["the film", "your sister", "that road", "our train", "the soup", "this plan"]
QUALITIES = ["wonderful", "awful", "late", "ready", "cheap", "boring", "open", "famous"]


def make_data(subjects):
    """Sentences without punctuation, and a 1 for each that asks."""
    pairs = [(subject, quality) for subject in subjects for quality in QUALITIES]
    statements = [f"{subject} is {quality}" for subject, quality in pairs]
    questions = [f"is {subject} {quality}" for subject, quality in pairs]
    return statements + questions, np.repeat([0, 1], len(pairs))


def fine_tune(model, ids, labels):
    weights = [weight for name, weight in model.weights.items() if name.startswith(TRAINED)]
    optimizer = tl.optimizers.Adam(LEARNING_RATE, global_clipnorm=1.0)

    @tl.function
    def step(ids, labels):
        chances = np.take_along_axis(model.classify(ids)["y"], labels[:, None], axis=1)
        loss = -np.log(chances).mean()
        optimizer.apply(tl.gradients(loss, weights), weights)
        return loss

    rng = np.random.default_rng(0)
    for number in range(1, STEPS + 1):
        batch = rng.choice(len(ids), BATCH_SIZE)
        loss = step(ids[batch], labels[batch])
        if number % 10 == 0:
            print(f"step {number}: loss {loss:.4f}")


def main():
    parser = argparse.ArgumentParser(description="Fine-tunes the model of sentiment.py.")
    parser.add_argument("folder", type=Path, help="where sentiment.py keeps the model")
    parser.add_argument("new_folder", type=Path)
    options = parser.parse_args()
    model = tl.load(options.folder)

    def report(when):
        sentences, labels = make_data(SUBJECTS[4:])
        answers = model.classify(tokenize(options.folder, sentences))["y"].argmax(axis=1)
        print(f"{when} training, {np.mean(answers == labels):.0%} of unseen sentences are right.")

    report("Before")
    sentences, labels = make_data(SUBJECTS[:4])
    fine_tune(model, tokenize(options.folder, sentences), labels)
    report("After")
    tl.save(model, options.new_folder)
    shutil.copyfile(options.folder / "vocab.txt", options.new_folder / "vocab.txt")


if __name__ == "__main__":
    main()
