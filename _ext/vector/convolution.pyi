from tensorlet._ext.vector.epilogue import Finishing

class Convolution(Finishing):
    def __init__(self, window: object) -> None: ...

class TransposedConvolution(Finishing):
    def __init__(self, window: object) -> None: ...
