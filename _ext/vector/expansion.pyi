from tensorlet._ext.vector.convolution import Convolution
from tensorlet._ext.vector.epilogue import Finishing

class Expansion(Finishing):
    def __init__(self, first: Convolution, window: object) -> None: ...

class Bottleneck(Finishing):
    def __init__(self, expansion: Expansion) -> None: ...
