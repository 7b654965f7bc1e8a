from collections.abc import Sequence

from tensorlet._ext.encoder import SignatureContext
from tensorlet.core.specs import TraceType

class ArgumentsType(TraceType):
    @property
    def leaf_type(self) -> TraceType | None: ...
    @property
    def referents(self) -> list[object]: ...
    def most_specific_common_supertype(
        self, others: Sequence[TraceType]
    ) -> ArgumentsType | None: ...

def make_function_signature(
    args: object, context: SignatureContext | None = None
) -> ArgumentsType: ...
