"""NumPy's functions on symbolic tensors, lowered to TensorFlow's ops.

Each gives NumPy's dtype and NumPy's answer, and emits only ops and dtypes that TensorFlow has CPU
kernels for. Importing a topic's module enters its functions in the table, and importing this
package is what gives tensors their operators.
"""

from types import SimpleNamespace

from tensorlet.functions.numpy import (  # noqa: F401
    calculus,
    counting,
    creation,
    decompositions,
    fourier,
    indexing,
    joining,
    linalg,
    lowering,
    ordering,
    pointwise,
    products,
    reductions,
    shaping,
    table,
    ufuncs,
    writing,
)
from tensorlet.functions.tensor import Tensor

Tensor.front_end = SimpleNamespace(
    apply_function=table.apply_function,
    apply_ufunc=ufuncs.apply_ufunc,
    as_python_scalar=lowering.as_python_scalar,
    check_divisor=lowering.check_divisor,
    convert=lowering.convert,
    flat_view=shaping.flat_view,
    get_item=indexing.get_item,
    set_item=writing.set_item,
    visible_shape=lowering.visible_shape,
)
