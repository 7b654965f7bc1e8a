"""NumPy's functions on symbolic tensors, lowered to TensorFlow's ops.

Each gives NumPy's dtype and NumPy's answer, and emits only ops and dtypes that TensorFlow has CPU
kernels for. Importing a topic's module enters its functions in the table.
"""

from tensorlet.functions.numpy import (
    creation,
    fourier,
    joining,
    linalg,
    ordering,
    pointwise,
    products,
    reductions,
    shaping,
)
from tensorlet.functions.numpy.indexing import get_item, set_item
from tensorlet.functions.numpy.table import apply_function
from tensorlet.functions.numpy.ufuncs import apply_ufunc

__all__ = [
    "apply_function",
    "apply_ufunc",
    "creation",
    "fourier",
    "get_item",
    "joining",
    "linalg",
    "ordering",
    "pointwise",
    "products",
    "reductions",
    "set_item",
    "shaping",
]
