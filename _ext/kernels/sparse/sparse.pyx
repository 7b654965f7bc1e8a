"""Kernels that rearrange and merge sparse and ragged tensors."""

from libc.math cimport isnan
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.kernels.sparse.grouping cimport (
    Groups, are_splits, copy_item, entry_at, group_by, read_column,
)
from tensorlet._ext.kernels.arrays.strided cimport is_plain
from tensorlet._ext.memory cimport allocate, scratch
from tensorlet._ext.tensor cimport (
    BOOL, FLOAT32, FLOAT64, INT32, INT64, MAX_RANK, Call, Tensor, extent, integer_at, is_index,
    item_size, share,
)
from tensorlet._ext.threads cimport charge

cpdef enum Combination:
    SUM  # which takes a threshold too, and gives the dense shape too
    MAXIMUM
    MINIMUM

ctypedef fused number:
    float
    double
    int32_t
    int64_t


cdef int allocate_filled(
    Call* call, Tensor* tensor, const Tensor* item, int rank, const int64_t* shape
) except -1 nogil:
    allocate(call, tensor, item.dtype, rank, shape)
    cdef int64_t filled = item_size(item.dtype), total = tensor.size * filled, step
    charge(call, 0.05 * total)
    if total:
        copy_item(tensor.data, item.data, filled)
    while filled < total:
        step = min(filled, total - filled, 8192)
        memcpy(tensor.data + filled, tensor.data, step)
        filled += step
    return DONE


cdef inline bint read_shape(const Tensor* sizes, int64_t* shape) noexcept nogil:
    cdef int axis
    if not is_index(sizes) or sizes.rank != 1 or not 1 <= sizes.size <= MAX_RANK:
        return False
    for axis in range(sizes.size):
        shape[axis] = integer_at(sizes, axis)
    return True


cdef inline int64_t dense_size(const int64_t* shape, int rank) noexcept nogil:
    """-1 if a size is negative or their product overflows."""
    cdef int64_t size = 1
    cdef int axis
    for axis in range(rank):
        if shape[axis] < 0 or (shape[axis] and size > INT64_MAX // shape[axis]):
            return -1
        size *= shape[axis]
    return size


cdef inline int64_t dense_offset(
    const Tensor* indices, int64_t entry, const int64_t* shape, int rank
) noexcept nogil:
    """-1 if the entry is out of bounds."""
    cdef int64_t offset = 0, index
    cdef int axis
    for axis in range(rank):
        index = integer_at(indices, entry * rank + axis)
        if <uint64_t>index >= <uint64_t>shape[axis]:
            return -1
        offset = offset * shape[axis] + index
    return offset


cdef class ToDense(Kernel):
    cdef bint validate

    def __init__(self, bint validate):
        self.validate = validate

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* indices = inputs[0]
        cdef const Tensor* values = inputs[2]
        cdef int64_t shape[MAX_RANK]
        cdef int64_t entry, offset, previous = -1, item = item_size(values.dtype)
        if not read_shape(inputs[1], shape) or not is_plain(values) or inputs[3].rank != 0:
            return DECLINED
        cdef int rank = inputs[1].size
        if indices.rank != 2 or indices.shape[1] != rank or dense_size(shape, rank) < 0:
            return DECLINED
        if values.rank > 1 or (values.rank == 1 and values.size != indices.shape[0]):
            return DECLINED
        allocate_filled(call, outputs, inputs[3], rank, shape)
        charge(call, 2 * indices.size)
        cdef Tensor places = indices[0], source = values[0]  # which the stores below cannot alias
        cdef char* target = outputs.data
        for entry in range(places.shape[0]):
            offset = dense_offset(&places, entry, shape, rank)
            if offset < 0 or (offset <= previous and self.validate):
                return DECLINED
            copy_item(target + offset * item, source.data + entry * source.rank * item, item)
            previous = offset
        return DONE


cdef class Reshape(Kernel):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* indices = inputs[0]
        cdef int64_t old[MAX_RANK]
        cdef int64_t sizes[MAX_RANK]
        cdef int64_t shape[2]
        if not read_shape(inputs[1], old) or not read_shape(inputs[2], sizes):
            return DECLINED
        cdef int old_rank = inputs[1].size, rank = inputs[2].size, axis, inferred = -1
        if indices.rank != 2 or indices.shape[1] != old_rank:
            return DECLINED
        for axis in range(rank):
            if sizes[axis] == -1 and inferred < 0:
                inferred, sizes[axis] = axis, 1
        cdef int64_t size = dense_size(old, old_rank), known = dense_size(sizes, rank)
        if inferred >= 0:
            if known <= 0:
                return DECLINED
            sizes[inferred] = size // known
        if size < 0 or dense_size(sizes, rank) != size:
            return DECLINED

        allocate(call, &outputs[1], INT64, 1, inputs[2].shape)
        memcpy(outputs[1].data, sizes, rank * sizeof(int64_t))
        if rank == old_rank and memcmp(old, sizes, rank * sizeof(int64_t)) == 0:
            share(outputs, indices)
            return DONE
        shape[0], shape[1] = indices.shape[0], rank
        allocate(call, outputs, INT64, 2, shape)
        charge(call, 4 * outputs.size)
        cdef int64_t* reshaped = <int64_t*>outputs.data
        cdef int64_t entry, offset
        for entry in range(shape[0]):
            offset = dense_offset(indices, entry, old, old_rank)
            if offset < 0:
                return DECLINED
            for axis in range(rank - 1, 0, -1):
                reshaped[entry * rank + axis] = offset % sizes[axis]
                offset //= sizes[axis]
            reshaped[entry * rank] = offset
        return DONE


cdef inline int read_sparse(Tensor** parts, int64_t* shape) noexcept nogil:
    """The rank of indices, values and a dense shape, or zero if they do not fit each other."""
    cdef const Tensor* indices = parts[0]
    if not (read_shape(parts[2], shape) and is_plain(parts[1])):
        return 0
    cdef int rank = parts[2].size
    if indices.rank != 2 or parts[1].rank != 1 or dense_size(shape, rank) < 0:
        return 0
    return rank if indices.shape[0] == parts[1].size and indices.shape[1] == rank else 0


cdef inline bint fill_offsets(
    Tensor indices, const int64_t* shape, int rank, int64_t* offsets
) noexcept nogil:
    cdef int64_t entry, previous = -1
    for entry in range(indices.shape[0]):
        offsets[entry] = dense_offset(&indices, entry, shape, rank)
        if offsets[entry] <= previous:
            return False
        previous = offsets[entry]
    return True


cdef int list_offsets(
    Call* call, const Tensor* indices, const int64_t* shape, int64_t** result
) except -1 nogil:
    """The dense offsets, and then INT64_MAX. False unless they are in bounds and rise."""
    result[0] = <int64_t*>scratch(call, indices.shape[0] + 1, sizeof(int64_t))
    result[0][indices.shape[0]] = INT64_MAX
    charge(call, indices.size)
    if indices.shape[1] == 2 and indices.dtype == INT64:  # constants make a matrix twice as quick
        return fill_offsets(indices[0], shape, 2, result[0])
    return fill_offsets(indices[0], shape, indices.shape[1], result[0])


cdef class Reorder(Kernel):
    """Passes on entries that are in order already, as they nearly always are."""

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef int64_t shape[MAX_RANK]
        cdef int64_t* offsets
        if not (read_sparse(inputs, shape) and list_offsets(call, inputs[0], shape, &offsets)):
            return DECLINED
        share(&outputs[0], inputs[0])
        share(&outputs[1], inputs[1])
        return DONE


cdef class Merge(Kernel):
    """Combines two tensors whose entries are in order."""

    cdef Combination how

    def __init__(self, Combination how):
        self.how = how

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef int64_t shapes[2][MAX_RANK]
        cdef int64_t* offsets[2]
        cdef int side, dtype = inputs[1].dtype, rank = read_sparse(inputs, shapes[0])
        if not rank or read_sparse(inputs + 3, shapes[1]) != rank:
            return DECLINED
        if memcmp(shapes[0], shapes[1], rank * sizeof(int64_t)):
            return DECLINED
        if dtype not in (FLOAT32, FLOAT64, INT32, INT64):
            return DECLINED
        if self.how == SUM and (inputs[6].rank or inputs[6].dtype != dtype):
            return DECLINED
        for side in range(2):
            if not list_offsets(call, inputs[3 * side], shapes[0], &offsets[side]):
                return DECLINED
        cdef int64_t[2] shape = [inputs[1].size + inputs[4].size, rank]
        allocate(call, &outputs[0], INT64, 2, shape)
        allocate(call, &outputs[1], dtype, 1, shape)
        if self.how == SUM:
            share(&outputs[2], inputs[2])
        charge(call, 2 * outputs[0].size)
        cdef int64_t count
        if dtype == FLOAT32:
            count = merge(self.how, inputs, offsets, outputs, <float*>outputs[1].data)
        elif dtype == FLOAT64:
            count = merge(self.how, inputs, offsets, outputs, <double*>outputs[1].data)
        elif dtype == INT32:
            count = merge(self.how, inputs, offsets, outputs, <int32_t*>outputs[1].data)
        else:
            count = merge(self.how, inputs, offsets, outputs, <int64_t*>outputs[1].data)
        outputs[0].shape[0] = outputs[1].shape[0] = outputs[1].size = count
        outputs[0].size = count * rank
        return DONE


cdef int64_t merge(
    Combination how, Tensor** inputs, int64_t** offsets, Tensor* indices, number* values
) noexcept nogil:
    """Leaves out the sums that fall below the threshold, and returns how many entries remain."""
    cdef int64_t row_bytes = indices.shape[1] * sizeof(int64_t), a = 0, b = 0, count = 0
    cdef Tensor a_indices = inputs[0][0], a_values = inputs[1][0]  # which no store can alias
    cdef Tensor b_indices = inputs[3][0], b_values = inputs[4][0]
    cdef const int64_t* a_offsets = offsets[0]
    cdef const int64_t* b_offsets = offsets[1]
    cdef number x, y, threshold = (<const number*>inputs[6].data)[0] if how == SUM else 0
    cdef const char* index
    cdef bint in_a, in_b
    while a < a_values.size or b < b_values.size:
        in_a, in_b = a_offsets[a] <= b_offsets[b], b_offsets[b] <= a_offsets[a]
        index = a_indices.data + a * row_bytes if in_a else b_indices.data + b * row_bytes
        x = (<const number*>a_values.data)[a] if in_a else 0
        y = (<const number*>b_values.data)[b] if in_b else 0
        if how == SUM:
            x += y
        elif not isnan(<double>x):
            x = (x if x > y else y) if how == MAXIMUM else (x if x < y else y)
        copy_item(indices.data + count * row_bytes, index, row_bytes)
        values[count] = x
        count += how != SUM or in_a != in_b or max(x, -x) >= threshold
        a, b = a + in_a, b + in_b
    return count


cdef class FillEmptyRows(Kernel):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* indices = inputs[0]
        cdef const Tensor* values = inputs[1]
        cdef int64_t dense_shape[MAX_RANK]
        cdef int64_t shape[2]
        cdef Groups rows
        cdef int64_t rank = read_sparse(inputs, dense_shape), count = values.size
        cdef int64_t item = item_size(values.dtype)
        if not rank or inputs[3].rank != 0:
            return DECLINED
        if not group_by(call, &rows, dense_shape[0], indices, rank, 0):
            return DECLINED
        if rows.starts[rows.count] != count:
            return DECLINED

        cdef int64_t row, place, entry, axis, filled = 0
        allocate(call, &outputs[2], BOOL, 1, dense_shape)
        shape[0], shape[1] = count, rank
        for row in range(rows.count):
            outputs[2].data[row] = rows.starts[row] == rows.starts[row + 1]
            shape[0] += outputs[2].data[row]
        allocate(call, &outputs[3], INT64, 1, &count)
        cdef int64_t* destinations = <int64_t*>outputs[3].data
        if shape[0] == count and rows.entries == NULL:
            share(&outputs[0], indices)
            share(&outputs[1], values)
            for entry in range(count):
                destinations[entry] = entry
            return DONE

        allocate(call, &outputs[0], INT64, 2, shape)
        allocate(call, &outputs[1], values.dtype, 1, shape)
        charge(call, 2 * outputs[0].size)
        cdef int64_t* new_indices = <int64_t*>outputs[0].data
        for row in range(rows.count):
            if outputs[2].data[row]:
                memset(new_indices + filled * rank, 0, rank * sizeof(int64_t))
                new_indices[filled * rank] = row
                copy_item(outputs[1].data + filled * item, inputs[3].data, item)
                filled += 1
            for place in range(rows.starts[row], rows.starts[row + 1]):
                entry = entry_at(&rows, place)
                for axis in range(rank):
                    new_indices[filled * rank + axis] = integer_at(indices, entry * rank + axis)
                copy_item(outputs[1].data + filled * item, values.data + entry * item, item)
                destinations[entry] = filled
                filled += 1
        return DONE


cdef void place_row(
    char* target, const Tensor* dense, const Tensor* values, const Groups* axes, int axis,
    int64_t start, int64_t stop,
) noexcept nogil:
    """Copies what fits of the items [start, stop) along an axis, with all that they hold."""
    cdef int64_t index, count = min(stop - start, dense.shape[axis])
    cdef int64_t size = extent(dense, axis + 1, dense.rank) * item_size(dense.dtype)
    if axis == dense.rank - values.rank:
        memcpy(target, values.data + start * size, count * size)
        return
    cdef const int64_t* starts = axes[axis].starts + start
    for index in range(count):
        place_row(
            target + index * size, dense, values, axes, axis + 1, starts[index], starts[index + 1]
        )


cdef class RaggedToDense(Kernel):
    """The ragged axes are given by row splits, or else by a row count and row ids."""

    cdef int ragged_rank
    cdef bint has_splits

    def __init__(self, int ragged_rank, bint has_splits):
        self.ragged_rank, self.has_splits = ragged_rank, has_splits

    cdef int read_axes(self, Call* call, Tensor** inputs, Groups* axes) except -1 nogil:
        """Sets the counts and the starts; False if the partitions do not fit the values."""
        cdef const Tensor* partition
        cdef int64_t count = -1  # of the items that the axes so far hold
        cdef int axis
        if not self.has_splits:
            if inputs[3].rank != 0 or not is_index(inputs[3]):
                return False
            count = integer_at(inputs[3], 0)
        for axis in range(self.ragged_rank):
            partition = inputs[4 + axis - self.has_splits]
            if not is_index(partition) or partition.rank != 1:
                return False
            if not self.has_splits:
                if not group_by(call, &axes[axis], count, partition, 1, 0) or axes[axis].entries:
                    return False
                count = partition.size
                continue
            if partition.size == 0 or (axis and partition.size != count + 1):
                return False
            axes[axis].count = partition.size - 1
            axes[axis].starts = read_column(call, partition, partition.size, 1, 0)
            count = axes[axis].starts[partition.size - 1]
            if not are_splits(axes[axis].starts, partition.size, count):
                return False
        return count == inputs[1].shape[0]

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* requested = inputs[0]
        cdef const Tensor* values = inputs[1]
        cdef int64_t shape[MAX_RANK]
        cdef Groups axes[MAX_RANK]
        cdef int64_t row, size
        cdef int axis, rank = values.rank + self.ragged_rank
        if not is_plain(values) or values.rank == 0 or rank > MAX_RANK or inputs[2].rank != 0:
            return DECLINED
        if not is_index(requested) or not self.read_axes(call, inputs, axes):
            return DECLINED
        shape[0] = axes[0].count
        for axis in range(self.ragged_rank):
            size = 0
            for row in range(axes[axis].count):
                size = max(size, axes[axis].starts[row + 1] - axes[axis].starts[row])
            shape[axis + 1] = size
        for axis in range(1, values.rank):
            shape[self.ragged_rank + axis] = values.shape[axis]
        if requested.rank == 1 and requested.size == rank:
            for axis in range(rank):
                size = integer_at(requested, axis)
                if size >= 0 and axis <= self.ragged_rank:
                    shape[axis] = size
                elif size not in (-1, shape[axis]):
                    return DECLINED
        elif requested.rank != 0 or integer_at(requested, 0) != -1:
            return DECLINED
        allocate_filled(call, outputs, inputs[2], rank, shape)
        place_row(outputs.data, outputs, values, axes, 0, 0, axes[0].count)
        return DONE
