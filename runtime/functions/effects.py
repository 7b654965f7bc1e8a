"""Traces that do more than compute results from arguments.

Such a trace reads arrays that objects hold, draws random numbers, or writes back to its caller.
It runs a graph that has further inputs and results for that. A SavedModel can express none of it,
so the graph that is saved has the arrays as constants, draws by itself, and writes nothing back.
"""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorlet._ext.dispatch import Entry, Operand
from tensorlet._ext.results import make_builder
from tensorlet._ext.watch import Watch, WriteBack, layout_error
from tensorlet.core import nest
from tensorlet.core.dtypes import Array, Shape
from tensorlet.core.locks import cached_property
from tensorlet.core.specs import TensorSpec
from tensorlet.functions import drawing
from tensorlet.functions.attempt import Draw
from tensorlet.functions.concrete import ConcreteFunction, flat_specs
from tensorlet.functions.graph import Graph
from tensorlet.functions.guards import Route
from tensorlet.functions.layout import Layout, layout_of
from tensorlet.functions.numpy import aliasing
from tensorlet.functions.numpy.lowering import as_tensor, recording
from tensorlet.functions.surroundings import MISSING
from tensorlet.functions.tensor import Tensor
from tensorlet.graph.function import Function


class HeldInput(NamedTuple):
    """An array or a number around the function, which each call reads."""

    route: Route
    traced: Any

    def read(self) -> Any:
        """Its present value, or the one that was traced if its owner is gone."""
        value = self.route.read()
        if value is MISSING:
            return self.traced
        if TensorSpec.from_tensor(value) != TensorSpec.from_tensor(self.traced):
            raise ValueError(
                f"{self.route.name!r} has changed its dtype or shape since this concrete function "
                "was traced: get the concrete function again"
            )
        return value

    def read_array(self) -> Array:
        return np.asarray(self.read())


class Rebinding(NamedTuple):
    """An assignment by the body to a variable around it, or to an item of an argument."""

    target: Route | nest.Path
    structure: Any
    """With specs for what the graph computes."""
    numbers: Sequence[bool]
    """Which of its leaves are Python numbers."""


class Effects(NamedTuple):
    """The graph's inputs are the arguments, `held`, `draws` and the captures, in that order.

    Its results are the function's, the new contents of each input that is numbered in `written`,
    and the leaves of each of the `rebindings`. It is right only where the `layouts` hold, each of
    which comes with the name of its input.
    """

    held: Sequence[HeldInput]
    draws: Sequence[Draw]
    written: Sequence[int]
    rebindings: Sequence[Rebinding]
    layouts: Mapping[Layout, str]


class EffectfulTrace(ConcreteFunction):
    """Takes the graph with all its inputs and results, and shows the one that can be saved."""

    def __init__(self, effects: Effects, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._effects = effects

    @cached_property
    def function(self) -> Function:
        graph = Graph(self.name)
        graph.attempt = None
        declared = self._function.graph().arguments
        draws = range(self._input_count, self._input_count + len(self._effects.draws))
        with graph.as_default():
            inputs = [
                graph.placeholder(value.dtype, value.node.attrs["shape"], value.node.name)
                for index, value in enumerate(declared)
                if index not in draws
            ]
            results = self._call(inputs[: self._input_count], inputs[self._input_count :])
        return graph.finish(results[: self._result_count])[0]

    @property
    def captured_inputs(self) -> list[Any]:
        return [*(each.read_array() for each in self._effects.held), *self.captures]

    @property
    def _input_count(self) -> int:
        return len(self.input_specs) + len(self._effects.held)

    @property
    def _result_count(self) -> int:
        return len(flat_specs(self.structured_outputs))

    @property
    def _input_shapes(self) -> list[Shape]:
        inputs = self._function.graph().arguments[: self._input_count + len(self._effects.draws)]
        return [value.node.attrs["shape"] for value in inputs]

    def entry(self, operands: list[Operand], watch: Watch | None) -> Entry:
        effects = self._effects
        if watch is None:
            held = [Operand(value=each, prepare=HeldInput.read_array) for each in effects.held]
        else:
            held = [
                Operand(watched=at, prepare=None if type(each.traced) is np.ndarray else np.asarray)
                for at, each in enumerate(effects.held)
            ]
        draws = [Operand(value=each, prepare=Draw.sample) for each in effects.draws]
        write_back = None
        if effects.written or effects.rebindings or effects.layouts:
            arrays = zip(effects.written, itertools.count(self._result_count))
            layouts = [(*layout, name) for layout, name in effects.layouts.items()]
            write_back = WriteBack(
                arrays, layouts, self._rebinder() if effects.rebindings else None
            )
        return Entry(*self.compiled(), [*operands, *held, *draws], watch, write_back)

    def record_call(self, operands: Sequence[Any]) -> Any:
        """As the saved function, this writes nothing back."""
        return self._structured(self._record_flat(operands))

    def _record(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        operands = self._choose(args, kwargs).match.operands
        if self._effects.rebindings or any(at >= len(operands) for at in self._effects.written):
            raise TypeError(
                f"the concrete function {self.name!r} assigns to attributes or variables, which "
                "another trace cannot follow: call its tl.function instead"
            )
        for (source, is_part), name in self._effects.layouts.items():
            is_given = source is not None and source < len(operands)
            layout = layout_of(operands[source or 0]) if is_given else None
            if layout is None:
                raise layout_error(name)
            aliasing.rely_on(layout._replace(is_part=layout.is_part and is_part))
        results = self._record_flat(operands)
        for index, result in zip(self._effects.written, results[self._result_count :], strict=True):
            np.copyto(operands[index], result)
        return self._structured(results)

    def _record_flat(self, operands: Sequence[Any]) -> list[Tensor]:
        values = [each.read() for each in self._effects.held]
        capture = recording().capture_array
        held = [x if isinstance(x, Tensor) else capture(np.asarray(x)) for x in values]
        return self._call([*operands, *held], self.captures)

    def _call(self, inputs: Sequence[Any], captures: Sequence[Any]) -> list[Tensor]:
        body = self._function.graph()
        kinds = [value.dtype for value in body.arguments[self._input_count :]]
        draws = [
            as_tensor(drawing.draw(each.generator, each.name, *each.args, **each.kwargs), dtype)
            for each, dtype in zip(self._effects.draws, kinds, strict=False)
        ]
        specs = flat_specs(self.structured_outputs)
        specs += [TensorSpec(None, value.dtype) for value in body.results[len(specs) :]]
        return recording().call(self._function, [*inputs, *draws, *captures], specs)

    def _rebinder(self) -> Callable[..., None]:
        indices = itertools.count(self._result_count + len(self._effects.written))
        builders = [
            make_builder(each.structure, indices, True) for each in self._effects.rebindings
        ]
        pairs = list(zip(self._effects.rebindings, builders, strict=True))
        return functools.partial(_rebind, pairs, self._own_parameters)


def _rebind(pairs: Any, parameters: Any, args: Any, kwargs: Any, results: list[Any]) -> None:
    for (target, _, numbers), build in pairs:
        value = build(results)
        if any(numbers):
            leaves = zip(nest.flatten(value), numbers, strict=True)
            value = nest.pack_sequence_as(value, [x.item() if is_ else x for x, is_ in leaves])
        if isinstance(target, Route):
            target.write(value)
            continue
        container: Any = parameters.label(parameters.bind("the function", args, kwargs))
        for key in target[:-1]:
            container = (nest.children(container) or {})[key]
        if nest.field_names(type(container)) is None:
            container[target[-1]] = value
        else:
            setattr(container, target[-1], value)
