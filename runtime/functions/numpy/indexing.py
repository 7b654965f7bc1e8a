"""Reading by index: integers, slices, masks and arrays of integers."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import Shape
from tensorlet.core.specs import shapes_compatible
from tensorlet.functions.graph import current_graph
from tensorlet.functions.numpy import aliasing
from tensorlet.functions.numpy.lowering import (
    Size,
    as_array,
    as_size,
    as_sizes,
    as_tensor,
    check_when_run,
    emit,
    kind,
    known_shape,
    rank,
    scalar,
    size_along,
    sizes,
    static,
    untraceable,
    vector,
)
from tensorlet.functions.numpy.shaping import (
    along,
    broadcast_sizes,
    broadcast_to,
    broadcast_together,
    moveaxis,
    ravel,
)
from tensorlet.functions.numpy.table import implements
from tensorlet.functions.tensor import Tensor

_ALL = slice(None)
_ARRAY_TYPES = (Tensor, np.ndarray)


def get_item(x: Tensor, key: Any) -> Tensor:
    if current_graph() is None:
        with x.graph.as_default():
            return get_item(x, key)
    if isinstance(key, bool) or (getattr(key, "shape", None) == () and key.dtype == dtypes.BOOL):
        return get_item(get_item(x, None), ravel(key))
    items = read_key(x, key)
    if any(map(is_array, items)):
        gathered: Tensor = aliasing.as_new(index_with_arrays(x, items), ())
        return gathered
    result = strided_slice(x, items)
    if x.static_shape == () or (result.static_shape == () and not any(at is ... for at in items)):
        return result
    layout = x.layout if _selects_one_run(items) else None
    select = functools.partial(strided_slice, items=items)
    return aliasing.View(x, result, select, _store_slice, items, layout)


def _selects_one_run(items: Sequence[Any]) -> bool:
    """Whether the part of a contiguous array that a key selects is contiguous too."""
    spans = list(itertools.dropwhile(lambda at: isinstance(at, int | Tensor), items))
    is_range = bool(spans) and isinstance(spans[0], slice) and spans[0].step is None
    return len(spans) == is_range


def _store_slice(view: aliasing.View, contents: Tensor) -> Tensor:
    return with_slice(view.base, view.key, contents)


def with_slice(x: Tensor, items: Sequence[Any], contents: Tensor) -> Tensor:
    """A copy of `x` in which a slice has new contents of its shape."""
    if all(at is ... or (isinstance(at, slice) and is_same_key([at], [_ALL])) for at in items):
        return contents
    bounds, masks = _encode(items)
    return emit("TensorStridedSliceUpdate", x, *bounds, contents, shape=x.shape, **masks)


def is_same_key(first: Sequence[Any], second: Sequence[Any]) -> bool:
    def spell(item: Any) -> Any:
        if isinstance(item, slice):
            return [spell(item.start), spell(item.stop), spell(item.step)]
        return item.source if isinstance(item, Tensor) else item

    return list(map(spell, first)) == list(map(spell, second))


def slice_along(x: Tensor, axis: int, start: Any, stop: Any) -> Tensor:
    return strided_slice(x, read_key(x, (*[_ALL] * axis, slice(start, stop))))


def is_array(item: Any) -> bool:
    return isinstance(item, _ARRAY_TYPES) and item.shape != ()


def read_key(x: Tensor, key: Any) -> list[Any]:
    """The key as None, `...`, slices, sizes and integer arrays. Masks become their coordinates."""
    items = [_read_item(item) for item in (key if isinstance(key, tuple) else [key])]
    if sum(item is ... for item in items) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if x.shape is None and not any(map(is_array, items)):
        return items
    indexed = sum(map(_axes_taken, items))
    if indexed > rank(x):
        raise IndexError(f"too many indices for an array of shape {x.shape}: {indexed}")
    axis = 0
    expanded: list[Any] = []
    for item in items:
        taken = rank(x) - indexed if item is ... else _axes_taken(item)
        shape = known_shape(x)[axis : axis + taken]
        if is_mask(item):
            if not shapes_compatible(item.shape, shape):
                raise IndexError(f"a boolean index of shape {item.shape} does not match {shape}")
            check_mask_size(item, x, axis)
            expanded += np.nonzero(item)
        else:
            if isinstance(item, int | np.ndarray):
                _check_bounds(item, axis, shape[0])
            expanded.append(item)
        axis += taken
    return expanded


def check_mask_size(mask: Any, x: Tensor, first_axis: int) -> None:
    for axis, length in enumerate(mask.shape, first_axis):
        if length is None or known_shape(x)[axis] is None:
            matches = np.shape(mask)[axis - first_axis] == size_along(x, axis)
            check_when_run(matches, f"a boolean index does not match the array along axis {axis}")


def _read_item(item: Any) -> Any:
    if item is None or item is ... or type(item) is int:
        return item
    if isinstance(item, slice):
        parts = (item.start, item.stop, item.step)
        return slice(*[at if at is None or type(at) is int else as_size(at) for at in parts])
    array = np.empty(0, np.int64) if isinstance(item, list) and not item else as_array(item)
    if kind(array.dtype) not in "biu":
        raise IndexError(f"an index must hold integers or booleans, not {array.dtype}")
    if array.shape == () and array.dtype == dtypes.BOOL:
        raise untraceable("a single boolean in this index")
    return as_size(array) if array.shape == () else array


def is_mask(item: Any) -> bool:
    return is_array(item) and item.dtype == dtypes.BOOL


def _axes_taken(item: Any) -> int:
    if item is None or item is ...:
        return 0
    return len(item.shape) if is_mask(item) else 1


def _check_bounds(indices: Any, axis: int, length: int | None) -> None:
    if length is None or not np.size(indices):
        return
    for index in (indices,) if isinstance(indices, int) else (indices.min(), indices.max()):
        if not -length <= index < length:
            raise IndexError(f"index {index} is out of bounds for axis {axis} with size {length}")


def _encode(items: Sequence[Any]) -> tuple[list[Tensor], dict[str, Any]]:
    """StridedSlice's begin, end and strides, and its masks."""
    masks = dict.fromkeys(["begin", "end", "ellipsis", "new_axis", "shrink_axis"], 0)
    rows = []
    for position, item in enumerate(items or [...]):
        if isinstance(item, slice):
            if static([item.step]) == (0,):
                raise ValueError("slice step cannot be zero")
            parts = zip((item.start, item.stop, item.step), (0, 0, 1), strict=True)
            rows.append([default if part is None else part for part, default in parts])
            masks["begin"] |= (item.start is None) << position
            masks["end"] |= (item.stop is None) << position
        elif item is None or item is ...:
            rows.append([0, 0, 1])
            masks["new_axis" if item is None else "ellipsis"] |= 1 << position
        else:
            rows.append([item, item + 1 if isinstance(item, int) else 0, 1])  # Its end is ignored.
            masks["shrink_axis"] |= 1 << position
    bounds = [vector(column) for column in zip(*rows, strict=True)]
    return bounds, {f"{name}_mask": mask for name, mask in masks.items()}


def _without_ellipsis(items: Sequence[Any], ndim: int) -> list[Any]:
    """The items, with a full slice for each axis that they leave out."""
    rest = [_ALL] * (ndim - sum(map(_axes_taken, items)))
    at = next((position for position, item in enumerate(items) if item is ...), len(items))
    return [*items[:at], *rest, *items[at + 1 :]]


def _sliced_shape(shape: Shape, items: Sequence[Any]) -> Shape:
    if shape is None:
        return None
    lengths = iter(shape)
    result: list[int | None] = []
    for item in _without_ellipsis(items, len(shape)):
        length = 1 if item is None else next(lengths)
        if item is None:
            result.append(1)
        elif isinstance(item, slice):
            is_symbolic = any(isinstance(at, Tensor) for at in (item.start, item.stop, item.step))
            result.append(None if length is None or is_symbolic else len(range(length)[item]))
    return tuple(result)


def strided_slice(x: Tensor, items: Sequence[Any]) -> Tensor:
    bounds, masks = _encode(items)
    return emit("StridedSlice", x, *bounds, shape=_sliced_shape(x.shape, items), **masks)


def index_with_arrays(x: Tensor, items: Sequence[Any]) -> Tensor:
    """Beside arrays, integers count as arrays too. If all stand together, their result takes
    their place; otherwise it comes first."""

    def selects(item: Any) -> bool:
        return isinstance(item, int | Tensor | np.ndarray)

    places = [position for position, item in enumerate(items) if selects(item)]
    together = places[-1] - places[0] == len(places) - 1
    items = _without_ellipsis(items, rank(x))
    axes = [axis for axis, item in enumerate(items) if selects(item)]
    slices = [_ALL if selects(item) else item for item in items]
    if not all(item is _ALL for item in slices):
        x = strided_slice(x, slices)
    indices = [from_start(items[axis], x, axis) for axis in axes]
    if len(axes) == 1:
        return gather(x, indices[0], axes[0])

    coordinates = emit("Pack", broadcast_together(indices), axis=-1)
    x = moveaxis(x, axes, range(len(axes)))
    selected = known_shape(coordinates)[:-1]
    result = emit("GatherNd", x, coordinates, shape=selected + known_shape(x)[len(axes) :])
    first = axes[0] if together else 0
    return moveaxis(result, range(len(selected)), range(first, first + len(selected)))


def from_start(indices: Any, x: Tensor, axis: int) -> Tensor:
    """TensorFlow's gathers do not count negative indices from the end."""
    indices = as_array(indices)
    if kind(indices.dtype) not in "iu":
        raise IndexError(f"indices must be integers, not {indices.dtype}")
    if indices.dtype.kind == "u" or (isinstance(indices, np.ndarray) and (indices >= 0).all()):
        return as_tensor(indices, dtypes.INT64)
    signed = as_tensor(indices, dtypes.INT64)
    return as_tensor(np.where(signed < 0, signed + size_along(x, axis), signed))


def gather(x: Tensor, indices: Any, axis: int) -> Tensor:
    """Selects along an axis, by indices that are not negative."""
    shape = known_shape(x)
    result = None if indices.shape is None else (*shape[:axis], *indices.shape, *shape[axis + 1 :])
    return emit("GatherV2", x, indices, scalar(axis), shape=result)


def gather_rows(x: Tensor, indices: Tensor) -> Tensor:
    """Selects along the last axis, by a row of indices for each row."""
    last = rank(x) - 1
    return emit("GatherV2", x, indices, scalar(last), batch_dims=last, shape=indices.shape)


@implements(np.take)
def take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Tensor:
    x, axis = along(a, axis)
    indices = as_array(indices)
    if mode == "wrap":
        indices = scalar(indices) % size_along(x, axis)
    elif mode == "clip":
        indices = np.clip(scalar(indices), 0, size_along(x, axis) - 1)
    elif mode != "raise":
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    if isinstance(indices, np.ndarray):
        _check_bounds(indices, axis, known_shape(x)[axis])
    return gather(x, from_start(indices, x, axis), axis)


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Tensor:
    x, axis = along(arr, axis)
    indices = from_start(indices, x, axis)
    if rank(indices) != rank(x):
        raise ValueError("indices and arr must have the same number of dimensions")
    x, indices = moveaxis(x, axis, -1), moveaxis(indices, axis, -1)
    x_sizes, index_sizes = sizes(x), sizes(indices)
    rows: list[Size] = broadcast_sizes([x_sizes[:-1], index_sizes[:-1]])
    x = broadcast_to(x, [*rows, x_sizes[-1]])
    return moveaxis(gather_rows(x, broadcast_to(indices, [*rows, index_sizes[-1]])), -1, axis)


@implements(np.argwhere)
def argwhere(a: Any) -> Tensor:
    mask = as_tensor(a, dtypes.BOOL)
    if mask.shape == ():
        return slice_along(argwhere(ravel(mask)), 1, 0, 0)
    return emit("Where", mask, shape=(None, mask.ndim))


@implements(np.nonzero)
def nonzero(a: Any) -> tuple[Tensor, ...]:
    if rank(a) == 0:
        raise ValueError("numpy.nonzero needs at least one dimension")
    coordinates = argwhere(a)
    return tuple(coordinates[:, axis] for axis in range(rank(a)))


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Tensor:
    return nonzero(ravel(a))[0]


@implements(np.compress)
def compress(condition: Any, a: Any, axis: int | None = None) -> Tensor:
    x, axis = along(a, axis)
    return gather(x, flatnonzero(condition), axis)


@implements(np.extract)
def extract(condition: Any, arr: Any) -> Tensor:
    return compress(ravel(condition), arr)


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any) -> tuple[Tensor, ...]:
    rest: Any = scalar(indices)
    lengths = as_sizes(shape)
    check_when_run(np.all((rest >= 0) & (rest < math.prod(lengths))), "an index is out of bounds")
    coordinates: list[Any] = []
    for length in reversed(lengths):
        rest, coordinate = np.divmod(rest, length)
        coordinates.append(coordinate)
    return tuple(reversed(coordinates))


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any) -> Any:
    position: Any = 0
    for index, length in zip(map(scalar, multi_index), as_sizes(dims), strict=True):
        check_when_run(np.all((index >= 0) & (index < length)), "a coordinate is out of bounds")
        position = position * length + index
    return position
