"""The pytest plugin. Every pytest run imports it, so it imports nothing until it is used."""

import pytest

import tensorlet as tl


@pytest.fixture
def tensorlet_runtime() -> "tl.Runtime":
    """A new tl.Runtime, whose functions, ops and resources no other test sees."""
    return tl.Runtime()
