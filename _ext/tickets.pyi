from asyncio import Task
from typing import Any, Self, final

MICROSECONDS: list[float]

@final
class Histogram:
    counts: list[int]
    total: float

class Ledger:
    tickets: dict[Ticket, None]
    bytes: int
    latencies: dict[Any, Histogram]
    def __init__(self, places: int, free_bytes: int) -> None: ...
    def admit(self, labels: Any) -> Ticket: ...

@final
class Ticket:
    labels: Any
    task: Task[Any]
    start: float
    size: int
    is_late: bool
    def __enter__(self) -> Self: ...
    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None: ...
    def reserve(self, size: int) -> None: ...
