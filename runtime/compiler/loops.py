"""Brings loops into the form that the loop step takes.

The step compares and increments counters by itself: the condition's results become its remaining
verdict, followed by each counter and its limit. It updates variables one at a time, so a variable
that becomes another is copied first.
"""

from collections.abc import Mapping

import numpy as np

from tensorlet._ext.kernel import Forward
from tensorlet.compiler.elementwise import instructions
from tensorlet.compiler.items import GET_ITEM, SET_ITEM
from tensorlet.compiler.nodes import ONCE, constant, count_uses, is_loop
from tensorlet.compiler.patterns import listed, made_by
from tensorlet.core import dtypes
from tensorlet.graph.form import Graph, Node, Value, make_node
from tensorlet.ops.registry import Op

_FORWARD = Op("Forward(input: T) -> output: T", lambda value: value, native=Forward)


def prepare_loops(graph: Graph) -> None:
    for node in graph.walk():
        if is_loop(node):
            _find_counters(node)
            _copy_crossing_variables(node)


def _copy_crossing_variables(loop: Node) -> None:
    body = loop.blocks[1]
    variables = set(body.arguments)
    for port, update in enumerate(body.results):
        if update in variables and update != body.arguments[port]:
            body.nodes.append(make_node(_FORWARD, [update], {}, loop.name, loop.origin))
            body.nodes[-1].statics, body.nodes[-1].level = [update.static], update.node.level
            body.results[port] = Value(body.nodes[-1])


def _find_counters(loop: Node) -> None:
    condition = loop.blocks[0]
    (verdict,) = condition.results
    both = made_by(verdict, "LogicalAnd")
    others: list[Value] = []
    counters: list[Value] = []
    for test in both.inputs if both else [verdict]:
        less = made_by(test, "Less")
        if less and less.inputs[1].node.level <= loop.level and _take_over(loop, less.inputs[0]):
            counters += less.inputs
        else:
            others.append(test)
    if counters:
        condition.results = (others or [constant(np.array(True), dtypes.BOOL)]) + counters


def _take_over(loop: Node, variable: Value) -> bool:
    """Removes the body's increment of a variable, if it is an int32 scalar that goes up by one."""
    body = loop.blocks[1]
    if variable not in body.arguments or variable.dtype != dtypes.INT32:
        return False
    port = body.arguments.index(variable)
    update = made_by(body.results[port], "AddV2")
    if not update or update.inputs[0] != variable or listed(update.inputs[1], 0) != 1:
        return False
    if listed(loop.inputs[port], 0) is None:
        return False
    body.results[port] = variable
    return True


def written_in_replay(loop: Node) -> list[int] | None:
    """The ports of the variables whose items a script may set in place, if the loop is regular.

    It is if no turn's values can change what its steps do. The step then records one turn and
    replays it. That leaves shapes to the kernels, and fixes what may change: elements, the position
    of an item in an array, and that of a counter in a list.
    """
    condition, body = loop.blocks
    nodes = [node for node in body.nodes if node.op is not ONCE]
    if condition.nodes or any(node.blocks for node in nodes):
        return None
    verdict, *pairs = condition.results
    counters = set(pairs[::2])
    variables = zip(body.arguments, body.results, strict=True)
    updates = {variable: update for variable, update in variables if update != variable}
    changing = {*counters, *updates, *(value for node in nodes for value in node.outputs)}
    uses = count_uses(body)
    written = {
        port: found
        for port, variable in enumerate(body.arguments)
        if (found := _setters_in_place(body, variable, body.results[port], uses))
    }
    setters = {node for found in written.values() for node in found}

    def is_filled(variable: Value) -> bool:
        """Whether it is a list in which each turn sets an item, and that nothing else reads."""
        update = updates.get(variable, variable)
        setter = made_by(update, "TensorListSetItem")
        return bool(setter and setter.inputs[0] == variable and uses[variable] == uses[update] == 1)

    def is_position(index: Value) -> bool:
        return index in counters or index not in changing

    def is_steady(node: Node) -> bool:
        if node.op in (GET_ITEM, SET_ITEM):
            return node.op is GET_ITEM or node in setters
        if node.op.name.startswith("TensorList") and verdict in changing:
            return False  # their kernels must know the number of turns
        if node.op.name == "TensorListGetItem":
            return node.inputs[0] not in changing and is_position(node.inputs[1])
        if node.op.name == "TensorListSetItem":
            return is_filled(node.inputs[0]) and is_position(node.inputs[1])
        is_elementwise = node.op.name == "FusedElementwise" or instructions(node) is not None
        kinds = {value.dtype.kind for value in node.inputs if value in changing}
        return is_elementwise or kinds <= set("fb")  # integers may be sizes or positions

    are_plain = all(variable.dtype.kind != "V" or is_filled(variable) for variable in updates)
    can_end = counters or verdict in updates
    return list(written) if can_end and are_plain and all(map(is_steady, nodes)) else None


def _setters_in_place(
    body: Graph, variable: Value, update: Value, uses: Mapping[Value, int]
) -> list[Node]:
    """The nodes that take a variable to its update, if only the newest items are ever read."""
    setters: list[Node] = []
    newest, unseen = variable, uses[variable]
    for node in body.nodes if update.node.op is SET_ITEM else ():
        if node.op not in (GET_ITEM, SET_ITEM) or node.inputs[0] != newest:
            continue
        unseen -= 1
        if node.op is SET_ITEM:
            setters.append(node)
            newest = Value(node)
            unseen += uses[newest]
    return setters if newest == update and unseen == 1 else []
