"""The one rewrite engine. It offers each node to the rules for its op, and keeps track of users.

A rule looks at one node and what lies behind it, and emits a replacement or declines. What it
emits is offered to the rules in turn, once the nodes that it made needless are gone.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tensorlet.compiler import sizes
from tensorlet.compiler.builder import identity_of
from tensorlet.compiler.hoisting import level_of
from tensorlet.compiler.inference import Inference, chosen_block
from tensorlet.compiler.nodes import CALL, CONSTANT, Constants, graphs, is_loop
from tensorlet.compiler.sites import explain
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InternalError
from tensorlet.graph.form import Graph, Node, Value, make_node
from tensorlet.ops import registry, symbols
from tensorlet.ops.registry import Effect, Op, Trait
from tensorlet.ops.symbols import Size

Rule: TypeAlias = Callable[["Rewriter", Node], Value | list[Value] | None]
"""Returns a replacement for a pure node's first output, or for all of them, or declines."""

Selector: TypeAlias = str | Op | Trait | Callable[[Op], object]

_REWRITES_PER_NODE = 200  # many more than any rule needs


class RuleSet:
    """Rules in order, with the ops that each is for. Calling it with selectors gives a decorator.

    Args:
        parts: Sets whose rules it has too.
        needs: It is skipped for a graph that has no op like these.
    """

    def __init__(self, *parts: "RuleSet", needs: Sequence[Selector] = ()) -> None:
        self._parts, self._needs = parts, needs
        self._rules: list[tuple[Sequence[Selector], Rule]] = []

    def __call__(self, *selectors: Selector) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            self._rules.append((selectors, rule))
            return rule

        return register

    def rules(self, present: Collection[Op]) -> list[tuple[Sequence[Selector], Rule]]:
        if self._needs and not any(_selects(self._needs, op) for op in present):
            return []
        return [each for part in self._parts for each in part.rules(present)] + self._rules


def _selects(selectors: Iterable[Selector], op: Op) -> bool:
    for selector in selectors:
        if isinstance(selector, Trait):
            found: object = selector in op.traits
        else:
            found = selector(op) if callable(selector) else selector in (op, op.name)
        if found:
            return True
    return False


class Context(NamedTuple):
    """What lasts from pass to pass. `speculates` is as `hoisting.level_of` takes it."""

    constants: Constants
    inference: Inference
    speculates: bool


def rewrite(graph: Graph, rules: RuleSet, context: Context, *, always: bool = False) -> None:
    """Even with no rule to apply, a pass that `always` runs folds constants and sets levels."""
    present = {node.op for node in graph.walk()}
    entries = rules.rules(present)
    if always or any(_selects(selectors, op) for selectors, _ in entries for op in present):
        Rewriter(graph, entries, context).run()


class Rewriter:
    """What a rule may ask and do.

    Attributes:
        depth: The level of values that change with each turn of the loops around the node.
    """

    def __init__(
        self, graph: Graph, entries: Sequence[tuple[Sequence[Selector], Rule]], context: Context
    ) -> None:
        self.depth = CALL
        self._graph, self._entries, self._context = graph, entries, context
        self._rules_for: dict[Op, list[Rule]] = {}
        self._may_not_run = False
        self._users: dict[Value, dict[Node | Graph, None]] = defaultdict(dict)
        self._replaced: dict[Value, Value] = {}
        self._dropped: set[Node] = set()
        self._seen: dict[Hashable, Node] = {}
        self._emitted: list[Node] = []
        self._current: Node
        self._budget = _REWRITES_PER_NODE
        users = self._users
        for block in graphs(graph):
            self._budget += _REWRITES_PER_NODE * len(block.nodes)
            for node in block.nodes:
                for value in node.inputs:
                    users[value][node] = None
            for value in block.results:
                users[value][block] = None

    def users(self, value: Value) -> list[Node | None]:
        """The nodes that take a value, and None for each block that returns it."""
        return [user if isinstance(user, Node) else None for user in self._users[value]]

    def has_one_user(self, value: Value) -> bool:
        return len(self._users[value]) == 1

    def emit(self, op: str | Op, *inputs: Value, **attrs: Any) -> Value:
        """Adds a node in the name of the one being rewritten, and returns its first output."""
        return self.emit_all(op, *inputs, **attrs)[0]

    def emit_all(self, op: str | Op, *inputs: Value, **attrs: Any) -> list[Value]:
        op = registry.get(op) if isinstance(op, str) else op
        return self.add(make_node(op, inputs, attrs, self._current.name, self._current.origin))

    def again(self, node: Node, *inputs: Value) -> Value:
        """The same op, with the same attributes, on other inputs."""
        return self.add(Node(node.op, inputs, node.attrs, node.dtypes, node.name, node.origin))[0]

    def add(self, node: Node) -> list[Value]:
        self._context.inference.describe(node)
        if constants := self._as_constants(node):
            return constants
        node.level = level_of(node, self.depth, self._may_not_run, self._context.speculates)
        for value in node.inputs:
            self._users[value][node] = None
        self._emitted.append(node)
        return node.outputs

    def array(self, values: Any, dtype: DType = dtypes.INT32) -> Value:
        return self._context.constants.get(np.array(values, dtype), dtype)

    def measure(self, wanted: Sequence[Size], dtype: DType, rank: int = 1) -> Value | None:
        """Sizes as a vector or a scalar, if the call's arguments tell them all."""
        terms = sizes.terms_of(wanted, self._context.inference.places)
        if terms is None:
            return None
        positions = sorted({position for _, axes in terms for position, _ in axes})
        inputs = [self._graph.arguments[position] for position in positions]
        terms = tuple(
            (number, tuple((positions.index(position), axis) for position, axis in axes))
            for number, axes in terms
        )
        types = tuple(value.dtype for value in inputs)
        return self.emit(sizes.MEASURE, *inputs, terms=terms, rank=rank, out_type=dtype, Tin=types)

    def broadcast(self, shapes: Iterable[symbols.Sizes]) -> symbols.Sizes:
        result: symbols.Sizes = ()
        for shape in shapes:
            result = self._context.inference.broadcast(result, shape)
        return result

    def run(self) -> None:
        self._rewrite(self._graph)
        for block in graphs(self._graph) if self._dropped else ():
            block.nodes = [node for node in block.nodes if node not in self._dropped]

    def _rewrite(self, block: Graph) -> None:
        pending, block.nodes = block.nodes[::-1], []
        keys: list[Hashable] = []
        replaced, dropped, seen = self._replaced, self._dropped, self._seen
        while pending:
            node = pending.pop()
            if node in dropped:
                continue
            for value in node.inputs:
                if value in replaced:
                    node.inputs = list(map(self._latest, node.inputs))
                    if not node.blocks and node.statics and node.statics[0].shape is None:
                        self._context.inference.describe(node)  # more may be known by now
                    break
            if node.blocks and not self._enter(node, pending):
                continue
            node.level = level_of(node, self.depth, self._may_not_run, self._context.speculates)
            if node.op.effect is Effect.PURE:
                key = identity_of(node)
                twin = seen.get(key)
                if twin is not None and twin not in dropped:
                    self._replace(node, twin.outputs)
                    continue
                if self._apply_rules(node, pending):
                    continue
                seen[key] = node
                keys.append(key)
            block.nodes.append(node)
        block.results = list(map(self._latest, block.results))
        for key in keys if block is not self._graph else ():
            seen.pop(key, None)

    def _enter(self, node: Node, pending: list[Node]) -> bool:
        """Rewrites a node's blocks. False if it was a branch that always goes one way."""
        if not is_loop(node) and (index := chosen_block(node)) is not None:
            pending += reversed(node.blocks[index].nodes)
            self._replace(node, node.blocks[index].results)
            self._dropped.add(node)
            return False
        outer = self.depth, self._may_not_run
        self.depth += is_loop(node)
        for block in node.blocks:
            self._may_not_run = outer[1] or not (is_loop(node) and block is node.blocks[0])
            for variable in block.arguments:
                variable.node.level = self.depth
            self._rewrite(block)
        self.depth, self._may_not_run = outer
        return True

    def _apply_rules(self, node: Node, pending: list[Node]) -> bool:
        """Whether the node is gone."""
        if constants := self._as_constants(node):
            self._replace(node, constants)
            return True
        if (rules := self._rules_for.get(node.op)) is None:
            rules = [rule for selectors, rule in self._entries if _selects(selectors, node.op)]
            self._rules_for[node.op] = rules
        self._current = node
        for rule in rules:
            try:
                found = rule(self, node)
            except Exception as error:
                explain(node, error)
                raise
            if found is None and not self._emitted:
                continue
            emitted, self._emitted = self._emitted[::-1], []
            if found is not None:
                self._replace(node, found if isinstance(found, list) else [found], emitted)
            for each in emitted:
                self._drop_if_unused(each)
            if found is not None:
                self._budget -= 1
                if self._budget < 0:
                    raise InternalError(f"{rule.__name__} rewrites {node.describe()} without end")
                pending += emitted
                return node in self._dropped
        return False

    def _as_constants(self, node: Node) -> list[Value] | None:
        for static in node.statics:
            if static.value is None:
                return None
        get = self._context.constants.get
        return [get(s.value, dtype) for s, dtype in zip(node.statics, node.dtypes, strict=True)]

    def _replace(self, node: Node, values: Sequence[Value], emitted: Sequence[Node] = ()) -> None:
        for old, new in zip(node.outputs, map(self._latest, values), strict=False):
            if new.node in emitted:
                _inherit_shape(new, old)
            self._replaced[old] = new
            self._users[new].update(self._users.pop(old, ()))
        self._drop_if_unused(node)

    def _latest(self, value: Value) -> Value:
        while value in self._replaced:
            value = self._replaced[value]
        return value

    def _drop_if_unused(self, first: Node) -> None:
        """Nodes with blocks or effects are left for `prune`."""
        pending = [first]
        while pending:
            node = pending.pop()
            if node.op.effect is not Effect.PURE or node.op is CONSTANT or node in self._dropped:
                continue
            if not any(map(self._users.get, node.outputs)):
                self._dropped.add(node)
                for value in map(self._latest, node.inputs):
                    self._users[value].pop(node, None)
                    pending.append(value.node)


def _inherit_shape(new: Value, old: Value) -> None:
    """Later nodes know the value by the old symbols."""
    shape = old.shape
    if shape is not None and new.shape is not None and len(shape) == len(new.shape):
        shape = tuple(map(symbols.merged, shape, new.shape))
    statics = list(new.node.statics)
    statics[new.port] = new.static._replace(shape=new.shape if shape is None else shape)
    new.node.statics = statics
