"""Reads from a function's graph what it does with its arguments."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from tensorlet.compiler import reached
from tensorlet.compiler.lowering import lower
from tensorlet.compiler.nodes import CONSTANT, known
from tensorlet.core.dtypes import Array, Shape
from tensorlet.core.errors import OpError
from tensorlet.engine.execution import settings_of
from tensorlet.functions.concrete import ConcreteFunction
from tensorlet.graph.form import Graph, Node, Value, make_node
from tensorlet.ops import registry
from tensorlet.ops.registry import Effect
from tensorlet.ops.signature import Argument

# The results of these ops hold the items of their first input, more or less as they were.
_CARRIERS = {
    "Cast", "EnsureShape", "ExpandDims", "Gather", "GatherNd", "GatherV2", "PlaceholderWithDefault",
    "Reshape", "Slice", "SplitV", "Squeeze", "StridedSlice", "Tile", "Transpose", "Unique",
    "Unpack", "TensorListFromTensor", "TensorListGetItem",
    "StaticRegexReplace", "StringLower", "StringSplit", "StringSplitV2", "StringStrip",
}  # fmt: skip
_LIST_FILLER = "TensorListScatterIntoExistingList"  # It carries its second input.
_LOOKUPS = ("LookupTableFind", "LookupTableFindV2")
_GATHERS = {"Gather": "Shape", "GatherV2": "Shape", "ResourceGather": "VariableShape"}


class Feature(NamedTuple):
    """A feature that a function parses. Its shape is that of one record, or of one step."""

    key: str
    value: Value
    shape: Shape
    is_sequence: bool


class Usage:
    """Follows each value to the nodes that use its items. It changes no state."""

    def __init__(self, function: ConcreteFunction) -> None:
        graph = reached(function.function)
        count = len(function.input_specs)
        self.arguments = graph.arguments[:count]
        self._captures = dict(zip(graph.arguments[count:], function.captured_inputs, strict=True))
        self._limits = settings_of(function.function).limits
        self._users: dict[Value, list[tuple[Node, int]]] = defaultdict(list)
        sources: dict[Value, Value] = {}
        for node in graph.walk():
            inputs = [sources.get(value, value) for value in node.inputs]
            for position, source in enumerate(inputs):
                self._users[source].append((node, position))
            if node.op.name in _CARRIERS:
                sources.update(dict.fromkeys(node.outputs, inputs[0]))
            elif node.op.name == _LIST_FILLER:
                sources[Value(node)] = inputs[1]

    def users(self, value: Value, position: int = 0) -> list[Node]:
        """The nodes that take the value's items as the input at `position`."""
        return [node for node, taken_at in self._users[value] if taken_at == position]

    def id_count(self, value: Value) -> int | None:
        """How many rows the value may pick from, if it is used as indices."""
        counts = []
        for node in self.users(value, 1):
            if node.op.name in _GATHERS:
                shape = self._ask(_GATHERS[node.op.name], node.inputs[0])
                axis = known(node.inputs[2]) if node.op.name == "GatherV2" else 0
                if shape is not None and axis is not None:
                    counts.append(int(shape[axis]))
        return min(counts, default=None)

    def vocabulary(self, value: Value) -> list[Any]:
        """The keys of a table in which the value is looked up."""
        for node in self.users(value, 1):
            if node.op.name in _LOOKUPS:
                types = {"Tkeys": node.attrs["Tin"], "Tvalues": node.attrs["Tout"]}
                keys = self._ask("LookupTableExportV2", node.inputs[0], **types)
                if keys is not None and keys.dtype == value.dtype:
                    return sorted(keys.ravel().tolist())
        return []

    def features(self, value: Value) -> list[Feature] | None:
        """The features that are parsed from the value, if it holds Example records."""
        parsers = [
            node
            for node in self.users(value)
            if node.op.name.startswith("Parse") and "Example" in node.op.name
        ]
        return [each for node in parsers for each in _features(node)] if parsers else None

    def _ask(self, op_name: str, value: Value, **attrs: Any) -> Array | None:
        """Applies an op to a constant, a variable or a table. None if the value is not one."""
        nodes = [make_node(registry.get(op_name), [value], attrs, op_name, value.node.origin)]
        while value not in self._captures and value.node.op is not CONSTANT:
            node = value.node
            if len(node.inputs) > 1 or node.blocks or node.op.effect is Effect.WRITES:
                return None
            nodes.append(node)
            if not node.inputs:
                break
            value = node.inputs[0]
        arguments = [value] if value in self._captures else []
        captures = [self._captures[each] for each in arguments]
        try:
            plan = lower(Graph(arguments, nodes[::-1], [Value(nodes[0])]), self._limits)
            answer: Array = plan(*(getattr(each, "handle", each) for each in captures))[0]
        except OpError:  # It comes from an argument.
            return None
        return answer


def _features(parser: Node) -> Iterator[Feature]:
    """All the parsing ops name their keys, shapes and results in one way."""
    signature = parser.op.signature
    inputs = _by_name(signature.inputs, parser, parser.inputs)
    outputs = _by_name(signature.outputs, parser, parser.outputs)
    for prefix in ("", "context_", "feature_list_"):
        for kind in ("dense", "sparse", "ragged"):
            values = outputs.get(f"{prefix}{kind}_values", [])
            keys_name = f"{prefix}{kind}_keys"
            keys = parser.attrs.get(keys_name) or _strings(inputs.get(keys_name, []))
            shapes = parser.attrs.get(f"{prefix}{kind}_shapes") or [(None,)] * len(values)
            for key, value, shape in zip(keys, values, shapes, strict=False):
                yield Feature(key.decode(), value, shape, prefix == "feature_list_")


def _by_name(
    arguments: Sequence[Argument], node: Node, values: Sequence[Value]
) -> dict[str, list[Value]]:
    remaining = iter(values)
    return {each.name: list(islice(remaining, each.count(node.attrs))) for each in arguments}


def _strings(values: Sequence[Value]) -> list[bytes]:
    arrays = map(known, values)
    return [string for array in arrays if array is not None for string in array.flat]
