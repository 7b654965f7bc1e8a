"""Functions that read an array's shape, or rearrange it without changing its elements."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.specs import shapes_compatible
from tensorlet.functions.layout import Layout
from tensorlet.functions.numpy import aliasing
from tensorlet.functions.numpy.lowering import (
    Size,
    as_size,
    as_sizes,
    as_tensor,
    axis_index,
    axis_indices,
    emit,
    index_range,
    known_shape,
    rank,
    scalar,
    shape_vector,
    size_along,
    sizes,
    static,
    untraceable,
    vector,
)
from tensorlet.functions.numpy.table import Sharing, implements
from tensorlet.functions.shortcuts import remembering
from tensorlet.functions.tensor import Number, Tensor
from tensorlet.ops import shapes
from tensorlet.ops.registry import Static


@implements(np.shape, sharing=Sharing.VARIES)
def shape_of(a: Any) -> tuple[Size, ...]:
    return tuple(sizes(as_tensor(a)))


@implements(np.ndim, sharing=Sharing.VARIES)
def ndim(a: Any) -> Size:
    x = as_tensor(a)
    return as_size(emit("Rank", x, shape=())) if x.shape is None else len(x.shape)


@implements(np.size, sharing=Sharing.VARIES)
def size(a: Any, axis: int | None = None) -> Size:
    x = as_tensor(a)
    if axis is not None:
        return size_along(x, axis_index(axis, rank(x)))
    if x.shape is not None and None not in x.shape:
        return x.size
    return Number.of(emit("Size", x, out_type=dtypes.INT64, shape=()))


@remembering
def reshape(a: Any, /, shape: Any) -> Tensor:
    x, wanted = as_tensor(a), as_sizes(shape)
    wanted = [-1 if isinstance(each, int) and each < 0 else each for each in wanted]
    result = static(wanted)
    if result.count(-1) > 1:
        raise ValueError("can only specify one unknown dimension")
    if x.shape is not None and None not in (*x.shape, *result):
        given = math.prod(each for each in wanted if each != -1)
        wanted = [x.size // given if each == -1 and given else each for each in wanted]
        if math.prod(wanted) != x.size or -1 in wanted:
            raise ValueError(f"cannot reshape array of shape {x.shape} into shape {result}")
    result = tuple(None if each == -1 else each for each in static(wanted))
    if result == x.shape and None not in result:
        return x
    return emit("Reshape", x, vector(wanted), shape=result)


def ravel(a: Any) -> Tensor:
    x = as_tensor(a)
    return x if x.ndim == 1 else reshape(x, -1)


@implements(np.reshape, sharing=Sharing.VARIES)
def reshaped_view(a: Any, /, shape: Any, order: str = "C") -> Tensor:
    """NumPy makes a view if the layout allows that, as any vector's does, and otherwise a copy."""
    if order == "C" and isinstance(a, Tensor) and a.ndim == 1:
        return _reshaped_in_place(a, shape, None)
    return _reshaped_if_contiguous(a, shape, order)


@implements(np.ravel, sharing=Sharing.VARIES)
def raveled_view(a: Any, order: str = "C") -> Tensor:
    return _reshaped_if_contiguous(a, -1, order)


def _reshaped_if_contiguous(a: Any, shape: Any, order: str) -> Tensor:
    if order == "F":
        return aliasing.possible_view(a, transpose(reshape(transpose(a), as_sizes(shape)[::-1])))
    if order != "C":
        raise untraceable(f"reshaping in the order {order!r}")
    if isinstance(a, Tensor) and a.layout is not None:
        return _reshaped_in_place(a, shape, a.layout)
    return aliasing.possible_view(a, reshape(a, shape))


def _reshaped_in_place(x: Tensor, shape: Any, assumed: Layout | None) -> Tensor:
    """That it is a view and not a copy shows only once a write passes between the two."""
    shape = as_sizes(shape)

    def select(base: Tensor) -> Tensor:
        aliasing.rely_on(assumed)
        return reshape(base, shape)

    def store(view: aliasing.View, contents: Tensor) -> Tensor:
        aliasing.rely_on(assumed)
        return aliasing.reshape_back(view, contents)

    return aliasing.view(x, reshape(x, shape), select, store, x.layout)


def flat_view(x: Tensor) -> Tensor:
    """Implements `Tensor.flat`."""
    return aliasing.view(x, ravel(x), ravel, aliasing.reshape_back)


def along(a: Any, axis: int | None) -> tuple[Tensor, int]:
    """The array and axis that a function works on. Without an axis, NumPy flattens the array."""
    x = as_tensor(a)
    x = ravel(x) if axis is None or x.shape == () else x
    return x, axis_index(axis or 0, rank(x))


@implements(np.transpose, sharing=Sharing.VIEW)
def transpose(a: Any, axes: Any = None) -> Tensor:
    x = as_tensor(a)
    shape, identity = known_shape(x), tuple(range(rank(x)))
    order = identity[::-1] if axes is None else axis_indices(axes, rank(x))
    if len(order) != rank(x):
        raise ValueError(f"axes {axes} do not match an array of shape {shape}")
    if order == identity:
        return x
    return emit("Transpose", x, vector(order), shape=tuple(shape[axis] for axis in order))


@implements(np.swapaxes, sharing=Sharing.VIEW)
def swapaxes(a: Any, axis1: int, axis2: int) -> Tensor:
    order = list(range(rank(a)))
    first, second = axis_index(axis1, rank(a)), axis_index(axis2, rank(a))
    order[first], order[second] = second, first
    return transpose(a, order)


@implements(np.matrix_transpose, np.linalg.matrix_transpose, sharing=Sharing.VIEW)
def matrix_transpose(x: Any, /) -> Tensor:
    return swapaxes(x, -1, -2)


@implements(np.moveaxis, sharing=Sharing.VIEW)
def moveaxis(a: Any, source: Any, destination: Any) -> Tensor:
    moved, places = axis_indices(source, rank(a)), axis_indices(destination, rank(a))
    order = [axis for axis in range(rank(a)) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return transpose(a, order)


@implements(np.expand_dims, sharing=Sharing.VIEW)
def expand_dims(a: Any, axis: Any) -> Tensor:
    x = as_tensor(a)
    axes = axis if isinstance(axis, list | tuple) else [axis]
    if x.shape is not None or len(axes) > 1:
        axes = sorted(axis_indices(axes, rank(x) + len(axes)))
    for each in axes:
        shape = None if x.shape is None else (*x.shape[:each], 1, *x.shape[each:])
        x = emit("ExpandDims", x, scalar(each), shape=shape)
    return x


@implements(np.squeeze, sharing=Sharing.VIEW)
def squeeze(a: Any, axis: Any = None) -> Tensor:
    x = as_tensor(a)
    if axis is None:
        return emit("Squeeze", x)
    axes = axis_indices(axis, rank(x))
    return emit("Squeeze", x, squeeze_dims=axes) if axes else x


def with_rank(a: Any, minimum: int) -> Tensor:
    """The array with leading axes added to reach a rank."""
    x = as_tensor(a)
    return expand_dims(x, tuple(range(minimum - rank(x))))


def as_volume(a: Any) -> Tensor:
    x = with_rank(a, 2)
    return expand_dims(x, 2) if rank(x) == 2 else x


def _at_least(function: Any, extend: Any) -> None:
    @implements(function, sharing=Sharing.VARIES)
    def lower(*arys: Any) -> Any:
        results = tuple(aliasing.view(each, extend(each), extend) for each in arys)
        return results[0] if len(results) == 1 else results


_at_least(np.atleast_1d, lambda a: with_rank(a, 1))
_at_least(np.atleast_2d, lambda a: with_rank(a, 2))
_at_least(np.atleast_3d, as_volume)


@implements(np.broadcast_to, sharing=Sharing.READ_ONLY_VIEW)
def broadcast_to(array: Any, shape: Any) -> Tensor:
    x, wanted = as_tensor(array), as_sizes(shape)
    result = static(wanted)
    if x.shape is not None:
        pairs = zip(reversed(x.shape), reversed(result), strict=False)
        fits = all(old == 1 or shapes_compatible((old,), (new,)) for old, new in pairs)
        if not fits or len(x.shape) > len(result):
            raise ValueError(f"could not broadcast an array of shape {x.shape} to shape {result}")
    if x.shape == result and None not in result:
        return x
    return emit("BroadcastTo", x, vector(wanted), shape=result)


def broadcast_like(x: Tensor, model: Tensor) -> Tensor:
    if model.shape is not None and None not in model.shape:
        return broadcast_to(x, model.shape)
    return emit("BroadcastTo", x, shape_vector(model), shape=model.shape)


def broadcast_sizes(all_sizes: Sequence[Sequence[Size]]) -> list[Size]:
    """As `np.broadcast_shapes`. The op that broadcasts to the result checks the symbolic sizes."""
    try:
        shapes.broadcast(*(Static(static(each)) for each in all_sizes))
    except InvalidArgumentError as error:
        raise ValueError(str(error)) from None
    result: list[Size] = [1] * max(map(len, all_sizes))
    for each in all_sizes:
        for axis, new in enumerate(each, len(result) - len(each)):
            old = result[axis]
            if isinstance(old, Tensor) and isinstance(new, Tensor):
                result[axis] = as_size(np.where(old == 1, new, old))
            elif static([new]) != (1,) and static([old]) in ((1,), (None,)):
                result[axis] = new
    return result


def broadcast_together(arrays: Sequence[Any]) -> list[Tensor]:
    tensors = [as_tensor(each) for each in arrays]
    if len(tensors) == 1:
        return tensors
    common = broadcast_sizes([sizes(x) for x in tensors])
    return [broadcast_to(x, common) for x in tensors]


@implements(np.broadcast_arrays, sharing=Sharing.VARIES)
def broadcast_arrays(*args: Any) -> tuple[Tensor, ...]:
    return tuple(map(aliasing.possible_view, args, broadcast_together(args)))


@implements(np.flip, sharing=Sharing.VIEW)
def flip(m: Any, axis: Any = None) -> Tensor:
    x = as_tensor(m)
    axes = range(rank(x)) if axis is None else axis_indices(axis, rank(x))
    return emit("ReverseV2", x, vector(axes), shape=x.shape)


@implements(np.flipud, sharing=Sharing.VIEW)
def flipud(m: Any) -> Tensor:
    return flip(m, 0)


@implements(np.fliplr, sharing=Sharing.VIEW)
def fliplr(m: Any) -> Tensor:
    return flip(m, 1)


@implements(np.rot90, sharing=Sharing.VIEW)
def rot90(m: Any, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    x = as_tensor(m)
    for _ in range(k % 4):
        x = swapaxes(flip(x, axes[1]), *axes)
    return x


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Tensor:
    x = as_tensor(a)
    if axis is None:
        return reshape(roll(ravel(x), shift, 0), sizes(x))
    shifts, axes = as_sizes(shift), [axis_index(each, rank(x)) for each in as_sizes(axis)]
    shifts, axes = (
        each * max(len(shifts), len(axes)) if len(each) == 1 else each for each in (shifts, axes)
    )
    return emit("Roll", x, vector(shifts), vector(axes), shape=x.shape)


@implements(np.diagonal, sharing=Sharing.READ_ONLY_VIEW)
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    x = moveaxis(as_tensor(a), (axis1, axis2), (-2, -1))
    if offset:
        x = x[..., offset:] if offset > 0 else x[..., -offset:, :]
    *batch, rows, columns = known_shape(x)
    length = None if rows is None or columns is None else min(rows, columns)
    main = as_tensor(0, dtypes.INT32)
    padding = as_tensor(0, x.dtype)
    return emit("MatrixDiagPartV3", x, main, padding, shape=(*batch, length))


@implements(np.rollaxis, sharing=Sharing.VIEW)
def rollaxis(a: Any, axis: int, start: int = 0) -> Tensor:
    axis, start = axis_index(axis, rank(a)), start + rank(a) if start < 0 else start
    return moveaxis(a, axis, start - (axis < start))


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> Tensor:
    wanted = as_sizes(new_shape)
    return reshape(np.take(a, index_range(0, math.prod(wanted)), mode="wrap"), wanted)
