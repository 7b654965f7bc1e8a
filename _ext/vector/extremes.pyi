from tensorlet._ext.kernel import Kernel

class ArgExtreme(Kernel):
    def __init__(self, index_type: int, *, smallest: bool, nan_wins: bool = False) -> None: ...
