"""Elementwise functions that are not ufuncs."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.functions.array_like import ArrayLike
from tensorlet.functions.numpy import aliasing
from tensorlet.functions.numpy.lowering import (
    as_array,
    as_tensor,
    cast,
    check_when_run,
    emit,
    kind,
    promote,
    promotes_as,
    untraceable,
    widen,
)
from tensorlet.functions.numpy.table import Sharing, implements
from tensorlet.functions.tensor import ReadOnly, Tensor

_MOST_COMPARED = 8  # members of a set; more are found faster by hashing


@implements(np.copy, sharing=Sharing.VARIES)
def copy(a: Any, order: str = "K") -> Tensor:
    return aliasing.copy_in_order(as_tensor(a), a, order)


@implements(np.astype, sharing=Sharing.VARIES)
def astype(x: Any, dtype: Any, /, *, copy: bool = True) -> Tensor:
    result = as_tensor(x, dtypes.as_dtype(dtype))
    return aliasing.copy_in_order(result, x, "K") if copy or result.dtype != x.dtype else x


@implements(np.result_type)
def common_dtype(*arrays_and_dtypes: Any) -> Any:
    return np.result_type(
        *(promotes_as(each) if isinstance(each, ArrayLike) else each for each in arrays_and_dtypes)
    )


@implements(np.where)
def where(condition: Any, /, *choices: Any) -> Any:
    if not choices:
        return np.nonzero(condition)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    return emit("SelectV2", as_tensor(condition, dtypes.BOOL), *promote(*choices))


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    result, *choices = promote(default, *choicelist)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = where(condition, choice, result)
    return result


@implements(np.choose)
def choose(a: Any, choices: Any, *, mode: str = "raise") -> Any:
    indices, options = as_tensor(a, dtypes.INT64), list(choices)
    if mode == "raise":
        check_when_run(np.all((indices >= 0) & (indices < len(options))), "invalid choice")
    else:
        indices = indices % len(options) if mode == "wrap" else indices.clip(0, len(options) - 1)
    return select([indices == number for number in range(len(options))], options, options[0])


@implements(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any) -> Any:
    conditions = list(condlist) if isinstance(condlist, list | tuple) else [condlist]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~np.any(as_tensor(conditions), 0))
    result = np.zeros_like(as_tensor(x))
    for condition, piece in zip(conditions, funclist, strict=True):
        result[condition] = piece(as_tensor(x)[condition], *args) if callable(piece) else piece
    return result


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    x: Any = as_tensor(a)
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    if kind(x.dtype) in "iu":  # A Python int that the dtype cannot hold is no bound.
        limits = np.iinfo(x.dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    bounds = [(np.maximum, low), (np.minimum, high)]
    bounds = [(limit, bound) for limit, bound in bounds if bound is not None]
    x, *values = promote(x, *(bound for _, bound in bounds))
    for (limit, _), value in zip(bounds, values, strict=True):
        x = limit(x, value)
    return x


@implements(np.round, np.around)
def round_(a: Any, decimals: int = 0) -> Any:
    x = as_tensor(a)
    if kind(x.dtype) in "iu" and decimals >= 0:
        return x
    if decimals == 0:
        return np.rint(x)
    scale = 10.0 ** abs(decimals)
    rounded = np.rint(x * scale) / scale if decimals > 0 else np.rint(x / scale) * scale
    return cast(rounded, x.dtype)


@implements(np.fix)
def fix(x: Any) -> Any:
    return np.trunc(x)


def _complex_part(op_name: str, x: Tensor) -> Tensor:
    return emit(op_name, x, Tout=np.finfo(x.dtype).dtype, shape=x.shape)


@implements(np.real, sharing=Sharing.VARIES)
def real(val: Any) -> Any:
    x = as_tensor(val)
    if kind(x.dtype) != "c":
        return val if isinstance(val, Tensor) else x
    return _part_view(val, "Real", lambda base, new: (new, _complex_part("Imag", base)))


@implements(np.imag, sharing=Sharing.VARIES)
def imag(val: Any) -> Any:
    x = as_tensor(val)
    if kind(x.dtype) != "c":
        return ReadOnly(as_tensor(np.zeros_like(x)))
    return _part_view(val, "Imag", lambda base, new: (_complex_part("Real", base), new))


def _part_view(z: Any, op_name: str, parts: Callable[..., tuple[Tensor, Tensor]]) -> Tensor:
    def store(view: aliasing.View, new: Tensor) -> Tensor:
        return emit("Complex", *parts(view.base, new), Tout=view.base.dtype, shape=view.shape)

    select = functools.partial(_complex_part, op_name)
    return aliasing.view(z, select(as_tensor(z)), select, store)


@implements(np.angle)
def angle(z: Any, deg: bool = False) -> Any:
    radians = np.arctan2(imag(z), real(z))
    return np.rad2deg(radians) if deg else radians


@implements(np.iscomplexobj)
def iscomplexobj(x: Any) -> bool:
    return kind(x.dtype) == "c"


@implements(np.isrealobj)
def isrealobj(x: Any) -> bool:
    return not iscomplexobj(x)


@implements(np.iscomplex)
def iscomplex(x: Any) -> Any:
    return imag(x) != 0


@implements(np.isreal)
def isreal(x: Any) -> Any:
    return imag(x) == 0


@implements(np.isposinf)
def isposinf(x: Any) -> Any:
    return np.isinf(x) & (x > 0)


@implements(np.isneginf)
def isneginf(x: Any) -> Any:
    return np.isinf(x) & (x < 0)


@implements(np.nan_to_num)
def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = as_tensor(x)
    if kind(x.dtype) == "c":
        raise untraceable("numpy.nan_to_num of complex numbers")
    if kind(x.dtype) != "f":
        return x
    limits = np.finfo(x.dtype)
    replacements = [
        nan,
        limits.max if posinf is None else posinf,
        limits.min if neginf is None else neginf,
    ]
    conditions = [np.isnan(x), x == np.inf, x == -np.inf]
    return select(conditions, [as_tensor(each, x.dtype) for each in replacements], x)


@implements(np.sinc)
def sinc(x: Any) -> Any:
    scaled = np.pi * x
    return np.where(scaled == 0, 1, np.sin(scaled) / np.where(scaled == 0, 1, scaled))


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    x, y, _ = promote(a, b, 1.0)
    close = ((np.abs(x - y) <= atol + rtol * np.abs(y)) & np.isfinite(y)) | (x == y)
    return close | (np.isnan(x) & np.isnan(y)) if equal_nan else close


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return np.all(isclose(a, b, rtol, atol, equal_nan))


@implements(np.isin)
def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False
) -> Any:
    x, members = as_tensor(element), np.ravel(as_array(test_elements))
    count = np.size(members)
    # A signed integer and a uint64 compare exactly, but have no integer dtype in common.
    common = kind(np.promote_types(x.dtype, members.dtype))
    is_hashable = common in "iuf" and common in (kind(x.dtype), kind(members.dtype))
    if not is_hashable or (isinstance(count, int) and count <= _MOST_COMPARED):
        found = np.any(x[..., None] == members, axis=-1)
    else:  # Distinct values are numbered as they first appear, so the members' come first.
        joined = as_tensor(np.concatenate([members, np.ravel(x)]))
        joined = widen(joined) if common == "f" else cast(joined, dtypes.INT64)
        numbers = emit("Unique", joined, shape=joined.shape, port=1)
        found = np.reshape(numbers[count:] <= np.max(numbers[:count], initial=-1), np.shape(x))
    return ~found if invert else found


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    x = as_tensor(x)
    total = np.zeros_like(x)
    for coefficient in as_array(p):
        total = total * x + coefficient
    return total
