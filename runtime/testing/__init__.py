"""Helpers for tests of functions and models."""

from tensorlet.testing.assertions import assert_close, assert_graphs_equal, assert_traces
from tensorlet.testing.inputs import make_inputs
from tensorlet.testing.messages import function_from_text, make_example, make_sequence_example

__all__ = [
    "assert_close",
    "assert_graphs_equal",
    "assert_traces",
    "function_from_text",
    "make_example",
    "make_inputs",
    "make_sequence_example",
]
