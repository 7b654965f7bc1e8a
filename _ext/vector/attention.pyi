from collections.abc import Sequence

from tensorlet._ext.kernel import Kernel
from tensorlet._ext.kernels.numeric.elementwise import Program

MOST_EDITS: int
FEW_ROWS: int

class Attention(Kernel):
    def __init__(
        self,
        roles: Sequence[Sequence[int]],
        inputs: Sequence[int],
        broadcasts: Sequence[int],
        scale: float,
        edits: Sequence[tuple[Program, int, Sequence[int], bool] | None],
        may_round: bool,
    ) -> None: ...
