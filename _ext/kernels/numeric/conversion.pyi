from collections.abc import Sequence

from tensorlet._ext.kernel import Kernel
from tensorlet._ext.kernels.numeric.elementwise import ElementLoop
from tensorlet.core.dtypes import Array, DType

MOST_TENSORS: int

def cast_array(cast: ElementLoop, array: Array, dtype: DType) -> Array: ...

class Converting(Kernel):
    def __init__(
        self,
        kernel: Kernel,
        before: ElementLoop,
        working: int,
        after: ElementLoop,
        dtype: int,
        inputs: Sequence[bool],
        outputs: Sequence[bool],
    ) -> None: ...
