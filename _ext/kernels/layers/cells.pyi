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
    AT_MAXIMUM = 5
    MAXIMUM_GRADIENT = 6
    FILTER_GRADIENT = 7
    WEIGHTS_GRADIENT = 8
    MEAN_GRADIENT = 9
    WEIGHTED_SUM_GRADIENT = 10

class Cells(Kernel):
    def __init__(
        self, task: Task, window: Window, taps: Sequence[int] = (), faster: Kernel | None = None
    ) -> None: ...

def pool_between(
    images: Array,
    dtype: int,
    rows: Array,
    columns: Array,
    result: Array,
    task: Task,
    gradient: Array | None = None,
) -> None: ...
