import collections
import itertools
import os
import signal
import warnings

import numpy as np
import pytest
import tensorflow as tf
from oracle import CASES, assert_same, needs_cases

import tensorlet as tl

X = np.array([[1, 2], [0, -1]], np.float32)
KEYS = np.array([b"two", b"kept"], object)
Result = collections.namedtuple("Result", ["total", "rest"])


class DenseLayer(tl.Module):
    def __init__(self):
        super().__init__()
        self.kernel = tl.Variable([[1.0, 2.0], [3.0, 4.0]], name="the kernel")
        self.state = {"steps": [tl.Variable(0, trainable=False)], "size": 2}

    @tl.function(input_signature=[tl.TensorSpec([None, 2])])
    def __call__(self, x):
        self.state["steps"][0].assign_add(1)
        return np.tanh(x @ self.kernel) + np.array([1, 2], np.float32)

    @tl.function
    def total(self, items, power=1, *, negate=False):
        total = sum(np.sum(item**power) for item in items.values())
        return Result(-total if negate else total, [items["a"], None])


def serve(path, key, **inputs):
    """Runs a signature in a Session, as TensorFlow Serving does."""
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], str(path)).signature_def[key]
        feeds = {signature.inputs[name].name: value for name, value in inputs.items()}
        return session.run({name: info.name for name, info in signature.outputs.items()}, feeds)


def check_everywhere(path, key, expected, **inputs):
    assert_same(expected, tl.load(path).signatures[key](**inputs))
    assert_same(expected, tf.saved_model.load(path).signatures[key](**inputs))
    assert_same(expected, serve(path, key, **inputs))


def test_a_module_lists_its_parts_as_tensorflow_does():
    def describe(library):
        root = library.Module()
        root.b, root.a = library.Variable(1), library.Module(name="inner")
        root.a.z = [library.Variable(2, trainable=False), root.b, root]
        root.c = {"y": library.Variable(3), "x": library.Variable(4)}
        values = [
            [int(v.numpy()) for v in each] for each in (root.variables, root.trainable_variables)
        ]
        return values, root.name, [module.name for module in root.submodules if module is not root]

    assert describe(tl) == describe(tf)
    assert DenseLayer().name == "dense_layer"


def test_a_traced_module(tmp_path):
    layer = DenseLayer()
    items = {"b": X, "a": X[0]}
    calls = [((), {}), ((2,), {}), ((), {"negate": True})]
    expected = [layer.total(items, *args, **kwargs) for args, kwargs in calls]
    tl.save(layer, tmp_path)
    check_everywhere(tmp_path, "serving_default", {"output_0": layer(X)}, x=X)
    for loaded in (tl.load(tmp_path), tf.saved_model.load(tmp_path)):
        assert_same(layer(X), loaded(X))
        assert loaded.state["steps"][0].numpy() == 1
        for (args, kwargs), wanted in zip(calls, expected, strict=True):
            result = loaded.total(items, *args, **kwargs)
            assert_same([wanted.total, wanted.rest[0]], [result.total, result.rest[0]])
            assert result.rest[1] is None


def test_signatures_take_keywords_and_return_dicts(tmp_path):
    specs = [tl.TensorSpec([], name="z/z"), tl.TensorSpec([], name="a")]
    function = tl.function(lambda x, y: (x - y, x * y), input_signature=specs)
    tl.save(tl.Module(), tmp_path, {"_both": function})
    expected = {"output_0": np.array(3, np.float32), "output_1": np.array(10, np.float32)}
    assert_same(expected, tl.load(tmp_path).signatures["_both"](**{"z/z": 5, "a": 2}))
    assert_same(expected, tf.saved_model.load(tmp_path).signatures["_both"](z_z=5.0, a=2.0))
    assert_same(expected, serve(tmp_path, "_both", **{"z/z": 5, "a": 2}))
    with pytest.raises(ValueError, match="input signature"):
        tl.save(tl.Module(), tmp_path, tl.function(np.sin))


def test_a_function_as_the_root(tmp_path):
    tl.save(tl.function(lambda x: x + 1, [tl.TensorSpec(None)]), tmp_path)
    check_everywhere(tmp_path, "serving_default", {"output_0": X + 1}, x=X)


def test_variables_that_tracing_creates_are_saved(tmp_path):
    class Lazy(tl.Module):
        @tl.function(input_signature=[tl.TensorSpec([])])
        def scale(self, x):
            if not hasattr(self, "factor"):
                self.factor = tl.Variable(4.0)
            return x * self.factor

    root = tl.Module()
    root.lazy = Lazy()
    tl.save(root, tmp_path)
    assert tl.load(tmp_path).lazy.scale(2) == 8


def test_assets_move_with_the_model(tmp_path):
    root = tl.Module()
    root.files = []
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "data.txt").write_text(name)
        root.files.append(tl.Asset(tmp_path / name / "data.txt"))
    read = tl.function(lambda: [tl.raw_ops.ReadFile(filename=f.asset_path) for f in root.files], [])
    tl.save(root, tmp_path / "model", read)
    (tmp_path / "a" / "data.txt").unlink()
    expected = {"output_0": np.array(b"a", object), "output_1": np.array(b"b", object)}
    check_everywhere(tmp_path / "model", "serving_default", expected)


def test_a_changed_model_is_saved_over_itself(folder):
    model = tl.load(folder)
    model.weights.assign(X)
    model.remember("two", 9)
    tl.save(model, folder)
    check_everywhere(folder, "call", {"output_0": model(X)}, x=X)
    check_everywhere(folder, "look_up", model.look_up(KEYS), keys=KEYS)
    check_everywhere(folder, "read", model.read_asset())


def test_two_wrapped_models_stay_apart(exported, tmp_path):
    root = tl.Module()
    root.models = [tl.load(exported), tl.load(exported)]
    root.models[1].remember("two", 9)

    def both(keys):
        return [model.look_up(keys)["memory"] for model in root.models]

    tl.save(root, tmp_path, tl.function(both, [tl.TensorSpec([None], str)]))
    expected = {"output_0": np.array([-1, 7]), "output_1": np.array([9, 7])}
    check_everywhere(tmp_path, "serving_default", expected, keys=KEYS)


def test_a_session_can_save_the_checkpoint_again(folder):
    tl.save(tl.load(folder), folder)
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        meta_graph = tf.compat.v1.saved_model.load(session, ["serve"], str(folder))
        call, saver = meta_graph.signature_def["call"], meta_graph.saver_def
        session.run(call.outputs["output_0"].name, {call.inputs["x"].name: X})
        prefix = str(folder / "variables" / "variables")
        session.run(saver.save_tensor_name, {saver.filename_tensor_name: prefix})
    model = tl.load(folder)
    assert (model.calls.numpy(), model.look_up(KEYS)["memory"][1]) == (1, 7)


def test_custom_gradients_survive_wrapping(exported, tmp_path):
    def gradient(function):
        x = tf.constant([1.0, 2.0])
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return tape.gradient(y, x).numpy().tolist()

    root = tl.Module()
    root.inner = tl.load(exported)
    root.wrapped = tl.function(lambda x: root.inner.bent(x) * 2, [tl.TensorSpec([None])])
    with warnings.catch_warnings(action="error"):
        tl.save(root, tmp_path / "once")
        tl.save(tl.load(tmp_path / "once"), tmp_path / "twice")
    loaded = tf.saved_model.load(tmp_path / "twice")
    assert gradient(loaded.inner.bent) == gradient(tf.saved_model.load(exported).bent) == [6, 12]
    assert gradient(loaded.wrapped) == [12, 24]


def test_gradients_that_were_never_saved_are_warned_of(exported, tmp_path):
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(tf.saved_model.load(exported), tmp_path / "source", options=options)
    model = tl.load(tmp_path / "source")
    with pytest.warns(UserWarning, match="custom gradients.*IdentityN"):
        tl.save(model, tmp_path / "again")


def test_an_unreachable_capture_is_named(exported, tmp_path):
    stray = tl.Variable(1.0, name="stray")
    root = tl.Module()
    root.add = tl.function(lambda x: x + stray, [tl.TensorSpec([])])
    with pytest.raises(ValueError, match=r"'add'.*stray"):
        tl.save(root, tmp_path / "model")
    root.add = tl.load(exported).look_up
    with pytest.raises(ValueError, match=r"'add'.*Table"):
        tl.save(root, tmp_path / "model")
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("body", "first", "second"),
    [
        (lambda value: tl.constant(value), 1, True),
        (lambda value: tl.constant(value), 0.0, -0.0),
        (lambda items: np.stack([*items.values()]), {"a": X, "b": X}, {"b": X, "a": X}),
    ],
)
def test_traces_that_a_loader_would_confuse(tmp_path, body, first, second):
    root = tl.Module()
    root.different, root.same = tl.function(body), tl.function(lambda _: tl.constant(1))
    for function, argument in itertools.product([root.different, root.same], [first, second]):
        function(argument)
    with pytest.raises(ValueError, match=r"'different'.*could not tell them apart"):
        tl.save(root, tmp_path)
    del root.different
    tl.save(root, tmp_path)
    assert tl.load(tmp_path).same(second) == 1


def test_what_cannot_be_recorded_is_an_error(tmp_path):
    root = tl.Module()
    root.by_number = {1: tl.Variable(1)}
    with pytest.raises(ValueError, match="by_number"):
        tl.save(root, tmp_path)
    root.by_number = tl.function(lambda option: tl.constant(1))
    root.by_number(tl.Module)
    with pytest.raises(ValueError, match="by_number"):
        tl.save(root, tmp_path)
    with pytest.raises(ValueError, match=r"expected a tl\.Module"):
        tl.save(object(), tmp_path)


def model_of(number, tmp_path):
    (tmp_path / f"{number}.txt").write_text(str(number))
    root = tl.Module()
    root.asset = tl.Asset(tmp_path / f"{number}.txt")
    variable = tl.Variable([number] * number)
    setattr(root, f"variable_{number}", variable)
    root.get = tl.function(
        lambda: (variable[0], tl.raw_ops.ReadFile(filename=root.asset.asset_path)), []
    )
    return root


def number_in(path):
    number, text = tl.load(path).get()
    assert int(text.item()) == number
    return number


def files_in(path):
    return {str(file.relative_to(path)) for file in path.rglob("*") if not file.is_dir()}


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("is_killed", [False, True])
def test_an_interrupted_save_leaves_a_whole_model(tmp_path, is_killed):
    path, strangers = tmp_path / "model", {"notes.txt", "assets/2.txt", "variables/mine"}
    old, new = model_of(1, tmp_path), model_of(2, tmp_path)
    tl.save(old, path)
    for name in strangers:
        (path / name).write_text("mine")
    expected_files = files_in(path)

    def save_until(step):
        steps, replace = itertools.count(), os.replace

        def replace_or_stop(source, target):
            if next(steps) == step:
                if is_killed:
                    os.kill(os.getpid(), signal.SIGKILL)
                raise OSError("the disk is full")
            replace(source, target)

        os.replace = replace_or_stop
        tl.save(new, path)
        return 2 if next(steps) > step else 3

    outcomes = []
    while 3 not in outcomes:
        if (child := os.fork()) == 0:
            code = 1
            try:
                code = save_until(len(outcomes))
            finally:
                os._exit(code)
        outcomes.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        assert number_in(path) in {1: [1], 2: [2], 3: [2], -signal.SIGKILL: [1, 2]}[outcomes[-1]]
        tl.save(old, path)
        assert files_in(path) == expected_files
        assert all((path / name).read_text() == "mine" for name in strangers)
    assert len(outcomes) > 5


@needs_cases
@pytest.mark.parametrize("case", ["wild/tfx-penguin-keras", "workflows/mutable_hash_tables"])
def test_recorded_models_replay_on_tensorflow(case, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(CASES.parent / "tools")
    replay = pytest.importorskip("replay")
    tl.save(tl.load(CASES / case / "model"), tmp_path)
    load, invoke = replay.tensorflow()
    replay.replay(CASES / case, lambda _, tags: load(tmp_path), invoke)
