import collections
import shutil

import pytest
import tensorflow as tf

Pair = collections.namedtuple("Pair", ["first", "second"])


@tf.custom_gradient
def triple_gradient(x):
    return tf.identity(x), lambda upstream: 3 * upstream * x


class Everything(tf.Module):
    def __init__(self, vocabulary):
        self.weights = tf.Variable([[1.0, 2.0], [3.0, 4.0]], name="weights")
        self.calls = tf.Variable(0, trainable=False)
        self.offset = tf.constant([10.0, 20.0] * 100)
        self.parts = {"a.b/c": [None, tf.Variable(b"text")], "pair": Pair(self.weights, 1)}
        self.inner = tf.Module()
        self.inner.weights = self.weights
        self.vocabulary = tf.saved_model.Asset(vocabulary)
        lines = tf.lookup.TextFileInitializer(self.vocabulary, tf.string, -2, tf.int64, -1)
        self.words = tf.lookup.StaticHashTable(lines, -1)
        self.memory = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
        self.memory.insert(["kept"], tf.constant([7], tf.int64))

    @tf.function(input_signature=[tf.TensorSpec([None, 2])])
    def __call__(self, x):
        self.calls.assign_add(1)
        return x @ self.weights + self.offset[:2]

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def look_up(self, keys):
        return {"word": self.words.lookup(keys), "memory": self.memory.lookup(keys)}

    @tf.function(input_signature=[tf.TensorSpec([], tf.string), tf.TensorSpec([], tf.int64)])
    def remember(self, key, value):
        self.memory.insert(key, value)

    @tf.function(input_signature=[])
    def read_asset(self):
        return {"text": tf.io.read_file(self.vocabulary)}

    @tf.function(input_signature=[tf.TensorSpec([None])])
    def bent(self, x):
        return triple_gradient(x) * self.weights[0, 1]

    @tf.function
    def combine(self, pair, *, scale=2):
        return Pair(pair.second * scale, [pair.first, None])

    @tf.function(input_signature=[tf.RaggedTensorSpec([None, None], tf.int32)])
    def to_sparse(self, ragged):
        return ragged.to_sparse()


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """A model with one of everything, saved by TensorFlow."""
    folder = tmp_path_factory.mktemp("exported")
    (folder / "vocabulary.txt").write_text("zero\none\ntwo\n")
    model = Everything(str(folder / "vocabulary.txt"))
    model.combine(Pair(tf.constant(1.0), tf.constant(2)))
    model.combine(Pair(tf.constant(1.0), tf.constant(2)), scale=3)
    signatures = {"call": model.__call__, "look_up": model.look_up, "read": model.read_asset}
    tf.saved_model.save(model, folder / "model", signatures)
    return folder / "model"


@pytest.fixture
def folder(exported, tmp_path):
    """A copy of that model, for a test to damage."""
    return shutil.copytree(exported, tmp_path / "model")
