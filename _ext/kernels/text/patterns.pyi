from typing import Protocol

from tensorlet._ext.kernel import Kernel

class _Pattern(Protocol):
    @property
    def classes(self) -> list[bytes]: ...
    @property
    def repeats_last(self) -> bool: ...

class Scanner(Kernel):
    def __init__(self, pattern: _Pattern) -> None: ...

class FullMatch(Scanner): ...

class Replace(Scanner):
    def __init__(self, pattern: _Pattern, rewrite: tuple[bytes, ...], is_global: bool) -> None: ...
