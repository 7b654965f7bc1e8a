"""Times the gradient of a model's output by its weights, beside TensorFlow and its XLA.

    python benchmarks/gradients.py FOLDER...

Each folder holds a SavedModel in `model`, as `make compare` leaves them. A model without weights
is differentiated by its input. The inputs and the output's gradient are arguments, the weights are
variables, and every gradient is returned as a dense array. A peer that fails is timed as infinite.
"""

import argparse
import os
import statistics
import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import recording

import tensorlet as tl

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

Step = Callable[[], list[Any]]


def sources(signature: Any, inputs: dict[str, Any]) -> list[Any]:
    return list(signature.trainable_variables) or [inputs["x"]]


def ours(model: Path, inputs: dict[str, Any], of_answer: Any) -> Step:
    signature = tl.load(model).signatures["serving_default"]

    @tl.function
    def step(inputs: dict[str, Any], of_answer: Any) -> Any:
        return tl.gradients(signature(**inputs)["y"], sources(signature, inputs), of_answer, "zero")

    return lambda: step(inputs, of_answer)


def inlined(signature: Any) -> Callable[..., Any]:
    """The same function without inner calls, across which XLA cannot tell sizes from contents."""
    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import _run_inline_graph_optimization

    graph = _run_inline_graph_optimization(signature, False, True)
    for node in list(graph.node):
        node.attr.pop("_class", None)  # which would tie it to a placeholder
        if node.op == "Placeholder":
            graph.node.remove(node)

    def call(**inputs: Any) -> Any:
        values = map(tf.identity, [*tf.nest.flatten(inputs), *signature.captured_inputs])
        feeds = {each.name: value for each, value in zip(signature.inputs, values, strict=True)}
        return {"y": tf.import_graph_def(graph, feeds, [signature.outputs[0].name])[0]}

    return call


def theirs(model: Path, inputs: dict[str, Any], of_answer: Any, use_xla: bool) -> Step:
    import tensorflow as tf

    root = tf.saved_model.load(str(model))
    signature = root.signatures["serving_default"]
    forward = inlined(signature) if use_xla else signature
    arguments = tf.nest.map_structure(tf.constant, (inputs, of_answer))

    @tf.function(jit_compile=use_xla, autograph=False)
    def step(inputs: dict[str, Any], of_answer: Any) -> Any:
        xs = sources(root.signatures["serving_default"], inputs)
        return list(map(tf.convert_to_tensor, tf.gradients(forward(**inputs)["y"], xs, of_answer)))

    if use_xla:
        program = step.experimental_get_compiler_ir(*arguments)(stage="hlo").partition("ENTRY")[2]
        if program.count(" parameter(") < len([*inputs, of_answer, *signature.variables]):
            raise ValueError("XLA takes an input for a constant, and would answer from memory")
    return lambda: step(*arguments)


def seconds(step: Step) -> float:
    timer = timeit.Timer(step)
    count = max(1, int(0.1 / min(timer.repeat(3, 1))))
    return min(timer.repeat(4, count)) / count


def compare(folder: Path, inputs: dict[str, Any], answer: Any) -> float:
    """Prints a row, and returns how many times as fast as the better peer we are."""
    of_answer = np.random.default_rng(0).uniform(0.5, 1.5, answer.shape).astype(answer.dtype)
    step = ours(folder / "model", inputs, of_answer)
    found, own, peers = step(), seconds(step), []
    for use_xla in False, True:
        try:
            step = theirs(folder / "model", inputs, of_answer, use_xla)
            expected = step()
        except Exception as error:  # XLA has no strings, and cannot differentiate every loop
            print(f"{folder.name}: {' '.join(str(error).split())[:150]}", file=sys.stderr)
            peers.append(float("inf"))
            continue
        distance = sum(np.sum((a - b.numpy()) ** 2) for a, b in zip(found, expected, strict=True))
        if not distance <= 1e-2 * sum(np.sum(a**2) for a in found):
            raise ValueError(f"{folder.name}: the gradients differ")
        peers.append(seconds(step))
    times = "".join(f"{1000 * each:12.3f}" for each in (own, *peers))
    print(f"{folder.name:22}{times}{min(peers) / own:8.1f}x", flush=True)
    return min(peers) / own


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="+", type=Path)
    folders = parser.parse_args().folders
    print(f"{'milliseconds':22}{'tensorlet':>12}{'TensorFlow':>12}{'XLA':>12}")
    ratios = []
    for folder in folders:
        inputs, answers, _ = recording.read(folder)
        ratios.append(compare(folder, inputs[0], answers[0]))
    print(f"geometric mean {statistics.geometric_mean(ratios):.1f}x")


if __name__ == "__main__":
    main()
