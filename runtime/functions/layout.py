"""What tracing knows of the order in which NumPy would keep an array's elements in memory.

Results never depend on it, except that it decides whether a reshape is a view or a copy.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tensorlet._ext.recording import Symbolic
from tensorlet.core.dtypes import Shape


class Layout(NamedTuple):
    """An array is C-contiguous, perhaps on a condition that only a call can check.

    Attributes:
        source: The number of the trace's input on which that depends, if any.
        is_part: The array lies in that input's memory, which must then be C-contiguous too.
            Otherwise it was computed from the input, whose axes need only be in C order.
    """

    source: int | None = None
    is_part: bool = False


CONTIGUOUS = Layout()


def layout_of(array: Any) -> Layout | None:
    """Of a tensor or a real array. None unless it may be known to be contiguous."""
    if isinstance(array, Symbolic):
        return array.layout
    return CONTIGUOUS if isinstance(array, np.ndarray) and array.flags.c_contiguous else None


def inherited_layout(operands: Iterable[Any], shape: Shape) -> Layout | None:
    """Of a new array whose axes NumPy orders as those of its operands, where C order prevails."""
    if shape is not None and len(shape) < 2:
        return CONTIGUOUS
    found: Layout | None = CONTIGUOUS
    for operand in operands:
        if getattr(operand, "ndim", 0) in (0, 1):
            continue
        found, layout = None, layout_of(operand)
        if layout is not None and getattr(operand, "static_shape", operand.shape) == shape:
            return Layout(layout.source) if layout.is_part else layout
    return found
