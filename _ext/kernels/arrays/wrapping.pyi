from tensorlet._ext.kernel import Kernel

class Wrapping(Kernel):
    def __init__(self, gather: Kernel) -> None: ...
