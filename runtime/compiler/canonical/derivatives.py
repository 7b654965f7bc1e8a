"""Rules that write the ops of a backward pass as others, which fuse or have faster kernels."""

import math
from collections.abc import Callable

from tensorlet.compiler.contraction import CONTRACT, Labels
from tensorlet.compiler.patterns import is_fixed, made_by, reduced_axes
from tensorlet.compiler.rewriting import Rewriter, RuleSet
from tensorlet.core import dtypes
from tensorlet.graph.form import Node, Value
from tensorlet.ops import symbols

rule = RuleSet()

_LEAST_DEPTH = 16  # of a product that repays copying its operands

Formula = Callable[..., Value]


def _gradient(*names: str, position: int = 0) -> Callable[[Formula], Formula]:
    """Makes a rule of a slope, given in the op's other input. `position` is the gradient's."""

    def register(slope_at: Formula) -> Formula:
        @rule(*names)
        def chain(rewriter: Rewriter, node: Node) -> Value | None:
            if node.dtypes[0] != dtypes.FLOAT32:
                return None

            def apply(op: str, *operands: Value | float) -> Value:
                inputs = [
                    each if isinstance(each, Value) else rewriter.array(each, dtypes.FLOAT32)
                    for each in operands
                ]
                return rewriter.emit(op, *inputs)

            settings = {name: value for name, value in node.attrs.items() if name != "T"}
            slope = slope_at(apply, node.inputs[1 - position], **settings)
            # Select refuses shapes that differ, as these ops do, where Mul would broadcast them.
            always = rewriter.array(True, dtypes.BOOL)
            return apply("Mul", apply("Select", always, node.inputs[position], slope), slope)

        return slope_at

    return register


@_gradient("TanhGrad", position=1)
def tanh(apply: Formula, y: Value) -> Value:
    return apply("Sub", 1, apply("Square", y))


@_gradient("SigmoidGrad", position=1)
def sigmoid(apply: Formula, y: Value) -> Value:
    return apply("Mul", y, apply("Sub", 1, y))


@_gradient("ReluGrad")
def relu(apply: Formula, x: Value) -> Value:
    return apply("SelectV2", apply("Greater", x, 0), 1, 0)


@_gradient("Relu6Grad")
def relu6(apply: Formula, x: Value) -> Value:
    is_inside = apply("LogicalAnd", apply("Greater", x, 0), apply("Less", x, 6))
    return apply("SelectV2", is_inside, 1, 0)


@_gradient("LeakyReluGrad")
def leaky_relu(apply: Formula, x: Value, alpha: float) -> Value:
    return apply("SelectV2", apply("Greater", x, 0), 1, alpha)


@_gradient("EluGrad")
def elu(apply: Formula, y: Value) -> Value:
    return apply("SelectV2", apply("Less", y, 0), apply("AddV2", y, 1), 1)


@_gradient("SeluGrad")
def selu(apply: Formula, y: Value) -> Value:
    from tensorlet.ops.layers.activations import SELU_SATURATION, SELU_SCALE

    return apply("SelectV2", apply("Less", y, 0), apply("AddV2", y, SELU_SATURATION), SELU_SCALE)


@_gradient("SoftplusGrad")
def softplus(apply: Formula, x: Value) -> Value:
    return apply("Sigmoid", x)


@_gradient("SqrtGrad", position=1)
def root(apply: Formula, y: Value) -> Value:
    return apply("RealDiv", 0.5, y)


@_gradient("RsqrtGrad", position=1)
def inverse_root(apply: Formula, y: Value) -> Value:
    return apply("Mul", apply("Mul", y, -0.5), apply("Square", y))


@_gradient("ReciprocalGrad", "InvGrad", position=1)
def reciprocal(apply: Formula, y: Value) -> Value:
    return apply("Neg", apply("Square", y))


@rule("StridedSliceGrad")
def into_zeros(rewriter: Rewriter, node: Node) -> Value | None:
    """The update broadcasts, so the gradient must be known to have the slice's shape."""
    sizes, *bounds, gradient = node.inputs
    if gradient.dtype.kind != "f" or gradient.shape is None:
        return None
    zeros = rewriter.emit("Fill", sizes, rewriter.array(0, gradient.dtype))
    if rewriter.emit("StridedSlice", zeros, *bounds, **node.attrs).shape != gradient.shape:
        return None
    return rewriter.emit("TensorStridedSliceUpdate", zeros, *bounds, gradient, **node.attrs)


@rule("Sum")
def sum_within_product(rewriter: Rewriter, node: Node) -> Value | None:
    """The gradient of a matrix that a batch shares need not be computed for each of the batch."""
    product, axes = made_by(node.inputs[0], CONTRACT.name), reduced_axes(node)
    if not product or not axes or not rewriter.has_one_user(node.inputs[0]):
        return None
    (left, right, output), (x, y) = product.attrs["terms"], product.inputs
    summed = "".join(output[axis] for axis in axes) if "." not in left + right else "."
    if not set(summed) <= set(Labels.of((left, right, output)).batch) - {"."}:
        return None
    if (
        x.shape is None
        or y.shape is None
        or any(x.shape[left.index(k)] != y.shape[right.index(k)] for k in summed)
    ):
        return None
    terms = left, right, "".join(label for label in output if label not in summed)
    broadcasts = "".join(label for label in product.attrs["broadcasts"] if label not in summed)
    total = rewriter.emit(CONTRACT, x, y, terms=terms, broadcasts=broadcasts)
    for axis in axes if node.attrs["keep_dims"] else ():
        total = rewriter.emit("ExpandDims", total, rewriter.array(axis))
    return total


@rule(CONTRACT)
def as_filter_gradient(rewriter: Rewriter, node: Node) -> Value | None:
    """A product along both operands' leading axes is the gradient of a 1 x 1 filter."""
    (left, right, output), (x, y) = node.attrs["terms"], node.inputs
    if left[-1:] == output[-1:]:
        left, right, x, y = right, left, y, x
    batch, rows, depth, columns = Labels.of((left, right, output))
    if (left, right, output) != (
        depth + rows,
        depth + columns,
        rows + columns,
    ) or "." in left + right:
        return None
    if batch or not (rows and depth and columns) or x.shape is None or y.shape is None:
        return None
    pixels, sizes = x.shape[: len(depth)], symbols.numbers(Value(node).shape)
    count = symbols.product(pixels)
    if not sizes or 0 in sizes or pixels != y.shape[: len(depth)] or is_fixed(x) or is_fixed(y):
        return None
    if isinstance(count, int) and count < _LEAST_DEPTH:
        return None
    widths = math.prod(sizes[: len(rows)]), math.prod(sizes[len(rows) :])
    x, y = (
        rewriter.emit("Reshape", value, rewriter.array([1, 1, -1, width]))
        for value, width in zip((x, y), widths, strict=True)
    )
    operands = x, rewriter.array([1, 1, *widths]), y
    filters = rewriter.emit("Conv2DBackpropFilter", *operands, strides=(1,) * 4, padding="SAME")
    return rewriter.emit("Reshape", filters, rewriter.array(sizes))
