from libc.stdint cimport uint64_t

cdef extern from * nogil:
    int lowest_bit "__builtin_ctzll"(uint64_t value)
    int leading_zeros "__builtin_clzll"(uint64_t value)
    int count_bits "__builtin_popcountll"(uint64_t value)
