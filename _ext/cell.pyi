from threading import RLock

from tensorlet.core.dtypes import Array, DType

class Cell:
    dtype: DType
    name: str
    lock: RLock
    version: int
    def __init__(self, dtype: DType, name: str = "") -> None: ...
    @property
    def is_initialized(self) -> bool: ...
    def read(self) -> Array: ...
    def store(self, array: Array) -> None: ...
