from tensorlet._ext.kernels.passes cimport LoopFunction


cdef class Loop:
    cdef LoopFunction function
    cdef void* data
    cdef double nanoseconds  # for one element


cdef Loop make_loop(LoopFunction function, double nanoseconds)
