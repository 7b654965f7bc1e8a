"""Rules for reductions. Those of floats list their axes in order, and keep them."""

from tensorlet.compiler.canonical.views import reshaped
from tensorlet.compiler.patterns import (
    is_along_rows,
    is_float32,
    listed,
    made_by,
    made_with,
    reduced_axes,
)
from tensorlet.compiler.rewriting import Rewriter, RuleSet
from tensorlet.core import dtypes
from tensorlet.graph.form import Node, Value
from tensorlet.ops import symbols
from tensorlet.ops.registry import Trait

rule = RuleSet()


@rule(Trait.REDUCES)
def reduction_of_nothing(rewriter: Rewriter, node: Node) -> Value | None:
    x, axes, shape = node.inputs[0], reduced_axes(node), Value(node).shape
    if axes is None or shape is None or node.op.name == "EuclideanNorm":
        return None
    return (
        reshaped(rewriter, x, shape) if all((x.shape or ())[axis] == 1 for axis in axes) else None
    )


@rule(Trait.REDUCES)
def keep_axes(rewriter: Rewriter, node: Node) -> Value | None:
    if node.dtypes[0].kind != "f" or not (axes := reduced_axes(node)):
        return None
    listing = rewriter.array(axes)
    if node.attrs["keep_dims"] and node.inputs[1] == listing:
        return None
    kept = rewriter.emit(node.op, node.inputs[0], listing, keep_dims=True)
    return (
        kept
        if node.attrs["keep_dims"]
        else rewriter.emit("Squeeze", kept, squeeze_dims=tuple(axes))
    )


@rule("Sub")
def peak_of_view(rewriter: Rewriter, node: Node) -> Value | None:
    """JAX's attention takes the rows' maxima in one shape, and the rest of a softmax in another."""
    rows, peaks = (made_with(value, Trait.RESHAPES) for value in node.inputs)
    peak = made_by(peaks.inputs[0], "Max") if peaks else None
    if not (rows and peak and is_along_rows(peak)) or peak.inputs[0] != rows.inputs[0]:
        return None
    x, shape = node.inputs[0], node.inputs[0].shape or ()
    if shape[-1:] != (peak.inputs[0].shape or ())[-1:] or node.inputs[1].shape != (*shape[:-1], 1):
        return None
    last = rewriter.array([len(shape) - 1])
    return rewriter.emit("Sub", x, rewriter.emit("Max", x, last, keep_dims=True))


@rule("RealDiv")
def sum_over_count(rewriter: Rewriter, node: Node) -> Value | None:
    total, divisor = made_by(node.inputs[0], "Sum"), node.inputs[1]
    axes = reduced_axes(total) if total and node.dtypes[0].itemsize >= 4 else None
    if not total or not axes or divisor.shape != ():
        return None
    count = symbols.product((total.inputs[0].shape or ())[axis] for axis in axes)
    cast = made_by(divisor, "Cast")
    measured = cast.inputs[0].static.elements if cast else None
    if count != (listed(divisor, 0) if measured is None else measured.item()):
        return None
    return rewriter.emit("Mean", *total.inputs, keep_dims=total.attrs["keep_dims"])


@rule("L2Loss")
def half_sum_of_squares(rewriter: Rewriter, node: Node) -> Value | None:
    if not is_float32(node):
        return None
    squares = rewriter.emit("Square", rewriter.emit("Reshape", *node.inputs, rewriter.array([-1])))
    total = rewriter.emit("Sum", squares, rewriter.array(0))
    return rewriter.emit("Mul", total, rewriter.array(0.5, dtypes.FLOAT32))


@rule("EuclideanNorm")
def root_of_squares(rewriter: Rewriter, node: Node) -> Value | None:
    x, axes = node.inputs
    if x.dtype not in (dtypes.FLOAT32, dtypes.FLOAT64):
        return None
    squares = rewriter.emit("Square", x)
    total = rewriter.emit("Sum", squares, axes, keep_dims=node.attrs["keep_dims"])
    return rewriter.emit("Sqrt", total)


@rule("Softmax", "LogSoftmax")
def spell_out_softmax(rewriter: Rewriter, node: Node) -> Value | None:
    """In float64 it has no kernel, but its parts make a region."""
    x = node.inputs[0]
    if x.dtype != dtypes.FLOAT64 or not x.shape:
        return None
    last = rewriter.array([len(x.shape) - 1])
    shifted = rewriter.emit("Sub", x, rewriter.emit("Max", x, last, keep_dims=True))
    powers = rewriter.emit("Exp", shifted)
    total = rewriter.emit("Sum", powers, last, keep_dims=True)
    if node.op.name == "Softmax":
        return rewriter.emit("RealDiv", powers, total)
    return rewriter.emit("Sub", shifted, rewriter.emit("Log", total))


@rule("ArgMax", "ArgMin")
def search_booleans_as_integers(rewriter: Rewriter, node: Node) -> Value | None:
    if node.inputs[0].dtype != dtypes.BOOL:
        return None
    integers = rewriter.emit("Cast", node.inputs[0], DstT=dtypes.INT32)
    return rewriter.emit(node.op, integers, node.inputs[1], output_type=node.dtypes[0])
