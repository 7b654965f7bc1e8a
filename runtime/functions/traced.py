"""`tl.function`: a Python function that is traced once for each type of arguments."""

import contextlib
import functools
import sys
import weakref
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, overload

from tensorlet._ext.dispatch import MethodDispatcher
from tensorlet._ext.encoder import is_variable
from tensorlet._ext.trace_type import ArgumentsType, make_function_signature
from tensorlet.core import nest
from tensorlet.core.locks import new_lock
from tensorlet.core.pickling import portable
from tensorlet.core.specs import TypeSpec, VariableSpec
from tensorlet.functions import tracing
from tensorlet.functions.array_like import require_plain_array
from tensorlet.functions.attempt import Lessons
from tensorlet.functions.calling import Choice
from tensorlet.functions.concrete import ConcreteFunction, TraceFacts
from tensorlet.functions.effects import EffectfulTrace
from tensorlet.functions.guards import NEVER_CURRENT, substitution_lock
from tensorlet.functions.matching import Conversion, Match, SpecMatch, type_of_leaf
from tensorlet.functions.overloading import PolymorphicFunction
from tensorlet.functions.parameters import Arguments, Parameters
from tensorlet.functions.rewriting import rewritten
from tensorlet.functions.tensor import Number, Tensor
from tensorlet.functions.trace_table import RetraceLog, Trace, TraceTable

DEFAULT_MAX_TRACES = 256


@portable
class TracedFunction(PolymorphicFunction, MethodDispatcher):
    """What `tl.function` returns. As a method, it has separate traces for each instance."""

    def __init__(
        self,
        python_function: Callable[..., Any],
        input_signature: Sequence[Any] | None = None,
        reduce_retracing: bool = False,
        max_traces: int = DEFAULT_MAX_TRACES,
        parameters: Parameters | None = None,
    ) -> None:
        name = getattr(python_function, "__name__", type(python_function).__name__)
        if isinstance(python_function, PolymorphicFunction):
            name, parameters = python_function.name, parameters or python_function.parameters
        parameters = parameters or Parameters.of(python_function)
        if input_signature is not None:
            _check_input_signature(input_signature, name, parameters)
        if max_traces < 1:
            raise ValueError(f"max_traces must be at least 1, not {max_traces}")
        super().__init__(name, parameters, input_signature)
        functools.update_wrapper(self, python_function, updated=())
        self._function = python_function
        self._options = (self.input_signature, reduce_retracing, max_traces)
        self._reduce_retracing = reduce_retracing
        self._table = TraceTable(max_traces, self._cache.clear)
        self._log = RetraceLog(name)
        self._lock = new_lock()
        self._changing_defaults = list(filter(_may_change, parameters.defaults.values()))
        self._ran_in_line: dict[ArgumentsType, Arguments] = {}
        self.tracing_count = 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TracedFunction) and other._cache is self._cache

    def __hash__(self) -> int:
        return hash(self._cache)

    def __reduce__(self) -> Any:
        """A copy starts with no traces. A decorated function is found again by its name."""
        if self._owner is not None:
            return getattr, (self._owner, self.name)
        name = getattr(self._function, "__qualname__", "")
        found: object = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (TracedFunction, (self._function, *self._options))

    def __tf_tracing_type__(self, context: Any) -> ArgumentsType:
        """Each access to a method makes a new object, but they all share one table."""
        return make_function_signature(self._table)

    @property
    def python_function(self) -> Callable[..., Any]:
        return self._function if self._owner is None else MethodType(self._function, self._owner)

    @property
    def concrete_functions(self) -> Sequence[ConcreteFunction]:
        """Traces that are out of date are made again, so that what is saved is what runs."""
        stale = {each.type: each.signature for each in self._table.traces if not each.is_current}
        renewed = [
            self._find(signature, arguments_type, signature)
            for arguments_type, signature in (stale | self._ran_in_line).items()
            if not any(isinstance(leaf, ArgumentsType) for leaf in nest.flatten(signature))
        ]
        self._ran_in_line.clear()
        return [each.function for each in self._table.traces if each in renewed or each.is_current]

    def experimental_get_tracing_count(self) -> int:
        return self.tracing_count

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        declared = self.input_signature or ()
        specs = dict(zip(self.parameters.positional, declared, strict=False))
        parameters = self.parameters._replace(defaults={**self.parameters.defaults, **specs})
        args, kwargs = parameters.bind(self.name, args, kwargs)
        arguments = ((*args, *declared[len(args) :]), kwargs)
        self._check_declared(arguments)
        signature = self._signature_of(arguments)
        return self._find(signature, make_function_signature(signature), arguments).function

    def _bind(self, instance: object) -> Callable[..., Any]:
        if not type(instance).__weakrefoffset__:
            return MethodType(self, instance)
        method = TracedFunction(self._function, *self._options, self.parameters.without_self())
        methods, key = self._by_instance, id(instance)
        vars(method)["_watch"] = weakref.ref(instance, lambda _: methods.pop(key, None))
        bound: TracedFunction = methods.setdefault(key, method)
        return bound

    def _record(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The body runs in line wherever a call of its trace would mean something else."""
        arguments = self.parameters.bind(self.name, args, kwargs)
        signature = self._signature_of(arguments)
        # No spec describes a symbolic Python number.
        if any(isinstance(leaf, Number) for leaf in nest.flatten(self._with_declared(arguments))):
            if self.input_signature:
                raise TypeError(
                    f"cannot call {self.name!r} with a symbolic size or counter that its "
                    "input_signature does not cover: add a spec for it"
                )
            return self._run_in_line(arguments)
        arguments_type = make_function_signature(signature)
        arguments_given, arguments = arguments, self._without_python_data(arguments)
        before = None
        if self._table.find(arguments_type, arguments) is None:
            before = tracing.snapshot_around(self.python_function, signature, arguments)
            if tracing.has_live_arrays(before, Lessons()):
                self._ran_in_line[arguments_type] = signature
                return self._run_in_line(arguments_given)
        concrete, match, *_ = self._choose(args, kwargs)
        facts = concrete.facts or TraceFacts()
        if not isinstance(concrete, EffectfulTrace) and not facts.shares_memory:
            return concrete.record_call(match.operands)
        if before is not None and facts.watch is NEVER_CURRENT:
            before.restore()  # The body is about to make its changes again.
        return self._run_in_line(arguments_given)

    def _run_in_line(self, arguments: Arguments) -> Any:
        declared, (args, kwargs) = self.input_signature or (), arguments
        given = args[: len(declared)]
        match = Match((declared, {}), (given, {}), self.parameters, Conversion.ARRAYS)
        match.raise_if_different(TypeError, self.name)
        operands = [
            tracing.as_argument(operand, is_converted=operand is not feed.value)
            for feed in match.feeds
            for operand in feed.operands
        ]
        converted = nest.pack_sequence_as(declared, operands, expand_composites=True)
        return rewritten(self.python_function)(*converted, *args[len(declared) :], **kwargs)

    def _choose(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Choice:
        arguments = self.parameters.bind(self.name, args, kwargs)
        if self.input_signature and not self.tracing_count:
            self._check_declared(arguments)
        signature = self._signature_of(arguments)
        arguments_type = make_function_signature(signature)
        trace = self._find(signature, arguments_type, arguments)
        match = Match(trace.signature, arguments, self.parameters, Conversion.ARRAYS)
        match.raise_if_different(TypeError, self.name)
        rivals = [
            Match(rival.signature, arguments, self.parameters, Conversion.ARRAYS)
            for rival in self._table.rivals(trace, arguments_type)
        ]
        values = (*arguments[0], *arguments[1].values())
        may_change = any(value is each for each in self._changing_defaults for value in values)
        rivals = [rival for rival in rivals if not rival.differs_beyond_shapes]
        return Choice(trace.function, match, rivals, not may_change, trace.facts.watch)

    def _check_declared(self, arguments: Arguments) -> None:
        """Refuses arguments that do not fit the input signature, without tracing."""
        declared = self.input_signature or ()
        given = arguments[0][: len(declared)]
        match = SpecMatch((declared, {}), (given, {}), self.parameters, Conversion.ARRAYS)
        match.raise_if_different(TypeError, self.name)

    def _with_declared(self, arguments: Arguments) -> Arguments:
        declared = self.input_signature or ()
        return (*declared, *arguments[0][len(declared) :]), arguments[1]

    def _check_usable(self, arguments: Arguments) -> None:
        """Names the argument that has no trace type, or that is more than an array."""
        given = self.parameters.label(arguments)
        for name, value in self.parameters.label(self._with_declared(arguments)).items():
            try:
                make_function_signature(value)
                if not isinstance(self._function, PolymorphicFunction):
                    for leaf in nest.flatten(given.get(name)):
                        require_plain_array(leaf)
            except (TypeError, ValueError) as error:
                kind = TypeError if isinstance(error, TypeError) else ValueError
                raise kind(f"cannot call {self.name!r}: argument {name}: {error}") from None

    def _signature_of(self, arguments: Arguments) -> Arguments:
        self._check_usable(arguments)
        arguments = self._with_declared(arguments)
        aliases: dict[int, int] = {}

        def leaf_type(leaf: Any) -> Any:
            if not is_variable(leaf):
                return type_of_leaf(leaf)
            alias = aliases.setdefault(id(leaf.handle), len(aliases))
            return type_of_leaf(leaf).replace(alias_id=alias)

        signature: Arguments = nest.map_structure(leaf_type, arguments)
        return signature

    def _find(
        self, signature: Arguments, arguments_type: ArgumentsType, arguments: Arguments
    ) -> Trace:
        """The most specific trace that accepts the arguments, made if there is none."""
        arguments = self._without_python_data(arguments)
        if trace := self._table.find(arguments_type, arguments):
            return trace
        with self._lock:
            # Another thread's trace may be why one of ours seemed out of date.
            is_watching = any(trace.facts.watch for trace in self._table.traces)
            with substitution_lock if is_watching else contextlib.nullcontext():
                trace = self._table.find(arguments_type, arguments)
            return trace or self._trace(signature, arguments)

    def _without_python_data(self, arguments: Arguments) -> Arguments:
        """Arguments in the structure of their signature: a spec stands for what is converted."""
        declared = self.input_signature or ()
        pairs = zip(declared, arguments[0], strict=False)
        leading = [
            x if isinstance(spec, TypeSpec) and hasattr(x, "dtype") else spec for spec, x in pairs
        ]
        return (*leading, *arguments[0][len(declared) :]), arguments[1]

    def _trace(self, signature: Arguments, arguments: Arguments) -> Trace:
        if self._reduce_retracing:
            signature = self._table.relax(signature)
        request = (self.name, self.parameters, signature, arguments)
        concrete, created_variables = tracing.trace(self.python_function, *request)
        if created_variables and not self.tracing_count:
            concrete, created_variables = tracing.trace(self.python_function, *request)
        if created_variables:
            raise ValueError(
                f"{self.name}() created a tl.Variable after its first trace. A traced function may "
                "create variables only once: keep them outside it, or on an object that it checks"
            )
        self.tracing_count += 1
        self._log.note(self.parameters.label(signature), self._cache.calls)
        trace = Trace(signature, concrete)
        handles = [getattr(each, "handle", each) for each in concrete.captures]
        # What captures a tensor of the enclosing trace is of no use once that has ended.
        if not any(isinstance(handle, Tensor) for handle in handles):
            self._table.add(trace)
        return trace


@overload
def function(
    fn: Callable[..., Any],
    input_signature: Sequence[Any] | None = None,
    reduce_retracing: bool = False,
    *,
    max_traces: int = DEFAULT_MAX_TRACES,
) -> TracedFunction: ...
@overload
def function(
    fn: None = None,
    input_signature: Sequence[Any] | None = None,
    reduce_retracing: bool = False,
    *,
    max_traces: int = DEFAULT_MAX_TRACES,
) -> Callable[[Callable[..., Any]], TracedFunction]: ...
def function(
    fn: Callable[..., Any] | None = None,
    input_signature: Sequence[Any] | None = None,
    reduce_retracing: bool = False,
    *,
    max_traces: int = DEFAULT_MAX_TRACES,
) -> Any:
    """Compiles a function written in NumPy. Use it as a decorator, with or without arguments.

    The body runs once for each new type of arguments (see `tl.trace_type`), on symbolic tensors;
    calls then run the recorded graph.

    Args:
        fn: The function.
        input_signature: Specs for the leading positional parameters, after any `self`. One trace
            serves all arguments that fit them or can be converted; others raise TypeError.
        reduce_retracing: When shapes differ from an earlier trace's, trace for what they share.
        max_traces: How many traces to keep. The one that has gone unused longest makes room.
    """

    def decorate(python_function: Callable[..., Any]) -> TracedFunction:
        return TracedFunction(python_function, input_signature, reduce_retracing, max_traces)

    return decorate if fn is None else decorate(fn)


def _check_input_signature(specs: Sequence[Any], name: str, parameters: Parameters) -> None:
    if not isinstance(specs, list | tuple):
        raise TypeError(f"input_signature must be a list or tuple, not {type(specs).__name__}")
    for leaf in nest.flatten(specs):
        if not isinstance(leaf, TypeSpec) or isinstance(leaf, VariableSpec):
            raise TypeError(f"input_signature can hold only the specs of tensors, not {leaf!r}")
    if len(specs) > len(parameters.positional) and not parameters.varargs:
        raise TypeError(
            f"input_signature has {len(specs)} specs, too many for {name}({parameters})"
        )


def _may_change(default: Any) -> bool:
    """Whether a default's trace type could be different in a later call."""
    if isinstance(default, tuple):
        return any(map(_may_change, default))
    is_container = isinstance(default, set) or nest.children(default) is not None
    return is_container or hasattr(default, "__tf_tracing_type__")
