"""Which files a model may touch."""

import os

import pytest

from tensorlet.core import errors
from tensorlet.engine.confinement import FileAccess


@pytest.fixture
def model(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    (folder / "own").write_bytes(b"own")
    (tmp_path / "model-sibling").mkdir()
    (tmp_path / "model-sibling" / "secret").write_bytes(b"secret")
    (folder / "inward").symlink_to("own")
    (folder / "outward").symlink_to("../model-sibling/secret")
    (folder / "door").symlink_to("../model-sibling")
    (folder / "loop").symlink_to("loop")
    os.mkfifo(folder / "fifo")
    return folder


def test_own_files_are_readable_even_through_links(model, tmp_path):
    (tmp_path / "alias").symlink_to(model)
    access = FileAccess().for_model(tmp_path / "alias")
    for path in (model / "own", model / "inward", tmp_path / "alias/own", model / "../model/own"):
        assert access.read("ReadFile", os.fsencode(path)) == b"own"
    with pytest.raises(errors.NotFoundError, match=r"ReadFile.*absent"):
        access.read("ReadFile", model / "absent")


@pytest.mark.parametrize(
    "name",
    [
        "../model-sibling/secret",
        "../model-sibling/absent",
        "outward",
        "door/secret",
        "loop/../door/secret",
        "absent/../door/secret",
        "fifo",
        ".",
        "own\0",
    ],
)
def test_other_paths_are_refused(model, name):
    with pytest.raises(errors.PermissionDeniedError, match=f"ReadFile cannot read '{model}"):
        FileAccess().for_model(model).read("ReadFile", f"{model}/{name}")


def test_a_grant_opens_a_folder_for_reading_or_for_writing(model, tmp_path):
    sibling = tmp_path / "model-sibling"
    reading = FileAccess(readable=[sibling]).for_model(model)
    writing = FileAccess(writable=[sibling]).for_model(model)
    assert reading.read("ReadFile", model / "outward") == b"secret"
    writing.write("WriteFile", sibling / "new/file", b"written")
    assert (sibling / "new/file").read_bytes() == b"written"
    for access, path in ((reading, sibling / "a"), (writing, model / "own"), (writing, sibling)):
        with pytest.raises(errors.PermissionDeniedError, match="WriteFile"):
            access.write("WriteFile", path, b"")
    with pytest.raises(errors.PermissionDeniedError):
        writing.read("ReadFile", sibling / "secret")


@pytest.mark.parametrize("name", ["outward", "door/new", "../new", "fifo"])
def test_writes_stay_within_the_grant(model, tmp_path, name):
    with pytest.raises(errors.PermissionDeniedError):
        FileAccess(writable=[model]).write("WriteFile", f"{model}/{name}", b"written")
    assert [path.read_bytes() for path in (tmp_path / "model-sibling").iterdir()] == [b"secret"]


def test_a_lone_path_grants_only_itself(model):
    with pytest.raises(errors.PermissionDeniedError):
        FileAccess(readable=str(model)).read("ReadFile", model / "outward")


def test_a_hub_snapshot_reaches_only_the_blobs_that_it_links_to(tmp_path):
    snapshot = tmp_path / "models--me--mine/snapshots/abc"
    snapshot.mkdir(parents=True)
    for name in ("mine", "other"):
        blobs = tmp_path / f"models--me--{name}/blobs"
        blobs.mkdir(parents=True)
        (blobs / "hash").write_text(name)
        (snapshot / name).symlink_to(blobs / "hash")
    access = FileAccess().for_model(snapshot)
    assert access.read("ReadFile", snapshot / "mine") == b"mine"
    for path in (snapshot / "other", snapshot / "../../blobs/hash"):
        with pytest.raises(errors.PermissionDeniedError):
            access.read("ReadFile", path)


def test_a_snapshot_outlives_its_files_and_holds_nothing_forbidden(model):
    access = FileAccess().for_model(model)
    access.snapshot(str(model / name) for name in ("own", "outward", "absent"))
    (model / "own").unlink()
    assert access.read("ReadFile", os.fsencode(model / "own")) == b"own"
    assert list(access.assets) == [str(model / "own")]
