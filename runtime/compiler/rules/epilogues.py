"""Rules that fold bias, batch norm, residual and clamping into the product before them."""

import math
from dataclasses import replace

from tensorlet.compiler.fusion import Product
from tensorlet.compiler.patterns import listed, made_by
from tensorlet.compiler.rewriting import PRELUDE, Rewriter, RuleSet
from tensorlet.compiler.rules.products import add_product
from tensorlet.graph.form import Node, Value

rule = RuleSet()


def open_product(rewriter: Rewriter, value: Value) -> Product | None:
    """The product behind a value that has no other use, and so can be changed for free."""
    product: Product | None = rewriter.notes.get(value)
    return product if product and rewriter.uses[value] <= 1 else None


def is_per_column(rewriter: Rewriter, product: Product, term: Value) -> bool:
    shape = rewriter.fixed_shape(term)
    while shape and shape[0] == 1:
        shape = shape[1:]
    if shape is None or not shape:
        return shape is not None
    return len(shape) == 1 if product.columns is None else shape == product.columns


def _with_term(rewriter: Rewriter, node: Node, commutes: bool) -> tuple[Product, Value] | None:
    """The product that a node applies a per-column term to, and that term."""
    for value, term in (node.inputs, node.inputs[::-1]) if commutes else (node.inputs,):
        product = open_product(rewriter, value)
        if product and product.is_linear and is_per_column(rewriter, product, term):
            return product, term
    return None


@rule("AddV2", "Sub", "BiasAdd")
def absorb_shift(rewriter: Rewriter, node: Node) -> Value | None:
    if not (found := _with_term(rewriter, node, commutes=node.op.name == "AddV2")):
        return None
    product, term = found
    if node.op.name == "BiasAdd" and not _fits_bias(rewriter, node, product):
        return None
    if node.op.name == "Sub":
        term = rewriter.emit("Neg", term)
    shift = rewriter.emit("AddV2", product.shift, term) if product.shift else term
    return add_product(rewriter, replace(product, shift=shift))


def _fits_bias(rewriter: Rewriter, node: Node, product: Product) -> bool:
    return (
        node.attrs["data_format"] == "NHWC"
        and rewriter.fixed_shape(node.inputs[1]) == product.columns
    )


@rule("Mul", "ChannelMul")
def absorb_scale(rewriter: Rewriter, node: Node) -> Value | None:
    if not (found := _with_term(rewriter, node, commutes=True)) or found[0].residual:
        return None
    product, term = found
    scale = rewriter.emit("Mul", product.scale, term) if product.scale else term
    shift = product.shift and rewriter.emit("Mul", product.shift, term)
    return add_product(rewriter, replace(product, scale=scale, shift=shift))


@rule("AddV2")
def absorb_residual(rewriter: Rewriter, node: Node) -> Value | None:
    for value, residual in (node.inputs[::-1], node.inputs):
        product = open_product(rewriter, value)
        if not (product and product.takes_residual and product.is_linear) or product.residual:
            continue
        if PRELUDE < rewriter.level(residual) <= rewriter.level(value):
            return add_product(rewriter, replace(product, residual=residual))
    return None


def _bounds(node: Node) -> tuple[float | None, float | None]:
    given = [listed(value, 0) for value in node.inputs[1:]]
    return {
        "Relu": (0, math.inf),
        "Relu6": (0, 6),
        "Maximum": (*given, math.inf),
        "Minimum": (-math.inf, *given),
        "ClipByValue": tuple(given),
    }[node.op.name]


@rule("Relu", "Relu6", "Maximum", "Minimum", "ClipByValue")
def absorb_clamp(rewriter: Rewriter, node: Node) -> Value | None:
    if not (product := open_product(rewriter, node.inputs[0])) or product.activation:
        return None
    low, high = _bounds(node)
    if low is None or high is None or not low <= high:
        return None
    low, high = (min(max(bound, low), high) for bound in (product.low, product.high))
    return add_product(rewriter, replace(product, low=low, high=high))


def _last_sizes(sizes: Value, count: int) -> tuple[int, ...]:
    if concat := made_by(sizes, "ConcatV2"):
        sizes = concat.inputs[-2]
    if pack := made_by(sizes, "Pack"):
        return tuple(listed(size, 0) for size in pack.inputs[-count:])
    return tuple((listed(sizes, 1) or ())[-count:])


@rule("AddV2", "BiasAdd", "Relu", "Relu6")
def reshape_afterwards(rewriter: Rewriter, node: Node) -> Value | None:
    """Layers on sequences and heads reshape their product before they add the bias."""
    reshape = made_by(node.inputs[0], "Reshape")
    if not reshape or rewriter.uses[node.inputs[0]] > 1 or node.attrs.get("data_format") == "NCHW":
        return None
    source, sizes = reshape.inputs
    if not (product := open_product(rewriter, source)) or not product.is_linear:
        return None
    terms = []
    for term in node.inputs[1:]:
        shape = rewriter.fixed_shape(term)
        if not shape or _last_sizes(sizes, len(shape)) != shape:
            return None
        if product.columns != (math.prod(size or 0 for size in shape),):
            return None
        terms.append(rewriter.emit("Reshape", term, rewriter.array([-1])))
    return rewriter.emit("Reshape", rewriter.emit(node.op.name, source, *terms), sizes)
