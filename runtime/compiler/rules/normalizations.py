"""Rules for batch norm, and for layer norm in the forms that libraries write it in."""

from functools import partial

from tensorlet._ext.vector import rows
from tensorlet.compiler.elementwise import CHANNEL_MUL
from tensorlet.compiler.fusion import Product
from tensorlet.compiler.nodes import known
from tensorlet.compiler.patterns import Bindings, Pattern, listed, matches
from tensorlet.compiler.rewriting import Rewriter, RuleSet
from tensorlet.compiler.rules.products import add_product
from tensorlet.core import dtypes
from tensorlet.graph.form import Graph, Node, Value, argument, make_node
from tensorlet.ops import registry

rule = RuleSet()

_BATCH_NORMS = ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")


@rule(*_BATCH_NORMS)
def batch_norm(rewriter: Rewriter, node: Node) -> Value | None:
    """With stored statistics, it is a scale and a shift, which a convolution can absorb."""
    data_format = node.attrs["data_format"]
    if node.dtypes[0] != dtypes.FLOAT32 or node.attrs["is_training"]:
        return None
    x, gain, offset, mean, variance = node.inputs
    shapes = {rewriter.fixed_shape(value) for value in node.inputs[1:]}
    if len(shapes) > 1 or len(shapes.pop() or ()) != 1 or data_format not in _AXIS_ORDERS:
        return None
    emit, epsilon = rewriter.emit, rewriter.array(node.attrs["epsilon"], dtypes.FLOAT32)
    scale = emit("Mul", emit("Rsqrt", emit("AddV2", variance, epsilon)), gain)
    shift = emit("Sub", offset, emit("Mul", mean, scale))
    there, back = _AXIS_ORDERS[data_format]
    x = emit("Transpose", x, rewriter.array(there)) if there else x
    (scaled,) = rewriter.add(make_node(CHANNEL_MUL, [x, scale], {}, node.name, node.origin))
    y = emit("BiasAdd", scaled, shift)
    return emit("Transpose", y, rewriter.array(back)) if back else y


_AXIS_ORDERS: dict[str, tuple[list[int], list[int]]] = {
    "NHWC": ([], []),
    "NDHWC": ([], []),
    "NCHW": ([0, 2, 3, 1], [0, 3, 1, 2]),
}


def _standardized(rewriter: Rewriter, node: Node, x: Value, axis: int, epsilon: float) -> Value:
    reference = Graph([source := argument("x", dtypes.FLOAT32, node.origin)])

    def apply(name: str, *inputs: Value, **attrs: bool) -> Value:
        reference.nodes.append(make_node(registry.get(name), inputs, attrs, node.name, node.origin))
        return Value(reference.nodes[-1])

    axes = rewriter.array(axis)
    centered = apply("Sub", source, apply("Mean", source, axes, keep_dims=True))
    variance = apply("Mean", apply("Square", centered), axes, keep_dims=True)
    padded = apply("AddV2", variance, rewriter.array(epsilon, dtypes.FLOAT32))
    reference.results = [apply("Mul", centered, apply("Rsqrt", padded))]
    kernel = partial(rows.Standardize, axis, epsilon)
    return add_product(rewriter, Product("Normalization", kernel, (x,), reference, None))


@rule(*_BATCH_NORMS)
def batch_norm_of_rows(rewriter: Rewriter, node: Node) -> Value | None:
    """Keras 2 writes layer norm as a batch norm in training, over [1, rows, columns, 1]."""
    if not node.attrs["is_training"] or node.attrs["data_format"] != "NCHW":
        return None
    pattern = ("Reshape", "source", ("Pack", "one", "rows", "columns", "one"))
    found = next(matches(pattern, node.inputs[0], {}), None)
    if not found or listed(found["one"], 0) != 1 or node.dtypes[0] != dtypes.FLOAT32:
        return None
    for value, neutral in zip(node.inputs[1:3], (1, 0), strict=True):
        fill = next(matches(("Fill", "sizes", "value"), value, {}), None)
        if not fill or listed(fill["value"], 0) != neutral:
            return None
    sizes = rewriter.emit("Pack", found["rows"], found["columns"], N=2)
    matrix = rewriter.emit("Reshape", found["source"], sizes)
    result = _standardized(rewriter, node, matrix, -1, node.attrs["epsilon"])
    return rewriter.emit("Reshape", result, node.inputs[0].node.inputs[1])


_MEAN: Pattern = ("mean=Mean", "x", "axes")
_CENTERED: Pattern = ("Sub", "x", _MEAN)


def _layer_norms(deviations: Pattern) -> dict[str, list[Pattern]]:
    padded = ("AddV2", ("variance=Mean", deviations, "axes"), "epsilon")
    gained = ("gained=Mul", ("Rsqrt", padded), "gain")
    return {
        "RealDiv": [("RealDiv", _CENTERED, ("Sqrt", padded))],
        "Mul": [("Mul", _CENTERED, ("Rsqrt", padded)), ("Mul", _CENTERED, gained)],
        "AddV2": [
            ("AddV2", ("Mul", "x", gained), offset)
            for offset in (
                ("Sub", "offset", ("Mul", "mean", "gained")),
                ("AddV2", ("Mul", ("Neg", "mean"), "gained"), "offset"),
            )
        ],
    }


_LAYER_NORMS = [
    _layer_norms(("SquaredDifference", "x", _MEAN)),
    _layer_norms(("Square", _CENTERED)),
]


def _has_root_nearby(node: Node) -> bool:
    """A quick test that spares most arithmetic the full patterns."""
    nodes = [node]
    for _ in range(3):
        nodes = [value.node for each in nodes if len(each.inputs) == 2 for value in each.inputs]
        if any(each.op.name in ("Rsqrt", "Sqrt") for each in nodes):
            return True
    return False


@rule("RealDiv", "Mul", "AddV2")
def layer_norm(rewriter: Rewriter, node: Node) -> Value | None:
    if "Mean" not in rewriter.op_names or node.dtypes[0] != dtypes.FLOAT32:
        return None
    for pattern in (pattern for forms in _LAYER_NORMS for pattern in forms[node.op.name]):
        for found in matches(pattern, Value(node), {}) if _has_root_nearby(node) else ():
            if result := _fuse_layer_norm(rewriter, node, found):
                return result
    return None


def _fuse_layer_norm(rewriter: Rewriter, node: Node, found: Bindings) -> Value | None:
    axes, epsilon = known(found["axes"]), listed(found["epsilon"], 0)
    keep_dims = all(found[name].node.attrs["keep_dims"] for name in ("mean", "variance"))
    if axes is None or axes.size != 1 or epsilon is None or not keep_dims:
        return None
    result = _standardized(rewriter, node, found["x"], axes.item(), epsilon)
    for op, name in (("Mul", "gain"), ("AddV2", "offset")):
        result = rewriter.emit(op, result, found[name]) if name in found else result
    return result
