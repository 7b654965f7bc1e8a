cdef class Watch:
    cdef tuple steps
    cdef readonly tuple reported

    cpdef list read(self)


cdef class WriteBack:
    cdef tuple arrays, layouts
    cdef object rebind

    cdef int check(self, list inputs) except -1
    cdef int apply(self, list inputs, list results, tuple args, dict kwargs) except -1
