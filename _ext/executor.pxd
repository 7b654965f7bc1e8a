from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t

from tensorlet._ext.steps cimport Block, Frame
from tensorlet._ext.tensor cimport Tensor


cdef class Limits:
    cdef readonly int threads
    cdef readonly int64_t memory
    cdef readonly int64_t nanoseconds


cdef class Workspace:
    cdef Tensor* slots
    cdef Tensor** operands
    cdef list constants
    cdef Workspace next


cdef class Plan:
    cdef readonly Py_ssize_t argument_count, result_count
    cdef Block block
    cdef Limits limits
    cdef list argument_types, argument_names
    cdef int slot_count, widest_step
    cdef list fixed, constants
    cdef object derivation
    cdef list cells
    cdef Plan successor
    cdef uint64_t versions
    cdef Workspace spare

    # `arguments` are borrowed arrays of the declared dtypes, or resources. `results` is filled
    # with new references.
    cdef int execute(self, PyObject** arguments, PyObject** results) except -1
    cdef int run(self, PyObject** arguments, PyObject** results, bint as_views) except -1
    cdef list call(self, tuple arguments, bint as_views)
    cdef int refresh(self) except -1
    cdef Workspace take_workspace(self)
    cdef int run_frame(
        self, Frame* frame, PyObject** arguments, PyObject** results, bint as_views
    ) except -1
