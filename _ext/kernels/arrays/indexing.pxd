# What gathers and scatters share.

from libc.stdint cimport int64_t

from tensorlet._ext.kernels.arrays.strided cimport copy_rows
from tensorlet._ext.memory cimport allocate, may_overwrite, scratch
from tensorlet._ext.tensor cimport Call, Tensor, integer_at, item_size, share
from tensorlet._ext.threads cimport charge


cdef inline bint copy_within(
    int64_t* rows, const Tensor* indices, int64_t count, int64_t limit
) noexcept nogil:
    """Says whether all are in range. It gathers sign bits, so that the loop becomes vectors."""
    cdef Tensor source = indices[0]  # a local, which the stores below cannot alias
    cdef int64_t index, row, signs = 0
    for index in range(count):
        rows[index] = row = integer_at(&source, index)
        signs |= row | (limit - 1 - row)
    return signs >= 0


cdef inline const int64_t* flat_rows(
    Call* call, const Tensor* indices, int64_t count, int depth, const int64_t* limits
) except? NULL nogil:
    """Flattens `count` indices of `depth` coordinates each. NULL if one is out of range."""
    cdef int64_t* rows = <int64_t*>scratch(call, count, sizeof(int64_t))
    cdef int64_t index, coordinate, row
    cdef int axis
    charge(call, indices.size)
    if depth == 1:
        return rows if copy_within(rows, indices, count, limits[0]) else NULL
    for index in range(count):
        row = 0
        for axis in range(depth):
            coordinate = integer_at(indices, index * depth + axis)
            if not 0 <= coordinate < limits[axis]:
                return NULL
            row = row * limits[axis] + coordinate
        rows[index] = row
    return rows


cdef inline int64_t owners_of(const Call* call, int64_t row_bytes) noexcept nogil:
    """Among how many threads to deal rows that are written. Short ones share cache lines."""
    return call.threads if row_bytes >= 256 else 1


cdef inline int make_writable(Call* call, Tensor** inputs, Tensor* output) except -1 nogil:
    """Fills an empty slot with the first input: itself if nothing else reads it, or else a copy."""
    cdef const Tensor* x = inputs[0]
    if may_overwrite(call, inputs, 0):
        share(output, x)
    else:
        allocate(call, output, x.dtype, x.rank, x.shape)
        copy_rows(call, output.data, 0, x.data, 0, 1, x.size * item_size(x.dtype))
    return 0
