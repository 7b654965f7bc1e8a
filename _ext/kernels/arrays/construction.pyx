"""Ops that make tensors out of a few values, or by repeating one."""

from cython cimport floating
from libc.math cimport ceil
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.string cimport memcpy, memset

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel, Moving
from tensorlet._ext.kernels.operands cimport (
    is_index_scalar, multiply_overflows, read_sizes, splice_shape,
)
from tensorlet._ext.kernels.arrays.strided cimport (
    View, add_axis, fill, is_plain, materialize, start_view, view_of, zero_of,
)
from tensorlet._ext.memory cimport allocate
from tensorlet._ext.tensor cimport (
    FLOAT32, FLOAT64, INT32, INT64, MAX_RANK, STRING, Call, Tensor, extent, integer_at, is_index,
    item_size,
)
from tensorlet._ext.threads cimport charge, parallel_for

ctypedef fused number:
    float
    double
    int32_t
    int64_t


cdef class Fill(Kernel):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* value = inputs[1]
        cdef int64_t shape[MAX_RANK]
        cdef int rank = read_sizes(inputs[0], shape)
        if rank < 0 or value.rank != 0 or not is_plain(value):
            return DECLINED
        allocate(call, outputs, value.dtype, rank, shape)
        fill(call, outputs, value.data)
        return DONE


cdef class FillLike(Kernel):
    """The input's shape and dtype, filled with the element that has these bytes, or with zero."""

    cdef bytes element
    cdef const char* value

    def __init__(self, bytes element=None):
        self.element = element
        if element is not None:
            self.value = element

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* x = inputs[0]
        if not is_plain(x):
            return DECLINED
        allocate(call, outputs, x.dtype, x.rank, x.shape)
        fill(call, outputs, <const void*>self.value if self.value != NULL else zero_of(x.dtype))
        return DONE


cdef int count_from(Call* call, Tensor** bounds, Tensor* output, number* first) except -1 nogil:
    cdef number start = first[0]
    cdef number limit = (<number*>bounds[1].data)[0]
    cdef number delta = (<number*>bounds[2].data)[0]
    cdef double span = <double>limit - <double>start
    cdef int64_t length
    if number is float or number is double:
        span = (limit - start) / delta
        if not 0 <= span <= INT32_MAX:
            return DECLINED
        length = <int64_t>ceil(span)
    else:
        if delta == 0 or not -INT32_MAX <= span <= INT32_MAX:
            return DECLINED
        if limit != start and (limit > start) != (delta > 0):
            return DECLINED
        length = (limit - start) // delta + ((limit - start) % delta != 0)
    allocate(call, output, bounds[0].dtype, 1, &length)
    count_up(call, <number*>output.data, length, start, delta)
    return DONE


cdef void count_up(
    Call* call, number* values, int32_t length, number start, number delta
) noexcept nogil:
    cdef int32_t index  # which converts to floats in vectors, unlike a wider one
    charge(call, 0.2 * length)
    for index in range(length):
        values[index] = start + <number>index * delta


cdef void space_evenly(Call* call, Tensor** ends, floating* values, int32_t count) noexcept nogil:
    cdef floating start = (<floating*>ends[0].data)[0], stop = (<floating*>ends[1].data)[0]
    count_up[floating](call, values, count - 1, start, (stop - start) / <floating>(count - 1))
    values[0], values[count - 1] = start, stop


cdef class LinSpace(Kernel):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        if inputs[0].rank or inputs[1].rank or not is_index_scalar(inputs[2]):
            return DECLINED
        cdef int64_t count = integer_at(inputs[2], 0)
        if inputs[0].dtype not in (FLOAT32, FLOAT64) or not 1 < count <= INT32_MAX:
            return DECLINED
        allocate(call, outputs, inputs[0].dtype, 1, &count)
        if outputs.dtype == FLOAT32:
            space_evenly(call, inputs, <float*>outputs.data, count)
        else:
            space_evenly(call, inputs, <double*>outputs.data, count)
        return DONE


cdef class Range(Kernel):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* start = inputs[0]
        if start.rank or inputs[1].rank or inputs[2].rank:
            return DECLINED
        if start.dtype == INT32:
            return count_from(call, inputs, outputs, <int32_t*>start.data)
        if start.dtype == INT64:
            return count_from(call, inputs, outputs, <int64_t*>start.data)
        if start.dtype == FLOAT32:
            return count_from(call, inputs, outputs, <float*>start.data)
        if start.dtype == FLOAT64:
            return count_from(call, inputs, outputs, <double*>start.data)
        return DECLINED


cdef class OneHot(Kernel):
    cdef int64_t axis

    def __init__(self, int64_t axis):
        self.axis = axis

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* indices = inputs[0]
        cdef const Tensor* on = inputs[2]
        cdef const Tensor* off = inputs[3]
        if not (is_index(indices) and is_index_scalar(inputs[1]) and is_plain(on)):
            return DECLINED
        if on.rank or off.rank or not -1 <= self.axis <= indices.rank:
            return DECLINED
        cdef int axis = indices.rank if self.axis == -1 else self.axis
        cdef int64_t depth = integer_at(inputs[1], 0)
        cdef int64_t shape[MAX_RANK]
        cdef int rank = splice_shape(shape, indices, axis, axis, 1, &depth)
        if rank < 0 or depth < 0:
            return DECLINED
        allocate(call, outputs, on.dtype, rank, shape)
        if outputs.size == 0:
            return DONE
        fill(call, outputs, off.data)
        cdef int64_t inner = extent(indices, axis, indices.rank), size = item_size(on.dtype)
        cdef int64_t outer, column, hot
        charge(call, 3 * indices.size)
        for outer in range(extent(indices, 0, axis)):
            for column in range(inner):
                hot = integer_at(indices, outer * inner + column)
                if 0 <= hot < depth:
                    memcpy(outputs.data + ((outer * depth + hot) * inner + column) * size,
                           on.data, size)
        return DONE


cdef class BroadcastTo(Kernel):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* x = inputs[0]
        cdef int64_t shape[MAX_RANK]
        cdef int rank = read_sizes(inputs[1], shape), axis, own
        cdef View whole, view
        if rank < x.rank or not is_plain(x):
            return DECLINED
        view_of(&whole, x)
        start_view(&view, x)
        for axis in range(rank):
            own = axis - (rank - x.rank)
            if own < 0 or x.shape[own] == 1:
                add_axis(&view, shape[axis], 0)
            elif x.shape[own] == shape[axis]:
                add_axis(&view, shape[axis], whole.strides[own])
            else:
                return DECLINED
        materialize(call, outputs, x, &view, rank, shape)
        return DONE


cdef class Tile(Moving):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* x = inputs[0]
        cdef int64_t shape[MAX_RANK]
        cdef View whole, view
        cdef int axis
        if read_sizes(inputs[1], shape) != x.rank or not is_plain(x):
            return DECLINED
        view_of(&whole, x)
        start_view(&view, x)
        for axis in range(x.rank):
            add_axis(&view, shape[axis], 0)
            add_axis(&view, x.shape[axis], whole.strides[axis])
            if multiply_overflows(shape[axis], x.shape[axis], &shape[axis]):
                return DECLINED
        materialize(call, outputs, x, &view, x.rank, shape)
        return DONE


cdef struct Band:
    const Tensor* matrices
    char* target
    int64_t lower
    int64_t upper


cdef void copy_band(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Band* band = <const Band*>context
    cdef const Tensor* x = band.matrices
    cdef int64_t height = x.shape[x.rank - 2], width = x.shape[x.rank - 1], row, first, end, at
    cdef int64_t item = item_size(x.dtype)
    for row in range(start, stop):
        first = max(row % height - band.lower, 0) if band.lower >= 0 else 0
        end = min(row % height + band.upper + 1, width) if band.upper >= 0 else width
        memset(band.target + row * width * item, 0, width * item)
        if first < end:
            at = (row * width + first) * item
            memcpy(band.target + at, x.data + at, (end - first) * item)


cdef class BandPart(Kernel):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* x = inputs[0]
        if not is_plain(x) or x.dtype == STRING or x.rank < 2 or not x.size:
            return DECLINED
        if not (is_index_scalar(inputs[1]) and is_index_scalar(inputs[2])):
            return DECLINED
        cdef int64_t lower = integer_at(inputs[1], 0), upper = integer_at(inputs[2], 0)
        cdef int64_t width = x.shape[x.rank - 1]
        if lower > x.shape[x.rank - 2] or upper > width:
            return DECLINED
        allocate(call, outputs, x.dtype, x.rank, x.shape)
        cdef Band band = Band(x, outputs.data, lower, upper)
        parallel_for(call, copy_band, &band, x.size // width, 10 + 0.1 * width)
        return DONE
