"""The models that the file fuzzers start from, and the trial that loads and calls a changed one."""

import contextlib
import functools
import operator
import sys
import tempfile
import traceback
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tensorlet as tl
from fuzz import hostile

CASES = Path(__file__).resolve().parents[3] / "shared" / "cases"
LARGEST_MODEL = 400_000  # bytes
CALLS_A_TRIAL = 12
# A changed signature no longer fits the arguments, and these modules say so as Python would.
_MATCHING = {"matching", "parameters", "models", "polymorphic", "variable"}


class Call(NamedTuple):
    path: list
    """From the root: a string is an attribute, and a list holds a key."""
    args: tuple
    kwargs: dict


class Model(NamedTuple):
    files: dict
    tags: list | None
    calls: list

    def trial(self, rng, changed_files):
        calls = rng.sample(self.calls, min(len(self.calls), CALLS_A_TRIAL))
        return functools.partial(run, Model(self.files | changed_files, self.tags, calls))


class Network(tl.Module):
    """Has the patterns that the compiler fuses, loops, a branch, strings and an asset."""

    def __init__(self, asset):
        rng = np.random.default_rng(0)
        shapes = {"kernel": (3, 3, 2, 5), "depthwise": (3, 3, 5, 1), "dense": (5, 5), "bias": (5,)}
        self.weights = {k: tl.Variable(rng.random(v, np.float32)) for k, v in shapes.items()}
        self.others = [tl.Variable([b"some", b"words"]), tl.Variable(0)]
        self.asset = tl.Asset(asset)

    @tl.function(input_signature=[tl.TensorSpec([None, 6, 6, 2])])
    def see(self, images):
        x = tl.nn.relu(tl.nn.conv2d(images, self.weights["kernel"], 1, "SAME"))
        x = tl.nn.depthwise_conv2d(x, self.weights["depthwise"], [1, 1, 1, 1], "SAME") + x
        x = x.reshape(-1, 36, 5) @ self.weights["dense"] + self.weights["bias"]
        mean, variance = tl.nn.moments(x, [-1], keepdims=True)
        x = tl.nn.batch_normalization(x, mean, variance, 1.0, self.weights["bias"], 1e-3)
        return tl.nn.softmax(x @ x.transpose(0, 2, 1)) @ x

    @tl.function(input_signature=[tl.TensorSpec([None, 5]), tl.TensorSpec([], np.int32)])
    def repeat(self, x, count):
        def step(index, x):
            x = tl.cond(index > 1, lambda: np.tanh(x @ self.weights["dense"]), lambda: x[::-1])
            return index + 1, x

        self.others[1].assign_add(count)
        return tl.while_loop(lambda index, _: index < count, step, (np.int32(0), x))[1]

    @tl.function(input_signature=[tl.TensorSpec([None, None, 5])])
    def scan(self, sequence):
        ops, anything = tl.raw_ops, {"element_shape": np.int32(-1)}
        typed = {**anything, "element_dtype": np.float32}
        inputs = ops.TensorListFromTensor(tensor=sequence, **anything)

        def step(index, state, outputs):
            item = ops.TensorListGetItem(input_handle=inputs, index=index, **typed)
            gate, value = np.split(np.concatenate([state @ self.weights["dense"], item], 1), 2, 1)
            state = tl.nn.sigmoid(gate) * np.tanh(value)
            outputs = ops.TensorListSetItem(input_handle=outputs, index=index, item=state)
            return index + 1, state, outputs

        start = np.int32(0), sequence[0], ops.TensorListReserve(num_elements=6, **typed)
        outputs = tl.while_loop(lambda index, *_: index < 6, step, start)[2]
        return ops.TensorListStack(input_handle=outputs, **typed)

    @tl.function(input_signature=[tl.TensorSpec([None], str)])
    def read(self, words):
        text = tl.raw_ops.StringJoin(inputs=[words, self.others[0]], separator=" ")
        return tl.raw_ops.StringSplitV2(input=text, sep=" ")


def seeds():
    """A model made here, which has a tenth of the trials, and the small recorded cases."""
    recorded = list(_recorded())
    return [_built()] * (len(recorded) // 9 + 1) + recorded


def run(model):
    runtime = tl.Runtime(1, memory_limit=hostile.MEMORY_LIMIT, time_limit=hostile.TIME_LIMIT)
    with tempfile.TemporaryDirectory() as folder:
        for name, contents in model.files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(contents)
        root = runtime.load(folder, model.tags)
    for call in model.calls:
        if (function := _find(root, call.path)) is not None:
            with contextlib.suppress(tl.errors.OpError), _allowing_misfits():
                function(*call.args, **call.kwargs)


def _find(root, path):
    try:
        for step in path:
            root = operator.getitem(root, *step) if isinstance(step, list) else getattr(root, step)
    except (AttributeError, LookupError, TypeError):
        return None
    return root


@contextlib.contextmanager
def _allowing_misfits():
    try:
        yield
    except (TypeError, ValueError) as error:
        if Path(traceback.extract_tb(error.__traceback__)[-1].filename).stem not in _MATCHING:
            raise


def _files(folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def _built():
    images, rows = np.ones((2, 6, 6, 2), np.float32), np.ones((3, 5), np.float32)
    calls = [
        Call(["see"], (images,), {}),
        Call(["signatures", ["serving_default"]], (), {"images": images}),
        Call(["repeat"], (rows, np.int32(4)), {}),
        Call(["scan"], (np.ones((6, 2, 5), np.float32),), {}),
        Call(["read"], (np.array([b"a b", b""], object),), {}),
    ]
    with tempfile.TemporaryDirectory() as folder:
        asset, model = Path(folder, "words.txt"), Path(folder, "model")
        asset.write_text("one\ntwo\n")
        network = Network(asset)
        tl.save(network, model, network.see)
        return Model(_files(model), None, calls)


def _recorded():
    if not CASES.is_dir():
        return
    sys.path.append(str(CASES.parent / "tools"))
    import cases

    for folder in sorted(path.parent for path in CASES.rglob("case.json")):
        files = _files(folder / "model")
        if sum(map(len, files.values())) <= LARGEST_MODEL:
            case = cases.read(folder)
            yield Model(files, case.tags, [Call(c.target, c.args, c.kwargs) for c in case.calls])
