"""The part of `numpy.ndarray`'s interface that tensors and variables share."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType, Shape
from tensorlet.functions.shortcuts import remembering


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: "ArrayLike", *args: Any, **kwargs: Any) -> Any:
        return function(self, *args, **kwargs)

    method.__doc__ = f"As `numpy.{function.__name__}`."
    return remembering(method)


def _part(function: Callable[..., Any]) -> Any:
    """A property that is a view, which an assignment fills."""
    return property(_method(function), lambda self, values: function(self).__setitem__(..., values))


def require_plain_array(value: Any) -> None:
    """Refuses what has arithmetic of its own, which would be lost in reading it as an array."""
    kind = type(value)
    if isinstance(value, np.ndarray):
        hooks = ("__array_ufunc__", "__array_function__", "__mul__", "mean")
        differs = any(getattr(kind, hook) is not getattr(np.ndarray, hook) for hook in hooks)
    else:
        differs = bool(getattr(kind, "__array_ufunc__", None)) and not isinstance(value, ArrayLike)
    if differs:
        raise TypeError(
            f"a {kind.__name__} does not compute as an array does, and tracing knows only arrays: "
            "pass np.asarray(x), and handle its labels, mask or units outside the function"
        )


class ArrayLike(NDArrayOperatorsMixin):
    """Spells operators and methods as NumPy functions, which subclasses then intercept."""

    __slots__ = ()
    __hash__ = object.__hash__

    dtype: DType
    shape: Shape

    @property
    def ndim(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def size(self) -> Any:
        """A symbolic integer when a dimension is unknown."""
        if self.shape is None or None in self.shape:
            return np.size(self)
        return math.prod(size or 0 for size in self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> Any:
        return self.size * self.itemsize

    def __len__(self) -> int:
        if self.shape == ():
            raise TypeError("a scalar has no length")
        if self.shape is None or self.shape[0] is None:
            raise TypeError(
                f"the length of {self!r} is not known while tracing: "
                "read it with x.shape[0], and loop over it with a `for` statement"
            )
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def __getitem__(self, key: Any) -> Any:
        raise NotImplementedError

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> dtypes.Array:
        raise NotImplementedError

    def __bool__(self) -> bool:
        return bool(self.__array__())

    def __int__(self) -> int:
        return int(self.__array__())

    def __float__(self) -> float:
        return float(self.__array__())

    def __index__(self) -> int:
        return self.__array__().__index__()

    def item(self) -> Any:
        return self.__array__().item()

    def tolist(self) -> Any:
        return self.__array__().tolist()

    def __round__(self, ndigits: int | None = None) -> Any:
        return np.round(self).astype(int).item() if ndigits is None else np.round(self, ndigits)

    @remembering
    def astype(self, dtype: Any, copy: bool = True) -> Any:
        return np.astype(self, dtypes.as_dtype(dtype), copy=copy)  # type: ignore[call-overload]

    @remembering
    def reshape(self, *shape: Any, **options: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    @remembering
    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    @remembering
    def flatten(self, order: str = "C") -> Any:
        return np.copy(self.ravel(order=order))

    @remembering
    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Any:
        return np.clip(self, min, max, out=out)

    @remembering
    def copy(self, order: str = "C") -> Any:
        return np.copy(self, order)  # type: ignore[call-overload]

    def conjugate(self) -> Any:
        """Unlike the function, this gives a real array itself and not a copy."""
        return np.conjugate(self) if self.dtype.kind == "c" else self

    def compress(self, condition: Any, axis: int | None = None) -> Any:
        return np.compress(condition, self, axis)

    conj = conjugate

    T = property(_method(np.transpose))
    mT = property(_method(np.matrix_transpose))
    real = _part(np.real)
    imag = _part(np.imag)

    all = _method(np.all)
    any = _method(np.any)
    argmax = _method(np.argmax)
    argmin = _method(np.argmin)
    argpartition = _method(np.argpartition)
    argsort = _method(np.argsort)
    choose = _method(np.choose)
    cumprod = _method(np.cumprod)
    cumsum = _method(np.cumsum)
    diagonal = _method(np.diagonal)
    dot = _method(np.dot)
    max = _method(np.max)
    mean = _method(np.mean)
    min = _method(np.min)
    nonzero = _method(np.nonzero)
    prod = _method(np.prod)
    ravel = _method(np.ravel)
    repeat = _method(np.repeat)
    round = _method(np.round)
    searchsorted = _method(np.searchsorted)
    squeeze = _method(np.squeeze)
    std = _method(np.std)
    sum = _method(np.sum)
    swapaxes = _method(np.swapaxes)
    take = _method(np.take)
    trace = _method(np.trace)
    var = _method(np.var)
