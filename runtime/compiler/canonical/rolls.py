"""A stencil on a periodic grid rolls one tensor many ways. Those rolls can share their copies."""

from tensorlet.compiler.canonical.slices import WHOLE, sliced
from tensorlet.compiler.inference import element_count
from tensorlet.compiler.rewriting import Rewriter, RuleSet
from tensorlet.graph.form import Node, Value

rule = RuleSet()

_MARGIN = 2  # rows
_LEAST_ROWS = 16 * _MARGIN
_LEAST_ELEMENTS = 4096  # fewer are copied in less time than the added steps take


def _shifts(node: Node) -> list[int] | None:
    """One for each axis, for a valid, constant Roll that moves no further than the margin."""
    if node.op.name != "Roll" or not (shape := node.inputs[0].shape):
        return None
    amounts, axes = (value.static.value for value in node.inputs[1:])
    if amounts is None or axes is None or amounts.shape != axes.shape or axes.ndim > 1:
        return None
    if amounts.dtype.kind != "i" or axes.dtype.kind != "i":
        return None
    shifts = [0] * len(shape)
    for amount, axis in zip(amounts.ravel().tolist(), axes.ravel().tolist(), strict=True):
        if not -len(shape) <= axis < len(shape):
            return None
        shifts[axis] += amount
    return shifts if max(map(abs, shifts)) <= _MARGIN else None


def _has_stencil(rewriter: Rewriter, x: Value) -> bool:
    """Whether several rolls move its rows, or one of them has given it margins already."""
    users = list(filter(None, rewriter.users(x)))
    return sum(shifts[0] != 0 for shifts in filter(None, map(_shifts, users))) > 1 or any(
        user.op.name == "ConcatV2" and list(user.inputs[1:-2]) == [x] for user in users
    )


@rule("Roll")
def rows_of_one_wrapped_copy(rewriter: Rewriter, node: Node) -> Value | None:
    """Adjacent rows are a view, so eight neighbours take three copies: one for each column."""
    x, shifts = node.inputs[0], _shifts(node)
    if not shifts or not x.shape or not isinstance(count := x.shape[0], int):
        return None
    if count < _LEAST_ROWS or element_count(x.shape) < _LEAST_ELEMENTS:
        return None
    if not _has_stencil(rewriter, x):
        return None

    def rows(source: Value, start: int, length: int) -> Value:
        entries = [slice(start, start + length, 1), *[WHOLE] * (len(shifts) - 1)]
        return sliced(rewriter, source, entries)

    above, below = rows(x, count - _MARGIN, _MARGIN), rows(x, 0, _MARGIN)
    wrapped = rewriter.emit("ConcatV2", above, x, below, rewriter.array(0), N=3)
    if any(shifts[1:]):
        sideways, axes = rewriter.array(shifts[1:]), rewriter.array(range(1, len(shifts)))
        wrapped = rewriter.emit("Roll", wrapped, sideways, axes)
    return rows(wrapped, _MARGIN - shifts[0], count)
