"""Ops that read the elements at given indices, or find those indices."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.kernels.arrays.indexing cimport flat_rows
from tensorlet._ext.kernels.operands cimport read_axis, splice_shape
from tensorlet._ext.kernels.arrays.strided cimport View, is_plain, materialize, narrow, view_of
from tensorlet._ext.memory cimport allocate
from tensorlet._ext.tensor cimport (
    BOOL, INT64, MAX_RANK, Call, Tensor, extent, integer_at, is_index, item_size,
)
from tensorlet._ext.threads cimport charge, parallel_for

cdef enum:
    CACHED_TABLE_BYTES = 1 << 20

cdef struct Lookup:
    # The source is (batches, tables, limit) slices, and `rows` is (batches, count).
    char* target
    const char* source
    const int64_t* rows
    int64_t tables
    int64_t limit
    int64_t count
    int64_t slice_bytes


cdef inline void copy_slices(
    char* target, const char* table, const int64_t* rows, int64_t count, int64_t size
) noexcept nogil:
    cdef int64_t index
    for index in range(count):
        memcpy(target + index * size, table + rows[index] * size, size)


cdef void look_up(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Lookup* job = <const Lookup*>context
    cdef int64_t size = job.slice_bytes, count
    cdef int64_t table = start // job.count, first = start % job.count
    cdef const int64_t* rows
    cdef const char* source
    while start < stop:
        count = min(job.count - first, stop - start)
        rows = job.rows + table // job.tables * job.count + first
        source = job.source + table * job.limit * size
        # A constant size turns each memcpy into one move.
        if size == 4:
            copy_slices(job.target + start * size, source, rows, count, 4)
        elif size == 8:
            copy_slices(job.target + start * size, source, rows, count, 8)
        elif size == 1:
            copy_slices(job.target + start, source, rows, count, 1)
        else:
            copy_slices(job.target + start * size, source, rows, count, size)
        start, table, first = start + count, table + 1, 0


cdef int gather(
    Call* call, Tensor* output, const Tensor* params, const Tensor* indices, int batch, int start,
    int stop, int index_rank,
) except -1 nogil:
    """Indexes the axes [start, stop). The first `index_rank` axes of `indices` list the indices."""
    cdef int64_t shape[MAX_RANK]
    cdef int rank = splice_shape(
        shape, params, start, stop, index_rank - batch, indices.shape + batch
    )
    if rank < 0 or params.size == 0:
        return DECLINED
    cdef int64_t total = extent(indices, 0, index_rank)
    cdef Lookup job
    job.rows = flat_rows(call, indices, total, stop - start, params.shape + start)
    if job.rows == NULL:
        return DECLINED
    job.tables = extent(params, batch, start)
    job.limit = extent(params, start, stop)
    job.count = extent(indices, batch, index_rank)
    job.slice_bytes = extent(params, stop, params.rank) * item_size(params.dtype)
    allocate(call, output, params.dtype, rank, shape)
    job.source = params.data
    job.target = output.data
    cdef bint is_cached = params.size * item_size(params.dtype) <= CACHED_TABLE_BYTES
    cdef double cost = 0.2 + 0.03 * job.slice_bytes if is_cached else 3 + 0.06 * job.slice_bytes
    parallel_for(call, look_up, &job, total * job.tables, cost)
    return DONE


cdef class Gather(Kernel):
    """Without an input for it, the axis is the first after the batch dimensions."""

    cdef bint has_axis
    cdef int64_t batch_dims

    def __init__(self, *, bint has_axis, int64_t batch_dims=0):
        self.has_axis = has_axis
        self.batch_dims = batch_dims

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* params = inputs[0]
        cdef const Tensor* indices = inputs[1]
        cdef int64_t batch = self.batch_dims + (indices.rank if self.batch_dims < 0 else 0)
        cdef int64_t axis = read_axis(inputs[2], params.rank) if self.has_axis else batch
        cdef int shared
        if not (is_plain(params) and is_index(indices) and axis < params.rank):
            return DECLINED
        if not 0 <= batch <= min(axis, indices.rank):
            return DECLINED
        for shared in range(batch):
            if params.shape[shared] != indices.shape[shared]:
                return DECLINED
        if indices.rank == 0:
            return take_one(call, outputs, params, axis, integer_at(indices, 0))
        return gather(call, outputs, params, indices, batch, axis, axis + 1, indices.rank)


cdef int take_one(
    Call* call, Tensor* output, const Tensor* params, int axis, int64_t index
) except -1 nogil:
    """A single index selects a slice, which may need no copy."""
    cdef int64_t shape[MAX_RANK]
    cdef View view
    if not (0 <= axis < params.rank and 0 <= index < params.shape[axis]):
        return DECLINED
    view_of(&view, params)
    narrow(&view, axis, index, 1, 1)
    cdef int rank = splice_shape(shape, params, axis, axis + 1, 0, NULL)
    materialize(call, output, params, &view, rank, shape)
    return DONE


cdef class GatherNd(Kernel):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* params = inputs[0]
        cdef const Tensor* indices = inputs[1]
        if not (is_plain(params) and is_index(indices) and indices.rank):
            return DECLINED
        cdef int64_t depth = indices.shape[indices.rank - 1]
        if not 0 < depth <= params.rank:
            return DECLINED
        return gather(call, outputs, params, indices, 0, 0, depth, indices.rank - 1)


cdef class Where(Kernel):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* mask = inputs[0]
        cdef const char* flags = mask.data
        cdef int rank = mask.rank, last = mask.rank - 1, axis
        cdef int64_t count = 0, index
        if mask.dtype != BOOL or rank == 0:
            return DECLINED
        charge(call, 2 * mask.size)
        for index in range(mask.size):
            count += flags[index] != 0
        cdef int64_t shape[2]
        shape[:] = [count, rank]
        allocate(call, outputs, INT64, 2, shape)

        # Every position is written, and kept only if it is true, as a branch would mispredict.
        cdef int64_t position[MAX_RANK]
        cdef int64_t* found = <int64_t*>outputs.data
        cdef const int64_t* end = found + count * rank
        cdef int64_t width = mask.shape[last]
        memset(position, 0, sizeof(position))
        for _ in range(extent(mask, 0, last) if count else 0):
            for index in range(width):
                if found == end:
                    return DONE
                for axis in range(last):
                    found[axis] = position[axis]
                found[last] = index
                found += rank * (flags[index] != 0)
            flags += width
            for axis in reversed(range(last)):
                position[axis] += 1
                if position[axis] < mask.shape[axis]:
                    break
                position[axis] = 0
        return DONE
