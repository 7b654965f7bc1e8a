"""Runs a Python function on placeholders, and makes a concrete function of what it does."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any

import numpy as np

from tensorlet.core import nest
from tensorlet.core.collector import collector_paused
from tensorlet.core.composites import Composite, from_components
from tensorlet.core.specs import TensorSpec, TraceType, TypeSpec, VariableSpec
from tensorlet.functions import user_code
from tensorlet.functions.attempt import Attempt, Lessons, Restart
from tensorlet.functions.concrete import ConcreteFunction, TraceFacts, keywords_for
from tensorlet.functions.drawing import FrozenDraws
from tensorlet.functions.effects import EffectfulTrace, Effects, HeldInput, Rebinding
from tensorlet.functions.graph import Graph
from tensorlet.functions.guards import NEVER_CURRENT, Route, make_watch, substitution_lock
from tensorlet.functions.held import HeldState, is_live
from tensorlet.functions.layout import Layout
from tensorlet.functions.numpy import aliasing
from tensorlet.functions.numpy.lowering import as_tensor
from tensorlet.functions.parameters import Arguments, Parameters
from tensorlet.functions.rewriting import rewritten
from tensorlet.functions.surroundings import Snapshot
from tensorlet.functions.tensor import Number, Scalar, Tensor, is_mutable_scalar
from tensorlet.functions.variable import Variable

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
    user_code.adopt(body)
    strong_roots, weak_roots = _roots(body, signature, arguments)
    lessons, created_variables = Lessons(), False
    while True:
        graph = Graph(f"__inference_{name.strip('<>')}_{next(_serial_numbers)}")
        with _surroundings([*strong_roots, *weak_roots], lessons) as surroundings:
            attempt = graph.attempt = Attempt(graph, surroundings, lessons)
            run = _Run(attempt, name, parameters, set(map(id, weak_roots)))
            try:
                concrete = run.record(body, signature, arguments)
                return concrete, created_variables or graph.created_variables > 0
            except Restart:
                surroundings.restore()
            except Exception:
                if lessons.is_literal or not attempt.took_liberties:
                    run.held.drop_tensors()
                    raise
                surroundings.restore()
                lessons = Lessons(is_literal=True)
            finally:
                surroundings.withdraw_substitutes()
                graph.abandon()
        created_variables |= graph.created_variables > 0


def snapshot_around(
    body: Callable[..., Any], signature: Arguments, arguments: Arguments
) -> Snapshot:
    user_code.adopt(body)
    return Snapshot(itertools.chain(*_roots(body, signature, arguments)))


def has_live_arrays(surroundings: Snapshot, lessons: Lessons) -> bool:
    """Whether there are tensors, or arrays that a trace would read on each call."""
    places = surroundings.places
    return any(isinstance(place.value, Tensor) or is_live(place, lessons) for place in places)


def as_argument(operand: Any, is_converted: bool) -> Any:
    """What a body that runs in line receives for a spec of its input signature."""
    is_callers = not is_converted and not isinstance(operand, Number)
    return operand if is_callers else aliasing.copy_in_order(as_tensor(operand), operand, "K")


def _roots(body: Any, signature: Arguments, arguments: Arguments) -> tuple[list[Any], list[Any]]:
    """What the body starts from: functions and classes, and the objects that belong to a call."""
    containers = [type(container) for _, container in _containers(arguments, ())]
    pairs = zip(nest.flatten(signature), nest.flatten(arguments), strict=True)
    given = [value for leaf, value in pairs if hasattr(leaf, "referents") and value is not leaf]
    objects = [each for each in given if callable(each) or not hasattr(each, "__tf_tracing_type__")]
    strong: list[Any] = list(set(containers) - {tuple, list, dict})
    weak = []
    for each in (body, *objects):
        if isinstance(each, MethodType):
            strong.append(each.__func__)
            weak.append(each.__self__)
        elif hasattr(each, "python_function"):
            weak += _roots(each.python_function, ((), {}), ((), {}))[1]
            strong.append(each.__wrapped__)
        else:
            (strong if each is body else weak).append(each)
    return strong, weak


@contextlib.contextmanager
def _surroundings(roots: list[Any], lessons: Lessons) -> Iterator[Snapshot]:
    surroundings = Snapshot(roots)
    if not has_live_arrays(surroundings, lessons):
        yield surroundings
        return
    with substitution_lock:
        yield Snapshot(roots)


class _Run:
    """Runs the body once, and makes a concrete function of it."""

    def __init__(
        self, attempt: Attempt, name: str, parameters: Parameters, weak_roots: set[int]
    ) -> None:
        self.held = HeldState(attempt)
        self._attempt, self._graph = attempt, attempt.graph
        self._name, self._parameters, self._weak_roots = name, parameters, weak_roots

    def record(
        self, body: Callable[..., Any], signature: Arguments, arguments: Arguments
    ) -> ConcreteFunction:
        attempt, graph, parameters = self._attempt, self._graph, self._parameters
        keywords = keywords_for(signature, parameters)
        placeholders = _Placeholders(graph, keywords)
        frozen_draws = FrozenDraws(attempt.surroundings)
        with graph.as_default():
            args, kwargs = nest.map_structure(placeholders, signature, arguments)
            inputs = [*placeholders.tensors, *self.held.substitute()]
            for number, tensor in enumerate(inputs):
                tensor.layout = Layout(number, is_part=True)
            originals = [tensor.value for tensor in inputs]
            before = _contents(parameters.label((args, kwargs)))
            try:
                returned = rewritten(body)(*args, **kwargs)
            except NameError as error:
                attempt.explain(error)
            if not graph.created_variables and not attempt.lessons.draws_for_real:
                frozen_draws.check(attempt)
                attempt.refuse_advanced_iterator()
            outputs = nest.map_structure(lambda leaf: _as_result(graph, self._name, leaf), returned)
            written = [at for at, x in enumerate(inputs) if x.source is not originals[at]]
            assigned: list[tuple[Any, Any]] = [
                *_assigned_items(self._name, before),
                *((Route(place, self._weak_roots), new) for place, new in self.held.settle()),
            ]
            assigned = [(at, nest.map_structure(_as_stored, new)) for at, new in assigned]
            rebindings = [_rebinding(*each) for each in assigned]
            stored = [x for _, new in assigned for x in nest.flatten(new) if isinstance(x, Tensor)]
            flat_outputs = nest.flatten(outputs, expand_composites=True)
            results = [leaf for leaf in flat_outputs if leaf is not None]
            function, captures = graph.finish([*results, *(inputs[at] for at in written), *stored])

        checked = self.held.checked()
        self.held.avoid_dear_comparisons(checked, function)
        output_specs = nest.map_structure(_spec_of_result, outputs)
        description = function, _with_names(signature, parameters), output_specs, captures
        held = [HeldInput(Route(at, self._weak_roots), at.value) for at in self.held.inputs]
        names = [value.node.name for value in function.graph().arguments]
        layouts = {each: names[each.source or 0] for each in attempt.assumed_layouts}
        effects = Effects(held, attempt.draws, written, rebindings, layouts)
        if any(effects):
            concrete: ConcreteFunction = EffectfulTrace(effects, *description, parameters, keywords)
        else:
            concrete = ConcreteFunction(*description, parameters, keywords)
        watch = make_watch(checked, self.held.inputs, self._weak_roots, graph.frozen)
        concrete.facts = TraceFacts(
            NEVER_CURRENT if self.held.is_spent else watch,
            placeholders.updated_scalars(),
            _shares_memory(returned, inputs),
        )
        return concrete


class _Placeholders:
    """Makes what the body receives for each leaf of a signature, taken in flattening order."""

    def __init__(self, graph: Graph, names: list[str]) -> None:
        self._graph = graph
        self._names = iter(names)
        self._variables: dict[int, Any] = {}
        self._made: list[TensorSpec] = []
        self._leaves: list[Any] = []
        self.tensors: list[Tensor] = []

    def __call__(self, leaf: Any, argument: Any) -> Any:
        self._leaves.append(self._make(leaf, argument))
        return self._leaves[-1]

    def updated_scalars(self) -> dict[int, bool]:
        scalars = ((at, leaf) for at, leaf in enumerate(self._leaves) if isinstance(leaf, Scalar))
        return {at: scalar.is_array for at, scalar in scalars if scalar.was_updated}

    def _make(self, leaf: Any, argument: Any) -> Any:
        if isinstance(leaf, TensorSpec) and leaf.shape == ():
            scalar = Scalar(self.placeholder(leaf), is_mutable_scalar(argument))
            self.tensors[-1] = scalar
            return self.tensors[-1]
        if isinstance(leaf, VariableSpec):
            variable = Variable.from_placeholder(self.placeholder(*leaf.component_specs), leaf)
            if leaf.alias_id is None:
                return variable
            return self._variables.setdefault(leaf.alias_id, variable)
        if isinstance(leaf, TypeSpec):
            return from_components(leaf, list(map(self.placeholder, leaf.component_specs)))
        return self._custom(leaf, argument) if isinstance(leaf, TraceType) else argument

    def placeholder(self, spec: TensorSpec) -> Tensor:
        self._made.append(spec)
        self.tensors.append(
            self._graph.placeholder(spec.dtype, spec.shape, next(self._names, None))
        )
        return self.tensors[-1]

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


def _containers(structure: Any, path: nest.Path) -> Iterator[tuple[nest.Path, Any]]:
    """Each after those within it."""
    if (items := nest.children(structure)) is not None:
        for key, item in items.items():
            yield from _containers(item, (*path, key))
        yield path, structure


def _contents(arguments: dict[str, Any]) -> list[tuple[nest.Path, Any, Any]]:
    return [(path, each, nest.children(each)) for path, each in _containers(arguments, ())]


def _assigned_items(
    function_name: str, before: list[tuple[nest.Path, Any, Any]]
) -> Iterator[tuple[nest.Path, Any]]:
    """The items of the containers among the arguments that the body has set."""
    for path, container, items in before:
        after = nest.children(container) or {}
        is_list = isinstance(container, list)
        if not items.keys() <= after.keys() or (is_list and len(after) != len(items)):
            raise ValueError(
                f"{function_name}() may assign to the items of its arguments, but not change the "
                f"length of a list or delete a key. Modify a copy. It modified: {path[0]}"
            )
        for key, item in after.items():
            if key not in items or item is not items[key]:
                yield (*path, key), item


def _as_stored(leaf: Any) -> Any:
    """Each call must store an array of its own."""
    return as_tensor(leaf) if type(leaf) is np.ndarray else leaf


def _rebinding(target: Route | nest.Path, value: Any) -> Rebinding:
    leaves = nest.flatten(value)
    specs = [_spec_of_result(leaf) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
    numbers = [isinstance(leaf, Number) for leaf in leaves]
    return Rebinding(target, nest.pack_sequence_as(value, specs), numbers)


def _shares_memory(returned: Any, inputs: list[Tensor]) -> bool:
    """Whether a result may be part of an argument or of another result."""
    taken = set(map(id, inputs))
    for leaf in nest.flatten(returned):
        if isinstance(leaf, Tensor) and leaf.shape != ():
            related = aliasing.relatives(leaf)
            if not taken.isdisjoint(map(id, related)):
                return True
            taken.add(id(related[0]))
    return False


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
