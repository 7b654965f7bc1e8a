"""Records ops into a graph."""

import contextlib
import functools
import os
import traceback
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from tensorlet import protos
from tensorlet._ext import dispatch
from tensorlet._ext.cell import Cell
from tensorlet._ext.recording import Recorder, set_current_graph
from tensorlet._ext.recording import current_graph as current_graph
from tensorlet._ext.watch import same_contents
from tensorlet.core import dtypes
from tensorlet.core.conversion import to_array
from tensorlet.core.dtypes import Array, DType, Shape
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.specs import TensorSpec
from tensorlet.engine.execution import compile_function
from tensorlet.functions.added import AddedFunctions
from tensorlet.functions.layout import CONTIGUOUS, Layout, layout_of
from tensorlet.functions.tensor import Operation, Tensor
from tensorlet.graph import form
from tensorlet.graph.effects import ProgramOrder, callees, effect_of
from tensorlet.graph.form import Node, Origin, Value
from tensorlet.graph.function import Callee, Function
from tensorlet.ops import registry
from tensorlet.ops.arguments import read_shape
from tensorlet.ops.registry import Effect, Op, Static
from tensorlet.ops.signature import Attrs

if TYPE_CHECKING:
    from tensorlet.functions.attempt import Attempt

_LOCATION_MARK = "\n  while tracing "


class _Capture(NamedTuple):
    source: Any
    argument: Value


class Contents(NamedTuple):
    """What a tensor holds at some point of the program."""

    tensor: Tensor
    graph: "Graph"
    value: Value | None

    def restore(self) -> None:
        self.tensor.graph, self.tensor.value = self.graph, self.value


class Graph(Recorder):
    """Nodes in program order. Inside `as_default()`, ops are recorded here and not run."""

    overwritten: dict[int, Contents] | None = None
    """In a branch or a loop's body: what each outer tensor that it writes held before, by id."""

    def __init__(self, name: str = "graph") -> None:
        super().__init__(Node, Value, registry.get("Const"), Origin(name))
        self.name = name
        self.created_variables = 0
        self.outer = current_graph()
        self.depth: int = 0 if self.outer is None else self.outer.depth + 1
        self.attempt: Attempt | None = None if self.outer is None else self.outer.attempt
        self._arguments: list[Value] = []
        self._captures: dict[Hashable, _Capture] = {}
        self._constants: dict[Hashable, Value] = {}
        self._effects: dict[form.Graph, Effect] = {}
        self._order = ProgramOrder()
        self._added: AddedFunctions | None = None

    def __repr__(self) -> str:
        return f"<tl.Graph {self.name!r} of {len(self._shapes)} operations>"

    @property
    def is_open(self) -> bool:
        return not self._finished

    @property
    def is_tracing_function(self) -> bool:
        """Whether this thread is running the body of a `tl.function` that this graph is part of."""
        return self.attempt is not None and not self._finished and current_graph() is not None

    @property
    def node_count(self) -> int:
        return len(self._shapes)

    @contextlib.contextmanager
    def as_default(self) -> Iterator["Graph"]:
        previous = current_graph()
        set_current_graph(self)
        variables_before = self.created_variables
        dispatch.tracing_started()
        try:
            yield self
        except Exception as error:
            _point_at_user_line(error)
            raise
        finally:
            dispatch.tracing_finished()
            set_current_graph(previous)
            if previous is not None and previous is not self:
                previous.created_variables += self.created_variables - variables_before

    def placeholder(self, dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
        """The graph's next argument."""
        dtype, shape = dtypes.as_dtype(dtype), read_shape(shape)
        self._arguments.append(self._argument(name or "Placeholder", dtype, shape))
        return self.tensor(self._arguments[-1], CONTIGUOUS)

    def operand(self, source: Any) -> Tensor:
        """A tensor of this graph: arrays become constants, and what lives outside is captured."""
        if isinstance(source, Tensor):
            return source if source.graph is self else self._capture_tensor(source, source)
        if isinstance(source, Cell) or hasattr(source, "handle"):
            return self.resource(source)
        if hasattr(source, "asset_path"):
            return self._capture(id(source), source, dtypes.STRING, ())
        array = to_array(source)
        value = self._snapshot(array) if array is source else self.constant(array.copy())
        return self.tensor(value, layout_of(array))

    def resource(self, source: Any) -> Tensor:
        """The handle of a variable or table, given as itself or as the object that owns it."""
        handle = getattr(source, "handle", source)
        if not isinstance(handle, Tensor):
            return self._capture(id(handle), source, dtypes.RESOURCE, ())
        return handle if handle.graph is self else self._capture_tensor(handle, source)

    def capture_array(self, array: Array) -> Tensor:
        """An array as a trailing argument, so that a saved model stores it once for all users."""
        return self._capture(id(array), array, array.dtype, array.shape)

    def uses(self, value: Value) -> bool:
        return any(value in node.inputs for node in self._shapes)

    def tensor(self, value: Value, layout: Layout | None = None) -> Tensor:
        return Tensor(self, value, value.dtype, self._shapes[value.node][value.port], layout)

    def shapes_of(self, node: Node) -> Sequence[Shape]:
        return self._shapes[node]

    def frozen(self, array: Array) -> Array:
        """A copy that nothing may write: the graph's own, if it has the array as a constant."""
        value = self._constants.get(id(array))
        if value is None or not array.flags.c_contiguous:
            return array.copy("K")
        kept: Array = value.node.attrs["value"]
        return kept if same_contents(array, kept) else array.copy()

    def record(
        self,
        op: Op,
        inputs: Sequence[Tensor],
        attrs: Attrs,
        name: str | None = None,
        shapes: Sequence[Shape] | None = None,
        effect: Effect | None = None,
    ) -> list[Tensor]:
        """Appends an op with complete attributes. Shapes and effect default to the op's own."""
        op.check_types(attrs)
        if op.kernel is None and effect is None and (linked := self._linked(op, attrs)):
            attrs = attrs | linked
            effect = self._effect_of_calls(attrs)
        if shapes is None:
            shapes = infer_shapes(op, inputs, attrs)
        values = [tensor.source for tensor in inputs]
        output_dtypes = op.signature.output_dtypes(attrs)
        node = self.add_node(op, values, attrs, output_dtypes, shapes, name or op.name).node
        self._order.append(node, effect or op.effect)
        return [self.tensor(value, CONTIGUOUS) for value in node.outputs]

    def record_call(
        self,
        op_names: tuple[str, str],
        inputs: Sequence[Tensor],
        attrs: Attrs,
        shapes: Sequence[Shape],
    ) -> list[Tensor]:
        """Appends an op that calls functions: the first named if they are pure, else the second."""
        stateless, stateful = op_names
        effect = self._effect_of_calls(attrs)
        op = registry.get(stateless if effect is Effect.PURE else stateful)
        attrs = op.signature.complete(attrs, [tensor.dtype for tensor in inputs])
        return self.record(op, inputs, attrs, shapes=shapes, effect=effect)

    def call(
        self, function: Function, operands: Sequence[Any], result_specs: Sequence[Any]
    ) -> list[Tensor]:
        """Records a call. Each result spec has a `dtype` and a `shape`."""
        inputs = [self.operand(operand) for operand in operands]
        attrs = {
            "f": Callee(function),
            "Tin": tuple(tensor.dtype for tensor in inputs),
            "Tout": tuple(spec.dtype for spec in result_specs),
        }
        shapes = [None if spec.shape is None else tuple(spec.shape) for spec in result_specs]
        op_names = ("PartitionedCall", "StatefulPartitionedCall")
        return self.record_call(op_names, inputs, attrs, shapes)

    def result(self, source: Any) -> Tensor:
        """As `operand`, but a variable stands for its value."""
        if hasattr(source, "read_value"):
            with self.as_default():
                source = source.read_value()
        return self.operand(source)

    @property
    def captured_inputs(self) -> list[Any]:
        return [capture.source for capture in self._captures.values()]

    def share_captures(self, other: "Graph") -> None:
        """Makes two graphs take the same trailing arguments, as the bodies of one op must."""
        for graph, donor in ((self, other), (other, self)):
            for key, (source, argument) in donor._captures.items():
                graph._capture(key, source, argument.dtype, argument.node.attrs["shape"])
        other._captures = {key: other._captures[key] for key in self._captures}

    def finish(self, results: Sequence[Any]) -> tuple[Function, list[Any]]:
        """Ends the recording. Returns the function, and what its trailing arguments stand for."""
        values = [self.result(result).source for result in results]
        arguments = self._arguments + [capture.argument for capture in self._captures.values()]
        argument_nodes = {argument.node for argument in arguments}
        nodes = [node for node in self._shapes if node not in argument_nodes]
        body = form.Graph(arguments, nodes, values, self._order.frontier)
        self.abandon()
        return Function.from_graph(self.name, body), self.captured_inputs

    def abandon(self) -> None:
        """Ends the recording, after which its tensors are out of scope."""
        self._finished, self.outer, self.attempt = True, None, None

    def evaluate(self, tensor: Tensor) -> Array | None:
        """A tensor's value, computed now, unless it depends on arguments or earlier effects."""
        if tensor.known_value is not None:
            return tensor.known_value
        needed = {tensor.source.node}
        for node in reversed(self._shapes):
            if node in needed:
                needed.update(value.node for value in node.inputs)
        if any(node.op.name == "Placeholder" or node.control_inputs for node in needed):
            return None
        body = form.Graph([], [node for node in self._shapes if node in needed], [tensor.source])
        value: Array = compile_function(Function.from_graph(self.name, body))()[0]
        return value

    def get_operations(self) -> list[Operation]:
        return [Operation(self, node) for node in self._shapes]

    def get_operation_by_name(self, name: str) -> Operation:
        for node in self._shapes:
            if node.name == name:
                return Operation(self, node)
        raise KeyError(f"{self!r} has no operation named {name!r}")

    def get_tensor_by_name(self, name: str) -> Tensor:
        for tensor in self.get_operation_by_name(name.partition(":")[0]).outputs:
            if tensor.name == name:
                return tensor
        raise KeyError(f"{self!r} has no tensor named {name!r}; the form is 'operation:index'")

    def add_function(
        self, fdef: Any, gradient: Any = None, attrs: Mapping[str, Any] | None = None
    ) -> Callable[..., Any]:
        """Adds a FunctionDef (ours, TensorFlow's or its bytes) to the graph's library.

        Ops can then take its name, as in `PartitionedCall(f=name)`.

        Args:
            fdef: The function.
            gradient: A FunctionDef that takes the function's arguments and then the gradients of
                its results, and returns the gradients of the arguments.
            attrs: Attributes to set on it: AttrValues, or bools, numbers and strings.

        Returns:
            A callable that records a call, and returns its only result or a tuple of them.
        """
        self._added = self._added or AddedFunctions()
        return functools.partial(self._call_added, self._added.define(fdef, gradient, attrs or {}))

    def widen(self, node: Node, call: Node) -> None:
        """Turns a node into a call that has the same outputs, and then some more."""
        self._shapes[node] = [*self._shapes[node], *[None] * (len(call.dtypes) - len(node.dtypes))]
        node.op, node.inputs, node.attrs, node.dtypes = (
            call.op,
            call.inputs,
            call.attrs,
            call.dtypes,
        )

    def as_graph_def(self) -> protos.GraphDef:
        from tensorlet.graph.export import graph_def

        added = (
            [self._added.function(name) for name in self._added.definitions] if self._added else []
        )
        return graph_def(list(self._shapes), added)

    def _callee(self, function: Any) -> Callee:
        """A function attribute's value, given the name of a function added here or further out."""
        if isinstance(function, Callee):
            return function
        if not isinstance(function, str):
            raise TypeError(f"expected the name of a function, not {type(function).__name__}")
        if self._added and function in self._added:
            return Callee(self._added.function(function))
        if self.outer is None:
            raise ValueError(f"the graph has no function {function!r}: add it with add_function")
        return self.outer._callee(function)

    def _linked(self, op: Op, attrs: Attrs) -> Attrs:
        """The attributes that are functions, with their names looked up."""
        return {
            name: self._callee(attrs[name])
            if kind == "func"
            else tuple(map(self._callee, attrs[name]))
            for name, (kind, _) in op.signature.attrs.items()
            if "func" in kind
        }

    def _call_added(self, function: Function, *args: Any) -> Any:
        graph, body = current_graph() or self, function.graph()
        if len(args) != len(body.arguments):
            raise TypeError(
                f"{function.name!r} takes {len(body.arguments)} arguments, not {len(args)}"
            )
        with graph.as_default():
            operands = [
                x
                if parameter.dtype == dtypes.RESOURCE
                else graph.result(
                    x if hasattr(x, "dtype") else to_array(x, parameter.dtype)
                ).converted(parameter.dtype)
                for x, parameter in zip(args, body.arguments, strict=True)
            ]
        results = graph.call(function, operands, [TensorSpec(None, y.dtype) for y in body.results])
        return results[0] if len(results) == 1 else tuple(results)

    def _ended(self) -> TypeError:
        return _out_of_scope(f"a tensor of {self.name!r}")

    def _argument(self, name: str, dtype: DType, shape: Shape) -> Value:
        attrs = {"dtype": dtype, "shape": shape}
        return self.add_node(form.PLACEHOLDER, (), attrs, (dtype,), (shape,), name)

    def _capture(self, key: Hashable, source: Any, dtype: DType, shape: Shape) -> Tensor:
        if key not in self._captures:
            self._captures[key] = _Capture(source, self._argument("captured", dtype, shape))
        return self.tensor(self._captures[key].argument)

    def _capture_tensor(self, tensor: Tensor, source: Any) -> Tensor:
        outer = self.outer
        while outer is not None and outer is not tensor.graph:
            outer = outer.outer
        if outer is None or outer._finished:
            raise _out_of_scope(f"{tensor!r} of {tensor.graph.name!r}")
        if tensor.known_value is not None:
            if tensor.source not in self._constants:
                self._constants[tensor.source] = self.constant(tensor.known_value)
            return self.tensor(self._constants[tensor.source], tensor.layout)
        if source is tensor:
            source = tensor.with_shape(tensor.shape)  # The original may yet be changed in place.
        captured = self._capture(tensor.source, source, tensor.dtype, tensor.shape)
        captured.layout = tensor.layout
        return captured

    def _snapshot(self, array: Array) -> Value:
        """A constant with an array's present contents. Weights used again are stored once."""
        value = self._constants.get(id(array))
        if value is None or not same_contents(array, value.node.attrs["value"]):
            value = self._constants[id(array)] = self.constant(array.copy())
        return value

    def _effect_of_calls(self, attrs: Attrs) -> Effect:
        effects = set()
        for callee in callees(attrs):
            body = callee.function.graph(callee.attrs)
            if body not in self._effects:
                self._effects[body] = effect_of(body)
            effects.add(self._effects[body])
        return next((effect for effect in reversed(Effect) if effect in effects), Effect.PURE)


def infer_shapes(op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Shape]:
    try:
        known = [Static(x.static_shape, x.known_value) for x in inputs]
        return cast(Sequence[Shape], op.infer_shapes(attrs, known))  # no symbols in, so none out
    except (InvalidArgumentError, ValueError, IndexError) as error:
        shapes = ", ".join(str(tensor.shape) for tensor in inputs)
        raise ValueError(f"{op.name} cannot take inputs of shapes {shapes}: {error}") from None


def _out_of_scope(what: str) -> TypeError:
    return TypeError(
        f"{what} is out of scope: it belongs to another graph, or to a trace that has ended. "
        "Return it from the traced function or branch, or keep its value in a tl.Variable"
    )


def _point_at_user_line(error: Exception) -> None:
    """Ends the message of an error that we raised with the line of the user's that caused it."""
    message = error.args[0] if len(error.args) == 1 else None
    if not isinstance(message, str) or _LOCATION_MARK in message:
        return
    frames = list(traceback.walk_tb(error.__traceback__))
    packages = [frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in frames]
    if packages[-1] != "tensorlet":
        return
    for (frame, line), package in zip(reversed(frames), reversed(packages), strict=True):
        if package not in ("tensorlet", "numpy", "contextlib"):
            place = f"{os.path.basename(frame.f_code.co_filename)}:{line}"
            error.args = (f"{message}{_LOCATION_MARK}{frame.f_code.co_name} at {place}",)
            return
