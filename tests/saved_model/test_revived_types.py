import pytest
import tensorflow as tf

import tensorlet as tl
from tensorlet.saved_model import revived_types
from tensorlet.saved_model.revived_types import VersionedTypeRegistration


class Box:
    def __init__(self, version=None):
        self.version = version


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(revived_types, "_TYPES", dict(revived_types._TYPES))


def version(number, producer=1, consumer=1, **options):
    return VersionedTypeRegistration(lambda _: Box(number), number, producer, consumer, **options)


def register(*versions):
    tl.revived_types.register_revived_type("box", lambda obj: isinstance(obj, Box), versions)


def test_the_newest_version_saves():
    register(version(1), version(4, consumer=2, bad_consumers=[3]), version(2))
    saved = tl.revived_types.serialize(Box()).version
    assert (saved.producer, saved.min_consumer, saved.bad_consumers) == (4, 2, [3])
    assert tl.revived_types.serialize(object()) is None


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        ({"producer": 3}, 4),
        ({"producer": 2}, 2),
        ({"producer": 3, "bad_consumers": [4, 2]}, 1),
        ({"producer": 2, "min_consumer": 3}, None),
        ({"producer": 0}, None),
    ],
)
def test_the_newest_version_that_fits_loads(saved, expected):
    register(version(1), version(4, producer=3), version(2))
    found = tl.revived_types.deserialize(tl.protos.SavedUserObject(identifier="box", version=saved))
    assert (found and found[0].version) == expected


def test_invalid_registrations():
    with pytest.raises(AssertionError, match="at least one"):
        register()
    with pytest.raises(AssertionError, match="duplicate"):
        register(version(1), version(1))
    register(version(1))
    with pytest.raises(AssertionError, match="already"):
        register(version(2))


def test_a_setter_attaches_children_and_an_unknown_type_is_generic(tmp_path):
    register(version(1, setter=lambda box, name, child: setattr(box, name.upper(), child)))
    root = tl.Module()
    root.box = Box()
    root.box.weight = tl.Variable(2.0)
    tl.save(root, tmp_path)
    box = tl.load(tmp_path).box
    assert isinstance(box, Box) and box.WEIGHT.numpy() == 2
    assert tf.saved_model.load(tmp_path).box.weight.numpy() == 2
    del revived_types._TYPES["box"]
    assert tl.load(tmp_path).box.weight.numpy() == 2
