"""Builds models with TensorFlow and converts them: `python export.py CACHE NAME...`.

CACHE/NAME receives `model` (the SavedModel), `model.onnx` and `model.tflite` where the converters
succeed, `export.log`, and last of all the recording of TensorFlow's answers.
"""

import multiprocessing
import os
import runpy
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import recording
import tensorflow as tf
from models import MODELS, Model
from pretrained import PRETRAINED


def save(model: Model, specs: dict[str, tf.TensorSpec], folder: Path) -> None:
    @tf.function
    def serve(**inputs):
        arguments = [inputs.pop("x")] if "x" in inputs else []  # Keras wants it by position
        return {"y": model.function(*arguments, **inputs)}

    signature = serve.get_concrete_function(**specs)
    root = tf.Module()
    root.state = [*signature.variables, *model.tables]
    tf.saved_model.save(root, str(folder), signature)


def build(folder: Path, scratch: Path) -> None:
    """Saves the model for any batch size, and for the converters, which do best so, for one."""
    keras.utils.set_random_seed(0)
    model = (MODELS | PRETRAINED)[folder.name]()
    samples = [{name: draw() for name, draw in model.inputs.items()} for _ in range(2)]
    fixed = {name: tf.TensorSpec(x.shape, x.dtype, name) for name, x in samples[0].items()}
    free = {name: tf.TensorSpec([None, *x.shape[1:]], x.dtype, name) for name, x in fixed.items()}
    save(model, fixed, scratch / "model")
    save(model, free if model.has_free_batch else fixed, folder / "model")

    loaded = tf.saved_model.load(str(folder / "model"))
    answers = [loaded.signatures["serving_default"](**inputs)["y"].numpy() for inputs in samples]
    recording.write(scratch, recording.Recording(samples, answers, model.tolerance))


def to_onnx(folder: Path, scratch: Path) -> None:
    from tf2onnx.handler import tf_op

    @tf_op("Erfc")
    class Erfc:
        """ONNX lacks it, which would shut ONNX Runtime out of every model with a GELU."""

        @classmethod
        def version_9(cls, graph, node, **_):
            one = graph.make_const(f"{node.name}/one", np.array(1, np.float32))
            erf = graph.make_node("Erf", node.input)
            node.type = "Sub"
            graph.replace_inputs(node, [*one.output, *erf.output])

    sys.argv[1:] = [f"--saved-model={scratch}/model", f"--output={folder}/model.onnx", "--opset=18"]
    runpy.run_module("tf2onnx.convert", run_name="__main__")


def to_litert(folder: Path, scratch: Path) -> None:
    converter = tf.lite.TFLiteConverter.from_saved_model(str(scratch / "model"))
    (folder / "model.tflite").write_bytes(converter.convert())


def succeeds(step: Callable[[Path, Path], None], folder: Path, scratch: Path) -> bool:
    """Runs a step in a child, since converters change global state and sometimes abort."""

    def logged_step() -> None:
        with (folder / "export.log").open("a") as log:
            os.dup2(log.fileno(), sys.stdout.fileno())
            os.dup2(log.fileno(), sys.stderr.fileno())
        step(folder, scratch)

    child = multiprocessing.get_context("fork").Process(target=logged_step)
    child.start()
    child.join()
    print(f"{folder.name:22}{step.__name__:11}{'failed' if child.exitcode else 'done'}", flush=True)
    return not child.exitcode


def export(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        if not succeeds(build, folder, scratch):
            sys.exit(f"See {folder / 'export.log'}")
        succeeds(to_onnx, folder, scratch)
        succeeds(to_litert, folder, scratch)
        (scratch / recording.FILE).replace(folder / recording.FILE)


if __name__ == "__main__":
    for name in sys.argv[2:]:
        export(Path(sys.argv[1], name))
