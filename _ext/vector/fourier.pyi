from tensorlet._ext.kernel import Kernel

class Transform(Kernel):
    def __init__(self, rank: int, is_real: bool, is_inverse: bool) -> None: ...
