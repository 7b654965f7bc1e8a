"""Rules for sorting and searching as NumPy does, which TensorFlow's ops spell out at length."""

import numpy as np

from tensorlet._ext.kernel import Kernel
from tensorlet.compiler.canonical.layouts import permutation
from tensorlet.compiler.canonical.slices import WHOLE, entries_of, sliced
from tensorlet.compiler.inference import element_count
from tensorlet.compiler.patterns import Pattern, listed, made_by, match, rank_of, reduced_axes
from tensorlet.compiler.rewriting import Rewriter, RuleSet
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array
from tensorlet.graph.form import Node, Value
from tensorlet.ops import registry, shapes
from tensorlet.ops.registry import Op

rule = RuleSet()

_LEAST_SORTED = 256  # elements; fewer take less time than a call of NumPy
_SMALL_SHARE = 4  # of a row, at most one in so many is better selected than sorted

_SORT = Op("Sort(x: T) -> y: T", lambda x: np.sort(x), shape=shapes.same)


def _find_extreme(x: Array, axis: Array, *, smallest: bool) -> Array:
    return np.asarray((np.argmin if smallest else np.argmax)(x, int(axis)))


def _native_search(*, smallest: bool) -> Kernel:
    from tensorlet._ext.vector.extremes import ArgExtreme

    return ArgExtreme(dtypes.number_of(dtypes.INT64), smallest=smallest, nan_wins=True)


_ARG_EXTREME = Op(
    "ArgExtreme(x: T, axis: Tidx; smallest: bool) -> position: int64",
    _find_extreme,
    shape=lambda x, axis: registry.get("ArgMax").infer_shapes({}, [x, axis])[0],
    native=_native_search,
)
"""The position of the first NaN or, if there is none, of the first extreme."""

_FIRST_NAN: Pattern = ("ArgMax", ("Cast", "missing"), "axis")
_FLOAT_KEYS: Pattern = (
    "SelectV2",
    ("IsNan", "x"),
    "last",
    ("SelectV2", ("Less", "x", "zero"), ("Neg", ("bits=Bitcast", ("Abs", "x"))), "bits"),
)


@rule("SelectV2")
def extreme_or_first_nan(rewriter: Rewriter, node: Node) -> Value | None:
    search = made_by(node.inputs[2], "ArgMax", "ArgMin")
    if not search or node.dtypes[0] != dtypes.INT64:
        return None
    has_nan = ("any=Any", ("missing=IsNan", "x"), "axes")
    found = match(("SelectV2", has_nan, _FIRST_NAN, (search.op.name, "x", "axis")), Value(node))
    if not found or found["x"].dtype.itemsize < 4 or found["any"].node.attrs["keep_dims"]:
        return None
    if reduced_axes(found["any"].node) != [listed(found["axis"], 0)]:
        return None
    return rewriter.emit(_ARG_EXTREME, *search.inputs, smallest=search.op.name == "ArgMin")


def _is_whole_order(value: Value) -> bool:
    """Whether it lists all the positions in each row, from that of the largest down."""
    top = made_by(value, "TopKV2") if value.port == 1 else None
    return bool(top and top.attrs["sorted"] and value.shape and value.shape == top.inputs[0].shape)


def _orders_as_numpy(inverted: Value, x: Value) -> bool:
    """Whether these are integers in the reverse order of the elements, with NaN least."""
    if permutation(x) and permutation(x) == permutation(inverted):
        inverted, x = inverted.node.inputs[0], x.node.inputs[0]
    if not made_by(inverted, "Invert"):
        return False
    keys = inverted.node.inputs[0]
    if x.dtype.kind != "f":
        return keys == x
    found = match(_FLOAT_KEYS, keys)
    if not found or found["x"] != x or keys.dtype != np.dtype(f"i{x.dtype.itemsize}"):
        return False
    return (listed(found["zero"], 0), listed(found["last"], 0)) == (0, np.iinfo(keys.dtype).max)


@rule("GatherV2")
def sort_values(rewriter: Rewriter, node: Node) -> Value | None:
    """NumPy sorts values several times as fast as anything finds their order."""
    x, order, axis = node.inputs
    found = match(("Cast", ("order=TopKV2", "keys", "k")), order)
    if not found or order.dtype != dtypes.INT64 or not rewriter.has_one_user(order):
        return None
    if not _is_whole_order(found["order"]) or not _orders_as_numpy(found["keys"], x):
        return None
    is_by_rows = listed(axis, 0) == node.attrs["batch_dims"] == (rank_of(x) or 0) - 1
    return (
        rewriter.emit(_SORT, x) if is_by_rows and element_count(x.shape) > _LEAST_SORTED else None
    )


def _ranks_in(rewriter: Rewriter, value: Value) -> tuple[Node, range] | None:
    """The sort behind a value that nothing else needs, and which of its ranks each row holds."""
    node = value.node
    if _is_whole_order(value):
        length = listed(node.inputs[1], 0)
        return (node, range(length)) if length and not rewriter.users(node.outputs[0]) else None
    if made_by(value, "Cast") and value.dtype == dtypes.INT64:
        last: int | slice = WHOLE
    elif made_by(value, "StridedSlice") and (entries := entries_of(node)):
        last = entries[-1] if all(each == WHOLE for each in entries[:-1]) else 0
    else:
        return None
    if isinstance(last, int) or not rewriter.has_one_user(node.inputs[0]):
        return None
    found = _ranks_in(rewriter, node.inputs[0])
    return found and (found[0], found[1][last])


@rule("StridedSlice")
def few_of_a_sort(rewriter: Rewriter, node: Node) -> Value | None:
    found = _ranks_in(rewriter, Value(node)) if node.dtypes[0].kind == "i" else None
    if not found or not found[1]:
        return None
    top, ranks = found
    keys, length = top.inputs[0], listed(top.inputs[1], 0)
    is_from_end = ranks[0] > length // 2 and keys.dtype.kind in "iu"
    if is_from_end:
        ranks = range(length - 1 - ranks.start, length - 1 - ranks.stop, -ranks.step)
    count = max(ranks[0], ranks[-1]) + 1
    if count * _SMALL_SHARE > length:
        return None
    if is_from_end:  # where the last of equals comes first
        keys = rewriter.emit("ReverseV2", rewriter.emit("Invert", keys), rewriter.array([-1]))
    order = rewriter.emit_all("TopKV2", keys, rewriter.array(count), index_type=node.dtypes[0])[1]
    if is_from_end:
        order = rewriter.emit("Sub", rewriter.array(length - 1, order.dtype), order)
    taken = slice(ranks.start, ranks.stop if ranks.stop >= 0 else None, ranks.step)
    return sliced(rewriter, order, [*[WHOLE] * ((rank_of(keys) or 0) - 1), taken])
