"""The table of NumPy functions that have a lowering."""

import copy
import enum
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tensorlet.functions.graph import current_graph
from tensorlet.functions.numpy import aliasing
from tensorlet.functions.numpy.lowering import as_array, as_tensor, untraceable
from tensorlet.functions.shortcuts import remembering
from tensorlet.functions.tensor import Tensor

Lowering = TypeVar("Lowering", bound=Callable[..., Any])

# Keywords that every function accepts with these values, at which they change nothing.
_NEUTRAL = {"order": "C", "subok": False, "device": None, "casting": "same_kind", "copy": True}

_ARRAY_NAMES = ("a", "x", "m", "v", "ary")  # First parameters that take one array.


class Sharing(enum.Enum):
    """How NumPy's result relates to the memory of the first argument."""

    NONE = "it is a new array"
    VIEW = "it is a view"
    READ_ONLY_VIEW = "it is a view that cannot be written"
    VARIES = "the lowering sees to that itself"


class _Entry(NamedTuple):
    lower: Callable[..., Any]
    parameters: Mapping[str, object]
    sharing: Sharing
    call: Callable[..., Any]
    """Takes the arguments of NumPy's function."""


FUNCTIONS: dict[Any, _Entry] = {}


def implements(*functions: Any, sharing: Sharing = Sharing.NONE) -> Callable[[Lowering], Lowering]:
    """Declares a lowering. It has NumPy's parameters, as far as it supports them."""

    def enter(lower: Lowering) -> Lowering:
        parameters = inspect.signature(lower).parameters
        for function in filter(None, functions):
            call = remembering(functools.partial(_call, function))
            FUNCTIONS[function] = _Entry(lower, parameters, sharing, call)
        return lower

    return enter


def if_present(name: str) -> Any:
    """A function that not all versions of NumPy have, for `implements`."""
    return getattr(np, name, None)


def apply_function(
    tensor: Tensor, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """Implements `__array_function__`."""
    if current_graph() is not None:
        return lower(function, args, kwargs)
    with tensor.graph.as_default():
        return lower(function, args, kwargs)


def lower(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Records a call of one of NumPy's functions."""
    if function not in FUNCTIONS:
        raise untraceable(_name(function))
    return FUNCTIONS[function].call(*args, **kwargs)


def _call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    lowering, parameters, sharing, _ = FUNCTIONS[function]
    for keyword in kwargs.keys() - parameters.keys() - {"out"}:
        value = kwargs[keyword]
        if keyword not in _NEUTRAL or not (value is None or _is_same(value, _NEUTRAL[keyword])):
            raise untraceable(f"the keyword {keyword!r} of {_name(function)}")
    options = {key: value for key, value in kwargs.items() if key in parameters}
    if args and type(args[0]) in (list, tuple) and next(iter(parameters)) in _ARRAY_NAMES:
        args = (as_array(args[0]), *args[1:])
    result = lowering(*args, **options)
    if kwargs.get("out") is not None:
        return _write_out(kwargs["out"], result)
    if sharing is Sharing.VARIES:
        return result
    if sharing is Sharing.NONE:
        return aliasing.as_new(result, [*args, *options.values()])
    base, *rest = args or [options.pop(next(iter(parameters)))]
    # The caller may go on to change a list of axes.
    rest, options = list(map(copy.copy, rest)), {name: copy.copy(x) for name, x in options.items()}
    store = aliasing.scatter if sharing is Sharing.VIEW else aliasing.refuse
    return _as_views(result, base, lambda base: lowering(base, *rest, **options), store)


def _name(function: Any) -> str:
    module = getattr(function, "__module__", None) or "numpy"
    return f"{module}.{function.__name__}"


def _is_same(value: object, neutral: object) -> bool:
    return type(value) is type(neutral) and value == neutral


def _write_out(out: Any, result: Tensor) -> Tensor:
    target = aliasing.writable(out)
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise TypeError(f"cannot write a result of {result.dtype} to an array of {target.dtype}")
    target[...] = as_tensor(result, target.dtype)
    return target


def _as_views(result: Any, base: Any, select: Callable[..., Any], store: aliasing.Store) -> Any:
    if isinstance(result, Tensor):
        return aliasing.view(base, result, select, store)
    return type(result)(
        aliasing.view(base, item, functools.partial(_select_item, select, index), store)
        for index, item in enumerate(result)
    )


def _select_item(select: Callable[..., Any], index: int, base: Tensor) -> Any:
    return select(base)[index]
