from collections.abc import Sequence

from tensorlet._ext.kernel import Kernel
from tensorlet._ext.kernels.numeric.elementwise import ElementLoop

MOST_OPERANDS: int
MOST_TEMPORARIES: int

class Formula(ElementLoop):
    def __init__(
        self,
        input_sizes: Sequence[int],
        constants: Sequence[bytes],
        terms: Sequence[tuple[ElementLoop, Sequence[int], int]],
        results: Sequence[int],
    ) -> None: ...
    def simplest(self) -> ElementLoop: ...

class OneResult(ElementLoop):
    def __init__(self, loop: ElementLoop, is_second: bool) -> None: ...

class Map(Kernel):
    def __init__(self, loop: ElementLoop, count: int, dtype: int) -> None: ...

class Guarded(Kernel):
    def __init__(self, kernel: Kernel, marking: ElementLoop, position: int) -> None: ...
