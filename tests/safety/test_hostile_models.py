"""Confinement and damage, end to end through `load`."""

import shutil

import numpy as np
import pytest
import served
from crafted import FLOAT, call, constant, frozen, function, node

import tensorlet as tl
from tensorlet.core import dtypes

Denied = tl.errors.PermissionDeniedError
FILES = ["saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"]


class Files(tl.Module):
    @tl.function(input_signature=[tl.TensorSpec([], str)])
    def read(self, path):
        return tl.raw_ops.ReadFile(filename=path)

    @tl.function(input_signature=[tl.TensorSpec([], str)])
    def write(self, path):
        tl.raw_ops.WriteFile(filename=path, contents="written")

    @tl.function(input_signature=[tl.TensorSpec([], str), tl.TensorSpec([], bool)])
    def maybe_read(self, path, reads):
        return tl.cond(reads, lambda: self.read(path), lambda: path)


@pytest.fixture
def files_folder(tmp_path):
    """Beside it lies a secret, to which a link inside it leads."""
    model, folder = Files(), tmp_path / "model"
    tl.save(model, folder, model.read)
    (tmp_path / "model-secret").write_text("secret")
    (folder / "own").write_text("own")
    (folder / "link").symlink_to(tmp_path / "model-secret")
    return folder


@pytest.mark.parametrize("path", ["{}-secret", "{}/../model-secret", "{}/link"])
def test_reading_outside_is_refused_from_every_entry(files_folder, path):
    model, path = tl.load(files_folder), path.format(files_folder)
    serve = model.signatures["serving_default"]
    for read in (model.read, serve, lambda path: model.maybe_read(path, True)):
        with pytest.raises(Denied, match="ReadFile") as refusal:
            read(path)
        assert path in str(refusal.value)
    assert model.maybe_read(path, False) == path.encode()
    assert model.read(str(files_folder / "own")) == b"own"
    assert tl.Runtime(readable=[files_folder.parent]).load(files_folder).read(path) == b"secret"


def test_writing_needs_a_grant_even_in_the_models_folder(files_folder):
    target = files_folder / "own"
    with pytest.raises(Denied, match=r"WriteFile.*own"):
        tl.load(files_folder).write(str(target))
    assert target.read_text() == "own"
    tl.Runtime(writable=[files_folder]).load(files_folder).write(str(target))
    assert target.read_text() == "written"


def test_a_model_gains_nothing_from_being_traced_into_a_function(files_folder):
    model = tl.load(files_folder)
    with pytest.raises(Denied):
        tl.function(lambda: model.read(str(files_folder / "link")))()


def test_printing_to_a_file_is_refused(tmp_path):
    printing = node("print", "PrintV2", "text", output_stream=f"file://{tmp_path}/printed")
    model = frozen(
        tmp_path, [constant("text", b""), printing, node("n", "Identity", "text", "^print")]
    )
    with pytest.raises(Denied, match="PrintV2"):
        model.prune([], "n:0")()
    assert not (tmp_path / "printed").exists()


@pytest.mark.parametrize("op", ["PyFunc", "EagerPyFunc", "Abort", "RemoteCall"])
def test_other_ways_out_are_refused_in_a_nested_function(tmp_path, op):
    inner = function("inner", [tl.protos.NodeDef(name="n", op=op, input=["x"])], "n:output:0")
    nodes = [
        node("x", "Placeholder", dtype=FLOAT),
        call("bad", "inner", "x"),
        node("y", "Neg", "x"),
    ]
    model = frozen(tmp_path, nodes, [inner])
    with pytest.raises(Denied, match=op):
        model.prune("x:0", "bad:0")(1.0)
    assert model.prune("x:0", "y:0")(1.0) == -1


def test_a_restore_graph_cannot_write(tmp_path):
    target = tmp_path / "written"
    nodes = [
        node("prefix", "Placeholder", dtype=dtypes.STRING),
        constant("target", bytes(target)),
        node("restore", "WriteFile", "target", "prefix"),
    ]
    saver = {"filename_tensor_name": "prefix:0", "restore_op_name": "restore"}
    model = tl.protos.SavedModel(meta_graphs=[{"graph_def": {"node": nodes}, "saver_def": saver}])
    (tmp_path / "saved_model.pb").write_bytes(model.SerializeToString())
    with pytest.raises(Denied, match="WriteFile"):
        tl.load(tmp_path)
    assert not target.exists()


@pytest.mark.parametrize("name", FILES)
def test_a_truncated_file_is_named(served_folder, tmp_path, name):
    folder = shutil.copytree(served_folder, tmp_path / "model")
    contents = (folder / name).read_bytes()
    for size in np.linspace(0, len(contents) - 1, 12, dtype=int):
        (folder / name).write_bytes(contents[:size])
        with pytest.raises(tl.errors.DataLossError, match=name):
            tl.load(folder)


def test_a_flipped_bit_in_the_weights_is_noticed(served_folder, tmp_path):
    folder = shutil.copytree(served_folder, tmp_path / "model")
    contents = bytearray((folder / FILES[2]).read_bytes())
    contents[len(contents) // 2] ^= 1
    (folder / FILES[2]).write_bytes(contents)
    with pytest.raises(tl.errors.DataLossError, match=f"{FILES[2]}.*checksum"):
        tl.load(folder)


def test_files_may_be_truncated_between_loading_and_the_first_call(served_folder, tmp_path):
    folder = shutil.copytree(served_folder, tmp_path / "model")
    model = tl.load(folder)
    for name in FILES:
        (folder / name).write_bytes(b"")
    assert (model(served.batch(2)) == 2).all()
