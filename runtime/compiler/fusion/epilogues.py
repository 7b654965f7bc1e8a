"""Rules that fold bias, batch norm, residual, clamping and activation into the layer before them.

The terms apply in the order that the graph gave them: none is multiplied out or added to another.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from tensorlet._ext.vector.activation import MOST_OPS
from tensorlet.compiler.elementwise import instructions
from tensorlet.compiler.layers import LAYERS, Layer, is_layer
from tensorlet.compiler.nodes import extract, followed_by
from tensorlet.compiler.patterns import is_float32, listed, may_fill, rank_of
from tensorlet.compiler.rewriting import Rewriter, RuleSet
from tensorlet.core import dtypes
from tensorlet.graph.form import Node, Value
from tensorlet.ops.registry import Op, Trait

rule = RuleSet(needs=LAYERS)


def open_layer(rewriter: Rewriter, value: Value) -> Layer | None:
    """The layer behind a value that has no other use, and so can be changed for free."""
    return Layer.of(value.node) if is_layer(value.node) and rewriter.has_one_user(value) else None


def _with_terms(rewriter: Rewriter, node: Node) -> Iterator[tuple[Value, Layer, Value]]:
    """Each input that is a layer which can take a term, with that layer and the other input."""
    commutes = Trait.COMMUTATIVE in node.op.traits
    for value, term in (node.inputs[::-1], node.inputs) if commutes else (node.inputs,):
        layer = open_layer(rewriter, value) if term != value else None
        # A term that changes more often than the layer would keep it from being hoisted.
        if layer and layer.is_linear and not layer.residual and term.node.level <= value.node.level:
            yield value, layer, term


def _is_per_column(layer: Layer, value: Value, term: Value) -> bool:
    shape, columns = term.shape, (value.shape or ())[len(value.shape or ()) - layer.column_axes :]
    if shape is None or len(shape) > (rank_of(value) or 0):
        return False
    leading = shape[: max(len(shape) - len(columns), 0)]
    return set(shape) <= {1} or (set(leading) <= {1} and may_fill(shape[len(leading) :], columns))


@rule("AddV2", "Sub")
def absorb_shift(rewriter: Rewriter, node: Node) -> Value | None:
    for value, layer, term in _with_terms(rewriter, node):
        if not layer.shift and _is_per_column(layer, value, term):
            shift = rewriter.emit("Neg", term) if node.op.name == "Sub" else term
            return replace(layer, shift=shift).emit(rewriter)
    return None


@rule("Mul")
def absorb_scale(rewriter: Rewriter, node: Node) -> Value | None:
    for value, layer, term in _with_terms(rewriter, node):
        if not layer.scale and _is_per_column(layer, value, term):
            return replace(layer, offset=layer.shift, scale=term, shift=None).emit(rewriter)
    return None


@rule("AddV2")
def absorb_residual(rewriter: Rewriter, node: Node) -> Value | None:
    for value, layer, residual in _with_terms(rewriter, node):
        if layer.column_axes and may_fill(residual.shape, value.shape):
            return replace(layer, residual=residual).emit(rewriter)
    return None


def _bounds(node: Node) -> tuple[float | None, float | None]:
    given = [listed(value, 0) for value in node.inputs[1:]]
    return {
        "Relu": (0.0, math.inf),
        "Relu6": (0.0, 6.0),
        "Maximum": (*given, math.inf),
        "Minimum": (-math.inf, *given),
        "ClipByValue": tuple(given),
    }[node.op.name]


@rule("Relu", "Relu6", "Maximum", "Minimum", "ClipByValue")
def absorb_clamp(rewriter: Rewriter, node: Node) -> Value | None:
    if not (layer := open_layer(rewriter, node.inputs[0])) or layer.activation:
        return None
    low, high = _bounds(node)
    if low is None or high is None or not low <= high:
        return None
    low, high = (min(max(bound, low), high) for bound in (layer.low, layer.high))
    return replace(layer, low=low, high=high).emit(rewriter)


def _has_vector_loop(op: Op) -> bool:
    return Trait.ELEMENTWISE in op.traits and (op.loop is not None or op.name == "Square")


def _gather(node: Node, nodes: list[Node], layers: set[Value], room: int) -> bool:
    """Lists a formula of layers and scalars in order, and notes the layers. False if it is none."""
    if not room or len(nodes) > MOST_OPS or not _has_vector_loop(node.op):
        return False
    for value in node.inputs:
        if value.dtype != dtypes.FLOAT32:
            return False
        if is_layer(value.node):
            layers.add(value)
        elif (
            listed(value, 0) is None
            and value.node not in nodes
            and not _gather(value.node, nodes, layers, room - 1)
        ):
            return False
    nodes.append(node)
    return instructions(node) is not None


@rule(_has_vector_loop)
def absorb_activation(rewriter: Rewriter, node: Node) -> Value | None:
    """Any function of one value, such as swish or GELU, once it includes every use of that."""
    nodes: list[Node] = []
    layers: set[Value] = set()
    if not is_float32(node) or not _gather(node, nodes, layers, MOST_OPS) or len(layers) != 1:
        return None
    (source,) = layers
    layer = Layer.of(source.node)
    if not layer or len(nodes) + len(layer.activation.nodes if layer.activation else ()) > MOST_OPS:
        return None
    inner = [source, *map(Value, nodes[:-1])]
    if not all(user in nodes for value in inner for user in rewriter.users(value)):
        return None
    formula, _ = extract(nodes, node.outputs)
    activation = followed_by(layer.activation, formula) if layer.activation else formula
    return replace(layer, activation=activation).emit(rewriter)
