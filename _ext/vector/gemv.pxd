from libc.stdint cimport int64_t

from tensorlet._ext.tensor cimport Call
from tensorlet._ext.vector.epilogue cimport Epilogue
from tensorlet._ext.vector.gemm cimport Packed


cdef void multiply_row(
    Call* call, const float* row, const Packed* weights, const Epilogue* epilogue, float* output
) noexcept nogil
