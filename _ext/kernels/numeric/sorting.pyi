from tensorlet._ext.kernel import Kernel

class TopK(Kernel):
    def __init__(self, index_type: int) -> None: ...
