from collections.abc import Callable
from typing import Any, final

@final
class PredictWriter:
    def __init__(
        self, write_numbers: Callable[[Any], bytes], write_any: Callable[[Any, int | None], bytes]
    ) -> None: ...
    def write(self, results: Any, count: int | None) -> bytes: ...
