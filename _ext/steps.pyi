from collections.abc import Sequence

from tensorlet._ext.kernel import Kernel
from tensorlet.core.dtypes import DType

class Step: ...

class Compute(Step):
    def __init__(
        self,
        site: object,
        inputs: Sequence[int],
        first_output: int,
        releases: Sequence[int],
        kernel: Kernel | None,
        input_dtypes: Sequence[DType],
        output_dtypes: Sequence[DType],
        /,
    ) -> None: ...

class Block:
    def __init__(
        self, steps: Sequence[Step], results: Sequence[int], releases: Sequence[int]
    ) -> None: ...
