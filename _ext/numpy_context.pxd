from libc.stdint cimport int64_t

cdef object enter_numpy(int64_t largest_allocation)
cdef int leave_numpy(object context) except -1
