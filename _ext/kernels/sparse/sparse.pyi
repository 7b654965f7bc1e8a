import enum

from tensorlet._ext.kernel import Kernel

class Combination(enum.IntEnum):
    SUM = 0
    MAXIMUM = 1
    MINIMUM = 2

class ToDense(Kernel):
    def __init__(self, validate: bool) -> None: ...

class Reshape(Kernel): ...
class Reorder(Kernel): ...

class Merge(Kernel):
    def __init__(self, how: Combination) -> None: ...

class FillEmptyRows(Kernel): ...

class RaggedToDense(Kernel):
    def __init__(self, ragged_rank: int, has_splits: bool) -> None: ...
