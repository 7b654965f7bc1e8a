from tensorlet._ext.kernels.numeric.elementwise import ElementLoop
from tensorlet.core.dtypes import DType

TERMS: int
PIECE_BITS: int
LEAST_EXPONENT: int
EXPONENTS: int

class Patched(ElementLoop):
    def __init__(
        self, quick: ElementLoop, exact: ElementLoop, arity: int, dtype: DType
    ) -> None: ...

class Table(ElementLoop):
    def __init__(self, polynomials: bytes) -> None: ...
