from typing import Any

from tensorlet.core.dtypes import Array

class SignatureContext:
    include_tensor_ranks_only: bool
    encode_variables_by_resource_id: bool
    def __init__(
        self, include_tensor_ranks_only: bool = False, encode_variables_by_resource_id: bool = False
    ) -> None: ...

class Encoder:
    def leaves(self) -> list[tuple[int, Any, int]]: ...

def is_variable(value: object) -> bool: ...
def plain_array(value: object) -> Array: ...
