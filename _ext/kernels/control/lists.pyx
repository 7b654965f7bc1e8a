"""The tensor-list ops that loops run. Items are shared, never copied, until they are stacked.

The `size` of a list's `element` is the length beyond which nothing may be pushed, or -1.
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.memory cimport allocate, allocate_list, may_overwrite, release
from tensorlet._ext.script cimport (
    LARGEST_RECORDED, LoopFunction, Order, Script, Sizes, add_order, positions,
)
from tensorlet._ext.tensor cimport (
    INT32, INT64, LIST, MAX_RANK, STRING, RESOURCE, UINT64, Call, Tensor, TensorList, extent,
    integer_at, is_index, item_size, same_shape, share,
)
from tensorlet._ext.threads cimport charge


cdef inline bint is_plain(int dtype) noexcept nogil:
    return dtype not in (RESOURCE, LIST) and dtype <= UINT64


cdef bint read_shape(Tensor* pattern, const Tensor* sizes) noexcept nogil:
    cdef int axis
    if not is_index(sizes) or sizes.rank > 1 or sizes.size > MAX_RANK:
        return False
    pattern.rank = sizes.size if sizes.rank else -1
    for axis in range(pattern.rank):
        pattern.shape[axis] = integer_at(sizes, axis)
        if pattern.shape[axis] < -1:
            return False
    return sizes.rank == 1 or integer_at(sizes, 0) == -1


cdef inline bint matches(const Tensor* pattern, int rank, const int64_t* shape) noexcept nogil:
    cdef int axis
    if pattern.rank not in (-1, rank):
        return False
    for axis in range(pattern.rank):
        if pattern.shape[axis] not in (-1, shape[axis]):
            return False
    return True


cdef inline bint accepts(const TensorList* tensors, const Tensor* item) noexcept nogil:
    return item.dtype == tensors.element.dtype and matches(&tensors.element, item.rank, item.shape)


cdef inline const Tensor* item_at(const Tensor* handle, int64_t index, int dtype) noexcept nogil:
    """NULL unless the item exists, is set, and has this dtype."""
    cdef const TensorList* tensors = <const TensorList*>handle.data
    if not 0 <= index < tensors.length or tensors.items[index].buffer == NULL:
        return NULL
    return &tensors.items[index] if tensors.items[index].dtype == dtype else NULL


cdef void share_row(Tensor* row, const Tensor* tensor, int64_t index) noexcept nogil:
    cdef int axis
    share(row, tensor)
    row.rank -= 1
    for axis in range(row.rank):
        row.shape[axis] = tensor.shape[axis + 1]
    row.size = extent(row, 0, row.rank)
    row.data += index * row.size * item_size(row.dtype)


cdef TensorList* updatable(
    Call* call, Tensor** inputs, Tensor* output, int64_t length
) except NULL nogil:
    """The first input as the output, at least `length` long: itself if it can be, else a copy."""
    cdef TensorList* source = <TensorList*>inputs[0].data
    cdef TensorList* tensors = source
    cdef int64_t index
    if may_overwrite(call, inputs, 0) and length <= source.capacity:
        share(output, inputs[0])
        for index in range(source.length, length):
            source.items[index].buffer = NULL
        source.length = max(source.length, length)
        return source
    length = max(source.length, length)
    charge(call, 5 * length)
    tensors = allocate_list(call, output, length, length + min(length, source.length))
    tensors.element = source.element
    for index in range(source.length):
        if source.items[index].buffer != NULL:
            share(&tensors.items[index], &source.items[index])
    return tensors


cdef int put(
    Call* call, Tensor** inputs, Tensor* output, int64_t index, const Tensor* item
) except -1 nogil:
    if not accepts(<TensorList*>inputs[0].data, item):
        return DECLINED
    cdef TensorList* tensors = updatable(call, inputs, output, index + 1)
    release(call, &tensors.items[index])
    share(&tensors.items[index], item)
    return DONE


cdef inline char* indexed(char** operands) noexcept nogil:
    return (<TensorList*>operands[0]).items[(<int32_t*>operands[1])[0]].data


cdef void load_item(char** operands, Sizes size, Sizes _, void* __) noexcept nogil:
    memcpy(operands[2], indexed(operands), size[0])


cdef void store_item(char** operands, Sizes size, Sizes _, void* __) noexcept nogil:
    memcpy(indexed(operands), operands[2], size[0])


cdef void add_transfer(
    Script* script, LoopFunction function, const Tensor* handle, const Tensor* index,
    const Tensor* item,
) noexcept nogil:
    cdef Order* order = add_order(script, function)
    order.operands[0], order.operands[1], order.operands[2] = handle.data, index.data, item.data
    order.counts[0] = item.size * item_size(item.dtype)


cdef class Reserve(Kernel):
    cdef int dtype
    cdef bint is_sized

    def __init__(self, dtype, is_sized):
        self.dtype, self.is_sized = dtype, is_sized

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Tensor element
        if not is_plain(self.dtype) or not read_shape(&element, inputs[0]) or inputs[1].rank:
            return DECLINED
        cdef int64_t length = integer_at(inputs[1], 0) if self.is_sized else 0
        if length < 0:
            return DECLINED
        element.dtype = self.dtype
        element.size = -1 if self.is_sized else integer_at(inputs[1], 0)
        allocate_list(call, outputs, length, length).element = element
        return DONE


cdef class FromTensor(Kernel):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* tensor = inputs[0]
        cdef Tensor element
        cdef int64_t index
        if not tensor.rank or not read_shape(&element, inputs[1]):
            return DECLINED
        if not matches(&element, tensor.rank - 1, &tensor.shape[1]):
            return DECLINED
        element.dtype, element.size = tensor.dtype, -1
        cdef TensorList* tensors = allocate_list(call, outputs, tensor.shape[0], tensor.shape[0])
        tensors.element = element
        for index in range(tensors.length):
            share_row(&tensors.items[index], tensor, index)
        return DONE


cdef class Length(Kernel):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        allocate(call, outputs, INT32, 0, NULL)
        (<int32_t*>outputs.data)[0] = (<TensorList*>inputs[0].data).length
        return DONE


cdef class GetItem(Kernel):
    cdef int dtype

    def __init__(self, dtype):
        self.dtype = dtype

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        if inputs[1].rank:
            return DECLINED
        cdef const Tensor* item = item_at(inputs[0], integer_at(inputs[1], 0), self.dtype)
        if item == NULL:
            return DECLINED
        share(outputs, item)
        return DONE

    cdef int record(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        """For a list that never changes. Each turn copies its item to one place."""
        if inputs[1].rank or inputs[1].dtype != INT32:
            return DECLINED
        cdef int64_t index, first = integer_at(inputs[1], 0)
        cdef const Tensor* item = item_at(inputs[0], first, self.dtype)
        if item == NULL or item.size > LARGEST_RECORDED:
            return DECLINED
        for index in range(first + 1, first + positions(call.script, inputs[1].data)):
            other = item_at(inputs[0], index, self.dtype)
            if other == NULL or not same_shape(other, item):
                return DECLINED
        allocate(call, outputs, self.dtype, item.rank, item.shape)
        add_transfer(call.script, load_item, inputs[0], inputs[1], outputs)
        return DONE


cdef class PopBack(Kernel):
    cdef int dtype

    def __init__(self, dtype):
        self.dtype = dtype

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef int64_t last = (<TensorList*>inputs[0].data).length - 1
        cdef const Tensor* item = item_at(inputs[0], last, self.dtype)
        if item == NULL:
            return DECLINED
        share(&outputs[1], item)
        cdef TensorList* tensors = updatable(call, inputs, outputs, 0)
        release(call, &tensors.items[last])
        tensors.length = last
        return DONE


cdef class Writing(Kernel):
    cdef bint may_grow, writes_once

    def __init__(self, may_grow, writes_once):
        self.may_grow, self.writes_once = may_grow, writes_once

    cdef inline bint may_write(self, const Tensor* handle, int64_t index) noexcept nogil:
        cdef const TensorList* tensors = <const TensorList*>handle.data
        if not 0 <= index < tensors.length:
            return self.may_grow and index >= 0
        return not self.writes_once or tensors.items[index].buffer == NULL


cdef class SetItem(Writing):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        if inputs[1].rank:
            return DECLINED
        cdef int64_t index = integer_at(inputs[1], 0)
        if not self.may_write(inputs[0], index):
            return DECLINED
        return put(call, inputs, outputs, index, inputs[2])

    cdef int record(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        """Gives the list as the last turn will leave it, with items for the turns to fill."""
        cdef const TensorList* source = <const TensorList*>inputs[0].data
        cdef const Tensor* item = inputs[2]
        cdef int64_t shape[MAX_RANK]
        cdef Tensor rows
        if inputs[1].rank or inputs[1].dtype != INT32 or not accepts(source, item):
            return DECLINED
        cdef int64_t row, first = integer_at(inputs[1], 0)
        cdef int64_t count = positions(call.script, inputs[1].data)
        if not 0 <= first <= source.length - count or item.rank == MAX_RANK:
            return DECLINED
        for row in range(first, first + count):
            if not self.may_write(inputs[0], row):
                return DECLINED
        if count < call.script.turns and self.writes_once:
            return DECLINED
        if 2.0 * count * item.size * item_size(item.dtype) > call.memory_limit - call.live_bytes:
            return DECLINED  # step by step, the items might share their storage
        cdef TensorList* tensors = updatable(call, inputs, outputs, 0)
        shape[0] = count
        memcpy(&shape[1], item.shape, item.rank * sizeof(int64_t))
        allocate(call, &rows, item.dtype, item.rank + 1, shape)
        for row in range(count):
            release(call, &tensors.items[first + row])
            share_row(&tensors.items[first + row], &rows, row)
        release(call, &rows)
        add_transfer(call.script, store_item, outputs, inputs[1], item)
        return DONE


cdef class PushBack(Kernel):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const TensorList* tensors = <const TensorList*>inputs[0].data
        if tensors.element.size != -1 and tensors.length >= tensors.element.size:
            return DECLINED
        return put(call, inputs, outputs, tensors.length, inputs[1])


cdef class Scatter(Writing):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* element = &(<TensorList*>inputs[0].data).element
        cdef const Tensor* tensor = inputs[1]
        cdef const Tensor* indices = inputs[2]
        cdef int64_t row, length = 0
        if not tensor.rank or indices.rank != 1 or indices.size != tensor.shape[0]:
            return DECLINED
        if tensor.dtype != element.dtype or not matches(element, tensor.rank - 1, &tensor.shape[1]):
            return DECLINED
        for row in range(indices.size):
            if not self.may_write(inputs[0], integer_at(indices, row)):
                return DECLINED
            if self.writes_once and integer_at(indices, row) < length:
                return DECLINED  # only rising indices are sure to differ
            length = max(length, integer_at(indices, row) + 1)
        cdef TensorList* tensors = updatable(call, inputs, outputs, length)
        for row in range(indices.size):
            release(call, &tensors.items[integer_at(indices, row)])
            share_row(&tensors.items[integer_at(indices, row)], tensor, row)
        return DONE


cdef class Stack(Kernel):
    """Stacks every item, or those that an input lists."""

    cdef int dtype
    cdef int64_t length
    cdef bint has_indices

    def __init__(self, dtype, length, has_indices):
        self.dtype, self.length, self.has_indices = dtype, length, has_indices

    cdef inline int64_t index(self, Tensor** inputs, int64_t row) noexcept nogil:
        return integer_at(inputs[1], row) if self.has_indices else row

    cdef inline const Tensor* item(self, Tensor** inputs, int64_t row) noexcept nogil:
        return item_at(inputs[0], self.index(inputs, row), self.dtype)

    cdef inline bint reads_as_zeros(self, Tensor** inputs, int64_t row) noexcept nogil:
        """A loop that stops at its longest sequence leaves the last items unset."""
        cdef const TensorList* tensors = <const TensorList*>inputs[0].data
        cdef int64_t index = self.index(inputs, row)
        if self.dtype == STRING or not 0 <= index < tensors.length:
            return False
        return tensors.items[index].buffer == NULL

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef int64_t count = (<TensorList*>inputs[0].data).length
        cdef int64_t shape[MAX_RANK]
        cdef int64_t row, size
        cdef Tensor pattern
        if self.has_indices:
            count = inputs[1].size
        cdef const Tensor* first = self.item(inputs, 0) if count else NULL
        if first == NULL or first.rank == MAX_RANK or self.length not in (-1, count):
            return DECLINED
        if not read_shape(&pattern, inputs[1 + self.has_indices]):
            return DECLINED
        if not matches(&pattern, first.rank, first.shape):
            return DECLINED
        for row in range(count):
            if self.reads_as_zeros(inputs, row):
                continue
            if self.item(inputs, row) == NULL or not same_shape(self.item(inputs, row), first):
                return DECLINED
        shape[0] = count
        memcpy(&shape[1], first.shape, first.rank * sizeof(int64_t))
        allocate(call, outputs, self.dtype, first.rank + 1, shape)
        size = first.size * item_size(self.dtype)
        charge(call, count * size / 10.0)
        for row in range(count):
            if self.reads_as_zeros(inputs, row):
                memset(outputs.data + row * size, 0, size)
            else:
                memcpy(outputs.data + row * size, self.item(inputs, row).data, size)
        return DONE


cdef class Concat(Kernel):
    """Joins the items along their first axis, and gives their lengths too."""

    cdef int dtype

    def __init__(self, dtype):
        self.dtype = dtype

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef int64_t index, size, rows = 0, count = (<TensorList*>inputs[0].data).length
        cdef const Tensor* item = item_at(inputs[0], 0, self.dtype)
        cdef Tensor declared, joined
        if item == NULL or not item.rank or not read_shape(&declared, inputs[1]):
            return DECLINED
        joined = item[0]
        joined.shape[0] = -1
        for index in range(count):
            item = item_at(inputs[0], index, self.dtype)
            if item == NULL or not item.size or not matches(&joined, item.rank, item.shape):
                return DECLINED
            if not matches(&declared, item.rank, item.shape):
                return DECLINED
            rows += item.shape[0]
        joined.shape[0] = rows
        allocate(call, outputs, self.dtype, joined.rank, joined.shape)
        allocate(call, outputs + 1, INT64, 1, &count)
        charge(call, outputs.size * item_size(self.dtype) / 10.0)
        cdef char* target = outputs.data
        for index in range(count):
            item = item_at(inputs[0], index, self.dtype)
            size = item.size * item_size(self.dtype)
            memcpy(target, item.data, size)
            target += size
            (<int64_t*>outputs[1].data)[index] = item.shape[0]
        return DONE
