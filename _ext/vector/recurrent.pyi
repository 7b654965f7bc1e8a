from tensorlet._ext.kernel import Kernel

class Lstm(Kernel):
    def __init__(
        self, is_sequence: bool, forget_bias: float, clip: float, has_peepholes: bool
    ) -> None: ...
