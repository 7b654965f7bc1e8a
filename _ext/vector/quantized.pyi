from tensorlet._ext.kernel import Kernel
from tensorlet._ext.vector.products import Dense

class QuantizedPack(Kernel):
    def __init__(self, column_axes: int, transposed: bool) -> None: ...

class QuantizedDense(Dense): ...
