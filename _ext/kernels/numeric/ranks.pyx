"""Kernels about where elements stand in an order."""

from libc.math cimport INFINITY, fabsf
from libc.stdint cimport int64_t
from libc.string cimport memset

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.kernels.operands cimport is_index_scalar, is_index_vector, set_integer
from tensorlet._ext.memory cimport allocate
from tensorlet._ext.tensor cimport BOOL, Call, Tensor, floats, integer_at, item_size
from tensorlet._ext.threads cimport charge, parallel_for

cdef enum:
    BLOCK = 32  # scores that are compared before it is asked whether too many were higher

cdef struct Job:
    const Tensor* scores
    const Tensor* targets
    int64_t k
    char* verdicts


cdef bint is_in_top(const float* scores, int64_t count, float own, int64_t k) noexcept nogil:
    cdef int64_t i, size
    cdef int higher, unranked = 0
    while count and k > 0 and not unranked:
        size, higher = min(count, <int64_t>BLOCK), 0
        for i in range(size):
            higher += scores[i] > own
            unranked += not fabsf(scores[i]) < <float>INFINITY
        scores, count, k = scores + size, count - size, k - higher
    return k > 0 and not unranked


cdef void judge_rows(void* context, int64_t start, int64_t stop, int worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef int64_t row, target, classes = job.scores.shape[1]
    cdef const float* scores
    for row in range(start, stop):
        target, scores = integer_at(job.targets, row), floats(job.scores) + row * classes
        job.verdicts[row] = (
            0 <= target < classes and is_in_top(scores, classes, scores[target], job.k)
        )


cdef class InTopK(Kernel):
    """Without `k`, that is the third input."""

    cdef int64_t k
    cdef bint has_k

    def __init__(self, k=None):
        self.k, self.has_k = k or 0, k is not None

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef const Tensor* scores = inputs[0]
        if scores.rank != 2 or not scores.size or not is_index_vector(inputs[1], scores.shape[0]):
            return DECLINED
        if not (self.has_k or is_index_scalar(inputs[2])):
            return DECLINED
        allocate(call, outputs, BOOL, 1, scores.shape)
        cdef int64_t k = self.k if self.has_k else integer_at(inputs[2], 0)
        cdef Job job = Job(scores, inputs[1], k, outputs.data)
        parallel_for(call, judge_rows, &job, outputs.size, 10 + 0.1 * scores.shape[1])
        return DONE


cdef class InvertPermutation(Kernel):
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Tensor order = inputs[0][0]  # locals, which the stores below cannot alias
        if not is_index_vector(&order, order.size):
            return DECLINED
        allocate(call, outputs, order.dtype, 1, order.shape)
        cdef Tensor inverse = outputs[0]
        cdef int64_t index, place
        charge(call, order.size)
        memset(inverse.data, -1, order.size * item_size(order.dtype))
        for index in range(order.size):
            place = integer_at(&order, index)
            if not 0 <= place < order.size or integer_at(&inverse, place) != -1:
                return DECLINED
            set_integer(&inverse, place, index)
        return DONE
