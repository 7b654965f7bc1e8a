"""Chooses the traces of a function to save."""

import hashlib
from collections.abc import Hashable, Mapping
from typing import Any

from tensorlet.core import nest
from tensorlet.core.specs import TensorSpec, TypeSpec, VariableSpec
from tensorlet.functions.concrete import ConcreteFunction
from tensorlet.functions.polymorphic import LoadedFunction, PolymorphicFunction
from tensorlet.graph.export import Exporter
from tensorlet.graph.function import Function


def distinct_traces(function: PolymorphicFunction, path: str) -> list[ConcreteFunction]:
    """Of traces that a loader cannot tell apart, one is kept if they compute the same."""
    if isinstance(function, LoadedFunction):
        return list(function.concrete_functions)
    digests = _Digests()
    kept: dict[Hashable, ConcreteFunction] = {}
    for trace in function.concrete_functions:
        first = kept.setdefault(_as_loaded(trace.structured_input_signature), trace)
        if first is not trace and digests.computation(first) != digests.computation(trace):
            raise ValueError(
                f"cannot save function {path!r}: two of its traces compute different things, but "
                "TensorFlow's loader could not tell them apart, as it compares Python values with "
                f"== and ignores the order of dicts and the aliasing of variables:\n"
                f"  {first.summary()}\n  {trace.summary()}"
            )
    return list(kept.values())


def _as_loaded(structure: Any) -> Hashable:
    """Is equal for input signatures that accept the same calls once they are loaded."""
    items = nest.children(structure)
    if items is not None:
        kind = Mapping if isinstance(structure, Mapping) else type(structure).__name__
        return kind, tuple((key, _as_loaded(item)) for key, item in items.items())
    if isinstance(structure, TensorSpec):
        return structure.replace(name=None)
    if isinstance(structure, VariableSpec):
        return structure.replace(alias_id=None)
    is_nan = not isinstance(structure, TypeSpec) and structure != structure
    return (float, "nan") if is_nan else structure


class _Digests(Exporter):
    """Names each function after its contents, so that equal computations get equal names."""

    def __init__(self) -> None:
        super().__init__()
        self._digests: dict[Function, str] = {}

    def name_of(self, function: Function) -> str:
        if function not in self._digests:
            definition = self.define(function.graph())
            contents = definition.SerializeToString(deterministic=True)
            self._digests[function] = (
                f"{id(function.library)}/{hashlib.sha256(contents).hexdigest()}"
            )
        return self._digests[function]

    def computation(self, trace: ConcreteFunction) -> tuple[Any, ...]:
        captures = list(map(id, trace.captured_inputs))
        return self.name_of(trace.function), captures, trace.structured_outputs
