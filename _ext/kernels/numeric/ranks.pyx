"""Kernels about where elements stand in an order."""

cimport numpy as cnp
from libc.math cimport INFINITY, fabsf
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.kernels.operands cimport is_index_scalar, is_index_vector, set_integer
from tensorlet._ext.memory cimport allocate
from tensorlet._ext.tensor cimport BOOL, Call, Tensor, floats, integer_at, item_size
from tensorlet._ext.threads cimport charge, parallel_for

import numpy as np

cnp.import_array()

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


def fit_falling(cnp.ndarray[double, ndim=2, mode="c"] rows not None):
    """Replaces runs of each row with their means, until none rises. Returns the runs' numbers."""
    cdef cnp.ndarray[int32_t, ndim=2, mode="c"] numbers = np.empty(np.shape(rows), np.int32)
    cdef cnp.ndarray[double, mode="c"] sums = np.empty(rows.shape[1])
    cdef cnp.ndarray[int64_t, mode="c"] starts = np.empty(rows.shape[1] + 1, np.int64)
    cdef int64_t row, at, run, count
    cdef double total, mean
    with nogil:
        for row in range(rows.shape[0]):
            count = starts[0] = 0
            for at in range(rows.shape[1]):
                total = rows[row, at]
                while count and (
                    sums[count - 1] / (starts[count] - starts[count - 1])
                    < total / (at + 1 - starts[count])
                ):
                    count -= 1
                    total += sums[count]
                sums[count], starts[count + 1] = total, at + 1
                count += 1
            for run in range(count):
                mean = sums[run] / (starts[run + 1] - starts[run])
                for at in range(starts[run], starts[run + 1]):
                    rows[row, at], numbers[row, at] = mean, run
    return numbers


def search_shares(
    cnp.ndarray[double, ndim=2, mode="c"] weights not None,
    cnp.ndarray[double, ndim=2] fractions not None,
):
    """Where the running sum of each row passes fractions of its total. Overwrites the weights."""
    if weights.shape[0] != fractions.shape[0]:
        raise ValueError("the fractions do not fit the weights")
    cdef cnp.ndarray[int64_t, ndim=2, mode="c"] places = np.empty(np.shape(fractions), np.int64)
    cdef int64_t row, at, low, high, middle, count = weights.shape[1]
    cdef double total
    with nogil:
        for row in range(weights.shape[0]):
            total = 0
            for at in range(count):
                total += weights[row, at]
                weights[row, at] = total
            for at in range(fractions.shape[1]):
                low, high = 0, count
                while low < high:
                    middle = (low + high) // 2
                    if weights[row, middle] <= fractions[row, at] * total:
                        low = middle + 1
                    else:
                        high = middle
                places[row, at] = low
    return places
