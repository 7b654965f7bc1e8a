from collections.abc import Callable, Generator
from typing import Any, final

@final
class Pace:
    quick_bytes: int
    def __init__(self, has_loops: bool) -> None: ...
    def note(self, size: int, seconds: float) -> None: ...

@final
class QuickLane:
    def __init__(
        self, read: Callable[[bytes], Any], endpoints: dict[str, tuple[Any, Pace]]
    ) -> None: ...
    def submit(self, body: bytes, respond: Callable[[Any, int | None], bytes]) -> Order | None: ...

@final
class Order:
    def __await__(self) -> Generator[None]: ...
    def answer(self) -> bytes | None: ...
