"""Builds a graph from a FunctionDef, decoding only the nodes that are reached."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tensorlet.core.errors import InvalidArgumentError, OpError
from tensorlet.graph.decoder import Decoder, bind_placeholders, port_ranges, signature_of
from tensorlet.graph.form import Graph, Node, Value, argument
from tensorlet.graph.importer import Importer, check_dtypes, output_index, wanted_for_effects
from tensorlet.graph.wiring import dependency_order, producer
from tensorlet.ops.signature import Attrs, Signature
from tensorlet.protos import FunctionDef, NodeDef

if TYPE_CHECKING:
    from tensorlet.graph.function import Library

_CHECKS = ("Assert", "If")  # tf.debugging wraps its assertions in an If
_VARIABLE_WRITES = ("Assign", "ResourceScatter", "ResourceApply")


def import_function_def(
    definition: FunctionDef, library: "Library", attrs: Sequence[tuple[str, bytes]] = ()
) -> Graph:
    return _FunctionImporter(definition, library, attrs).run()


class _FunctionImporter(Importer):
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
        self.graph.control_outputs = wanted_for_effects(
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
        for declared in signature.inputs:
            name = declared.name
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
            if len(path) == 1 and output_index(path[0]) < len(ports):
                return [Value(self.nodes[name], ports[int(path[0])])]
            values = [Value(self.nodes[name], port) for port in ports]
        if not path:
            return values
        if len(path) > 1 or output_index(path[0]) >= len(values):
            raise InvalidArgumentError(f"{reference!r} is out of range")
        return [values[int(path[0])]]
