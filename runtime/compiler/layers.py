"""Layers: the float32 ops whose kernels can finish their results while those are in the cache."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tensorlet.compiler.contraction import CONTRACT, Labels, is_dense
from tensorlet.compiler.patterns import is_float32
from tensorlet.compiler.rewriting import Rewriter
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array
from tensorlet.core.errors import OpError
from tensorlet.graph.form import Graph, Node, Origin, Value
from tensorlet.ops import shapes
from tensorlet.ops.layers.windows import Window
from tensorlet.ops.registry import Effect, Op, Static
from tensorlet.ops.signature import Attrs
from tensorlet.ops.symbols import Sizes

CONVOLUTIONS = (
    "Conv2D", "Conv3D", "DepthwiseConv2dNative", "Conv2DBackpropInput", "Conv3DBackpropInputV2",
)  # fmt: skip


def _standardize(x: Array, *, epsilon: float, centers: bool) -> Array:
    count = x.dtype.type(x.shape[-1])
    x = x - x.sum(-1, keepdims=True) / count if centers else x
    return np.asarray(x / np.sqrt(np.square(x).sum(-1, keepdims=True) / count + epsilon))


STANDARDIZE = Op(
    "Normalization(x: T; epsilon: float, centers: bool) -> y: T", _standardize, shape=shapes.same
)
"""Layer norm along the last axis or, unless it `centers`, division by the root mean square."""


class Epilogue(NamedTuple):
    """activation(clamp((result + offset) * scale + shift + residual, low, high)), in that order.

    `terms` says which of offset, scale, shift and residual there are. The first three vary only
    along a layer's columns.
    """

    terms: tuple[bool, ...] = (False,) * 4
    low: float = -math.inf
    high: float = math.inf
    activation: Graph | None = None


class _Finished(Op):
    def infer_shapes(self, attrs: Attrs, inputs: Sequence[Static]) -> Sequence[Sizes]:
        count = len(inputs) - sum(attrs["epilogue"].terms)
        (shape,) = attrs["core"].infer_shapes(dict(attrs["settings"]), inputs[:count])
        return [shapes.broadcast(Static(shape), *inputs[count:])]


FINISHED = _Finished("Finished()", shape=shapes.unknown)
"""The op `core`, with `settings` for attributes, and then an `epilogue`, whose terms come last."""


@dataclass(frozen=True)
class Layer:
    """A node that is a layer, taken apart for rules to change."""

    op: Op
    attrs: Attrs
    operands: tuple[Value, ...]
    name: str
    origin: Origin
    offset: Value | None = None
    scale: Value | None = None
    shift: Value | None = None
    residual: Value | None = None
    low: float = -math.inf
    high: float = math.inf
    activation: Graph | None = None

    @classmethod
    def of(cls, node: Node) -> "Layer | None":
        if node.op is not FINISHED:
            bare = cls(node.op, node.attrs, tuple(node.inputs), node.name, node.origin)
            return bare if is_layer(node) else None
        present, *rest = node.attrs["epilogue"]
        count = len(node.inputs) - sum(present)
        given = iter(node.inputs[count:])
        terms: list[Any] = [next(given) if is_present else None for is_present in present]
        core, attrs = node.attrs["core"], dict(node.attrs["settings"])
        return cls(core, attrs, tuple(node.inputs[:count]), node.name, node.origin, *terms, *rest)

    @property
    def terms(self) -> list[Value]:
        return list(filter(None, (self.offset, self.scale, self.shift, self.residual)))

    @property
    def epilogue(self) -> Epilogue:
        terms = self.offset, self.scale, self.shift, self.residual
        return Epilogue(tuple(map(bool, terms)), self.low, self.high, self.activation)

    @property
    def is_linear(self) -> bool:
        return (self.low, self.high) == (-math.inf, math.inf) and not self.activation

    @property
    def column_axes(self) -> int:
        """How many of the result's last axes a term may vary along."""
        if self.op is not CONTRACT:
            return 1
        terms = self.attrs["terms"]
        return len(Labels.of(terms).columns) if is_dense(terms) else 0

    def emit(self, rewriter: Rewriter) -> Value:
        op, attrs, epilogue = self.op, self.attrs, self.epilogue
        if epilogue != Epilogue():
            attrs = {"core": op, "settings": tuple(attrs.items()), "epilogue": epilogue}
            op = FINISHED
        inputs = [*self.operands, *self.terms]
        return rewriter.add(Node(op, inputs, attrs, (dtypes.FLOAT32,), self.name, self.origin))[0]


def is_layer(node: Node) -> bool:
    if node.op in (FINISHED, CONTRACT, STANDARDIZE):
        return True
    if node.op.name not in CONVOLUTIONS or node.op.effect is not Effect.PURE:
        return False
    try:
        return is_float32(node) and not Window(*window_settings(node.op, node.attrs)).channels_first
    except OpError:
        return False


def window_settings(op: Op, attrs: Attrs) -> tuple[Any, ...]:
    """The arguments of a convolution's Window."""
    margins = attrs.get("explicit_paddings", ())
    rank = 3 if "3D" in op.name else 2
    return (
        rank,
        attrs["strides"],
        attrs["padding"],
        margins,
        attrs["data_format"],
        attrs["dilations"],
    )


def is_pointwise(layer: Layer) -> bool:
    """Whether it is a 1 x 1 convolution without padding."""
    is_plain = layer.op.name == "Conv2D" and layer.attrs["padding"] != "EXPLICIT"
    return is_plain and (layer.operands[1].shape or ())[:2] == (1, 1)


LAYERS = (CONTRACT, STANDARDIZE, FINISHED, *CONVOLUTIONS)
"""Selects the ops that may be layers."""
