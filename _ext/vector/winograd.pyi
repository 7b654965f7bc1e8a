from tensorlet._ext.kernel import Kernel
from tensorlet._ext.vector.epilogue import Finishing

class Transform(Kernel):
    def __init__(self, has_large_tiles: bool) -> None: ...

class Convolution(Finishing):
    def __init__(self, window: object, has_large_tiles: bool) -> None: ...
