"""Nodes that have a native kernel for the usual case, and a `body` of plainer nodes for the rest.

They are data: a `KernelSpec`, an `Epilogue` and a graph. So they print, and serve as keys.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorlet._ext.kernel import Kernel
from tensorlet._ext.vector.activation import Activation
from tensorlet.compiler.elementwise import program
from tensorlet.compiler.layers import Epilogue, Layer
from tensorlet.compiler.nodes import constant, constants_in, followed_by, known, stand_in
from tensorlet.compiler.rewriting import Rewriter
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.graph.form import Graph, Node, Value, make_node
from tensorlet.ops import registry
from tensorlet.ops.registry import Op, Trait


class KernelSpec(NamedTuple):
    """A class and its arguments, which may be specs too."""

    kind: Callable[..., Any]
    arguments: tuple[Any, ...] = ()
    epilogue: Epilogue | None = None

    def __repr__(self) -> str:
        details = [
            *map(repr, self.arguments),
            *([_describe(self.epilogue)] if self.epilogue else []),
        ]
        return f"{self.kind.__name__}({', '.join(details)})"

    def build(self) -> Any:
        made = self.kind(
            *(each.build() if isinstance(each, KernelSpec) else each for each in self.arguments)
        )
        if self.epilogue is None:
            return made
        terms, low, high, formula = self.epilogue
        return made.finishing(*terms, low, high, formula and _activation(formula))


def _describe(epilogue: Epilogue) -> str:
    names = zip(("offset", "scale", "shift", "residual"), epilogue.terms, strict=True)
    parts = [name for name, is_present in names if is_present]
    if (epilogue.low, epilogue.high) != (-math.inf, math.inf):
        parts.append(f"clamp to [{epilogue.low}, {epilogue.high}]")
    parts += [node.op.name for node in epilogue.activation.nodes] if epilogue.activation else []
    return f"then: {', '.join(parts) or 'nothing'}"


def _activation(formula: Graph) -> Activation:
    return Activation(program(formula), np.array([*map(known, constants_in(formula))]).tolist())


def _build(*, kernel: KernelSpec) -> Kernel:
    built: Kernel = kernel.build()
    return built


def _packing(declaration: str) -> Op:
    """Where its kernel declines, it gives an empty tensor, which the layer's then declines."""
    return Op(
        declaration, lambda *_: np.zeros(0, dtypes.FLOAT32), native=_build, traits=Trait.PACKS
    )


PACKING = _packing("Packing(weights: T) -> packed: float32")
SCALED_PACKING = _packing("ScaledPacking(weights: T, scales: T) -> packed: float32")


@functools.cache
def fused_op(name: str) -> Op:
    return Op(f"Fused{name}()", native=_build)


def stand_ins(values: Sequence[Value]) -> list[Value]:
    return [stand_in(index, value.dtype) for index, value in enumerate(values)]


def emit_fused(
    rewriter: Rewriter, name: str, node: Node, kernel: KernelSpec, operands: Sequence[Value]
) -> Value:
    """A kernel in the place of a node, whose inputs are among `operands`."""
    attrs = {"kernel": kernel, "body": _body(node, node.inputs, node.dtypes, operands)}
    fused = Node(fused_op(name), operands, attrs, node.dtypes, node.name, node.origin)
    return rewriter.add(fused)[0]


def _body(
    like: Node | Layer, inputs: Sequence[Value], results: Sequence[DType], operands: Sequence[Value]
) -> Graph:
    """An op, on those of a kernel's operands that it had."""
    arguments = stand_ins(operands)
    inputs = [arguments[operands.index(value)] for value in inputs]
    node = Node(like.op, inputs, like.attrs, results, like.name, like.origin)
    return Graph(arguments, [node], node.outputs)


def emit_layer(
    rewriter: Rewriter,
    name: str,
    layer: Layer,
    kernel: KernelSpec,
    operands: Sequence[Value],
    body: Graph | None = None,
) -> Value:
    """A kernel that takes `operands`, and then the layer's terms.

    If it declines the terms, it runs without them. If it declines then too, `body` runs, which is
    by default the layer's own op.
    """
    body = body or _body(layer, layer.operands, (dtypes.FLOAT32,), operands)
    attrs = {"kernel": kernel._replace(epilogue=Epilogue()), "body": body}
    node = Node(fused_op(name), operands, attrs, (dtypes.FLOAT32,), layer.name, layer.origin)
    if layer.epilogue != Epilogue():
        inputs = [*operands, *layer.terms]
        attrs = {
            "kernel": kernel._replace(epilogue=layer.epilogue),
            "body": _with_epilogue(node, layer, inputs),
        }
        node = Node(node.op, inputs, attrs, node.dtypes, node.name, node.origin)
    return rewriter.add(node)[0]


def _with_epilogue(bare: Node, layer: Layer, inputs: Sequence[Value]) -> Graph:
    body = Graph(stand_ins(inputs), [bare])
    terms = iter(body.arguments[len(bare.inputs) :])
    bare.inputs = body.arguments[: len(bare.inputs)]
    ops = zip(("AddV2", "Mul", "AddV2", "AddV2"), layer.epilogue.terms, strict=True)
    steps = [(op, next(terms)) for op, is_present in ops if is_present]
    for op, bound, neutral in (
        ("Maximum", layer.low, -math.inf),
        ("Minimum", layer.high, math.inf),
    ):
        if bound != neutral:
            steps.append((op, constant(np.array(bound, dtypes.FLOAT32), dtypes.FLOAT32)))
    for op, term in steps:
        operands = [Value(body.nodes[-1]), term]
        body.nodes.append(make_node(registry.get(op), operands, {}, bare.name, bare.origin))
    body.results = body.nodes[-1].outputs
    return followed_by(body, layer.activation) if layer.activation else body
