import numpy as np

from tensorlet._ext.kernel import Kernel

class Scan(Kernel):
    def __init__(self, combine: np.ufunc, *, exclusive: bool, reverse: bool) -> None: ...

class Bucketize(Kernel):
    def __init__(self, boundaries: tuple[float, ...]) -> None: ...

class Search(Kernel):
    def __init__(self, index_type: int, *, after_equals: bool) -> None: ...

class Histogram(Kernel):
    def __init__(self, count_type: int) -> None: ...
