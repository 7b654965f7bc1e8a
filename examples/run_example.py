"""Loads the model that train_example.py saved, and classifies a few points.

python examples/run_example.py [FOLDER]
"""

import argparse

import tensorlet as tl

POINTS = [[0.1, -0.1], [0.0, 1.0], [-0.7, -0.7], [1.5, -1.4]]


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs the example model.")
    parser.add_argument("folder", nargs="?", default="build/example_model")

    model = tl.load(parser.parse_args().folder)
    outputs = model.signatures["serving_default"](points=POINTS)
    for point, label, shares in zip(
        POINTS, outputs["label"], outputs["probabilities"], strict=True
    ):
        print(f"{point!s:14} {label.decode()}  {shares.max():.1%}")


if __name__ == "__main__":
    main()
