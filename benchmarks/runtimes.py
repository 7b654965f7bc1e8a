"""How each runtime opens an exported model: as a function from NumPy inputs to a NumPy answer.

`sample` is one set of inputs, for the runtimes that gain from knowing the shapes.
"""

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

Inputs = dict[str, Any]
Predictor = Callable[[Inputs], Any]


def open_tensorlet(folder: Path, sample: Inputs, threads: int) -> Predictor:
    """Leaves the number of threads to the default."""
    import tensorlet as tl

    signature = tl.load(folder / "model").signatures["serving_default"]
    return lambda inputs: signature(**inputs)["y"]


def open_tensorflow(folder: Path, sample: Inputs, threads: int, xla: bool = False) -> Predictor:
    sys.modules["jax"] = None  # TensorFlow imports it if it can, which would slow its start-up
    import tensorflow as tf

    tf.config.threading.set_inter_op_parallelism_threads(threads)
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    model = tf.saved_model.load(str(folder / "model"))
    signature = model.signatures["serving_default"]
    if xla:
        signature = tf.function(signature, jit_compile=True)
    signature.owner = model  # its variables and tables die with the model
    return lambda inputs: signature(**inputs)["y"].numpy()


def open_onnxruntime(folder: Path, sample: Inputs, threads: int) -> Predictor:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(folder / "model.onnx", settings)
    return lambda inputs: session.run(None, inputs)[0]


def open_litert(folder: Path, sample: Inputs, threads: int) -> Predictor:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(folder / "model.tflite"), num_threads=threads)
    # The signature runner only supplies the indices: calling it costs more than a small model.
    arguments = interpreter.get_signature_runner().get_input_details()
    slots = [(name, details["index"]) for name, details in arguments.items()]
    answer_slot = interpreter.get_output_details()[0]["index"]
    interpreter.allocate_tensors()

    def predict(inputs: Inputs) -> Any:
        for name, slot in slots:
            interpreter.set_tensor(slot, inputs[name])
        interpreter.invoke()
        return interpreter.get_tensor(answer_slot)

    return predict


def open_openvino(folder: Path, sample: Inputs, threads: int) -> Predictor:
    sys.modules["openvino_telemetry"] = None  # OpenVINO reports nothing if this import fails
    import openvino

    texts = [name for name, value in sample.items() if value.dtype == object]
    if texts:
        import openvino_tokenizers  # noqa: F401  (registers the string ops)

    core = openvino.Core()
    model = core.read_model(folder / "model")
    model.reshape({name: list(value.shape) for name, value in sample.items()})
    # Left alone, it would compute in bfloat16 where the processor can.
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    infer = core.compile_model(model, "CPU", settings).create_infer_request().infer
    if texts:
        return lambda inputs: infer(inputs | {name: inputs[name].astype("S") for name in texts})[0]
    return lambda inputs: infer(inputs, share_inputs=True)[0]


RUNTIMES: dict[str, Callable[[Path, Inputs, int], Predictor]] = {
    "tensorlet": open_tensorlet,
    "tensorflow": open_tensorflow,
    "xla": partial(open_tensorflow, xla=True),
    "onnxruntime": open_onnxruntime,
    "litert": open_litert,
    "openvino": open_openvino,
}
