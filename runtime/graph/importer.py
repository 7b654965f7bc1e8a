"""What importing a FunctionDef and importing a GraphDef have in common."""

from collections.abc import Iterable, Sequence
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, OpError
from tensorlet.graph.decoder import Decoded, Decoder, UnknownOp
from tensorlet.graph.form import Graph, Node, Value
from tensorlet.ops.registry import Effect
from tensorlet.protos import NodeDef

UNKNOWN_DTYPE: Any = None


def wanted_for_effects(nodes: list[Node]) -> list[Node]:
    """A control edge is the only sign that an op which we do not know does more than compute."""
    for node in nodes:
        if isinstance(node.op, UnknownOp):
            node.op.effect = Effect.WRITES
    return nodes


class Importer:
    def __init__(self, decoder: Decoder) -> None:
        self.decoder = decoder
        self.graph = Graph()
        self.decoded: dict[str, Decoded] = {}

    def add(self, proto: NodeDef) -> None:
        references = proto.input[:]
        try:
            data = [name for name in references if not name.startswith("^")]
            control_inputs = []
            if len(data) < len(references):
                control_inputs = self.nodes_among(x[1:] for x in references if x.startswith("^"))
            inputs = self.inputs(proto, data, control_inputs)
            decoded = self.decoder.node(proto, inputs)
        except OpError as error:
            where = f"node {proto.name!r} ({proto.op}) of function {self.decoder.origin.function!r}"
            raise type(error)(f"{where}: {error}") from None
        node = decoded[0]
        node.control_inputs = wanted_for_effects(control_inputs) or ()
        self.decoded[node.name] = decoded
        self.graph.nodes.append(node)

    def nodes_among(self, names: Iterable[str]) -> list[Node]:
        return [self.decoded[name][0] for name in names if name in self.decoded]

    def inputs(self, proto: NodeDef, references: list[str], controls: list[Node]) -> list[Value]:
        raise NotImplementedError

    def output(self, name: str, port: int) -> Value:
        node, signature, _ = self.decoded[name]
        if signature is None:
            node.dtypes = [UNKNOWN_DTYPE]
            return Value(node)
        if not 0 <= port < len(node.dtypes):
            raise InvalidArgumentError(f"node {name!r} has no output {port}")
        return Value(node, port)


def output_index(text: str) -> int:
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
