from tensorlet._ext.kernel import Kernel
from tensorlet.core.dtypes import DType

class Read(Kernel):
    def __init__(self, dtype: DType) -> None: ...
