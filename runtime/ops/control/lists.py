"""Tensor lists. The native kernels update a list in place when nothing else holds it.

The attributes that start with an underscore are ours. They keep the rules of a TF1 TensorArray,
which has become a list.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tensorlet._ext.kernels.control import lists as native
from tensorlet.core import dtypes
from tensorlet.core.dtypes import Array, DType, Shape
from tensorlet.core.errors import InvalidArgumentError, ResourceExhaustedError, require
from tensorlet.core.tensor_list import ListValue
from tensorlet.ops import operands, shapes, symbols
from tensorlet.ops.operands import check_indices, merge_shapes
from tensorlet.ops.registry import Static, op
from tensorlet.ops.symbols import Size, Sizes

MAX_LENGTH = 1 << 26

_LIST = "input_handle: variant"
_SHAPE = "element_shape: shape_type"
_DTYPE = "element_dtype: type"


def _open(handle: Array, dtype: DType | None = None) -> ListValue:
    value = handle.item()
    if not isinstance(value, ListValue):
        raise InvalidArgumentError("the variant is not a tensor list")
    if dtype is not None and dtype != value.dtype:
        held, wanted = dtypes.name_of(value.dtype), dtypes.name_of(dtype)
        raise InvalidArgumentError(f"the list holds {held}, not {wanted}")
    return value


def _shape(sizes: Array) -> Shape:
    if sizes.ndim == 0 and sizes == -1:
        return None
    require(sizes.ndim == 1 and (sizes >= -1).all(), f"{sizes} is not an element shape")
    return tuple(None if size < 0 else size for size in sizes.tolist())


def _resized(items: Sequence[Array | None], length: int) -> list[Array | None]:
    require(length >= 0, f"a list cannot have {length} elements")
    if length > MAX_LENGTH:
        raise ResourceExhaustedError(f"a list cannot have more than {MAX_LENGTH:,} elements")
    return [*items[:length], *[None] * (length - len(items))]


def _zeros(shape: Shape, dtype: DType) -> Array:
    require(shape is not None and None not in shape, f"element shape {shape} is not fully known")
    sizes = [size or 0 for size in shape or ()]
    return np.full(sizes, b"", object) if dtype.hasobject else np.zeros(sizes, dtype)


def _items(tensors: ListValue, indices: Sequence[int], element_shape: Array) -> list[Array]:
    """Items that were never set read as zeros."""
    for index in indices:
        require(0 <= index < len(tensors.items), f"no element {index} among {len(tensors.items)}")
    items = [tensors.items[index] for index in indices]
    if all(item is not None for item in items):
        return [item for item in items if item is not None]
    shape = merge_shapes([tensors.shape, _shape(element_shape)])
    if shape is None or None in shape:
        shape = merge_shapes([shape, *(item.shape for item in tensors.items if item is not None)])
    zeros = _zeros(shape, tensors.dtype)
    return [zeros if item is None else item for item in items]


def _rows(tensor: Array) -> list[Array]:
    require(tensor.ndim, "the tensor must be at least a vector")
    return [tensor[index, ...] for index in range(len(tensor))]


def _with_items(
    tensors: ListValue, indices: Sequence[int], items: Sequence[Array], writes_once: bool = False
) -> ListValue:
    require(min(indices, default=0) >= 0, "indices must not be negative")
    updated = _resized(tensors.items, max(len(tensors.items), max(indices, default=-1) + 1))
    for index, item in zip(indices, items, strict=True):
        merge_shapes([tensors.shape, item.shape])
        require(
            not writes_once or updated[index] is None,
            f"element {index} has already been written to",
        )
        updated[index] = item
    return replace(tensors, items=tuple(updated))


@op(
    f"TensorListReserve({_SHAPE}, num_elements: int32; {_DTYPE}) -> handle: variant",
    shape=shapes.scalar,
    native=lambda *, element_dtype: native.Reserve(dtypes.number_of(element_dtype), True),
)
def reserve(element_shape: Array, length: Array, *, element_dtype: DType) -> ListValue:
    return ListValue(element_dtype, _shape(element_shape), tuple(_resized((), int(length))))


@op(
    f"EmptyTensorList({_SHAPE}, max_num_elements: int32; {_DTYPE}) -> handle: variant",
    shape=shapes.scalar,
    native=lambda *, element_dtype: native.Reserve(dtypes.number_of(element_dtype), False),
)
def empty(element_shape: Array, maximum: Array, *, element_dtype: DType) -> ListValue:
    return ListValue(element_dtype, _shape(element_shape), (), int(maximum))


@op(
    f"TensorListFromTensor(tensor: element_dtype, {_SHAPE}) -> output_handle: variant",
    shape=shapes.scalar,
    native=native.FromTensor,
)
def from_tensor(tensor: Array, element_shape: Array, *, element_dtype: DType) -> ListValue:
    merge_shapes([_shape(element_shape), tensor.shape[1:]])
    return ListValue(element_dtype, _shape(element_shape), tuple(_rows(tensor)))


@op(f"TensorListLength({_LIST}) -> length: int32", shape=shapes.scalar, native=native.Length)
def length_of(handle: Array) -> int:
    return len(_open(handle).items)


@op(f"TensorListElementShape({_LIST}) -> {_SHAPE}", shape=shapes.unknown)
def element_shape_of(handle: Array) -> int | list[int]:
    shape = _open(handle).shape
    return -1 if shape is None else [-1 if size is None else size for size in shape]


@op(
    f"TensorListGetItem({_LIST}, index: int32, element_shape: Tshape) -> item: element_dtype",
    shape=shapes.unknown,
    native=lambda *, element_dtype: native.GetItem(dtypes.number_of(element_dtype)),
)
def get_item(handle: Array, index: Array, element_shape: Array, *, element_dtype: DType) -> Array:
    return _items(_open(handle, element_dtype), [int(index)], element_shape)[0]


@op(
    f"TensorListSetItem({_LIST}, index: int32, item: element_dtype; "
    "resize_if_index_out_of_bounds: bool = False) -> output_handle: variant",
    shape=shapes.scalar,
    native=lambda *, resize_if_index_out_of_bounds, _writes_once=False: native.SetItem(
        resize_if_index_out_of_bounds, _writes_once
    ),
)
def set_item(
    handle: Array,
    index: Array,
    item: Array,
    *,
    element_dtype: DType,
    resize_if_index_out_of_bounds: bool,
    _writes_once: bool = False,
) -> ListValue:
    tensors = _open(handle, element_dtype)
    fits = resize_if_index_out_of_bounds or index < len(tensors.items)
    require(fits, f"no element {index} among {len(tensors.items)}")
    return _with_items(tensors, [int(index)], [item], _writes_once)


@op(
    f"TensorListPushBack({_LIST}, tensor: element_dtype) -> output_handle: variant",
    shape=shapes.scalar,
    native=native.PushBack,
)
def push_back(handle: Array, item: Array, *, element_dtype: DType) -> ListValue:
    tensors = _open(handle, element_dtype)
    has_room = tensors.maximum == -1 or len(tensors.items) < tensors.maximum
    require(has_room, f"cannot push onto a full list of at most {tensors.maximum} elements")
    return _with_items(tensors, [len(tensors.items)], [item])


@op(
    f"TensorListPopBack({_LIST}, element_shape: int32) "
    "-> output_handle: variant, tensor: element_dtype",
    shape=lambda *_: ((), None),
    native=lambda *, element_dtype: native.PopBack(dtypes.number_of(element_dtype)),
)
def pop_back(handle: Array, shape: Array, *, element_dtype: DType) -> tuple[ListValue, Array]:
    tensors = _open(handle, element_dtype)
    require(tensors.items, "cannot pop from an empty list")
    (last,) = _items(tensors, [len(tensors.items) - 1], shape)
    return replace(tensors, items=tensors.items[:-1]), last


@op(f"TensorListResize({_LIST}, size: int32) -> output_handle: variant", shape=shapes.scalar)
def resize(handle: Array, size: Array) -> ListValue:
    return replace(_open(handle), items=tuple(_resized(_open(handle).items, int(size))))


def _stated_shape(element_shape: Static) -> Sizes:
    """The ops that join items check them against this input. Those that read one item do not."""
    sizes = operands.known_entries(element_shape) if element_shape.shape else None
    return None if sizes is None else operands.without_wildcards(sizes)


def _stacked_shape(count: Size, element_shape: Static) -> Sizes:
    item = _stated_shape(element_shape)
    return None if item is None else (None if count == -1 else count, *item)


def _gathered_shape(_: Static, indices: Static, element_shape: Static) -> Sizes:
    count = None if indices.shape is None else symbols.product(indices.shape)
    return _stacked_shape(count, element_shape)


@op(
    f"TensorListGather({_LIST}, indices: int32, element_shape: int32) -> values: element_dtype",
    shape=_gathered_shape,
    native=lambda *, element_dtype: native.Stack(dtypes.number_of(element_dtype), -1, True),
)
def gather(handle: Array, indices: Array, element_shape: Array, *, element_dtype: DType) -> Array:
    tensors = _open(handle, element_dtype)
    shape = merge_shapes([tensors.shape, _shape(element_shape)])
    if not indices.size:
        return _zeros(shape, element_dtype)[np.newaxis][:0]
    items = _items(tensors, indices.ravel().tolist(), element_shape)
    merge_shapes([shape, *(item.shape for item in items)])
    return np.stack(items)


@op(
    f"TensorListStack({_LIST}, element_shape: int32; num_elements: int = -1) "
    "-> tensor: element_dtype",
    shape=lambda _, element_shape, *, num_elements: _stacked_shape(num_elements, element_shape),
    native=lambda *, element_dtype, num_elements: native.Stack(
        dtypes.number_of(element_dtype), num_elements, False
    ),
)
def stack(handle: Array, element_shape: Array, *, element_dtype: DType, num_elements: int) -> Array:
    length = length_of(handle)
    require(num_elements in (-1, length), f"expected {num_elements} elements, got {length}")
    return gather(handle, np.arange(length), element_shape, element_dtype=element_dtype)


@op(
    f"TensorListScatterIntoExistingList({_LIST}, tensor: element_dtype, indices: int32) "
    "-> output_handle: variant",
    shape=shapes.scalar,
    native=lambda *, _may_grow=True, _writes_once=False: native.Scatter(_may_grow, _writes_once),
)
def scatter_into(
    handle: Array,
    tensor: Array,
    indices: Array,
    *,
    element_dtype: DType,
    _may_grow: bool = True,
    _writes_once: bool = False,
) -> ListValue:
    tensors = _open(handle, element_dtype)
    require(indices.shape == tensor.shape[:1], "there must be one index for each row")
    if not _may_grow:
        check_indices(indices, len(tensors.items))
    return _with_items(tensors, indices.tolist(), _rows(tensor), _writes_once)


_SCATTERED = f"indices: int32, {_SHAPE}"


@op(
    f"TensorListScatter(tensor: element_dtype, {_SCATTERED}) -> output_handle: variant",
    shape=shapes.scalar,
)
@op(
    f"TensorListScatterV2(tensor: element_dtype, {_SCATTERED}, num_elements: int32) "
    "-> output_handle: variant",
    shape=shapes.scalar,
)
def scatter(
    tensor: Array, indices: Array, element_shape: Array, length: int = -1, *, element_dtype: DType
) -> ListValue:
    require(length == -1 or (length >= 0 and (indices < length).all()), "an index is too large")
    blank = reserve(element_shape, np.array(max(length, 0)), element_dtype=element_dtype)
    return scatter_into(np.array(blank), tensor, indices, element_dtype=element_dtype)


@op(
    f"TensorListSplit(tensor: element_dtype, {_SHAPE}, lengths: int64) -> output_handle: variant",
    shape=shapes.scalar,
)
def split(
    tensor: Array, element_shape: Array, lengths: Array, *, element_dtype: DType
) -> ListValue:
    require(lengths.ndim == 1 and (lengths >= 0).all(), "lengths must be a vector of sizes")
    require(lengths.sum() == len(tensor), f"lengths must add up to {len(tensor)}")
    shape = _shape(element_shape)
    merge_shapes([None if shape is None else shape[1:], tensor.shape[1:]])
    return ListValue(element_dtype, shape, tuple(np.split(tensor, lengths.cumsum())[:-1]))


_JOINED = "-> tensor: element_dtype, lengths: int64"


def _joined_shapes(element_shape: Sizes) -> tuple[Sizes, Sizes]:
    return None if element_shape is None else (None, *element_shape[1:]), (None,)


@op(
    f"TensorListConcatV2({_LIST}, {_SHAPE}, leading_dims: int64) {_JOINED}",
    shape=lambda _, element_shape, leading: _joined_shapes(_stated_shape(element_shape)),
    native=lambda *, element_dtype: native.Concat(dtypes.number_of(element_dtype)),
)
def concat(
    handle: Array, element_shape: Array, leading: Array, *, element_dtype: DType
) -> tuple[Array, list[int]]:
    tensors = _open(handle, element_dtype)
    declared = merge_shapes([tensors.shape, _shape(element_shape)])
    shapes_seen = [declared, *(item.shape for item in tensors.items if item is not None)]
    require(() not in shapes_seen, "the elements must be at least vectors")
    row = merge_shapes(None if shape is None else shape[1:] for shape in shapes_seen)
    for item in tensors.items:
        merge_shapes([declared, None if item is None else item.shape])
    leading_seen = {shape[0] for shape in shapes_seen if shape} - {None}
    usual = declared[0] if declared else None
    if usual is None and len(leading_seen) == 1:
        (usual,) = leading_seen

    def zeros(length: int | None) -> Array:
        return _zeros(None if row is None else (length, *row), element_dtype)

    items = [
        zeros(int(leading[index]) if index < leading.size else usual) if item is None else item
        for index, item in enumerate(tensors.items)
    ]
    return np.concatenate(items) if items else zeros(0), [len(item) for item in items]


@op(
    f"TensorListConcat({_LIST}; element_shape: shape = None) {_JOINED}",
    shape=lambda _, *, element_shape: _joined_shapes(element_shape),
)
def concat_v1(
    handle: Array, *, element_shape: Shape, element_dtype: DType
) -> tuple[Array, list[int]]:
    sizes = -1 if element_shape is None else [-1 if n is None else n for n in element_shape]
    return concat(handle, np.array(sizes, int), np.zeros(0), element_dtype=element_dtype)
