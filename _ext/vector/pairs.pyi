from enum import IntEnum

from tensorlet._ext.kernel import Kernel

class Term(IntEnum):
    PRODUCT = 0
    SQUARED_DIFFERENCE = 1
    DISTANCE = 2
    GROWTH = 3

class ReducePairs(Kernel):
    def __init__(self, term: Term, *, is_mean: bool, is_max: bool, keep_dims: bool) -> None: ...
