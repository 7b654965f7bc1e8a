from collections.abc import Sequence

from tensorlet._ext.steps import Block, Step

class Loop(Step):
    def __init__(
        self,
        site: object,
        inputs: Sequence[int],
        first_output: int,
        releases: Sequence[int],
        condition: Block,
        body: Block,
        moved: Sequence[int],
        written: Sequence[int] | None,
        /,
    ) -> None: ...

class Branch(Step):
    def __init__(
        self,
        site: object,
        inputs: Sequence[int],
        first_output: int,
        releases: Sequence[int],
        /,
        *blocks: Block,
    ) -> None: ...

class Once(Step):
    def __init__(
        self,
        site: object,
        inputs: Sequence[int],
        first_output: int,
        releases: Sequence[int],
        block: Block,
        /,
    ) -> None: ...
