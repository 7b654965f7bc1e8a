"""A pytest plugin that skips whatever imports TensorFlow or another large test dependency."""

import sys

import pytest

PEERS = {"tensorflow", "tf_keras", "keras", "jax", "jaxlib", "distributed"}


class SkipOnImport:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name in PEERS or name.startswith("tensorflow_"):
            pytest.skip(f"it needs {name}", allow_module_level=True)


def pytest_configure():
    # No sooner: a peer may bring a plugin of its own, and a skip while that loads stops pytest.
    sys.meta_path.insert(0, SkipOnImport)
