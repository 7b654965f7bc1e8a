from libc.stdint cimport int64_t

from tensorlet._ext.vector.narrow cimport AnyProduct

# Packs a computed matrix as the right operand that `product` lays out, on the current thread.
# `memory` has room for one panel in float32. False unless the matrix is finite.
cdef bint round_matrix(
    const AnyProduct* product, const float* source, int64_t pitch, bint transposed, float* memory
) noexcept nogil
