"""What rewritten code calls in place of the functions that would not take a tensor."""

import collections
import functools
import math
import operator
import sys
import warnings
from collections.abc import Callable
from types import BuiltinMethodType
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.functions import drawing
from tensorlet.functions.array_like import ArrayLike
from tensorlet.functions.attempt import current_attempt
from tensorlet.functions.binding import holds_tensors
from tensorlet.functions.numpy import aliasing, special, table
from tensorlet.functions.numpy.lowering import (
    PYTHON_NUMBERS,
    as_array,
    as_tensor,
    check_when_run,
    promote,
)
from tensorlet.functions.rewriting.arrays import before_writing, has_tensors, stand_in
from tensorlet.functions.rewriting.statements import is_symbolic, truth
from tensorlet.functions.shortcuts import remembering
from tensorlet.functions.tensor import Number, Tensor
from tensorlet.functions.variable import read_all

Function = Callable[..., Any]

_WRITERS = (np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask)
_WRITING_METHODS = ("fill", "partition", "put", "sort")
_CONTAINERS = (list, dict, set, collections.deque)


def substitute_for(function: Any, rewritten: Callable[[Any], Any]) -> Function | None:
    if (substitute := _BY_IDENTITY.get(id(function))) is not None:
        return substitute
    if type(function) is np.ufunc:
        return functools.partial(_call_ufunc, function)
    if function is map or function is functools.reduce or function is np.apply_along_axis:
        return lambda first, *rest, **options: function(rewritten(first), *rest, **options)
    if type(function) is BuiltinMethodType and (method := _method(function)):
        return method
    module = getattr(function, "__module__", None) or ""
    if module.startswith("scipy.special") and function.__name__ in special.FUNCTIONS:
        return _on_tensors(function, special.FUNCTIONS[function.__name__])
    return drawing.substitute_for(function)


def _on_tensors(plain: Function, symbolic: Function) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        is_plain = not (holds_tensors(args) or holds_tensors(kwargs.values()))
        return (plain if is_plain else symbolic)(*args, **kwargs)

    return call


def _routed(function: Any) -> Function:
    """NumPy looks for tensors in only some of a function's arguments, and never within lists."""

    def call(*args: Any, **kwargs: Any) -> Any:
        if holds_tensors(args) or holds_tensors(kwargs.values()):
            kwargs.pop("like", None)
            return table.lower(function, read_all(args), read_all(kwargs))
        before_writing(args[0] if args and function in _WRITERS else kwargs.get("out"))
        return function(*args, **kwargs)

    return remembering(call)


@remembering
def _call_ufunc(ufunc: Any, /, *args: Any, **kwargs: Any) -> Any:
    if kwargs or len(args) != ufunc.nin:
        out = kwargs.get("out")
        for target in (*args[ufunc.nin :], *(out if isinstance(out, tuple) else [out])):
            before_writing(target)
    return ufunc(*map(_operand, args), **kwargs)


def _operand(value: Any) -> Any:
    return as_array(value) if type(value) in (list, tuple) and holds_tensors(value) else value


def _method(method: Any) -> Function | None:
    owner, name = method.__self__, method.__name__
    if type(owner) is np.ndarray:
        if name in _WRITING_METHODS:
            before_writing(owner)
            return _on_tensors(method, lambda *args: getattr(aliasing.writable(owner), name)(*args))
        return _on_tensors(method, lambda *a, **k: getattr(stand_in(owner), name)(*a, **k))
    if type(owner) is np.ufunc:
        return functools.partial(_at, owner) if name == "at" else _on_lists(method)
    if isinstance(owner, _CONTAINERS) and (attempt := current_attempt()) and attempt.open_blocks:
        attempt.changed_at[id(owner)] = sys._getframe(3).f_lineno
    return None


def _on_lists(function: Function) -> Function:
    return lambda *args, **kwargs: function(*map(_operand, args), **kwargs)


def _at(ufunc: Any, target: Any, *others: Any) -> None:
    before_writing(target)
    ufunc.at(aliasing.writable(target) if has_tensors(others) else target, *others)


def _unless_conditional(function: Function) -> Function:
    """For what acts at once, and so would happen while tracing whatever the condition."""

    def call(*args: Any, **kwargs: Any) -> Any:
        if (attempt := current_attempt()) and attempt.open_blocks:
            raise TypeError(
                f"{function.__name__}() is a Python side effect, which cannot depend on a tensor's "
                "condition: move it out of the branch or loop. To print, use tl.raw_ops.PrintV2"
            )
        return function(*args, **kwargs)

    return call


@functools.wraps(next)
def _next(iterator: Any, /, *default: Any) -> Any:
    if (attempt := current_attempt()) is not None:
        attempt.advanced = attempt.advanced or attempt.surroundings.name_of(iterator)
    return next(iterator, *default)


def _length(value: Any) -> Any:
    return np.shape(value)[0] if is_symbolic(value) and value.shape != () else len(value)


def _type(*args: Any, **kwargs: Any) -> Any:
    is_tensor = len(args) == 1 and isinstance(args[0], Tensor)
    return args[0].plain_type if is_tensor else type(*args, **kwargs)


def _integer(x: Any) -> Any:
    x = as_tensor(x)
    if x.dtype.kind == "f":
        check_when_run(np.all(np.abs(x) < 2.0**63), "cannot convert the float to an integer")
    return x.astype(int).item()


def _real(x: Any) -> Tensor:
    return as_tensor(x, dtypes.FLOAT64).reshape(())  # type: ignore[no-any-return]


def _extreme(builtin: Function, beats: Callable[[Any, Any], Any]) -> Function:
    def call(*args: Any, **options: Any) -> Any:
        if options or not args:
            return builtin(*args, **options)
        if len(args) == 1 and is_symbolic(args[0]) and args[0].ndim == 1:
            first, rest = args[0][0], args[0]  # Python keeps a NaN only if it comes first.
            best = (np.nanmax if builtin is max else np.nanmin)(rest)
            return np.where(np.isnan(first), first, best)
        items = list(args[0] if len(args) == 1 else args)
        if not any(map(is_symbolic, items)):
            return builtin(items)
        best = items[0]
        for item in items[1:]:
            best = np.where(as_tensor(truth(beats(item, best))), *promote(item, best))
        are_numbers = all(type(x) in PYTHON_NUMBERS or isinstance(x, Number) for x in items)
        return Number.of(best) if are_numbers else best

    return call


def _quantifier(decisive: bool) -> Function:
    """`any`, for which a true item is decisive, or `all`."""

    def call(items: Any) -> Any:
        if is_symbolic(items) and items.ndim == 1:
            return truth((np.any if decisive else np.all)(items))
        result: Any = not decisive
        for item in map(truth, items):
            if item is decisive:
                return decisive
            result = (result | item) if decisive else (result & item)
        return result

    return call


def _from_math(compute: Function) -> Function:
    def call(*args: Any) -> Any:
        reals = [_real(arg) for arg in args]
        result = compute(*reals)
        if compute in _HAVE_DOMAINS:
            is_valid = np.isfinite(result) | ~np.isfinite(functools.reduce(operator.add, reals))
            check_when_run(is_valid, "math domain error")
        return Number.of(result)

    return call


def _logarithm(x: Any, base: Any = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


_HAVE_DOMAINS = (np.sqrt, _logarithm, np.log2, np.log10, np.log1p, np.arcsin, np.arccos, np.power)
_SAME_IN_NUMPY = (
    "cbrt copysign cos cosh degrees exp exp2 expm1 fabs fmod isfinite isinf isnan log10 log1p log2 "
    "radians sin sinh sqrt tan tanh"
)
_MATH: dict[str, Function] = {
    **{name: getattr(np, name) for name in _SAME_IN_NUMPY.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sinh", "cosh", "tanh")},
    "hypot": lambda *sides: functools.reduce(np.hypot, sides),
    "log": _logarithm,
    "pow": np.power,
    "erf": special.erf,
    "erfc": special.erfc,
    "gamma": special.gamma,
    "lgamma": special.log_gamma,
}
_ON_TENSORS: dict[Any, Function] = {
    **{getattr(math, name): _from_math(compute) for name, compute in _MATH.items()},
    **{
        np.dtype(name).type: functools.partial(lambda dtype, x: as_tensor(x).astype(dtype), name)
        for name in (*(dtypes.NUMBERS - {"bfloat16"}), "bool")
    },
    math.ceil: lambda x: _integer(np.ceil(x)),
    math.floor: lambda x: _integer(np.floor(x)),
    math.trunc: _integer,
    bool: truth,
    int: _integer,
    float: lambda x: Number.of(_real(x)),
    complex: lambda real, imag=0: Number.of(as_tensor(real + 1j * imag, np.dtype(complex))),
    np.isscalar: lambda x: isinstance(x, Tensor) and x.shape == (),
    np.iterable: lambda x: not isinstance(x, ArrayLike) or x.shape != (),
}
_SUBSTITUTES: dict[Any, Function] = {
    **{function: _routed(function) for function in table.FUNCTIONS},
    **{function: _on_tensors(function, symbolic) for function, symbolic in _ON_TENSORS.items()},
    **{function: _unless_conditional(function) for function in (print, open, warnings.warn)},
    next: _unless_conditional(_next),
    all: _quantifier(False),
    any: _quantifier(True),
    len: _length,
    max: _extreme(max, operator.gt),
    min: _extreme(min, operator.lt),
    type: _type,
}
del _SUBSTITUTES[np.apply_along_axis]
_BY_IDENTITY = {id(function): substitute for function, substitute in _SUBSTITUTES.items()}
"""Not every callable can be hashed."""
