"""The arguments that `tf.raw_ops` names differently from the ops' definitions."""

from collections.abc import Mapping
from typing import Any

_REDUCTIONS = ("All", "Any", "EuclideanNorm", "Max", "Mean", "Min", "Prod", "Sum")
_ALIASES = {name: {"axis": "reduction_indices"} for name in _REDUCTIONS} | {
    "ExpandDims": {"axis": "dim"},
    "Select": {"x": "t", "y": "e"},
    "Split": {"axis": "split_dim"},
    "SplitV": {"axis": "split_dim"},
    "Squeeze": {"axis": "squeeze_dims"},
    "Where": {"condition": "input"},
}


def with_declared_names(op_name: str, keywords: Mapping[str, Any]) -> Mapping[str, Any]:
    if op_name not in _ALIASES:
        return keywords
    return {_ALIASES[op_name].get(name, name): value for name, value in keywords.items()}
