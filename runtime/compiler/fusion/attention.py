"""A rule that makes attention one step, whose scores never exist all at once."""

from collections.abc import Sequence
from typing import NamedTuple

from tensorlet._ext.kernel import Kernel
from tensorlet._ext.kernels.numeric.elementwise import Program
from tensorlet._ext.vector import attention
from tensorlet.compiler.contraction import CONTRACT, Labels
from tensorlet.compiler.elementwise import instructions, program
from tensorlet.compiler.inference import element_count
from tensorlet.compiler.nodes import constants_in, extract
from tensorlet.compiler.patterns import listed, made_by, rank_of
from tensorlet.compiler.rewriting import Rewriter, RuleSet
from tensorlet.core import dtypes
from tensorlet.graph.form import Graph, Node, Value
from tensorlet.ops.registry import Op, Trait

rule = RuleSet(needs=["Softmax", "Max"])

_NEGLIGIBLE = 1e-7  # added to all scores, which Hugging Face does


class Edit(NamedTuple):
    """Elementwise work on a row of scores, which is the argument of `formula` at `position`.

    `inputs` says which of the step's inputs its other arguments and its constants are.
    """

    formula: Graph
    position: int
    inputs: tuple[int, ...]

    def compiled(self) -> tuple[Program, int, tuple[int, ...], bool]:
        is_addition = [node.op.name for node in self.formula.nodes] == ["AddV2"] and bool(
            self.inputs
        )
        return program(self.formula), self.position, self.inputs, is_addition


def _kernel(
    *, roles: Sequence[Sequence[int]], inputs: Sequence[int], broadcasts: Sequence[int],
    scale: float, edits: Sequence[Edit | None], may_round: bool,
) -> Kernel:  # fmt: skip
    compiled = [edit and edit.compiled() for edit in edits]
    return attention.Attention(roles, inputs, broadcasts, scale, compiled, may_round)


ATTENTION = Op("FusedAttention()", native=_kernel)
"""It takes the arguments of its `body`, and then the body's constants.

The queries, keys and values are those at `inputs`. Two more there are further keys and values,
which follow the others as a decoder's latest follow its cache. For each axis of the three and of
the result, `roles` has the axis of the scores that it is, or one of the two numbers after those:
for the axis along which queries meet keys, and for the values' own. `edits` come before and after
the softmax. If it `may_round`, the operands of large products have 16 bits.
"""


def _trail(rewriter: Rewriter, value: Value, start: str, room: int) -> list[Node] | None:
    """The nodes from one with the op `start` to a value, if each is elementwise in the last."""
    node = value.node
    if not rewriter.has_one_user(value) or value.dtype != dtypes.FLOAT32:
        return None
    if made_by(value, start):
        return [node]
    found = instructions(node) if room and Trait.ELEMENTWISE in node.op.traits else None
    for operand in node.inputs if found and not found.checks else ():
        if rank_of(operand) == rank_of(value) and (
            trail := _trail(rewriter, operand, start, room - 1)
        ):
            return [*trail, node]
    return None


def _split_scale(nodes: list[Node]) -> tuple[float, list[Node]]:
    """Takes the constant factor off the front of a trail, and what cannot matter off its end."""
    scale = 1.0
    while len(nodes) > 1 and nodes[-1].op.name == "AddV2":
        term = listed(nodes[-1].inputs[1], 0)
        if term is None or abs(term) > _NEGLIGIBLE:
            break
        nodes = nodes[:-1]
    if len(nodes) > 1 and nodes[1].op.name in ("Mul", "RealDiv"):
        left, right = (listed(value, 0) for value in nodes[1].inputs)
        factor = right or left if nodes[1].op.name == "Mul" else right and 1 / right
        if factor and 1e-20 < abs(factor) < 1e20:
            scale, nodes = factor, nodes[1:]
    return scale, nodes


def _edit(trail: Sequence[Node], inputs: Sequence[Value]) -> Edit | None:
    if len(trail) == 1:
        return None
    formula, taken = extract(trail[1:], trail[-1].outputs)
    scores = Value(trail[0])
    others = [value for value in taken + constants_in(formula) if value != scores]
    return Edit(formula, taken.index(scores), tuple(map(inputs.index, others)))


@rule(CONTRACT)
def attend(rewriter: Rewriter, node: Node) -> Value | None:
    for side, weights in enumerate(node.inputs):
        after = _trail(rewriter, weights, "Softmax", attention.MOST_EDITS)
        before = after and _trail(rewriter, after[0].inputs[0], CONTRACT.name, attention.MOST_EDITS)
        if after and before and (fused := _fuse(rewriter, before, after, node, side)):
            return fused
    return None


def _fuse(
    rewriter: Rewriter, before: list[Node], after: list[Node], mixing: Node, side: int
) -> Value | None:
    scoring = before[0]
    first, second = scoring.attrs["terms"], mixing.attrs["terms"]
    scores, weights, values, output = first[2], second[side], second[1 - side], second[2]
    depth, width = Labels.of(first).depth, "".join(set(values).difference(weights))
    if "." in "".join(first + second) or len(scores) != len(weights) or len(scores) > 5:
        return None
    if len(depth) != 1 or Labels.of(second).depth != weights[-1:] or output[-1:] != width != "":
        return None
    keys = [scores[-1] in term for term in first[:2]]
    if sum(keys) != 1:
        return None
    query_term, key_term = first[keys.index(False)], first[keys.index(True)]
    roles = tuple(
        tuple(map(labels.index, term))
        for labels, terms in (
            (scores + depth, (query_term, key_term)),
            (weights + " " + width, (values, output)),
        )
        for term in terms
    )
    broadcasts = tuple(
        axis
        for axis, (early, late) in enumerate(zip(scores, weights, strict=True))
        if (early in scoring.attrs["broadcasts"] or early not in Labels.of(first).batch)
        and (late in mixing.attrs["broadcasts"] or late not in values)
    )
    operands = [
        scoring.inputs[keys.index(False)],
        scoring.inputs[keys.index(True)],
        mixing.inputs[1 - side],
    ]
    joins = _joins(rewriter, operands, roles, Value(scoring))
    if joins:
        operands[1:] = [join.inputs[part] for part in (0, 1) for join in joins]
    body, inputs = extract([*joins, *before, *after, mixing], mixing.outputs)
    inputs += constants_in(body)
    scale, before = _split_scale(before)
    attrs = {
        "body": body,
        "roles": roles,
        "inputs": tuple(map(inputs.index, operands)),
        "broadcasts": broadcasts,
        "scale": scale,
        "edits": (_edit(before, inputs), _edit(after, inputs)),
        "may_round": False,
    }
    return rewriter.add(Node(ATTENTION, inputs, attrs, mixing.dtypes, mixing.name, mixing.origin))[
        0
    ]


def _joins(
    rewriter: Rewriter, operands: Sequence[Value], roles: Sequence[Sequence[int]], scores: Value
) -> list[Node]:
    """Those that make the keys and the values, if so few queries read them that neither pays."""
    shape = scores.shape or ()
    key, depth, width = range(len(shape) - 1, len(shape) + 2)
    queries = [size for axis, size in enumerate(shape) if axis not in roles[1]]
    is_dense = [each[-1] for each in roles[:3]] == [depth, depth, width]
    if not is_dense or element_count(tuple(queries)) > attention.FEW_ROWS:
        return []
    joins = []
    for value, axes in zip(operands[1:], roles[1:], strict=False):
        join = made_by(value, "ConcatV2")
        if not join or len(join.inputs) != 3 or not rewriter.has_one_user(value):
            return []
        if listed(join.inputs[2], 0) not in (axes.index(key), axes.index(key) - len(axes)):
            return []
        joins.append(join)
    return joins
