from collections.abc import Sequence

from tensorlet._ext.kernel import Kernel

class Pool(Kernel):
    def __init__(self, window: object, taps: Sequence[int], average: bool) -> None: ...

class PoolGradient(Pool): ...

class LocalResponse(Kernel):
    def __init__(self, radius: int, bias: float, alpha: float, beta: float) -> None: ...
