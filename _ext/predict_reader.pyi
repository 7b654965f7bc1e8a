from typing import final

from tensorlet.core.dtypes import Array, DType

@final
class PredictReader:
    def __init__(self, dtypes: dict[str, dict[str, DType]]) -> None: ...
    def read(self, body: bytes) -> tuple[str, dict[str, Array], int | None] | None: ...
