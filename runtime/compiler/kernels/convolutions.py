"""Rules that choose the kernels of convolutions."""

from collections.abc import Callable
from typing import TypeAlias

from tensorlet._ext.vector import convolution, depthwise, expansion, products, winograd
from tensorlet.compiler.kernels.fused import PACKING, KernelSpec, emit_layer, stand_ins
from tensorlet.compiler.layers import CONVOLUTIONS, FINISHED, Layer, is_pointwise, window_settings
from tensorlet.compiler.patterns import fixed_shape, made_by
from tensorlet.compiler.rewriting import Rewriter, Rule, RuleSet
from tensorlet.graph.form import Graph, Node, Value
from tensorlet.ops.layers.windows import Window

rule = RuleSet()

_PANELS = KernelSpec(products.Pack, (1, False))


_Choice: TypeAlias = Callable[[Rewriter, Node, Layer], Value | None]


def layer_rule(rules: RuleSet, *names: str) -> Callable[[_Choice], Rule]:
    """Makes a rule of a function of a convolution with one of these ops."""

    def register(choose: _Choice) -> Rule:
        @rules(FINISHED, *CONVOLUTIONS)
        def apply(rewriter: Rewriter, node: Node) -> Value | None:
            layer = Layer.of(node)
            return choose(rewriter, node, layer) if layer and layer.op.name in names else None

        return apply

    return register


def _window(layer: Layer) -> KernelSpec:
    return KernelSpec(Window, window_settings(layer.op, layer.attrs))


def _is_grouped(images: Value, filters: Value) -> bool:
    """Whether the filters are known to have fewer channels than the images."""
    channels, depth = (images.shape or (None,))[-1], (filters.shape or (None, None))[-2]
    return isinstance(channels, int) and isinstance(depth, int) and channels != depth


def winograd_side(layer: Layer) -> int | None:
    """Few channels do not repay the transforms, and many make the larger filters slow to fetch."""
    images, filters = layer.operands
    shape = fixed_shape(filters) or ()
    is_dense = {*layer.attrs["strides"], *layer.attrs["dilations"]} == {1}
    if layer.op.name != "Conv2D" or len(shape) != 4 or shape[:2] != (3, 3) or not is_dense:
        return None
    depth, columns = shape[2:]
    if _is_grouped(images, filters) or depth < 12 or columns < 8 or depth * columns > 256 * 256:
        return None
    return 4 if depth * columns <= 128 * 192 else 2


@layer_rule(rule, "Conv2D")
def by_winograd(rewriter: Rewriter, node: Node, layer: Layer) -> Value | None:
    if not (side := winograd_side(layer)):
        return None
    transform = KernelSpec(winograd.Transform, (side == 4,))
    operands = [*layer.operands, rewriter.emit(PACKING, layer.operands[1], kernel=transform)]
    kernel = KernelSpec(winograd.Convolution, (_window(layer), side == 4))
    return emit_layer(rewriter, "Conv2D", layer, kernel, operands)


def emit_direct(rewriter: Rewriter, layer: Layer, packer: KernelSpec) -> Value:
    operands = [*layer.operands, rewriter.emit(PACKING, layer.operands[1], kernel=packer)]
    kernel = KernelSpec(convolution.Convolution, (_window(layer),))
    return emit_layer(rewriter, layer.op.name, layer, kernel, operands)


def _earlier_stage(rewriter: Rewriter, layer: Layer, name: str) -> Node | None:
    """The node whose result only this layer reads, if it adds no residual."""
    images = layer.operands[0]
    node = made_by(images, name)
    if not node or not rewriter.has_one_user(images) or images in layer.terms:
        return None
    return None if node.attrs["kernel"].epilogue.terms[-1] else node


def _emit_after(
    rewriter: Rewriter, name: str, first: Node, layer: Layer, kernel: KernelSpec, *packed: Value
) -> Value:
    """A kernel for a node and the layer after it, which takes the inputs of both."""
    operands = [*first.inputs, layer.operands[1], *packed]
    arguments = stand_ins(operands)
    *inputs, filters = arguments[: len(first.inputs) + 1]
    before = Node(first.op, inputs, first.attrs, first.dtypes, first.name, first.origin)
    after = Node(
        layer.op, [Value(before), filters], layer.attrs, first.dtypes, layer.name, layer.origin
    )
    body = Graph(arguments, [before, after], after.outputs)
    return emit_layer(rewriter, name, layer, kernel, operands, body)


@layer_rule(rule, "Conv2D")
def as_a_projection(rewriter: Rewriter, node: Node, layer: Layer) -> Value | None:
    """A 1 x 1 convolution that narrows an expansion joins its bands."""
    first = _earlier_stage(rewriter, layer, "FusedExpansion")
    if not first or not is_pointwise(layer) or _is_grouped(*layer.operands):
        return None
    if set(layer.attrs["strides"]) != {1}:
        return None
    kernel = KernelSpec(expansion.Bottleneck, (first.attrs["kernel"],))
    packed = rewriter.emit(PACKING, layer.operands[1], kernel=_PANELS)
    return _emit_after(rewriter, "Bottleneck", first, layer, kernel, packed)


@layer_rule(rule, "Conv2D", "Conv3D")
def directly(rewriter: Rewriter, node: Node, layer: Layer) -> Value | None:
    return emit_direct(rewriter, layer, _PANELS)


def emit_transposed(rewriter: Rewriter, layer: Layer, packer: KernelSpec) -> Value:
    sizes, filters, images = layer.operands
    packed = rewriter.emit(PACKING, filters, kernel=packer)
    kernel = KernelSpec(convolution.TransposedConvolution, (_window(layer),))
    return emit_layer(rewriter, layer.op.name, layer, kernel, [images, filters, packed, sizes])


@layer_rule(rule, "Conv2DBackpropInput", "Conv3DBackpropInputV2")
def transposed(rewriter: Rewriter, node: Node, layer: Layer) -> Value | None:
    return emit_transposed(rewriter, layer, KernelSpec(products.Pack, (1, True)))


@layer_rule(rule, "DepthwiseConv2dNative")
def with_its_expansion(rewriter: Rewriter, node: Node, layer: Layer) -> Value | None:
    """The convolution that widens the images runs together with it, a band at a time."""
    first = _earlier_stage(rewriter, layer, "FusedConv2D")
    if not first or (layer.operands[1].shape or ())[3:] != (1,):
        return None
    images, filters, packed, *_ = first.inputs
    if packed.node.attrs.get("kernel") != _PANELS or _is_grouped(images, filters):
        return None
    kernel = KernelSpec(expansion.Expansion, (first.attrs["kernel"], _window(layer)))
    return _emit_after(rewriter, "Expansion", first, layer, kernel)


@layer_rule(rule, "DepthwiseConv2dNative")
def channel_by_channel(rewriter: Rewriter, node: Node, layer: Layer) -> Value | None:
    return emit_layer(
        rewriter,
        layer.op.name,
        layer,
        KernelSpec(depthwise.Depthwise, (_window(layer),)),
        layer.operands,
    )
