"""Finds the native loops of elementwise ops, and builds kernels from such loops."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlet._ext.kernel import Kernel
from tensorlet._ext.kernels.numeric.conversion import MOST_TENSORS, Converting
from tensorlet._ext.kernels.numeric.elementwise import ElementLoop
from tensorlet._ext.kernels.numeric.formulas import Map
from tensorlet._ext.vector import selection
from tensorlet.core import dtypes
from tensorlet.core.dtypes import FLOAT32, DType
from tensorlet.ops.formulas import (
    NoLoopError,
    Term,
    arithmetic_loop,
    loop_of,
    numpy_loop,
    widened,
)
from tensorlet.ops.halves import is_half
from tensorlet.ops.registry import AnyFunction, Op, Trait
from tensorlet.ops.signature import Argument, Attrs


@functools.cache  # programs do not keep their loops alive
def element_loop(op: Op, dtype: DType, arity: int, output: DType) -> ElementLoop | None:
    """`dtype` is that of the last input.

    The loop knows nothing of the op's attributes, and does not look for what the op `refuses`.
    """
    if dtype == FLOAT32 and op.loop:
        return op.loop
    if dtype == dtypes.STRING and op.name in ("Equal", "NotEqual"):
        return selection.text_equality_loop(op.name == "NotEqual")
    if op.name == "SelectV2" and (dtype == dtypes.STRING or not dtype.hasobject):
        return selection.select_loop(dtypes.number_of(dtype))
    if Trait.ELEMENTWISE not in op.traits and not op.loop:
        return None
    return loop_of(functools.partial(_apply, op, output), [dtype] * arity)


def _apply(op: Op, output: DType, *inputs: Any) -> Any:
    kernel = op.kernel
    if op.name == "Cast":
        return inputs[0].astype(output)
    if op.widen or (op.loop and kernel is op.ufunc):
        inputs = tuple(map(widened, inputs))
        if op.loop and inputs[0].dtype == FLOAT32:
            return Term(FLOAT32, op.loop, *inputs).astype(output)
    dtype = inputs[0].dtype
    if op.loops and (loop := op.loops(dtype)):
        return Term(dtype if is_half(output) else output, loop, *inputs).astype(output)
    candidates: list[AnyFunction | None] = [None if op.kernel_has_keywords else kernel, op.ufunc]
    for function in filter(None, candidates):
        with contextlib.suppress(NoLoopError):
            result = function(*inputs)
            if result.dtype == output or dtypes.name_of(output) in dtypes.FLOATS:
                return result.astype(output)
    raise NoLoopError


def on_integers(name: str) -> Callable[[DType], ElementLoop | None]:
    """An op's `loops`, from `_ext/vector/arithmetic`."""
    return lambda dtype: arithmetic_loop(name, dtype) if dtype.kind in "iu" else None


def from_table(
    function: Callable[[Any], Any], growth: np.ufunc | None = None
) -> Callable[[DType], ElementLoop | None]:
    """The `loops` of a smooth function of one float that is slow to compute.

    `growth` is a factor to keep out of the table, where no polynomial could follow it.
    """

    def loops(dtype: DType) -> ElementLoop | None:
        from tensorlet.ops.shortcuts import tabulated  # which most models never need

        return tabulated(function, growth, dtype)

    return loops


def map_kernel(function: Callable[..., Any], arity: int, dtype: DType) -> Kernel | None:
    """Applies a NumPy function to inputs of one shape and dtype, and to halves as float32."""
    loop = loop_of(lambda *terms: function(*map(widened, terms)).astype(dtype), [dtype] * arity)
    return None if loop is None else Map(loop, arity, dtypes.number_of(dtype))


def combining_loop(combine: np.ufunc, dtype: DType) -> ElementLoop | None:
    """A loop from two of a dtype to a third, which may write to part of a tensor."""
    if is_half(dtype):
        return loop_of(combine, [dtype] * 2)  # it ends in a cast, which writes no padding
    return numpy_loop(combine, [dtype] * 2, dtype)


def converting(
    kernel: Kernel,
    op: Op,
    attrs: Attrs,
    working: DType,
    before: Callable[[Any], Any] = lambda x: x,
    after: Callable[[Any], Any] = lambda x: x,
) -> Kernel | None:
    """Runs a kernel with the op's tensors of type T in another dtype.

    `before` and `after` are NumPy functions to apply to those, in the working dtype.
    """

    def of_type_t(arguments: Sequence[Argument]) -> list[bool]:
        return [each.type_attr == "T" for each in arguments for _ in range(each.count(attrs))]

    dtype, (inputs, outputs, _) = attrs["T"], op.signature
    flags = of_type_t(inputs), of_type_t(outputs)
    first = loop_of(lambda x: before(x.astype(working)), [dtype])
    last = loop_of(lambda x: after(x).astype(dtype), [working])
    if not (first and last) or max(map(len, flags)) > MOST_TENSORS:
        return None
    return Converting(
        kernel, first, dtypes.number_of(working), last, dtypes.number_of(dtype), *flags
    )
