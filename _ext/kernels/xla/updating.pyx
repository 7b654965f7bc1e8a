"""Writes a block into a tensor, in place if nothing else will read the tensor."""

from libc.stdint cimport int64_t

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.kernels.arrays.indexing cimport make_writable
from tensorlet._ext.kernels.arrays.strided cimport (
    View, copy_view, is_plain, narrow, view_of,
)
from tensorlet._ext.kernels.operands cimport is_index_vector
from tensorlet._ext.tensor cimport Call, Tensor, integer_at, same_shape, share


cdef class DynamicUpdateSlice(Kernel):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* x = inputs[0]
        cdef const Tensor* update = inputs[1]
        cdef int axis
        if not (is_plain(x) and is_plain(update) and update.rank == x.rank
                and is_index_vector(inputs[2], x.rank)):
            return DECLINED
        for axis in range(x.rank):
            if update.shape[axis] > x.shape[axis]:
                return DECLINED
        if update.size == 0 or same_shape(x, update):
            share(outputs, update if update.size else x)
            return DONE

        make_writable(call, inputs, outputs)
        cdef View target, source
        cdef int64_t last_start
        view_of(&target, outputs)
        view_of(&source, update)
        for axis in range(x.rank):
            last_start = x.shape[axis] - update.shape[axis]
            narrow(
                &target, axis, min(max(integer_at(inputs[2], axis), 0), last_start),
                update.shape[axis], 1,
            )
        copy_view(call, &target, &source)
        return DONE
