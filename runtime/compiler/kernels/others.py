"""Rules that choose the remaining kernels, and that undo canonical forms which cost a step."""

import math

import numpy as np

from tensorlet._ext.kernels.arrays import routing
from tensorlet._ext.kernels.arrays.gathering import Gather
from tensorlet._ext.kernels.arrays.wrapping import Wrapping
from tensorlet._ext.vector import rows
from tensorlet.compiler.inference import element_count
from tensorlet.compiler.kernels import coordinates, items, pairs
from tensorlet.compiler.kernels.fused import KernelSpec, emit_layer, fused_op, stand_ins
from tensorlet.compiler.layers import FINISHED, STANDARDIZE, Layer
from tensorlet.compiler.patterns import (
    is_float32,
    listed,
    made_by,
    made_with,
    match,
    rank_of,
    reduced_axes,
)
from tensorlet.compiler.rewriting import Rewriter, RuleSet
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array
from tensorlet.graph.form import Graph, Node, Value
from tensorlet.ops.arrays.gathering import gather, gather_shape
from tensorlet.ops.registry import Op, Trait

rule = RuleSet(items.rule, coordinates.rule, pairs.rule)

_LEAST_WIDENED = 1 << 16  # elements


@rule(STANDARDIZE, FINISHED)
def normalization(rewriter: Rewriter, node: Node) -> Value | None:
    layer = Layer.of(node)
    if not layer or layer.op is not STANDARDIZE:
        return None
    kernel = KernelSpec(rows.Standardize, (layer.attrs["epsilon"], layer.attrs["centers"]))
    return emit_layer(rewriter, "Normalization", layer, kernel, layer.operands)


@rule("Select")
def select_rows(rewriter: Rewriter, node: Node) -> Value | None:
    """A chain cannot pick whole rows, which a vector condition does."""
    condition, yes, _ = node.inputs
    if rank_of(condition) not in (1, None) or rank_of(yes) == 1 or yes.dtype == dtypes.VARIANT:
        return None
    plain = Node(node.op, stand_ins(node.inputs), node.attrs, node.dtypes, node.name, node.origin)
    attrs = {
        "kernel": KernelSpec(routing.Select),
        "body": Graph(list(plain.inputs), [plain], plain.outputs),
    }
    return rewriter.add(
        Node(fused_op("Select"), node.inputs, attrs, node.dtypes, node.name, node.origin)
    )[0]


def _wrapped_gather(
    x: Array, indices: Array, axis: Array, size: Array, *, batch_dims: int
) -> Array:
    return gather(x, np.where(indices < 0, indices + size, indices), axis, batch_dims=batch_dims)


_WRAPPED_GATHER = Op(
    "WrappedGather(x: T, indices: Tindices, axis: Taxis, size: Tindices; batch_dims: int) -> y: T",
    _wrapped_gather,
    shape=lambda *inputs, batch_dims: gather_shape(*inputs[:3], batch_dims=batch_dims),
    native=lambda *, batch_dims: Wrapping(Gather(has_axis=True, batch_dims=batch_dims)),
)
_WRAPPED = ("SelectV2", ("Less", "indices", "zero"), ("AddV2", "indices", "size"), "indices")


@rule("GatherV2")
def wrapped_gather(rewriter: Rewriter, node: Node) -> Value | None:
    """Keras's embeddings, like NumPy's indexing, let indices count from the end."""
    x, wrapped, axis = node.inputs
    found = match(_WRAPPED, wrapped)
    if not found or listed(found["zero"], 0) != 0 or rank_of(found["size"]) != 0:
        return None
    if not rewriter.has_one_user(wrapped):
        return None
    inputs = x, found["indices"], axis, found["size"]
    return rewriter.emit(_WRAPPED_GATHER, *inputs, batch_dims=node.attrs["batch_dims"])


@rule("Square")
def squared_difference(rewriter: Rewriter, node: Node) -> Value | None:
    difference = made_by(node.inputs[0], "Sub")
    if not difference or not is_float32(node) or not rewriter.has_one_user(node.inputs[0]):
        return None
    return rewriter.emit("SquaredDifference", *difference.inputs)


@rule("Sum", "Mean", "Prod")
def widen_apart(rewriter: Rewriter, node: Node) -> Value | None:
    """The kernel would convert all of a narrow input first. A region converts it slab by slab."""
    x, axes = node.inputs[0], reduced_axes(node)
    working = node.op.native_types.get(dtypes.name_of(x.dtype))
    if working is None or not axes or not x.shape or element_count(x.shape) < _LEAST_WIDENED:
        return None
    # The truncated means of slabs would not give that of the whole.
    divides = node.op.name == "Mean" and working.kind == "i"
    count = element_count(tuple(x.shape[axis] for axis in axes))
    if divides and not 0 < count < math.inf:
        return None
    op, wide = "Sum" if divides else node.op, rewriter.emit("Cast", x, DstT=working)
    total = rewriter.emit(op, wide, node.inputs[1], keep_dims=node.attrs["keep_dims"])
    if divides:
        total = rewriter.emit("TruncateDiv", total, rewriter.array(count, working))
    return rewriter.emit("Cast", total, DstT=x.dtype)


@rule("Sum", "Mean", "Prod", "Max", "Min")
def reduce_before_squeezing(rewriter: Rewriter, node: Node) -> Value | None:
    """A view would keep the reduction out of the region that makes its terms."""
    squeeze, axes = made_by(node.inputs[0], "Squeeze"), reduced_axes(node)
    if not squeeze or not axes or not rewriter.has_one_user(node.inputs[0]):
        return None
    terms = squeeze.inputs[0]
    if not made_with(terms, Trait.ELEMENTWISE) or not node.attrs["keep_dims"]:
        return None
    if terms.shape != (*(node.inputs[0].shape or ()), 1):
        return None
    result = rewriter.emit(node.op, terms, rewriter.array(axes), keep_dims=True)
    return rewriter.emit("Squeeze", result, squeeze_dims=(-1,))


@rule(Trait.RESHAPES)
def drop_reduced_axes(rewriter: Rewriter, node: Node) -> Value | None:
    kept = node.inputs[0]
    reduction = made_with(kept, Trait.REDUCES)
    axes = reduced_axes(reduction) if reduction and reduction.attrs["keep_dims"] else None
    if not reduction or not axes or not rewriter.has_one_user(kept):
        return None
    if Value(node).shape != tuple(
        size for axis, size in enumerate(kept.shape or ()) if axis not in axes
    ):
        return None
    return rewriter.emit(reduction.op, *reduction.inputs, **reduction.attrs | {"keep_dims": False})
