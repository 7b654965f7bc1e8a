from collections.abc import Callable, Sequence
from typing import Any

from tensorlet._ext.cell import Cell
from tensorlet._ext.steps import Block
from tensorlet.core.dtypes import DType, Shape

def observe(observer: Callable[[Any, int, int], None] | None) -> None: ...

class Limits:
    threads: int
    memory: int
    nanoseconds: int
    def __init__(self, threads: int, memory: int, nanoseconds: int) -> None: ...

class Derivation:
    def __init__(
        self,
        cells: Sequence[Cell],
        shapes: Sequence[Shape],
        plan: Plan,
        inputs: Sequence[int],
        dtypes: Sequence[DType],
        recompile: Callable[[list[Cell]], Plan],
    ) -> None: ...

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
        derivation: Derivation | None,
    ) -> None: ...
    def __call__(self, *arguments: Any) -> list[Any]: ...
    def views(self, *arguments: Any) -> list[Any]: ...
