from libc.stdint cimport uint64_t


cdef class Cell:
    cdef readonly object dtype
    cdef readonly object name
    cdef readonly object lock
    cdef readonly uint64_t version
    cdef object value
    cdef object __weakref__
