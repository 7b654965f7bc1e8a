"""Rules that say the same with plainer ops."""

from tensorlet.compiler.elementwise import GATED, SLOPED_RELU
from tensorlet.compiler.patterns import listed, made_by
from tensorlet.compiler.rewriting import Rewriter, RuleSet
from tensorlet.core import dtypes
from tensorlet.graph.form import Node, Value, make_node

rule = RuleSet()


@rule("Add")
def old_addition(rewriter: Rewriter, node: Node) -> Value | None:
    return rewriter.emit("AddV2", *node.inputs)


@rule("Div")
def float_division(rewriter: Rewriter, node: Node) -> Value | None:
    is_float = dtypes.name_of(node.dtypes[0]) in dtypes.FLOATS
    return rewriter.emit("RealDiv", *node.inputs) if is_float else None


@rule("Pow")
def small_power(rewriter: Rewriter, node: Node) -> Value | None:
    base, exponent = node.inputs[0], listed(node.inputs[1], 0)
    if exponent not in (2, 3) or node.dtypes[0] not in (dtypes.FLOAT32, dtypes.FLOAT64):
        return None
    rewriter.uses[base] += exponent == 3
    square = rewriter.emit("Square", base)
    return square if exponent == 2 else rewriter.emit("Mul", square, base)


@rule("LeakyRelu")
def slope_as_operand(rewriter: Rewriter, node: Node) -> Value | None:
    if node.dtypes[0] != dtypes.FLOAT32:
        return None
    inputs = [node.inputs[0], rewriter.array(node.attrs["alpha"], dtypes.FLOAT32)]
    return rewriter.add(make_node(SLOPED_RELU, inputs, {}, node.name, node.origin))[0]


@rule("Mul")
def times_one(rewriter: Rewriter, node: Node) -> Value | None:
    for value, factor in (node.inputs, node.inputs[::-1]):
        ones = made_by(factor, "OnesLike")  # a dropout mask, when nothing is dropped
        is_one = ones.inputs[0] == value if ones else listed(factor, 0) == 1
        if is_one and factor.dtype == dtypes.FLOAT32:
            return value
    return None


@rule("Mul")
def times_sigmoid(rewriter: Rewriter, node: Node) -> Value | None:
    """Swish, and a cell's gates. Other gates may be broadcast, and cheaper at their own size."""
    for value, gate in (node.inputs, node.inputs[::-1]):
        if not made_by(gate, "Sigmoid") or gate.dtype != dtypes.FLOAT32 or rewriter.uses[gate] > 1:
            continue
        (x,) = gate.node.inputs
        if x == value or made_by(x, "Split"):
            return rewriter.add(make_node(GATED, [value, x], {}, node.name, node.origin))[0]
    return None


@rule("ArgMax", "ArgMin")
def search_booleans_as_integers(rewriter: Rewriter, node: Node) -> Value | None:
    if node.inputs[0].dtype != dtypes.BOOL:
        return None
    integers = rewriter.emit("Cast", node.inputs[0], DstT=dtypes.INT32)
    return rewriter.emit(node.op.name, integers, node.inputs[1], output_type=node.dtypes[0])


@rule("Cast")
def idle_cast(rewriter: Rewriter, node: Node) -> Value | None:
    return node.inputs[0] if node.inputs[0].dtype == node.dtypes[0] else None
