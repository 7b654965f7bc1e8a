"""A rule that cuts a recurrent cell's gates out of their product in one step, not one each."""

from tensorlet.compiler.fusion import Product
from tensorlet.compiler.patterns import listed
from tensorlet.compiler.rewriting import Rewriter, RuleSet
from tensorlet.graph.form import Node, Value, make_node
from tensorlet.ops import registry

rule = RuleSet()


def _matrix_width(rewriter: Rewriter, value: Value) -> int | None:
    """The columns of a product that nothing can have broadcast to another shape."""
    product: Product | None = rewriter.notes.get(value)
    if not product or product.name != "MatMul" or product.residual or not product.columns:
        return None
    terms = filter(None, (product.scale, product.shift))
    is_matrix = all(len(rewriter.fixed_shape(term) or ()) <= 2 for term in terms)
    return product.columns[0] if is_matrix else None


def _columns(node: Node, width: int) -> range:
    """Those of a slice that takes whole, adjacent columns. For any other, none."""
    begin, end, strides = (listed(value, 1) or [] for value in node.inputs[1:])
    attrs = node.attrs
    if attrs["ellipsis_mask"] or attrs["new_axis_mask"] or attrs["shrink_axis_mask"]:
        return range(0)
    takes_all_rows = attrs["begin_mask"] & attrs["end_mask"] & 1
    if not takes_all_rows or strides != [1, 1] or len(begin) != 2 or len(end) != 2:
        return range(0)
    start = None if attrs["begin_mask"] & 2 else begin[1]
    stop = None if attrs["end_mask"] & 2 else end[1]
    return range(width)[start:stop]


@rule("StridedSlice")
def split_into_gates(rewriter: Rewriter, node: Node) -> Value | None:
    matrix = node.inputs[0]
    if not (width := _matrix_width(rewriter, matrix)) or not (columns := _columns(node, width)):
        return None
    count, size = rewriter.uses[matrix], len(columns)
    if count * size != width or columns.start % size:
        return None
    inputs, attrs = [rewriter.array(1), matrix], {"num_split": count}
    split = make_node(registry.get("Split"), inputs, attrs, node.name, node.origin)
    return rewriter.add(split)[columns.start // size]
