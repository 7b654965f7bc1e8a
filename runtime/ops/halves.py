"""Arrays to and from half precision, which NumPy converts one element at a time."""

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import FLOAT32, Array, DType

_WORTH_A_LOOP = 1024  # elements


def is_half(dtype: DType) -> bool:
    return dtype.itemsize == 2 and dtypes.name_of(dtype) in dtypes.HALVES


def converted(array: Array, dtype: DType) -> Array:
    """As `astype` without a needless copy, but by vector loops between float32 and halves."""
    source = array.dtype
    has_loop = (source == FLOAT32 and is_half(dtype)) or (is_half(source) and dtype == FLOAT32)
    if array.size < _WORTH_A_LOOP or not has_loop:
        return np.asarray(array, dtype)
    from tensorlet._ext.kernels.numeric.conversion import cast_array  # which few models need
    from tensorlet._ext.vector.casts import cast_loop

    loop = cast_loop(dtypes.number_of(source), dtypes.number_of(dtype))
    assert loop is not None
    return cast_array(loop, array, dtype)
