from tensorlet._ext.tensor cimport Call
from tensorlet._ext.vector.gemm cimport Product


cdef void multiply_row(Call* call, const Product* product) noexcept nogil
