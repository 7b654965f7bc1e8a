"""Takes the gradients of weights out of a backward loop.

Each turn adds a product of a few rows to a sum that is as large as the weights, which is bound by
memory. The turns' rows are collected instead, and multiplied at once when the loop has ended.
"""

from collections.abc import Mapping

import numpy as np

from tensorlet.compiler.nodes import Constants, count_uses, graphs, is_loop, rename
from tensorlet.compiler.patterns import is_float32, made_by, same_shape
from tensorlet.core import dtypes
from tensorlet.graph.form import Graph, Node, Value
from tensorlet.graph.nested import blocks
from tensorlet.ops import symbols

_USUAL_ROWS = 32  # stands for a batch size that is not known


def defer_products(graph: Graph, constants: Constants) -> bool:
    """Whether it changed the graph, which must then be typed again and pruned."""
    sums: dict[Value, Value] = {}
    for block in list(graphs(graph)):
        for loop in [node for node in block.nodes if is_loop(node) and node.origin.is_gradient]:
            uses = count_uses(loop.blocks[0]) + count_uses(loop.blocks[1])
            for port in range(len(loop.inputs)):
                if product := _summed_product(loop, port, uses):
                    sums[Value(loop, port)] = _defer(block, loop, port, product, constants)
    rename(graph, sums)
    return bool(sums)


def _summed_product(loop: Node, port: int, uses: Mapping[Value, int]) -> Node | None:
    """The product that each turn adds to a variable, if its operands are much smaller."""
    variable, update = loop.blocks[1].arguments[port], loop.blocks[1].results[port]
    total = made_by(update, "AddV2")
    if not total or variable not in total.inputs or not uses[variable] == uses[update] == 1:
        return None
    term = total.inputs[total.inputs[0] == variable]
    product, sizes = made_by(term, "MatMul"), symbols.numbers(term.shape)
    if not product or not sizes or uses[term] > 1 or not same_shape(term, variable):
        return None
    if not is_float32(product) or not product.attrs["transpose_a"] or product.attrs["transpose_b"]:
        return None
    rows = (product.inputs[0].shape or (None,))[0]
    kept = (rows if isinstance(rows, int) else _USUAL_ROWS) * sum(sizes)
    return product if 2 * kept < sizes[0] * sizes[1] else None


def _defer(block: Graph, loop: Node, port: int, product: Node, constants: Constants) -> Value:
    """Returns the sum that the port had, with nodes added around the loop."""
    body = loop.blocks[1]
    before: list[Node] = []
    after: list[Node] = []
    any_size = constants.get(np.array(-1, dtypes.INT32), dtypes.INT32)
    no_lengths = constants.get(np.zeros(0, dtypes.INT64), dtypes.INT64)
    of_floats = {"element_dtype": dtypes.FLOAT32}
    operands = []
    for rows, width in zip(product.inputs, Value(product).shape or (), strict=True):
        shape = constants.get(np.array([-1, width], dtypes.INT32), dtypes.INT32)
        empty = blocks.add(before, product, "EmptyTensorList", shape, any_size, **of_floats)
        own = blocks.carry(loop, empty)
        items = body.arguments[own]
        body.results[own] = blocks.add(body.nodes, product, "TensorListPushBack", items, rows)
        inputs = Value(loop, own), shape, no_lengths
        operands.append(blocks.add(after, product, "TensorListConcatV2", *inputs, **of_floats))
    body.results[port] = body.arguments[port]
    term = blocks.add(after, product, "MatMul", *operands, transpose_a=True)
    total = blocks.add(after, product, "AddV2", loop.inputs[port], term)
    position = block.nodes.index(loop)
    block.nodes[position : position + 1] = [*before, loop, *after]
    return total
