import enum

from tensorlet._ext.kernel import Kernel

class Reduction(enum.IntEnum):
    SUM = 0
    MEAN = 1
    SQRT_N = 2
    PRODUCT = 3
    MAXIMUM = 4
    MINIMUM = 5

class ReduceSegments(Kernel):
    def __init__(
        self,
        reduction: Reduction,
        identity: float,
        *,
        is_sorted: bool,
        has_indices: bool,
        has_count: bool,
        narrow_range: tuple[int, int] = (0, 0),
    ) -> None: ...

class SparseMatMul(Kernel):
    def __init__(self, transpose: bool) -> None: ...

class GatheredGradient(Kernel):
    def __init__(self, power: float) -> None: ...

class Bincount(Kernel):
    def __init__(self, *, is_ragged: bool, binary: bool, most_axes: int) -> None: ...
