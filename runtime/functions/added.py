"""The FunctionDefs that were added to a `tl.Graph`."""

from collections.abc import Mapping
from typing import Any

from tensorlet.core.conversion import as_bytes
from tensorlet.engine.scope import DEFAULT_SCOPE
from tensorlet.graph.function import Function
from tensorlet.graph.function_importer import ImportingLibrary
from tensorlet.protos import AttrValue, FunctionDef

_FIELDS = {bool: "b", int: "i", float: "f", bytes: "s"}


class AddedFunctions(ImportingLibrary):
    def __init__(self) -> None:
        super().__init__(DEFAULT_SCOPE)

    def define(self, fdef: Any, gradient: Any, attrs: Mapping[str, Any]) -> Function:
        """A definition may be given again, but a name cannot come to mean anything else."""
        from tensorlet.graph.validation import parse_function_def

        definition = parse_function_def(fdef)
        for key, value in attrs.items():
            definition.attr[key].CopyFrom(_attr_value(key, value))
        name = self._check_name(definition)
        if gradient is not None:
            gradient = parse_function_def(gradient)
            other = self._check_name(gradient)
            if other == name or self.gradient_names.setdefault(name, other) != other:
                raise ValueError(f"function {name!r} cannot have {other!r} as its gradient too")
            self.definitions[other] = gradient
        self.definitions[name] = definition
        return self.function(name)

    def _check_name(self, definition: FunctionDef) -> str:
        name = definition.signature.name
        if self.definitions.get(name, definition) != definition:
            raise ValueError(f"the graph already has a different function named {name!r}")
        return name


def _attr_value(key: str, value: Any) -> AttrValue:
    if hasattr(value, "SerializeToString"):
        return AttrValue.FromString(value.SerializeToString())
    value = as_bytes(value)
    if type(value) not in _FIELDS:
        raise TypeError(f"attribute {key} must be an AttrValue, a number or a string: {value!r}")
    return AttrValue(**{_FIELDS[type(value)]: value})
