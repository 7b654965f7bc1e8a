"""Translates elementwise nodes into programs for the native block interpreter."""

import functools
from typing import NamedTuple

import numpy as np

from tensorlet._ext.kernel import Kernel
from tensorlet._ext.kernels.numeric import ufuncs
from tensorlet._ext.kernels.numeric.elementwise import Demand, ElementLoop, Program
from tensorlet._ext.kernels.numeric.formulas import Guarded
from tensorlet._ext.vector import maps
from tensorlet.compiler.nodes import constants_in, known
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.graph.form import Graph, Node
from tensorlet.ops import registry, shapes
from tensorlet.ops.formulas import loop_of
from tensorlet.ops.loops import element_loop
from tensorlet.ops.registry import Effect, Op, Trait

_elementwise = functools.partial(Op, shape=shapes.broadcast, traits=Trait.ELEMENTWISE)

SLOPED_RELU = _elementwise(
    "SlopedRelu(x: T, slope: T) -> y: T",
    lambda x, slope: np.where(x > 0, x, x * slope),
    loop=maps.LEAKY_RELU,
)
"""LeakyRelu with its attribute as an operand."""

GATED = _elementwise(
    "Gated(value: T, x: T) -> y: T", lambda value, x: value / (1 + np.exp(-x)), loop=maps.GATED
)
"""A value times the sigmoid of another, which saves a multiplication and a pass."""

GELU = _elementwise(
    "Gelu(x: T) -> y: T", lambda x: x * ufuncs.erfc(x * -(0.5**0.5)) / 2, loop=maps.GELU
)
ROUGH_GELU = _elementwise("RoughGelu(x: T) -> y: T", GELU.kernel, loop=maps.ROUGH_GELU)
"""For the results of a narrow product, whose own errors are larger."""

_MOST_OPERANDS = 16


class Instructions(NamedTuple):
    """Those for one node, with its demands on shapes. Operands count inputs, then instructions."""

    loops: tuple[tuple[ElementLoop, tuple[int, ...], int], ...]
    checks: tuple[tuple[Demand, int, int], ...] = ()


def instructions(node: Node) -> Instructions | None:
    """How to compute a node natively, if it is elementwise and its dtypes have loops."""
    return None if _may_refuse(node) else _unguarded(node)


def _may_refuse(node: Node) -> bool:
    """Whether its last input may hold an error, such as a divisor of zero."""
    if node.op.refuses is None or node.dtypes[0].kind not in "iu":
        return False
    contents = known(node.inputs[-1])
    return contents is None or bool(node.op.refuses(contents).any())


def _unguarded(node: Node) -> Instructions | None:
    op, attrs = node.op, node.attrs
    if op.effect is not Effect.PURE or len(node.dtypes) != 1:
        return None
    if op.native is not None and Trait.ELEMENTWISE not in op.traits:
        return None
    if attrs.get("Truncate") or attrs.get("data_format", "NHWC") != "NHWC":
        return None
    inputs = tuple([source.dtypes[port] for source, port in node.inputs])
    return _instructions(op, inputs, node.dtypes[0]) if len(inputs) <= _MOST_OPERANDS else None


@functools.lru_cache(4096)
def _instructions(op: Op, inputs: tuple[DType, ...], output: DType) -> Instructions | None:
    if not inputs or any(dtype in (dtypes.RESOURCE, dtypes.VARIANT) for dtype in (*inputs, output)):
        return None
    count, dtype = len(inputs), inputs[-1]
    steps: list[tuple[Op, tuple[int, ...]]] = [(op, tuple(range(count)))]
    checks: list[tuple[Demand, int, int]] = []
    get = registry.get
    match op.name:
        case "Square":
            steps = [(get("Mul"), (0, 0))]
        case "BiasAdd":
            steps, checks = [(get("AddV2"), (0, 1))], [(Demand.LAST_AXIS, 0, 1)]
        case "Select":
            steps = [(get("SelectV2"), (0, 1, 2))]
            checks = [(Demand.SAME, 1, 2), (Demand.SAME_OR_SCALAR, 1, 0)]
        case "ClipByValue":
            steps = [(get("Minimum"), (0, 2)), (get("Maximum"), (3, 1))]
            checks = [(Demand.SAME_OR_SCALAR, 0, 1), (Demand.SAME_OR_SCALAR, 0, 2)]
        case "AddN" if count > 1:
            sums = [0, *range(count, 2 * count)]
            steps = [(get("AddV2"), (sums[index - 1], index)) for index in range(1, count)]
            checks = [(Demand.SAME, 0, index) for index in range(1, count)]
    loops = []
    for step, operands in steps:
        if (loop := element_loop(step, dtype, len(operands), output)) is None:
            return None
        loops.append((loop, operands, dtypes.number_of(output)))
    return Instructions(tuple(loops), tuple(checks))


def program(body: Graph) -> Program:
    """It takes the body's arguments, and then its constants."""
    inputs = body.arguments + constants_in(body)
    numbers = {value.node: index for index, value in enumerate(inputs)}
    loops: list[tuple[ElementLoop, list[int], int]] = []
    checks: list[tuple[Demand, int, int]] = []
    for node in body.nodes:
        found = instructions(node)
        assert found is not None
        local = [numbers[source] for source, _ in node.inputs]
        for demand, first, second in found.checks:
            checks.append((demand, local[first], local[second]))
        for loop, operands, dtype in found.loops:
            local.append(len(inputs) + len(loops))
            loops.append((loop, [local[operand] for operand in operands], dtype))
        numbers[node] = local[-1]
    input_dtypes = [dtypes.number_of(value.dtype) for value in inputs]
    return Program(input_dtypes, loops, [numbers[value.node] for value in body.results], checks)


def native_kernel(node: Node) -> Kernel | None:
    if kernel := node.op.native_kernel(node.attrs):
        return kernel
    found, inputs = _unguarded(node), tuple([value.dtype for value in node.inputs])
    kernel = found and _single(found, inputs)
    if kernel and node.op.refuses and _may_refuse(node):
        marking = loop_of(node.op.refuses, inputs[-1:])
        return None if marking is None else Guarded(kernel, marking, len(inputs) - 1)
    return kernel


@functools.lru_cache(4096)
def _single(found: Instructions, inputs: tuple[DType, ...]) -> Program:
    result = len(inputs) + len(found.loops) - 1
    return Program(list(map(dtypes.number_of, inputs)), found.loops, [result], found.checks)
