from libc.stdint cimport int64_t, uint64_t

from tensorlet._ext.vector.gemm cimport Product
from tensorlet._ext.vector.lanes cimport LANES, load_up_to, nonzero_lanes, vec

cdef enum:
    GROUP_VECTORS = 8  # enough sums to cover the latency of a multiply
    MOST_GROUP_ROWS = 108

# Whether a sample of the left operand has enough zeros for `run_group` to be the faster way.
cdef bint is_worth_skipping(const Product* product, int64_t depth) noexcept nogil
# Multiplies rows by the `columns` that start at a vector. The list of left rows has spare entries.
cdef void run_group(
    const Product* product, int64_t column, int64_t columns, const int64_t* left,
    const int64_t* output, int64_t rows,
) noexcept nogil


cdef inline uint64_t nonzero_bits(const float* row, int64_t count) noexcept nogil:
    """For the next 64 values, or as many as there are."""
    cdef uint64_t found = 0
    cdef vec values
    cdef int part
    for part in range((min(count, 64) + LANES - 1) // LANES):
        values = load_up_to(row + part * LANES, count - part * LANES)
        found |= <uint64_t>nonzero_lanes(values) << (part * LANES)
    return found
