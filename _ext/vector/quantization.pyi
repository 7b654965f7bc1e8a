from tensorlet._ext.kernel import Kernel

class FakeQuantize(Kernel):
    def __init__(self, first_level: float, last_level: float) -> None: ...
