from tensorlet._ext.kernel import Kernel

class BiasGradient(Kernel): ...

class ClampGradient(Kernel):
    def __init__(self, low: float, high: float | None = None) -> None: ...

class BatchNorm(Kernel):
    def __init__(
        self, epsilon: float, latest_weight: float, is_training: bool, has_spare_output: bool
    ) -> None: ...

class BatchNormGradient(Kernel):
    def __init__(self, epsilon: float, is_training: bool) -> None: ...
