"""Rules for windows that slide along a signal."""

import numpy as np

from tensorlet._ext.kernel import Kernel
from tensorlet.compiler.canonical.slices import WHOLE, entries_of, sliced
from tensorlet.compiler.patterns import listed, match, rank_of
from tensorlet.compiler.rewriting import Rewriter, RuleSet
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array
from tensorlet.graph.form import Node, Value
from tensorlet.ops import compounds
from tensorlet.ops.registry import Op

rule = RuleSet()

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
    if node.dtypes[0] not in (dtypes.FLOAT32, dtypes.FLOAT64) or not len(x) == len(taps) == 4:
        return None
    if {x[3], taps[0], *taps[2:]} != {1} or any(node.attrs[key] != _PLAIN[key] for key in _PLAIN):
        return None
    return rewriter.emit(_FILTER_ROWS, *node.inputs)


@rule("StridedSlice")
def some_windows(rewriter: Rewriter, node: Node) -> Value | None:
    """Of all the windows, as NumPy's view lists them, a spectrogram takes one in hundreds."""
    windows = node.inputs[0]
    found = match(("GatherV2", "x", ("AddV2", "first", "second"), "axis"), windows)
    if not found or windows.node.attrs["batch_dims"] or not rewriter.has_one_user(windows):
        return None
    offsets, starts = sorted((found["first"], found["second"]), key=lambda x: rank_of(x) or 0)
    entries, axis = entries_of(node), listed(found["axis"], 0)
    if not entries or axis is None or axis < 0 or (rank_of(offsets), rank_of(starts)) != (1, 2):
        return None
    taken = entries.pop(axis)
    if not isinstance(taken, slice) or any(each != WHOLE for each in entries):
        return None
    positions = rewriter.emit("AddV2", sliced(rewriter, starts, [taken, WHOLE]), offsets)
    return rewriter.again(windows.node, found["x"], positions, found["axis"])
