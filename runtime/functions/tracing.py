"""Runs a Python function on placeholders, and makes a concrete function of what it does."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core import nest
from tensorlet.core.collector import collector_paused
from tensorlet.core.composites import Composite, from_components
from tensorlet.core.specs import TensorSpec, TraceType, TypeSpec, VariableSpec
from tensorlet.functions.concrete import ConcreteFunction, keywords_for
from tensorlet.functions.graph import Graph
from tensorlet.functions.parameters import Arguments, Parameters
from tensorlet.functions.tensor import Tensor

_serial_numbers = itertools.count(1)


@collector_paused()
def trace(
    body: Callable[..., Any],
    name: str,
    parameters: Parameters,
    signature: Arguments,
    arguments: Arguments,
) -> tuple[ConcreteFunction, bool]:
    """Returns the trace, and whether the body created variables.

    `arguments` has the structure of `signature`, and supplies the leaves that are not specs.
    """
    graph = Graph(f"__inference_{name.strip('<>')}_{next(_serial_numbers)}")
    keywords = keywords_for(signature, parameters)
    with graph.as_default():
        args, kwargs = nest.map_structure(_Placeholders(graph, keywords), signature, arguments)
        inputs = parameters.label((args, kwargs))
        before = {parameter: _contents(value) for parameter, value in inputs.items()}
        returned = body(*args, **kwargs)
        outputs = nest.map_structure(lambda leaf: _as_result(graph, name, leaf), returned)
    if changed := [each for each in inputs if not _same(before[each], _contents(inputs[each]))]:
        raise ValueError(
            f"{name}() should not modify its Python input arguments, as a call of its trace would "
            f"not. Modify a copy. The parameters that were modified: {', '.join(changed)}"
        )
    flat_outputs = nest.flatten(outputs, expand_composites=True)
    function, captures = graph.finish([leaf for leaf in flat_outputs if leaf is not None])
    output_specs = nest.map_structure(_spec_of_result, outputs)
    named = _with_names(signature, parameters)
    concrete = ConcreteFunction(function, named, output_specs, captures, parameters, keywords)
    return concrete, graph.created_variables > 0


class _Placeholders:
    """Makes what the body receives for each leaf of a signature, taken in flattening order."""

    def __init__(self, graph: Graph, names: list[str]) -> None:
        self._graph = graph
        self._names = iter(names)
        self._variables: dict[int, Any] = {}
        self._made: list[TensorSpec] = []

    def __call__(self, leaf: Any, argument: Any) -> Any:
        if isinstance(leaf, VariableSpec):
            variable = self._graph.variable_placeholder(leaf, next(self._names))
            if leaf.alias_id is None:
                return variable
            return self._variables.setdefault(leaf.alias_id, variable)
        if isinstance(leaf, TypeSpec):
            return from_components(leaf, list(map(self.placeholder, leaf.component_specs)))
        return self._custom(leaf, argument) if isinstance(leaf, TraceType) else argument

    def placeholder(self, spec: TensorSpec) -> Tensor:
        self._made.append(spec)
        return self._graph.placeholder(spec.dtype, spec.shape, next(self._names, None))

    def _custom(self, trace_type: TraceType, argument: Any) -> Any:
        self._made = []
        if hasattr(trace_type, "placeholder_value"):
            argument = trace_type.placeholder_value(self)
        if self._made != trace_type.flatten():
            raise TypeError(
                f"the trace type {trace_type!r} holds the tensors {trace_type.flatten()}, but made "
                f"placeholders for {self._made}, so a call could not pass their values. Define "
                "flatten, to_tensors and placeholder_value on a TraceType, or use a dataclass"
            )
        return argument


def _contents(structure: Any) -> list[tuple[nest.Path, Any]]:
    return list(nest.flatten_with_paths(structure))


def _same(before: list[tuple[nest.Path, Any]], after: list[tuple[nest.Path, Any]]) -> bool:
    return len(before) == len(after) and all(
        old_path == path and old is leaf
        for (old_path, old), (path, leaf) in zip(before, after, strict=True)
    )


def _as_result(graph: Graph, function_name: str, leaf: Any) -> Any:
    if leaf is None:
        return None
    if isinstance(leaf, Composite):
        return from_components(leaf.spec, [graph.result(each) for each in leaf.components])
    if isinstance(leaf, str | bytes) or hasattr(leaf, "__array__"):
        return graph.result(leaf)
    if isinstance(leaf, int | float | complex):
        return graph.result(np.asarray(leaf))
    raise TypeError(
        f"{function_name}() returned a {type(leaf).__name__}, but a traced function can return "
        "only arrays, numbers, strings, None and containers of them"
    )


def _spec_of_result(leaf: Tensor | Composite | None) -> TypeSpec | None:
    if leaf is None:
        return None
    return leaf.spec if isinstance(leaf, Composite) else TensorSpec(leaf.shape, leaf.dtype)


def _with_names(signature: Arguments, parameters: Parameters) -> Arguments:
    """Names each unnamed tensor spec after the way to it, as TensorFlow does."""
    leaves = [
        leaf.replace(name="_".join(map(str, path)))
        if isinstance(leaf, TensorSpec) and leaf.name is None
        else leaf
        for parameter, structure in parameters.label(signature).items()
        for path, leaf in nest.flatten_with_paths(structure, (parameter,))
    ]
    named: Arguments = nest.pack_sequence_as(signature, leaves)
    return named
