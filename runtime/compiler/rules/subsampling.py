"""A rule that skips the pixels which a later stride drops, as between the stages of a ResNet."""

from dataclasses import replace

from tensorlet.compiler.fusion import Product
from tensorlet.compiler.rewriting import Rewriter, RuleSet
from tensorlet.compiler.rules.products import add_product
from tensorlet.graph.form import Node, Value
from tensorlet.ops.signature import Attrs

rule = RuleSet()

_DENSE = (1, 1, 1, 1)


@rule("Conv2D")
def convolve_fewer_pixels(rewriter: Rewriter, node: Node) -> Value | None:
    images, filters = node.inputs
    strides, readers = node.attrs["strides"], rewriter.fellow_convolutions.get(node, ())
    if strides == _DENSE or len(strides) != 4 or strides[::3] != (1, 1) or min(strides) < 1:
        return None
    if len(readers) < rewriter.uses[images] or any(n.attrs["strides"] != strides for n in readers):
        return None  # the whole image is needed anyway
    source = _dense_convolution(rewriter, images)
    if not source or not is_pointwise(rewriter, filters, node.attrs) or not readers:
        return None
    if not is_pointwise(rewriter, source.operands[1], source.attrs):
        return None
    fewer = rewriter.once((images, strides), lambda: [_subsampled(rewriter, source, strides)])[0]
    rewriter.uses[fewer] = rewriter.uses[images]
    return rewriter.emit("Conv2D", fewer, filters, **node.attrs | {"strides": _DENSE})


def is_pointwise(rewriter: Rewriter, filters: Value, attrs: Attrs) -> bool:
    is_plain = attrs["padding"] != "EXPLICIT" and attrs["data_format"] == "NHWC"
    return is_plain and (rewriter.fixed_shape(filters) or ())[:2] == (1, 1)


def _dense_convolution(rewriter: Rewriter, value: Value) -> Product | None:
    """The product behind a value, if a stride can be given to it and to its residual."""
    product: Product | None = rewriter.notes.get(value)
    if not product or product.name != "Conv2D":
        return None
    residual = product.residual and rewriter.notes.get(product.residual)
    if product.residual and not (residual and residual.name == "Conv2D"):  # so it has four axes
        return None
    is_dense = product.attrs["strides"] == product.attrs["dilations"] == _DENSE
    return (
        product if is_dense and len(rewriter.fixed_shape(product.operands[1]) or ()) == 4 else None
    )


def _subsampled(rewriter: Rewriter, product: Product, strides: tuple[int, ...]) -> Value:
    images, filters = product.operands[:2]
    height, width = [size or 1 for size in (rewriter.fixed_shape(filters) or ())[:2]]
    attrs = product.attrs | {"strides": strides}
    if attrs["padding"] == "SAME":  # which would pad differently at the new stride
        margins = (0, 0, (height - 1) // 2, height // 2, (width - 1) // 2, width // 2, 0, 0)
        attrs |= {"padding": "EXPLICIT", "explicit_paddings": margins}
    earlier = _dense_convolution(rewriter, images) if rewriter.uses[images] <= 1 else None
    if earlier and is_pointwise(rewriter, filters, product.attrs):
        images, attrs = _subsampled(rewriter, earlier, strides), product.attrs
    bare: Product = rewriter.notes[rewriter.emit("Conv2D", images, filters, **attrs)]
    residual = product.residual
    if residual:
        ends = rewriter.array([0] * 4)
        slicing = residual, ends, ends, rewriter.array(strides)
        residual = rewriter.emit("StridedSlice", *slicing, end_mask=0b1111)
    strided = replace(product, kernel=bare.kernel, operands=bare.operands, reference=bare.reference)
    return add_product(rewriter, replace(strided, residual=residual))
