import enum

from tensorlet._ext.kernel import Kernel

class Reduction(enum.IntEnum):
    SUM = 0
    MEAN = 1
    PRODUCT = 2
    MAXIMUM = 3
    MINIMUM = 4

class Reduce(Kernel):
    def __init__(self, reduction: Reduction, keep_dims: bool) -> None: ...
