"""Fuses reductions with the elementwise work around them.

A region runs on one slab of its tensors at a time, so what passes between its nodes never leaves
the cache. Slabs are cut along leading axes. A reduction along those can only end the region: it
leaves a result for each slab, and the original node then reduces these.
"""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tensorlet._ext.kernel import Kernel
from tensorlet._ext.kernels.numeric.slabs import MOST_SLOTS, MOST_STAGES, SLAB, Slabs
from tensorlet.compiler.chains import fuse_chains
from tensorlet.compiler.elementwise import instructions, native_kernel
from tensorlet.compiler.grouping import Group, groups
from tensorlet.compiler.inference import element_count
from tensorlet.compiler.kernels.pairs import plain_reduction
from tensorlet.compiler.nodes import (
    constant,
    constants_in,
    count_uses,
    extract,
    graphs,
    known,
    rename,
    used_outside,
)
from tensorlet.compiler.patterns import reduced_axes
from tensorlet.core import dtypes
from tensorlet.graph.form import Graph, Node, Value
from tensorlet.ops import symbols
from tensorlet.ops.registry import Op, Static, Trait
from tensorlet.ops.symbols import Size

_MOST_NODES = 96
_MOST_AXES = 8


class _Region(NamedTuple):
    """`domain` is the shape of its largest values, of which the first `free_axes` can be cut."""

    domain: tuple[Size, ...]
    free_axes: int
    has_reduction: bool
    size: int = 1

    def joined(self, other: "_Region", links: Sequence[Value]) -> "_Region | None":
        if len(self.domain) != len(other.domain) or self.size + other.size > _MOST_NODES:
            return None
        if self.domain != other.domain and not other.has_reduction:
            return None  # a part that is smaller would be computed again for each slab
        pairs = enumerate(zip(self.domain, other.domain, strict=True))
        limits = [axis for axis, (first, second) in pairs if first != second]
        for link in links:
            if Trait.REDUCES in link.node.op.traits:
                axes = reduced_axes(link.node) or [0]
                limits.append(axes[0] if link.node.attrs["keep_dims"] else 0)
        free_axes = min(self.free_axes, other.free_axes, *limits)
        if symbols.product(self.domain[:free_axes]) == 1:
            return None
        domain = max(other.domain, self.domain, key=lambda shape: -shape.count(1))
        has_reduction = self.has_reduction or other.has_reduction
        return _Region(domain, free_axes, has_reduction, self.size + other.size)


def _region_of(node: Node) -> _Region | None:
    reduces = Trait.REDUCES in node.op.traits
    if reduces:
        dtype, name = node.dtypes[0], node.op.name
        is_native = (
            dtype in (dtypes.FLOAT32, dtypes.FLOAT64, dtypes.BOOL)
            or (dtype in (dtypes.INT32, dtypes.INT64) and name != "Mean")
            or (dtype.kind == "u" and dtype.itemsize >= 4 and name in ("Sum", "Prod"))
        )
        if not (is_native and reduced_axes(node) and native_kernel(node)):
            return None
    elif not instructions(node) or any(value.dtype.hasobject for value in node.inputs):
        return None
    domain = (node.inputs[0] if reduces else Value(node)).shape
    return _Region(domain, len(domain), reduces) if domain and len(domain) <= _MOST_AXES else None


def fuse_regions(graph: Graph) -> None:
    if not any(Trait.REDUCES in op.traits for op in {node.op for node in graph.walk()}):
        return
    uses = count_uses(graph)
    renamed: dict[Value, Value] = {}
    for block in list(graphs(graph)):
        nodes: list[Node] = []
        for found in groups(block.nodes, _region_of):
            if not isinstance(found, Group):
                nodes.append(found)
            elif _is_worthwhile(found, uses):
                nodes += _fused(found, uses, renamed)
            else:
                nodes += found.nodes
        block.nodes = nodes
    rename(graph, renamed)


def _is_worthwhile(group: Group[_Region], uses: Mapping[Value, int]) -> bool:
    """Whether it saves a pass through memory, over a value that is large or may be."""
    domain = group.summary.domain
    if not group.summary.has_reduction or element_count(domain) <= 2 * SLAB:
        return False
    inner = {value for node in group.nodes for value in node.outputs}
    inner.difference_update(used_outside(group.nodes, uses))
    readers = Counter(value for node in group.nodes for value in set(node.inputs))
    reduced = (node.inputs[0] for node in group.nodes if Trait.REDUCES in node.op.traits)
    return any(value in inner or readers[value] > 1 for value in reduced)


def _fused(
    group: Group[_Region], uses: Mapping[Value, int], renamed: dict[Value, Value]
) -> list[Node]:
    """The region's node and the reductions that finish it or, if it is too large, the nodes."""
    outputs, last = used_outside(group.nodes, uses), group.nodes[-1]
    body, inputs = extract(group.nodes, outputs)
    for node in body.nodes:
        if Trait.REDUCES in node.op.traits:  # whose axes must not be taken for data
            node.attrs = node.attrs | {"keep_dims": True}
            x, listing, *weights = node.inputs
            node.inputs = [x, constant(known(listing), listing.dtype), *weights]
    fuse_chains(body)
    inputs += constants_in(body)
    slot_count = len(inputs) + sum(len(node.dtypes) for node in body.nodes)
    if len(body.nodes) > MOST_STAGES or slot_count > MOST_SLOTS:
        return group.nodes
    domain, free_axes, _, _ = group.summary
    reduced = [reduced_axes(v.node) if Trait.REDUCES in v.node.op.traits else None for v in outputs]
    axes = tuple(tuple(each or ()) for each in reduced)
    attrs = {"body": body, "rank": len(domain), "free_axes": free_axes, "axes": axes}
    region = Node(REGION, inputs, attrs, [v.dtype for v in outputs], last.name, last.origin)
    region.level, region.statics = last.level, [value.static for value in outputs]
    nodes = [region]
    for old, new, each in zip(outputs, region.outputs, axes, strict=True):
        if each and (each[0] < free_axes or not old.node.attrs["keep_dims"]):
            region.statics[new.port] = Static(None)
            op, operands = plain_reduction(old.node.op), [new, old.node.inputs[1]]
            nodes.append(dataclasses.replace(old.node, op=op, inputs=operands))
            new = Value(nodes[-1])
        renamed[old] = new
    return nodes


def _kernel(*, body: Graph, rank: int, free_axes: int, axes: Sequence[Sequence[int]]) -> Kernel:
    inputs = body.arguments + constants_in(body)
    values = inputs + [value for node in body.nodes for value in node.outputs]
    slots = {value: slot for slot, value in enumerate(values)}
    last_user = {value: node for node in body.nodes for value in node.inputs}
    stages = []
    for node in body.nodes:
        spent = {slots[v] for v in node.inputs if last_user[v] is node and v not in body.results}
        kernel = native_kernel(node)
        assert kernel is not None
        stages.append((kernel, [slots[v] for v in node.inputs], slots[Value(node)], spent))
    uncut = [slots[node.inputs[1]] for node in body.nodes if Trait.REDUCES in node.op.traits]
    results = [
        (slots[value], each, bool(each) and plain_reduction(value.node.op).name == "Mean")
        for value, each in zip(body.results, axes, strict=True)
    ]
    return Slabs(rank, free_axes, len(inputs), uncut, stages, results)


REGION = Op("FusedRegion()", native=_kernel)
"""It takes the arguments of its `body`, and then the body's constants."""
