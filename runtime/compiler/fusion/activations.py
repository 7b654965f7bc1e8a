"""Rules that make one op of an activation that graphs spell with several."""

import math

from tensorlet.compiler.elementwise import GATED, GELU
from tensorlet.compiler.patterns import Pattern, is_float32, listed, made_by, matches, may_fill
from tensorlet.compiler.rewriting import Rewriter, RuleSet
from tensorlet.graph.form import Node, Value

rule = RuleSet(needs=["Sigmoid", "Erf", "Erfc"])

_ROOT_TWO = math.sqrt(2)
_GELU_CONSTANTS = {
    "half": 0.5, "one": 1.0, "times": 1 / _ROOT_TWO, "over": _ROOT_TWO,
    "times minus": -1 / _ROOT_TWO, "over minus": -_ROOT_TWO,
}  # fmt: skip
_GELU_GATES: list[Pattern] = [
    ("AddV2", "one", ("gate=Erf", ("Mul", "x", "times"))),
    ("AddV2", "one", ("gate=Erf", ("RealDiv", "x", "over"))),
    ("gate=Erfc", ("Mul", "x", "times minus")),
    ("gate=Erfc", ("RealDiv", "x", "over minus")),
    ("gate=Erfc", ("Mul", ("Neg", "x"), "times")),
]
_GELUS: list[Pattern] = [
    product
    for gate in _GELU_GATES
    for product in (
        ("Mul", ("Mul", "half", "x"), gate),
        ("Mul", "x", ("Mul", "half", gate)),
        ("Mul", "half", ("Mul", "x", gate)),
    )
]


@rule("Mul")
def times_sigmoid(rewriter: Rewriter, node: Node) -> Value | None:
    """Swish, and a cell's gates. A gate that is broadcast is cheaper at its own size."""
    for value, gate in (node.inputs, node.inputs[::-1]):
        is_own = made_by(gate, "Sigmoid") and rewriter.has_one_user(gate) and value != gate
        if is_own and is_float32(node) and may_fill(gate.shape, Value(node).shape):
            return rewriter.emit(GATED, value, *gate.node.inputs)
    return None


@rule("Mul")
def gelu(rewriter: Rewriter, node: Node) -> Value | None:
    """Its constants may be spelled with any digits that round as float32 does, or nearly."""
    for pattern in _GELUS if is_float32(node) else ():
        for found in matches(pattern, Value(node), {}):
            if rewriter.has_one_user(found["gate"]) and all(
                math.isclose(listed(found[name], 0) or 0, exact, rel_tol=2e-7)
                for name, exact in _GELU_CONSTANTS.items()
                if name in found
            ):
                return rewriter.emit(GELU, found["x"])
    return None
