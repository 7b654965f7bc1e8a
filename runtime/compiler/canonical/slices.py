"""Rules that take a slice earlier, so that what it drops is never computed or copied."""

import itertools
from collections.abc import Sequence
from typing import TypeAlias

from tensorlet.compiler.contraction import CONTRACT, is_dense
from tensorlet.compiler.patterns import fixed_shape, listed, made_by, rank_of, same_shape
from tensorlet.compiler.rewriting import Rewriter, RuleSet
from tensorlet.core import dtypes
from tensorlet.graph.form import Node, Value
from tensorlet.ops.arrays.slicing import Masks, slice_index

rule = RuleSet()

Entry: TypeAlias = int | slice

WHOLE = slice(None, None, 1)
_MOST_GATES = 8


def entries_of(node: Node) -> list[Entry] | None:
    """One for each axis of the input of a valid, constant StridedSlice that adds none."""
    begin, end, strides = (value.static.value for value in node.inputs[1:])
    rank = rank_of(node.inputs[0])
    if begin is None or end is None or strides is None or not rank or Value(node).shape is None:
        return None
    index = slice_index(
        begin, end, strides, Masks(*(node.attrs[f"{name}_mask"] for name in Masks._fields))
    )
    entries = [entry for entry in index if isinstance(entry, int | slice)]
    at = index.index(...)
    return (
        None if None in index else [*entries[:at], *[WHOLE] * (rank - len(entries)), *entries[at:]]
    )


def sliced(rewriter: Rewriter, x: Value, entries: Sequence[Entry]) -> Value:
    slices = [each if isinstance(each, slice) else slice(each, 0, 1) for each in entries]
    masks = {
        "begin_mask": [each.start is None for each in slices],
        "end_mask": [each.stop is None for each in slices],
        "shrink_axis_mask": [isinstance(each, int) for each in entries],
    }
    bounds = zip(*((each.start or 0, each.stop or 0, each.step) for each in slices), strict=True)
    attrs = {name: sum(bit << at for at, bit in enumerate(bits)) for name, bits in masks.items()}
    return rewriter.emit(
        "StridedSlice", x, *(rewriter.array(each, dtypes.INT64) for each in bounds), **attrs
    )


def _only_along(node: Node, axis: int) -> range | None:
    """The positions that a slice takes, if they are adjacent and it takes the other axes whole."""
    entries, shape = entries_of(node), node.inputs[0].shape or ()
    if not entries or not isinstance(size := shape[axis], int):
        return None
    entry = entries.pop(axis)
    is_plain = (
        isinstance(entry, slice) and entry.step == 1 and all(each == WHOLE for each in entries)
    )
    return range(size)[entry] if is_plain and isinstance(entry, slice) else None


@rule("StridedSlice")
def part_of_a_join(rewriter: Rewriter, node: Node) -> Value | None:
    """A decoder joins the new key to its cache, and then cuts the two apart again."""
    join = made_by(node.inputs[0], "ConcatV2")
    axis = listed(join.inputs[-1], 0) if join and node.inputs[0].shape else None
    if not join or axis is None or not (taken := _only_along(node, axis)):
        return None
    parts = [part for part in join.inputs[:-1] if part.shape]
    lengths = [size for part in parts if isinstance(size := (part.shape or ())[axis], int)]
    if len(lengths) != len(join.inputs) - 1:
        return None
    spans = itertools.starmap(range, itertools.pairwise(itertools.accumulate(lengths, initial=0)))
    return next((part for part, span in zip(parts, spans, strict=True) if span == taken), None)


@rule("StridedSlice")
def slices_of_stacked_joins(rewriter: Rewriter, node: Node) -> Value | None:
    stack = made_by(node.inputs[0], "Pack")
    if not stack or not all(made_by(part, "ConcatV2") for part in stack.inputs):
        return None
    entries, axis = entries_of(node), stack.attrs["axis"]
    if not entries or entries.pop(axis) != WHOLE or any(isinstance(each, int) for each in entries):
        return None
    return rewriter.again(stack, *(sliced(rewriter, part, entries) for part in stack.inputs))


@rule("Pack")
def stack_of_its_own_rows(rewriter: Rewriter, node: Node) -> Value | None:
    rows = made_by(node.inputs[0], "Unpack")
    if not rows or list(node.inputs) != rows.outputs or node.attrs["axis"] != rows.attrs["axis"]:
        return None
    return rows.inputs[0] if same_shape(rows.inputs[0], Value(node)) else None


@rule("StridedSlice")
def fewer_rows(rewriter: Rewriter, node: Node) -> Value | None:
    """Of the scores for every position of a prompt, only the last are wanted."""
    scores, bias = node.inputs[0], None
    if made_by(scores, "AddV2") and rewriter.has_one_user(scores):
        scores, bias = scores.node.inputs
    product = scores.node
    if product.op is not CONTRACT or not rewriter.has_one_user(scores):
        return None
    left, right, output = terms = product.attrs["terms"]
    entries = entries_of(node) if is_dense(terms) and len(right) == 2 and "." not in left else None
    if not entries or entries[-1] != WHOLE or (bias and len(fixed_shape(bias) or ()) != 1):
        return None
    rows = "".join(
        label for label, entry in zip(left[:-1], entries, strict=False) if isinstance(entry, slice)
    )
    x, terms = (
        sliced(rewriter, product.inputs[0], entries),
        (rows + left[-1], right, rows + output[-1]),
    )
    result = rewriter.emit(CONTRACT, x, product.inputs[1], terms=terms, broadcasts="")
    return rewriter.emit("AddV2", result, bias) if bias else result


@rule("StridedSlice")
def split_into_gates(rewriter: Rewriter, node: Node) -> Value | None:
    """Cuts a cell's gates out of their product in one step, not one each."""
    matrix = node.inputs[0]
    if rank_of(matrix) != 2 or not (columns := _only_along(node, 1)):
        return None
    width = (matrix.shape or ())[1]
    count, size = width // len(columns) if isinstance(width, int) else 0, len(columns)
    if count * size != width or columns.start % size or not 1 < count <= _MOST_GATES:
        return None
    users = rewriter.users(matrix)
    if len(users) != count and not any(
        user and user.attrs.get("num_split") == count for user in users
    ):
        return None
    return rewriter.emit_all("Split", rewriter.array(1), matrix, num_split=count)[
        columns.start // size
    ]
