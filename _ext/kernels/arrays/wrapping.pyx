"""Indices that may count from the end."""

from libc.stdint cimport int64_t

from tensorlet._ext.kernel cimport DECLINED, Kernel
from tensorlet._ext.memory cimport scratch
from tensorlet._ext.tensor cimport INT64, Call, Tensor, integer_at, is_index
from tensorlet._ext.threads cimport charge


cdef class Wrapping(Kernel):
    """A gather by params, indices and axis, which adds a fourth input to each negative index.

    Few indices are, so that is done only once the plain gather has declined them.
    """

    cdef Kernel gather

    def __init__(self, Kernel gather not None):
        self.gather = gather

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef int outcome = self.gather.run(call, inputs, outputs)
        if outcome != DECLINED or not (is_index(inputs[1]) and is_index(inputs[3])):
            return outcome
        if inputs[3].size != 1 or integer_at(inputs[3], 0) < 0:
            return DECLINED
        cdef Tensor indices = inputs[1][0]
        cdef int64_t* wrapped = <int64_t*>scratch(call, indices.size, sizeof(int64_t))
        cdef int64_t size = integer_at(inputs[3], 0), at, index
        charge(call, indices.size)
        for at in range(indices.size):
            index = integer_at(&indices, at)
            wrapped[at] = index + size if index < 0 else index
        indices.dtype, indices.data = INT64, <char*>wrapped
        cdef Tensor* operands[3]
        operands[:] = [inputs[0], &indices, inputs[2]]
        return self.gather.run(call, operands, outputs)
