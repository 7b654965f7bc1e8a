"""The function library of one model, or of the functions made in one runtime."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from tensorlet.core.errors import NotFoundError
from tensorlet.engine.scope import ModelScope
from tensorlet.graph.function import Function, Library
from tensorlet.ops.registry import Op
from tensorlet.protos import FunctionDef, MetaGraphDef, OpDef

if TYPE_CHECKING:
    from tensorlet.saved_model.saved_functions import SavedTrace


class _Member(Function):
    def __reduce__(self) -> tuple[Any, ...]:
        return ModelLibrary.function, (self.library, self.name)


class ModelLibrary(Library):
    """Holds its functions weakly, so that no cycle keeps a dropped model's tables alive.

    Attributes:
        gradients: The custom gradients by op type, which matter only if the model is saved again.
    """

    def __init__(
        self,
        scope: ModelScope,
        definitions: Iterable[FunctionDef] = (),
        op_defs: Iterable[OpDef] = (),
    ) -> None:
        super().__init__(scope, ops=scope.settings.ops)
        self.definitions = {definition.signature.name: definition for definition in definitions}
        self.op_defs = list(op_defs)
        self.gradients: dict[str, SavedTrace] = {}
        self._members: WeakValueDictionary[str, Function] = WeakValueDictionary()
        self._user_ops = scope.settings.ops
        self._completed_ops: dict[str, Op | None] = {}
        scope.settings.dependents.add(self)

    @classmethod
    def of(cls, meta_graph: MetaGraphDef, scope: ModelScope) -> "ModelLibrary":
        op_defs = meta_graph.meta_info_def.stripped_op_list.op
        return cls(scope, meta_graph.graph_def.library.function, op_defs)

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.scope, list(self.definitions.values()), self.op_defs
        return type(self), arguments, {"gradients": self.gradients}

    def __contains__(self, name: object) -> bool:
        return name in self.definitions

    def function(self, name: str) -> Function:
        if name not in self.definitions:
            raise NotFoundError(f"function {name!r} is not defined")
        return self._members.setdefault(name, _Member(name, self, self.definitions[name]))

    def op(self, name: str) -> Op | None:
        op = self._user_ops.get(name)
        if op is None or op.is_declared:
            return super().op(name)
        if name not in self._completed_ops:
            self._completed_ops[name] = op.declared_by(self.op_defs, self.definitions.values())
        return self._completed_ops[name]

    def add(self, definition: FunctionDef) -> Function:
        self.definitions[definition.signature.name] = definition
        self._start_afresh()
        return self.function(definition.signature.name)

    def remove(self, name: str) -> None:
        del self.definitions[self.function(name).name]
        self._start_afresh()

    def forget_ops(self) -> None:
        self._completed_ops = {}
        for function in list(self._members.values()):
            function.forget_graphs()

    def _start_afresh(self) -> None:
        """A trace that has called a function keeps it as it was."""
        self._members = WeakValueDictionary()
        self._completed_ops = {}
