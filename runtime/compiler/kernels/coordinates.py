"""The rule that writes out a reduction over a few coordinates, such as a distance in a plane.

Rows of two or three elements leave most of a vector idle. Taken one coordinate at a time, the
formula is elementwise over the pairs of points, and fuses with whatever comes next.
"""

import functools

from tensorlet.compiler.inference import element_count
from tensorlet.compiler.patterns import is_along_rows, made_with, same_shape
from tensorlet.compiler.rewriting import Rewriter, RuleSet
from tensorlet.core import dtypes
from tensorlet.graph.form import Node, Value
from tensorlet.ops.registry import Trait
from tensorlet.ops.symbols import Size

rule = RuleSet()

_COMBINERS = {"Sum": "AddV2", "Mean": "AddV2", "Prod": "Mul", "Max": "Maximum", "Min": "Minimum"}
_LEAST_TERMS = 1 << 14
# So much leaves room in one chain for what follows.
_MOST_COORDINATES, _MOST_NODES = 32, 64


@rule(*_COMBINERS)
def write_out(rewriter: Rewriter, node: Node) -> Value | None:
    terms = node.inputs[0]
    if terms.dtype not in (dtypes.FLOAT32, dtypes.FLOAT64) or not terms.shape:
        return None
    length = terms.shape[-1]
    if not isinstance(length, int) or length < 2 or element_count(terms.shape) < _LEAST_TERMS:
        return None
    formula = _formula_behind(rewriter, node, _MOST_NODES // length) if is_along_rows(node) else []
    operands = dict.fromkeys(x for each in formula for x in each.inputs if x.node not in formula)
    points = [x for x in operands if x.shape and x.shape[-1] != 1]
    if not 0 < len(points) * length <= _MOST_COORDINATES:
        return None
    if not all(_has_repeated_rows(x.shape or (), terms.shape) for x in points):
        return None

    axis = rewriter.array(-1)
    parts = {x: rewriter.emit_all("Split", axis, x, num_split=length) for x in points}

    def term(index: int) -> Value:
        own = {x: coordinates[index] for x, coordinates in parts.items()}
        for each in formula:
            own[Value(each)] = rewriter.again(each, *(own.get(x, x) for x in each.inputs))
        return own[terms]

    combine = functools.partial(rewriter.emit, _COMBINERS[node.op.name])
    total = functools.reduce(combine, map(term, range(length)))
    if node.op.name == "Mean":
        return rewriter.emit("RealDiv", total, rewriter.array(length, terms.dtype))
    return total


def _formula_behind(rewriter: Rewriter, reduction: Node, most: int) -> list[Node]:
    """The elementwise nodes as large as a reduction's terms that serve it alone, in order.

    Empty if there are more than `most`.
    """
    terms, found = reduction.inputs[0], {reduction: None}
    pending = [terms]
    while pending:
        value = pending.pop()
        node = made_with(value, Trait.ELEMENTWISE) if same_shape(value, terms) else None
        if node and node not in found and all(user in found for user in rewriter.users(value)):
            found[node] = None
            pending += node.inputs
            if len(found) > most:
                return []
    return list(found)[:0:-1]


def _has_repeated_rows(shape: tuple[Size, ...], full: tuple[Size, ...]) -> bool:
    """Whether an operand's rows are whole and broadcast, so that splitting them costs little."""
    padded = (1,) * (len(full) - len(shape)) + shape
    pairs = zip(padded, full, strict=True)
    return shape[-1] == full[-1] and any(size == 1 != whole for size, whole in pairs)
