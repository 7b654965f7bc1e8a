"""Trains a small classifier in NumPy, traces it, and saves it as a SavedModel.

python examples/train_example.py [FOLDER]
"""

import argparse
from typing import Any

import numpy as np
import numpy.typing as npt

import tensorlet as tl

Array = npt.NDArray[Any]

CLASSES = ("core", "ring", "halo")
HIDDEN_UNITS = 32
STEPS = 400
LEARNING_RATE = 0.5


def make_data(rng: np.random.Generator, count: int) -> tuple[Array, Array]:
    """Points in a plane, which lie about 0, 1 or 2 from the origin according to their class."""
    labels = rng.integers(len(CLASSES), size=count)
    angles = rng.uniform(0, 2 * np.pi, count)
    points = labels[:, None] * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return (points + rng.normal(0, 0.15, points.shape)).astype(np.float32), labels


def forward(weights: list[Any], points: Any) -> tuple[Any, Any]:
    """The same code serves arrays in training, and variables and tensors in tracing."""
    hidden_kernel, hidden_bias, output_kernel, output_bias = weights
    hidden = np.tanh(points @ hidden_kernel + hidden_bias)
    return hidden, tl.nn.softmax(hidden @ output_kernel + output_bias)


def train(rng: np.random.Generator, points: Array, labels: Array) -> list[Array]:
    """Gradient descent on the cross-entropy."""
    shapes = [(2, HIDDEN_UNITS), (HIDDEN_UNITS,), (HIDDEN_UNITS, len(CLASSES)), (len(CLASSES),)]
    weights = [rng.normal(0, 0.5, shape).astype(np.float32) for shape in shapes]
    targets = np.eye(len(CLASSES), dtype=np.float32)[labels]
    for _ in range(STEPS):
        hidden, probabilities = forward(weights, points)
        at_output = (probabilities - targets) / len(points)
        at_hidden = at_output @ weights[2].T * (1 - hidden**2)
        gradients = [points.T @ at_hidden, at_hidden.sum(0), hidden.T @ at_output, at_output.sum(0)]
        for weight, gradient in zip(weights, gradients, strict=True):
            weight -= LEARNING_RATE * gradient
    return weights


class Classifier(tl.Module):
    def __init__(self, weights: list[Array]) -> None:
        super().__init__()
        self.weights = [tl.Variable(weight) for weight in weights]

    @tl.function(input_signature=[tl.TensorSpec([None, 2], np.float32)])
    def classify(self, points: Any) -> dict[str, Any]:
        _, probabilities = forward(self.weights, points)
        label = np.take(tl.constant(CLASSES), np.argmax(probabilities, axis=1))
        return {"label": label, "probabilities": probabilities}


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains and saves the example model.")
    parser.add_argument("folder", nargs="?", default="build/example_model")
    folder = parser.parse_args().folder

    rng = np.random.default_rng(0)
    model = Classifier(train(rng, *make_data(rng, 600)))
    points, labels = make_data(rng, 1000)
    accuracy = np.mean(model.classify(points)["probabilities"].argmax(axis=1) == labels)
    tl.save(model, folder, signatures=model.classify)
    print(f"Saved a classifier to {folder}. It gets {accuracy:.1%} of new points right.")


if __name__ == "__main__":
    main()
