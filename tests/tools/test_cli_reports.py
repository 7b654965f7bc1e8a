import json
import shutil
import sys
from xml.etree import ElementTree

import numpy as np
import oracle
import pytest
import tensorflow as tf

import tensorlet as tl
from tensorlet import protos
from tensorlet.cli import timing

HOSTILE = 'a"\\N&amp;\x1b[2J\n'


@pytest.fixture(autouse=True)
def brief_timing(monkeypatch):
    monkeypatch.setattr(timing, "_TIMING_SECONDS", 0)


@pytest.fixture
def altered(shop_model, tmp_path):
    """A copy of the model, with its MetaGraph changed by a function."""

    def alter(change):
        file = shutil.copytree(shop_model, tmp_path / "altered") / "saved_model.pb"
        model = protos.SavedModel.FromString(file.read_bytes())
        change(model.meta_graphs[0])
        file.write_bytes(model.SerializeToString())
        return file.parent

    return alter


@pytest.fixture(scope="module")
def tf1_model(tmp_path_factory):
    """Two MetaGraphs, with a saver, and a table that is filled from an asset."""
    v1, folder = tf.compat.v1, tmp_path_factory.mktemp("tf1")
    (folder / "words.txt").write_text("a\nb\n")
    with tf.Graph().as_default(), v1.Session() as session:
        lines = tf.lookup.TextFileInitializer(
            str(folder / "words.txt"), tf.string, -2, tf.int64, -1
        )
        words = v1.placeholder(tf.string, [None])
        rows = v1.Variable([1.0, 2.0], use_resource=False)
        scores = tf.gather(rows, v1.lookup.StaticHashTable(lines, -1).lookup(words))
        session.run(rows.initializer)
        signature = v1.saved_model.predict_signature_def({"words": words}, {"scores": scores})
        parts = {
            "signature_def_map": {"score": signature},
            "assets_collection": v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
        }
        builder = v1.saved_model.Builder(str(folder / "model"))
        builder.add_meta_graph_and_variables(session, ["serve"], **parts)
        builder.add_meta_graph(["serve", "gpu"], **parts)
        builder.save()
    return folder / "model"


def rename_op(old, new):
    def change(meta_graph):
        for function in meta_graph.graph_def.library.function:
            for node in function.node_def:
                node.op = new if node.op == old else node.op

    return change


def problems(outcome):
    return {
        (function["kind"], function["name"], finding["problem"])
        for graph in json.loads(outcome.out)["meta_graphs"]
        for function in graph["functions"]
        for finding in function["findings"]
    }


def test_show(tensorlet, shop_model):
    out = tensorlet("show", shop_model, "--all", "--list_ops").out
    for fragment in ("signature_def['basket']", "(-1, -1)", "peek(path: string[]", "words.txt"):
        assert fragment in out
    outcome = tensorlet("show", "--dir", shop_model, "--signature_def", "basket", "--json")
    (graph,) = json.loads(outcome.out)["meta_graphs"]
    ids = {"dtype": "int32", "shape": [-1, -1], "name": "basket_ids:0"}
    assert {key: each["inputs"] for key, each in graph["signatures"].items()} == {
        "basket": {"ids": ids}
    }


def test_errors_are_one_message(tensorlet, tmp_path, tf1_model):
    status, out, err = tensorlet("show", tmp_path / "absent")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "absent" in err
    assert "--tag_set one of 'serve', 'gpu,serve'" in tensorlet("run", tf1_model).err


def test_check_names_what_reaches_outside(tensorlet, shop_model):
    outcome = tensorlet("check", shop_model, "--json")
    assert outcome.status == 1
    assert problems(outcome) == {
        ("signature", "peek", "ReadFile reads files"),
        ("function", "peek", "ReadFile reads files"),
    }
    assert tensorlet("check", shop_model, "--signature_def", "parse").status == 0


@pytest.mark.parametrize(
    ("package", "extra", "op", "given"),
    [
        ("simplejpeg", "images", "DecodeJpeg", {"contents": b""}),
        ("PIL", "images", "DecodeImage", {"contents": b""}),
        ("icu", "text", "CaseFoldUTF8", {"input": b"A"}),
        ("scipy", "scipy", "MatrixSquareRoot", {"input": [[4.0]]}),
        ("scipy", "scipy", "BesselI0", {"x": np.float64(1)}),
        ("scipy", None, "BesselI0", {"x": np.float32(1)}),
    ],
)
def test_check_names_a_missing_extra(tensorlet, tmp_path, monkeypatch, package, extra, op, given):
    ((name, value),) = given.items()
    spec = tl.TensorSpec.from_tensor(tl.constant(value))
    function = tl.function(lambda x: getattr(tl.raw_ops, op)(**{name: x}), [spec])
    tl.save(tl.Module(), tmp_path, signatures=function)
    assert tensorlet("check", tmp_path).status == 0
    monkeypatch.setitem(sys.modules, package, None)
    status, out, _ = tensorlet("check", tmp_path)
    assert (status, f'pip install ".[{extra}]"' in out) == ((1, True) if extra else (0, False))


def test_check_excuses_a_tf1_saver_and_assets(tensorlet, tf1_model):
    outcome = tensorlet("check", tf1_model)
    assert outcome.status == 0
    assert outcome.out.count("3 checked, 0 failed") == 2


def test_an_asset_outside_the_folder_is_not_excused(tensorlet, altered, tmp_path):
    def change(meta_graph):
        meta_graph.asset_file_def[0].filename = "../../secret.txt"

    (tmp_path / "secret.txt").write_text("secret")
    found = problems(tensorlet("check", altered(change), "--signature_def", "parse", "--json"))
    assert found == {
        ("initializer", "words._initialize", "InitializeTableFromTextFileV2 reads files")
    }


def test_an_unsupported_initializer(tensorlet, altered):
    model = altered(rename_op("InitializeTableFromTextFileV2", "Mystery"))
    assert "signature_def['parse']" in tensorlet("show", model, "--all").out
    found = problems(tensorlet("check", model, "--signature_def", "parse", "--json"))
    assert found == {("initializer", "words._initialize", "Mystery is not supported")}


def test_check_covers_a_whole_frozen_graph(tensorlet, tmp_path):
    (tmp_path / "graph.pbtxt").write_text("""
        node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
        node { name: "y" op: "Mystery" input: "x" }
    """)
    found = problems(tensorlet("check", tmp_path / "graph.pbtxt", "--json"))
    assert found == {
        ("function", "graph", "Mystery is not supported"),
        ("signature", "serving_default", "Mystery is not supported"),
    }


def test_names_are_inert(tensorlet, altered):
    def change(meta_graph):
        rename_op("ResourceGather", HOSTILE)(meta_graph)
        meta_graph.meta_info_def.tags[0] = HOSTILE
        meta_graph.signature_def[HOSTILE].inputs[HOSTILE].name = HOSTILE

    model = altered(change)
    for command, *flags in (["show", "--list_ops"], ["check"], ["graph"], ["profile"]):
        _, out, err = tensorlet(command, model, *flags)
        assert "\x1b" not in out + err
        assert "x1b[2J" in out + err


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is absent")
def test_graphviz_shows_names_as_they_are(tensorlet, altered, tmp_path):
    model = altered(rename_op("DecodeJpeg", HOSTILE))
    assert (
        tensorlet("graph", model, "--signature_def", "look", "-o", tmp_path / "a.svg").status == 0
    )
    texts = [each.text for each in ElementTree.parse(tmp_path / "a.svg").iterfind(".//{*}text")]
    assert r'a"\N&amp;\x1b[2J\n' in texts
    assert "body of map/while" in texts


def test_profile(tensorlet, shop_model, tmp_path):
    flags = "--signature_def", "look", "--batch_size", 3, "--trace", tmp_path / "trace.json"
    report = json.loads(tensorlet("profile", shop_model, "--json", *flags).out)
    decoding = next(each for each in report["by_op"] if each["op"] == "DecodeJpeg")
    assert (decoding["runs"], decoding["on_numpy"]) == (3, True)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events].count("DecodeJpeg") == 3


@pytest.mark.parametrize("key", ["serving_default", "basket", "parse", "look"])
def test_compare_on_made_up_inputs(tensorlet, shop_model, key):
    outcome = tensorlet("compare", shop_model, "--signature_def", key, "--json")
    report = json.loads(outcome.out)
    assert (outcome.status, report["match"], report["largest_difference"]) == (0, True, 0)
    assert min(report["tensorlet_seconds"], report["tensorflow_seconds"]) > 0


def test_compare_a_tf1_model_on_given_inputs(tensorlet, tf1_model):
    flags = "--tag_set", "gpu,serve", "--input_exprs", "words=['b']"
    assert "The outputs match" in tensorlet("compare", tf1_model, *flags).out


def test_compare_reports_a_mismatch(tensorlet, shop_model):
    outcome = tensorlet("compare", shop_model, "--signature_def", "noise")
    assert outcome.status == 1
    assert "values differ" in outcome.out


def test_compare_keeps_an_unsafe_model_from_tensorflow(tensorlet, altered):
    model = altered(rename_op("ReadFile", "PyFunc"))
    flags = "--signature_def", "peek", "--input_exprs", "wanted=False"
    assert "not safe" in tensorlet("compare", model, *flags).err


def test_compare_without_tensorflow(tensorlet, shop_model, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    assert "pip install tensorflow" in tensorlet("compare", shop_model).err


@oracle.needs_cases
@pytest.mark.parametrize("command", ["show", "check", "compare", "profile", "graph"])
@pytest.mark.parametrize(
    "case",
    ["mly-string-lookups", "serving-half-plus-three", "sts-estimator", "tfnet-lstm", "vespa-fm"],
)
def test_public_models(tensorlet, command, case):
    outcome = tensorlet(command, oracle.CASES / "wild" / case / "model")
    assert (outcome.status, outcome.err) == (0, "")
    assert "serving_default" in outcome.out


def test_progress_shows_on_a_terminal_and_is_erased(tensorlet, shop_model, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    err = tensorlet("check", shop_model).err
    assert "checking function 1 of" in err
    assert err.endswith("\r\x1b[K")
