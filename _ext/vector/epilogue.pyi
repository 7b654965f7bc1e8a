from typing import Self

from tensorlet._ext.kernel import Kernel

class Finishing(Kernel):
    def finishing(
        self, has_scale: bool, has_shift: bool, has_residual: bool, low: float, high: float
    ) -> Self: ...
