"""Ops that write at given indices.

A writer is a kernel without outputs that changes its first inputs, or declines before it has
changed anything. Other kernels give it something that it may change: a tensor that nothing else
reads, zeros, or a variable's draft.
"""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcmp, memcpy

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.kernels.arrays.indexing cimport flat_rows, make_writable, owners_of
from tensorlet._ext.kernels.arrays.strided cimport fill, is_plain, zero_of
from tensorlet._ext.kernels.numeric.elementwise cimport ElementLoop
from tensorlet._ext.kernels.operands cimport read_sizes
from tensorlet._ext.memory cimport allocate, scratch
from tensorlet._ext.script cimport LoopFunction
from tensorlet._ext.tensor cimport MAX_RANK, Call, Tensor, extent, is_index, item_size
from tensorlet._ext.threads cimport parallel_for

cpdef enum Indices:
    COORDINATES  # the last axis holds those of a slice; a vector lists rows
    ROWS  # of any shape, and one scalar may stand for all the updates
    VECTOR  # of rows

cdef enum:
    MOST_INPUTS = 8

cdef struct Job:
    char* target
    const char* updates
    const int64_t* rows
    int64_t count
    int64_t width
    int64_t item_bytes
    int64_t update_bytes  # from one row of updates to the next
    int64_t owners
    LoopFunction combine  # NULL to replace
    void* data


cdef void write_rows(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    """Each row has one owner, which applies its updates in order."""
    cdef const Job* job = <const Job*>context
    cdef Py_ssize_t width = job.width, row_bytes = job.width * job.item_bytes
    cdef Py_ssize_t[3] steps = [job.item_bytes, job.item_bytes, job.item_bytes]
    cdef char* operands[3]
    cdef int64_t index
    for index in range(job.count):
        if job.owners > 1 and not start <= job.rows[index] % job.owners < stop:
            continue
        operands[0] = operands[2] = job.target + job.rows[index] * row_bytes
        operands[1] = <char*>job.updates + index * job.update_bytes
        if job.combine != NULL:
            job.combine(operands, &width, steps, job.data)
        elif row_bytes == 4:  # a constant size turns the copy into one move
            memcpy(operands[0], operands[1], 4)
        elif row_bytes == 8:
            memcpy(operands[0], operands[1], 8)
        else:
            memcpy(operands[0], operands[1], row_bytes)


cdef bint has_shape_of_slices(
    const Tensor* updates, const Tensor* indices, int outer, const Tensor* target, int depth
) noexcept nogil:
    cdef int inner = target.rank - depth
    return (
        updates.rank == outer + inner
        and not memcmp(updates.shape, indices.shape, outer * sizeof(int64_t))
        and not memcmp(updates.shape + outer, target.shape + depth, inner * sizeof(int64_t))
    )


@cython.final
cdef class Scatter(Kernel):
    """A writer that takes a target, indices and updates.

    Without `combine` the last update of a place wins. The loop must write no padding.
    """

    cdef Indices layout
    cdef ElementLoop combine

    def __init__(self, Indices layout, ElementLoop combine):
        self.layout, self.combine = layout, combine

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* target = inputs[0]
        cdef const Tensor* indices = inputs[1]
        cdef const Tensor* updates = inputs[2]
        cdef int64_t depth = 1, index
        cdef int outer = indices.rank
        if self.layout == COORDINATES and indices.rank > 1:
            outer -= 1
            depth = indices.shape[outer]
        if not (is_index(indices) and target.size and 0 < depth <= target.rank):
            return DECLINED
        if self.layout != ROWS and (outer == 0 or (self.layout == VECTOR and outer > 1)):
            return DECLINED
        cdef bint is_uniform = self.layout == ROWS and updates.rank == 0
        if not (is_uniform or has_shape_of_slices(updates, indices, outer, target, depth)):
            return DECLINED
        cdef Job job
        job.count = extent(indices, 0, outer)
        job.rows = flat_rows(call, indices, job.count, depth, target.shape)
        if job.rows == NULL:
            return DECLINED
        job.target, job.updates, job.combine = target.data, updates.data, NULL
        job.width, job.item_bytes = extent(target, depth, target.rank), item_size(target.dtype)
        job.update_bytes = 0 if is_uniform else job.width * job.item_bytes
        if is_uniform:
            job.updates = <char*>scratch(call, job.width, job.item_bytes)
            for index in range(job.width):
                memcpy(<char*>job.updates + index * job.item_bytes, updates.data, job.item_bytes)
        cdef double cost = 0.03 * job.item_bytes
        if self.combine is not None:
            job.combine, job.data = self.combine.function, self.combine.data
            cost += self.combine.nanoseconds
        job.owners = owners_of(call, job.width * job.item_bytes)
        cost = job.count * (10 + cost * job.width)
        parallel_for(call, write_rows, &job, job.owners, cost / job.owners)
        return DONE


@cython.final
cdef class OnTensor(Kernel):
    """Has a writer change the first of `count` inputs: itself if nothing else reads it."""

    cdef Kernel writer
    cdef int count

    def __init__(self, Kernel writer not None, int count):
        self.writer, self.count = writer, min(count, MOST_INPUTS)

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* x = inputs[0]
        cdef Tensor* operands[MOST_INPUTS]
        if not is_plain(x):
            return DECLINED
        make_writable(call, inputs, outputs)
        memcpy(operands, inputs, self.count * sizeof(Tensor*))
        operands[0] = outputs
        return self.writer.run(call, operands, NULL)


@cython.final
cdef class OnZeros(Kernel):
    """Has a writer change zeros, whose shape is one of `count` inputs. The others follow them."""

    cdef Kernel writer
    cdef int count, shape_input, dtype

    def __init__(self, Kernel writer not None, int count, int shape_input, int dtype):
        self.writer, self.count = writer, min(count, MOST_INPUTS)
        self.shape_input, self.dtype = shape_input, dtype

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef int64_t shape[MAX_RANK]
        cdef Tensor* operands[MOST_INPUTS]
        cdef int rank = read_sizes(inputs[self.shape_input], shape), index
        for index in range(self.count):
            if not is_plain(inputs[index]):
                return DECLINED
            operands[index] = inputs[index - (0 < index <= self.shape_input)]
        if rank < 0:
            return DECLINED
        allocate(call, outputs, self.dtype, rank, shape)
        fill(call, outputs, zero_of(self.dtype))
        operands[0] = outputs
        return self.writer.run(call, operands, NULL)
