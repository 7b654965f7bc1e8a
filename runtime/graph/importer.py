"""Builds graphs from FunctionDefs and GraphDefs, decoding only the nodes that are reached."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, NotFoundError, OpError
from tensorlet.core.tensor_proto import decode_shape
from tensorlet.graph.decoder import Decoder, UnknownOp, bind_placeholders, port_ranges, signature_of
from tensorlet.graph.form import Graph, Node, Value, argument, make_node
from tensorlet.ops import registry
from tensorlet.ops.registry import Effect
from tensorlet.ops.signature import REQUIRED, Attrs, Signature
from tensorlet.protos import FunctionDef, NodeDef

if TYPE_CHECKING:
    from tensorlet.graph.function import Library

UNKNOWN_DTYPE: Any = None
_CHECKS = ("Assert", "If")  # tf.debugging wraps its assertions in an If
_VARIABLE_WRITES = ("Assign", "ResourceScatter", "ResourceApply")


def import_function_def(
    definition: FunctionDef, library: "Library", attrs: Sequence[tuple[str, bytes]] = ()
) -> Graph:
    return _FunctionImporter(definition, library, attrs).run()


def import_graph_def(
    nodes: Callable[[str], NodeDef],
    library: "Library",
    name: str,
    feeds: Sequence[str],
    fetches: Sequence[str],
    targets: Sequence[str] = (),
    feed_dtypes: Sequence[DType] = (),
) -> Graph:
    """The part of a GraphDef that computes `fetches` and runs `targets`, given `feeds`.

    A TF1 reference is a resource, read just before each node that wants its value. The nodes are
    in topological order but for the edges from NextIteration back to Merge.
    """
    return _GraphImporter(nodes, library, name).run(feeds, fetches, targets, feed_dtypes)


def dependency_order(roots: Iterable[str], needs: Callable[[str], Iterable[str]]) -> list[str]:
    """Everything that the roots reach, each after what it needs."""
    finished: dict[str, None] = {}
    visiting: set[str] = set()
    stack: list[tuple[str, Iterator[str]]] = [("", iter(roots))]
    while stack:
        for name in stack[-1][1]:
            if name in visiting:
                raise InvalidArgumentError(f"node {name!r} is part of a cycle")
            if name not in finished:
                visiting.add(name)
                stack.append((name, iter(needs(name))))
                break
        else:
            name, _ = stack.pop()
            visiting.discard(name)
            if stack:
                finished[name] = None
    return list(finished)


def producer(reference: str) -> str:
    return reference.removeprefix("^").partition(":")[0]


def _wanted_for_effects(nodes: list[Node]) -> list[Node]:
    """A control edge is the only sign that an op which we do not know does more than compute."""
    for node in nodes:
        if isinstance(node.op, UnknownOp):
            node.op.effect = Effect.WRITES
    return nodes


class _Importer:
    def __init__(self, decoder: Decoder) -> None:
        self.decoder = decoder
        self.graph = Graph()
        self.nodes: dict[str, Node] = {}
        self.signatures: dict[str, tuple[Signature | None, Attrs]] = {}

    def add(self, proto: NodeDef) -> None:
        references = proto.input[:]
        try:
            controls = [name[1:] for name in references if name.startswith("^")]
            control_inputs = [self.nodes[name] for name in controls if name in self.nodes]
            data = [name for name in references if not name.startswith("^")]
            inputs = self.inputs(proto, data, control_inputs)
            node, signature, attrs = self.decoder.node(proto, inputs)
        except OpError as error:
            where = f"node {proto.name!r} ({proto.op}) of function {self.decoder.origin.function!r}"
            raise type(error)(f"{where}: {error}") from None
        node.control_inputs = _wanted_for_effects(control_inputs)
        self.nodes[node.name] = node
        self.signatures[node.name] = signature, attrs
        self.graph.nodes.append(node)

    def inputs(self, proto: NodeDef, references: list[str], controls: list[Node]) -> list[Value]:
        raise NotImplementedError

    def output(self, name: str, port: int) -> Value:
        node = self.nodes[name]
        if self.signatures[name][0] is None:
            node.dtypes = [UNKNOWN_DTYPE]
            return Value(node)
        if not 0 <= port < len(node.dtypes):
            raise InvalidArgumentError(f"node {name!r} has no output {port}")
        return Value(node, port)


class _FunctionImporter(_Importer):
    def __init__(
        self, definition: FunctionDef, library: "Library", attrs: Sequence[tuple[str, bytes]]
    ) -> None:
        bound = bind_placeholders(definition.signature, attrs)
        super().__init__(Decoder(library, definition.signature.name, bound))
        self.definition = definition
        self.protos = {proto.name: proto for proto in definition.node_def}
        self.arguments: dict[str, list[Value]] = {}

    def run(self) -> Graph:
        try:
            signature, attrs = self._declare_arguments()
            returned = [self._returned(output.name) for output in signature.outputs]
            effects = sorted(self.definition.control_ret.values())
            order = self._order([*returned, *(f"^{name}" for name in effects)])
        except OpError as error:
            raise type(error)(f"function {self.decoder.origin.function!r}: {error}") from None
        for name in order:
            self.add(self.protos[name])
        self.graph.results = [value for reference in returned for value in self._values(reference)]
        self.graph.control_outputs = _wanted_for_effects(
            [self.nodes[name] for name in effects if name in self.nodes]
        )
        check_dtypes(
            f"the results of function {self.decoder.origin.function!r}",
            self.graph.results,
            signature.output_dtypes(attrs),
        )
        return self.graph

    def inputs(self, proto: NodeDef, references: list[str], controls: list[Node]) -> list[Value]:
        return [value for reference in references for value in self._values(reference)]

    def _declare_arguments(self) -> tuple[Signature, Attrs]:
        signature = signature_of(self.definition.signature)
        attrs = self.decoder.attrs(signature, self.decoder.bound)
        if missing := signature.attrs.keys() - attrs.keys():
            raise InvalidArgumentError(f"attribute {min(missing)} has no value")
        for name, declared in ((declared.name, declared) for declared in signature.inputs):
            if name in self.arguments or name in self.protos:
                raise InvalidArgumentError(f"the name {name!r} is used twice")
            values = [argument(name, each, self.decoder.origin) for each in declared.dtypes(attrs)]
            self.arguments[name] = values
            self.graph.arguments += values
        return signature, attrs

    def _returned(self, output: str) -> str:
        if output not in self.definition.ret:
            raise InvalidArgumentError(f"output {output!r} is missing from ret")
        return self.definition.ret[output]

    def _order(self, roots: list[str]) -> list[str]:
        """The reached nodes, as close to the order they were written in as their inputs allow."""
        if len(self.protos) != len(self.definition.node_def):
            raise InvalidArgumentError("two nodes have the same name")
        needs: dict[str, list[str]] = {}
        pending = self._producers(roots)
        while pending:
            if (name := pending.pop()) not in needs:
                needs[name] = self._producers(self.protos[name].input[:])
                pending += needs[name]
        order = dependency_order(filter(needs.__contains__, self.protos), needs.__getitem__)
        return self._writes_before_checks(order, needs)

    def _writes_before_checks(self, order: list[str], needs: dict[str, list[str]]) -> list[str]:
        """In TensorFlow a failed assertion stops only what depends on it, so other writes land."""
        is_check = [self.protos[name].op in _CHECKS for name in order]
        if not any(is_check):
            return order
        first = is_check.index(True)
        checked: set[str] = set()
        writes = []
        for name, checks in zip(order[first:], is_check[first:], strict=True):
            if checks or not checked.isdisjoint(needs[name]):
                checked.add(name)
            elif self.protos[name].op.startswith(_VARIABLE_WRITES):
                writes.append(name)
        return dependency_order([*order[:first], *writes, *order], needs.__getitem__)

    def _producers(self, references: list[str]) -> list[str]:
        names = [name for name in map(producer, references) if name not in self.arguments]
        for name in names:
            if name not in self.protos:
                raise InvalidArgumentError(f"there is no node or argument {name!r}")
        return names

    def _values(self, reference: str) -> list[Value]:
        """Reads `argument[:index]` or `node:output[:index]`; no index means the whole list."""
        name, *path = reference.split(":")
        if name in self.arguments:
            values = self.arguments[name]
        elif name not in self.nodes or not path:
            raise InvalidArgumentError(f"{reference!r} is not of the form node:output:index")
        else:
            signature, attrs = self.signatures[name]
            if signature is None:
                return [self.output(name, 0)]
            ports = port_ranges(signature.outputs, attrs).get(path.pop(0))
            if ports is None:
                raise InvalidArgumentError(f"{reference!r} names no output of that node")
            if len(path) == 1 and _index(path[0]) < len(ports):
                return [Value(self.nodes[name], ports[int(path[0])])]
            values = [Value(self.nodes[name], port) for port in ports]
        if not path:
            return values
        if len(path) > 1 or _index(path[0]) >= len(values):
            raise InvalidArgumentError(f"{reference!r} is out of range")
        return [values[int(path[0])]]


def _index(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise InvalidArgumentError(f"{text!r} is not an output index")
    return int(text)


def check_dtypes(what: str, values: Sequence[Value], expected: Sequence[DType]) -> None:
    actual = [value.dtype for value in values]
    if len(actual) != len(expected) or any(
        given is not None and wanted is not None and given != wanted
        for given, wanted in zip(actual, expected, strict=False)
    ):
        raise InvalidArgumentError(f"{what} are {_names(actual)}, but should be {_names(expected)}")


def _names(types: Sequence[DType]) -> str:
    return f"({', '.join('?' if dtype is None else dtypes.name_of(dtype) for dtype in types)})"


def _tensor_name(reference: str) -> tuple[str, int]:
    name, _, port = reference.partition(":")
    return name, _index(port or "0")


class _GraphImporter(_Importer):
    def __init__(self, nodes: Callable[[str], NodeDef], library: "Library", name: str) -> None:
        super().__init__(Decoder(library, name, {}))
        self.decoder.origin = self.decoder.origin._replace(is_cut=True)
        self.find_proto = nodes
        self.fed: dict[tuple[str, int], Value] = {}
        self.back_edges: list[tuple[list[Value], int, str]] = []

    def run(
        self,
        feeds: Sequence[str],
        fetches: Sequence[str],
        targets: Sequence[str],
        feed_dtypes: Sequence[DType],
    ) -> Graph:
        for index, feed in enumerate(feeds):
            name, port = _tensor_name(feed)
            proto = self._proto(name)
            dtype = feed_dtypes[index] if feed_dtypes else self._fed_dtype(proto, port)
            shape = decode_shape(proto.attr["shape"].shape) if "shape" in proto.attr else None
            self.fed[name, port] = argument(feed, dtype, self.decoder.origin, shape)
            self.graph.arguments.append(self.fed[name, port])
        controls = [f"^{producer(target)}" for target in targets]
        roots = self._unfed([*fetches, *controls])

        def needs(name: str) -> list[str]:
            proto = self._proto(name)
            names = self._unfed(proto.input[:])
            if proto.op not in ("Merge", "RefMerge"):
                return names
            roots.extend(filter(self._is_back_edge, names))
            return [name for name in names if not self._is_back_edge(name)]

        for name in dependency_order(roots, needs):
            self.add(self._proto(name))
        for inputs, index, reference in self.back_edges:
            inputs[index] = self.output(*_tensor_name(reference))
        self.graph.results = [self._value(fetch, False, []) for fetch in fetches]
        self.graph.control_outputs = _wanted_for_effects(
            [self.nodes[name] for name in self._unfed(controls)]
        )
        return self.graph

    def inputs(self, proto: NodeDef, references: list[str], controls: list[Node]) -> list[Value]:
        op = self.decoder.library.op(proto.op)
        declared = op.signature.inputs if op else ()
        inputs: list[Value] = []
        for index, reference in enumerate(references):
            is_fed = _tensor_name(reference) in self.fed
            if not is_fed and producer(reference) not in self.nodes:
                self.back_edges.append((inputs, index, reference))
                inputs.append(argument(reference, UNKNOWN_DTYPE, self.decoder.origin))
                continue
            by_reference = bool(declared) and declared[min(index, len(declared) - 1)].is_reference
            inputs.append(self._value(reference, by_reference, controls))
        return inputs

    def _proto(self, name: str) -> NodeDef:
        try:
            return self.find_proto(name)
        except KeyError:
            raise NotFoundError(f"the graph has no node {name!r}") from None

    def _is_back_edge(self, name: str) -> bool:
        return self._proto(name).op in ("NextIteration", "RefNextIteration")

    def _unfed(self, references: Sequence[str]) -> list[str]:
        def is_fed(reference: str) -> bool:
            if not reference.startswith("^"):
                return _tensor_name(reference) in self.fed
            return (reference[1:], 0) in self.fed and "Placeholder" in self._proto(reference[1:]).op

        return [producer(reference) for reference in references if not is_fed(reference)]

    def _value(self, reference: str, by_reference: bool, controls: list[Node]) -> Value:
        name, port = _tensor_name(reference)
        if (name, port) in self.fed:
            return self.fed[name, port]
        value = self.output(name, port)
        signature, attrs = self.signatures[name]
        if by_reference or value.dtype is UNKNOWN_DTYPE or value.dtype != dtypes.RESOURCE:
            return value
        assert signature is not None
        stored = _declared_dtypes(signature, attrs)[port]
        if stored == dtypes.RESOURCE:
            return value
        read = registry.get("ReadVariableOp")
        node = make_node(read, [value], {"dtype": stored}, f"{name}/read", self.decoder.origin)
        node.control_inputs = controls
        self.graph.nodes.append(node)
        return Value(node)

    def _fed_dtype(self, proto: NodeDef, port: int) -> DType:
        op = self.decoder.library.op(proto.op)
        types: Sequence[DType] = ()
        if op is not None:
            defaults = {name: attr.default for name, attr in op.signature.attrs.items()}
            attrs = defaults | self.decoder.attrs(op.signature, proto.attr)
            if not any(value is REQUIRED for value in attrs.values()):
                types = _declared_dtypes(op.signature, attrs)
        else:
            types = _listed_dtypes(proto.attr)
        if port >= len(types):
            raise InvalidArgumentError(f"cannot tell the dtype of {proto.name}:{port}")
        return types[port]


def _declared_dtypes(signature: Signature, attrs: Attrs) -> list[DType]:
    """The dtypes of a node's outputs, with a reference as the type that it refers to."""
    return [dtype for output in signature.outputs for dtype in output.dtypes(attrs)]


def _listed_dtypes(attrs: Mapping[str, Any]) -> list[DType]:
    """Iterators, queues and Python functions, which models feed past, list their outputs' types."""
    name = next((name for name in ("output_types", "component_types", "Tout") if name in attrs), "")
    return [dtypes.from_number(number) for number in attrs[name].list.type] if name else []
