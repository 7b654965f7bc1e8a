"""The table of NumPy functions that have a lowering."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from tensorlet.functions.graph import current_graph
from tensorlet.functions.numpy import aliasing
from tensorlet.functions.numpy.lowering import untraceable
from tensorlet.functions.tensor import Number, Tensor

Lowering = TypeVar("Lowering", bound=Callable[..., Any])

# Keywords that every function accepts with these values, at which they change nothing.
_NEUTRAL = {"out": None, "order": "C", "subok": False, "device": None, "casting": "same_kind"}


class _Entry(NamedTuple):
    lower: Callable[..., Any]
    parameters: Mapping[str, object]
    view: bool | None


_FUNCTIONS: dict[Any, _Entry] = {}


def implements(*functions: Any, view: bool | None = False) -> Callable[[Lowering], Lowering]:
    """Declares a lowering. It has NumPy's parameters, as far as it supports them.

    `view` says whether NumPy's result may share memory with the first argument. With None that
    depends on the arguments, and the lowering calls `aliasing.view` itself.
    """

    def enter(lower: Lowering) -> Lowering:
        entry = _Entry(lower, inspect.signature(lower).parameters, view)
        _FUNCTIONS.update(dict.fromkeys(functions, entry))
        return lower

    return enter


def apply_function(
    tensor: Tensor, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """Implements `__array_function__`."""
    if current_graph() is None:
        with tensor.graph.as_default():
            return apply_function(tensor, function, args, kwargs)
    if function not in _FUNCTIONS:
        raise untraceable(_name(function))
    lower, parameters, view = _FUNCTIONS[function]
    for keyword in kwargs.keys() - parameters.keys():
        value = kwargs[keyword]
        if keyword not in _NEUTRAL or not (value is None or _is_same(value, _NEUTRAL[keyword])):
            raise untraceable(f"the keyword {keyword!r} of {_name(function)}")
    result = lower(*args, **{key: value for key, value in kwargs.items() if key in parameters})
    if view is None:
        return result
    first = args[0] if args else kwargs.get(next(iter(parameters)))
    return _as_new_arrays(result, first if view else None)


def _name(function: Any) -> str:
    module = getattr(function, "__module__", None) or "numpy"
    return f"{module}.{function.__name__}"


def _is_same(value: object, neutral: object) -> bool:
    return type(value) is type(neutral) and value == neutral


def _as_new_arrays(result: Any, base: Any) -> Any:
    """A lowering with nothing to do returns its argument, where NumPy makes a new array."""
    if type(result) in (list, tuple):
        return type(result)(_as_new_arrays(item, base) for item in result)
    is_size = isinstance(result, Number) and result is not base
    return aliasing.view(base, result) if isinstance(result, Tensor) and not is_size else result
