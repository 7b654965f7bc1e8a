from tensorlet._ext.tensor cimport Call, Tensor
from tensorlet._ext.vector.epilogue cimport Finishing
from tensorlet._ext.vector.gemm cimport Run
from tensorlet._ext.vector.narrow cimport AnyProduct

cdef struct Layer:
    Call* call
    AnyProduct job
    Run run

# Fills an empty slot, as the kernel `Pack` does.
cdef int pack_weights(
    Call* call, const Tensor* weights, int column_axes, bint transposed, Tensor* panels
) except -1 nogil


cdef class Dense(Finishing):
    cdef int depth_axes, column_axes, lowest_rank, highest_rank
    cdef bint transposed
    cdef int prepare_packed(
        self, Call* call, Tensor** inputs, Tensor* outputs, Layer* layer
    ) except -1 nogil
    cdef int prepare(
        self, Call* call, Tensor** inputs, Tensor** terms, Tensor* outputs, Layer* layer
    ) except -1 nogil
