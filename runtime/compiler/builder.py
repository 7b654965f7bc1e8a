"""Adds nodes to a graph, folding small constants and merging equal nodes as it goes."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tensorlet._ext.executor import Limits
from tensorlet.compiler.lowering import lower
from tensorlet.compiler.nodes import CONSTANT, constant, yields
from tensorlet.compiler.support import is_supported
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import OpError
from tensorlet.graph.form import Graph, Node, Value
from tensorlet.ops.registry import Effect

# Folding serves the rules, which ask about axes, shapes and flags. Larger work is hoisted instead.
SMALL = 64
_FOLDING_LIMITS = Limits(threads=1, memory=1 << 16, nanoseconds=0)


class Builder:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._constants: dict[Hashable, Value] = {}
        self._seen: dict[Hashable, Sequence[Value]] = {}

    @contextmanager
    def block(self) -> Iterator[list[Node]]:
        """Collects a nested block's nodes, which the nodes after it must not merge with."""
        outer, seen_count = self.nodes, len(self._seen)
        self.nodes = []
        yield self.nodes
        self.nodes = outer
        while len(self._seen) > seen_count:
            self._seen.popitem()

    def constant(self, value: Any, dtype: DType) -> Value:
        is_plain = isinstance(value, np.ndarray) and value.size <= SMALL and not dtype.hasobject
        key = (dtype, value.shape, value.tobytes()) if is_plain else id(value)
        if key not in self._constants:
            self._constants[key] = constant(value, dtype)
        return self._constants[key]

    def add(self, node: Node) -> Sequence[Value]:
        """The values that stand for a node's outputs."""
        if node.op.effect is not Effect.PURE or not is_supported(node):
            return self.append(node)
        # A node that makes a resource is told from its equals by its name.
        is_named = not node.inputs or yields(node, dtypes.RESOURCE)
        key = node if is_named else (node.op, *node.inputs, *node.attrs.values())
        try:
            outputs = self._seen.get(key)
        except TypeError:  # an attribute is a tensor
            return self.append(node)
        if outputs is None:
            outputs = self._seen[key] = self._fold(node) or self.place(node)
        return outputs

    def place(self, node: Node) -> Sequence[Value]:
        """Adds a pure node that is neither constant nor equal to an earlier one."""
        return self.append(node)

    def append(self, node: Node) -> Sequence[Value]:
        self.nodes.append(node)
        return node.outputs

    def _fold(self, node: Node) -> list[Value] | None:
        for value in node.inputs:
            if (
                value.node.op is not CONSTANT
                or getattr(value.node.attrs["value"], "size", 0) > SMALL
            ):
                return None
        if yields(node, dtypes.VARIANT):
            return None
        try:
            results = lower(Graph([], [node], node.outputs), _FOLDING_LIMITS)()
        except OpError:  # it is an error only if a call gets this far
            return None
        return [self.constant(*pair) for pair in zip(results, node.dtypes, strict=True)]
