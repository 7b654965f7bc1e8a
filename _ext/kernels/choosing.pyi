from collections.abc import Callable

from tensorlet._ext.kernel import Kernel

class Chosen(Kernel):
    def __init__(self, choose: Callable[..., Kernel | None], start: int, stop: int) -> None: ...
