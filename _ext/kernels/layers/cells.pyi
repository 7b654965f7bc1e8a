import enum
from collections.abc import Sequence

from tensorlet._ext.kernel import Kernel
from tensorlet.core.dtypes import Array
from tensorlet.ops.layers.windows import Window

class Task(enum.IntEnum):
    MAXIMUM = 0
    MEAN = 1
    WEIGHTED_SUM = 2
    ARGMAX = 3
    BATCH_ARGMAX = 4
    MAXIMUM_GRADIENT = 5
    FILTER_GRADIENT = 6
    MEAN_GRADIENT = 7
    WEIGHTED_SUM_GRADIENT = 8

class Cells(Kernel):
    def __init__(
        self, task: Task, window: Window, taps: Sequence[int] = (), faster: Kernel | None = None
    ) -> None: ...

def pool_between(
    images: Array, dtype: int, rows: Array, columns: Array, result: Array, task: Task
) -> None: ...
