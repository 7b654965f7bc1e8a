from collections.abc import Callable, Sequence
from typing import Any

from tensorlet._ext.cell import Cell
from tensorlet._ext.steps import Block
from tensorlet.core.dtypes import DType

def observe(observer: Callable[[Any, int, int], None] | None) -> None: ...

class Limits:
    threads: int
    memory: int
    nanoseconds: int
    def __init__(self, threads: int, memory: int, nanoseconds: int) -> None: ...

class Plan:
    argument_count: int
    result_count: int
    def __init__(
        self,
        block: Block,
        arguments: Sequence[tuple[str, DType]],
        slot_count: int,
        widest_step: int,
        constants: Sequence[tuple[Any, DType]],
        limits: Limits,
        prelude: Plan | None = None,
        derived_dtypes: Sequence[DType] = (),
        cells: Sequence[Cell] = (),
    ) -> None: ...
    def __call__(self, *arguments: Any) -> list[Any]: ...
    def views(self, *arguments: Any) -> list[Any]: ...
