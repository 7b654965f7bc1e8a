"""Fuses connected elementwise nodes into steps that run block by block in the first-level cache."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tensorlet._ext.kernels.numeric.elementwise import MAX_INPUTS, MAX_INSTRUCTIONS, ElementLoop
from tensorlet._ext.vector import triples
from tensorlet.compiler.elementwise import instructions, program
from tensorlet.compiler.grouping import Group, groups
from tensorlet.compiler.nodes import (
    constants_in,
    count_uses,
    extract,
    graphs,
    rename,
    used_outside,
)
from tensorlet.compiler.patterns import made_by
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array
from tensorlet.graph.form import Graph, Node, Value
from tensorlet.ops.registry import Op, Trait

CHAIN = Op("FusedElementwise()", native=lambda *, body: program(body))
"""It takes the arguments of its `body`, and then the body's constants."""


def _triple(name: str, kernel: Callable[..., Array], loop: ElementLoop) -> Op:
    declaration = f"{name}(x: T, y: T, z: T) -> result: T"
    return Op(declaration, kernel, traits=Trait.ELEMENTWISE, loops=lambda _: loop)


_PRODUCT_PLUS = _triple("ProductPlus", lambda x, y, z: x * y + z, triples.PRODUCT_PLUS)
_TRIPLES = {  # by the op, and the position of the product among its inputs
    ("AddV2", 0): _PRODUCT_PLUS,
    ("AddV2", 1): _PRODUCT_PLUS,
    ("Sub", 0): _triple("ProductMinus", lambda x, y, z: x * y - z, triples.PRODUCT_MINUS),
    ("Sub", 1): _triple("MinusProduct", lambda x, y, z: z - x * y, triples.MINUS_PRODUCT),
}


def _absorb_products(body: Graph) -> None:
    """Makes one instruction of a product and the sum or difference that takes it."""
    uses, absorbed = count_uses(body), set()
    for node in body.nodes:
        for position, value in enumerate(node.inputs):
            op = _TRIPLES.get((node.op.name, position))
            product = op and uses[value] == 1 and made_by(value, "Mul", "Square")
            if op and product and value.dtype in (dtypes.FLOAT32, dtypes.FLOAT64):
                other = node.inputs[1 - position]
                node.op, node.inputs = op, [product.inputs[0], product.inputs[-1], other]
                absorbed.add(product)
                break
    body.nodes = [node for node in body.nodes if node not in absorbed]


class _Chain(NamedTuple):
    length: int
    inputs: frozenset[Value]

    def joined(self, other: "_Chain", links: Sequence[Value]) -> "_Chain | None":
        length, inputs = self.length + other.length, other.inputs | self.inputs.difference(links)
        fits = length <= MAX_INSTRUCTIONS and len(inputs) <= MAX_INPUTS
        return _Chain(length, inputs) if fits else None


def _chain_of(node: Node) -> _Chain | None:
    found = instructions(node)
    return found and _Chain(len(found.loops), frozenset(node.inputs))


def fuse_chains(graph: Graph) -> None:
    uses = count_uses(graph)
    renamed: dict[Value, Value] = {}
    for block in list(graphs(graph)):
        nodes = []
        for found in groups(block.nodes, _chain_of):
            if not isinstance(found, Group) or len(found.nodes) == 1:
                nodes.append(found.nodes[0] if isinstance(found, Group) else found)
                continue
            outputs, last = used_outside(found.nodes, uses), found.nodes[-1]
            body, inputs = extract(found.nodes, outputs)
            _absorb_products(body)
            inputs += constants_in(body)
            types = [value.dtype for value in outputs]
            nodes.append(Node(CHAIN, inputs, {"body": body}, types, last.name, last.origin))
            nodes[-1].statics = last.statics and [value.static for value in outputs]
            nodes[-1].level = last.level
            renamed.update(zip(outputs, nodes[-1].outputs, strict=True))
        block.nodes = nodes
    rename(graph, renamed)
