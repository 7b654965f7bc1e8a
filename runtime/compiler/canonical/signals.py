"""Rules for windows that slide along a signal."""

from typing import NamedTuple

import numpy as np

from tensorlet._ext.kernel import Kernel
from tensorlet.compiler.canonical.layouts import inverse, permutation, transposed
from tensorlet.compiler.canonical.slices import WHOLE, Entry, entries_of, sliced
from tensorlet.compiler.nodes import known
from tensorlet.compiler.patterns import is_along_rows, listed, made_by, made_with, rank_of
from tensorlet.compiler.rewriting import Rewriter, RuleSet
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array
from tensorlet.graph.form import Node, Value
from tensorlet.ops import compounds, symbols
from tensorlet.ops.registry import Op, Trait

rule = RuleSet()

_FILTERED = dtypes.FLOAT32, dtypes.FLOAT64
_PLAIN = {"strides": (1,) * 4, "dilations": (1,) * 4, "padding": "VALID", "data_format": "NHWC"}


def _filter_rows(x: Array, taps: Array) -> Array:
    if not (x.size and 0 < taps.size <= x.shape[2]):
        return np.asarray(compounds.ARRAYS.emit("Conv2D", x, taps, **_PLAIN))
    return np.apply_along_axis(np.correlate, 2, x, taps.ravel())


def _native_filter() -> Kernel:
    from tensorlet._ext.vector.filtering import FilterRows

    return FilterRows()


_FILTER_ROWS = Op(
    "FilterRows(x: T, taps: T) -> y: T",
    _filter_rows,
    shape=lambda x, taps: compounds.SHAPES.emit("Conv2D", x, taps, **_PLAIN).shape,
    native=_native_filter,
)


@rule("Conv2D")
def filter_of_one_channel(rewriter: Rewriter, node: Node) -> Value | None:
    """A layer's kernel gives each lane a channel, and would use only one."""
    x, taps = (value.shape or () for value in node.inputs)
    if node.dtypes[0] not in _FILTERED or not len(x) == len(taps) == 4:
        return None
    if {x[3], taps[0], *taps[2:]} != {1} or any(node.attrs[key] != _PLAIN[key] for key in _PLAIN):
        return None
    return rewriter.emit(_FILTER_ROWS, *node.inputs)


class _Windows(NamedTuple):
    """A gather along an axis by a matrix of positions, with a row for each window."""

    source: Value
    positions: Value
    axis: int


def _windows(rewriter: Rewriter, value: Value) -> _Windows | None:
    """Those behind a value with one user, if their positions are listed or are an outer sum."""
    node = made_by(value, "GatherV2") if rewriter.has_one_user(value) else None
    if not node or node.attrs["batch_dims"] or not value.shape or rank_of(node.inputs[1]) != 2:
        return None
    source, positions, axis = *node.inputs[:2], listed(node.inputs[2], 0)
    is_regular = known(positions) is not None or _starts_and_offsets(positions)
    if axis is None or axis < 0 or not is_regular:
        return None
    return _Windows(source, positions, axis)


def _starts_and_offsets(positions: Value) -> tuple[Value, Value] | None:
    """The column and the row of which a matrix is the sum."""
    if not made_by(positions, "AddV2"):
        return None
    offsets, starts = sorted(positions.node.inputs, key=lambda x: rank_of(x) or 0)
    return (starts, offsets) if rank_of(offsets) == 1 and (starts.shape or ())[1:] == (1,) else None


@rule("StridedSlice")
def some_windows(rewriter: Rewriter, node: Node) -> Value | None:
    """NumPy's view has all the windows, of which a spectrogram takes one in hundreds."""
    value, entries = node.inputs[0], entries_of(node)
    if not entries or not all(isinstance(each, slice) for each in entries):
        return None
    axes = permutation(value) if rewriter.has_one_user(value) else None
    if axes:
        value, entries = value.node.inputs[0], [entries[axis] for axis in inverse(axes)]
    if not (windows := _windows(rewriter, value)):
        return None
    source, positions, axis = windows
    rows, columns = entries[axis : axis + 2]
    if parts := _starts_and_offsets(positions):
        starts = _taken(rewriter, parts[0], rows, WHOLE)
        positions = rewriter.emit("AddV2", starts, _taken(rewriter, parts[1], columns))
    else:
        positions = _taken(rewriter, positions, rows, columns)
    source = _taken(rewriter, source, *entries[:axis], WHOLE, *entries[axis + 2 :])
    result = rewriter.again(value.node, source, positions, value.node.inputs[2])
    return transposed(rewriter, result, axes) if axes else result


def _taken(rewriter: Rewriter, x: Value, *entries: Entry) -> Value:
    return x if all(each == WHOLE for each in entries) else sliced(rewriter, x, entries)


def _counts_from_zero(value: Value) -> bool:
    if view := made_with(value, Trait.RESHAPES):
        return _counts_from_zero(view.inputs[0])
    if (contents := known(value)) is not None:
        return np.array_equal(contents.ravel(), np.arange(contents.size))
    node = made_by(value, "Range")
    return bool(node and (listed(node.inputs[0], 0), listed(node.inputs[2], 0)) == (0, 1))


@rule("Sum", "Mean")
def moving_sum(rewriter: Rewriter, node: Node) -> Value | None:
    """A sum over each window, with weights or without, is a filter."""
    terms, taps = node.inputs[0], None
    if terms.dtype not in _FILTERED or not is_along_rows(node):
        return None
    if made_by(terms, "Mul") and rewriter.has_one_user(terms):
        terms, taps = sorted(terms.node.inputs, key=lambda x: not made_by(x, "GatherV2"))
    windows = _windows(rewriter, terms)
    parts = windows and _starts_and_offsets(windows.positions)
    sizes = symbols.numbers(terms.shape)
    if not (windows and parts and sizes) or 0 in sizes or not all(map(_counts_from_zero, parts)):
        return None
    *batch, count, width = sizes
    if windows.axis != len(batch) or windows.source.shape != (*batch, count + width - 1):
        return None
    if taps is None:
        taps = rewriter.array(np.ones(width), terms.dtype)
    elif taps.shape not in ((width,), (1, width)):
        return None

    def view(x: Value, *shape: int) -> Value:
        return rewriter.emit("Reshape", x, rewriter.array(shape, dtypes.INT64))

    rows = view(windows.source, 1, -1, count + width - 1, 1)
    sums = view(rewriter.emit(_FILTER_ROWS, rows, view(taps, 1, width, 1, 1)), *batch, count, 1)
    if node.op.name == "Mean":
        return rewriter.emit("RealDiv", sums, rewriter.array(width, terms.dtype))
    return sums
