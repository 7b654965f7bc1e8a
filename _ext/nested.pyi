from typing import Any

from tensorlet.core.dtypes import Array, DType

def from_lists(value: Any, dtype: DType) -> Array | None: ...
