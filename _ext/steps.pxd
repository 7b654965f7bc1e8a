from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from tensorlet._ext.tensor cimport Call, Tensor

cdef struct Frame:
    Call* call
    Tensor* slots
    Tensor** operands  # room for the inputs of any one step
    int64_t next_poll
    int64_t deadline  # 0 for none
    PyObject* observer  # when profiling, called with (site, start, stop) after each step
    PyObject* site  # of the step that is running, or that raised

cdef struct Slots:
    int* items
    int count


cdef class Step:
    cdef object site
    cdef Slots inputs
    cdef Slots releases
    cdef int first_output
    cdef int run(self, Frame* frame) except -1 nogil


cdef class Block:
    cdef tuple steps
    cdef PyObject** first_step
    cdef Py_ssize_t step_count
    cdef Slots results
    cdef Slots releases
    cdef int run(self, Frame* frame) except -1 nogil
