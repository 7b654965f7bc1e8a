from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from tensorlet._ext.memory cimport release
from tensorlet._ext.script cimport Script
from tensorlet._ext.tensor cimport Call, Tensor

cdef enum:  # nanoseconds
    STEP_COST = 30
    CLOCK_INTERVAL = 500000

cdef struct Frame:
    Call* call
    Tensor* slots
    Tensor** operands  # room for the inputs of any one step
    int64_t slot_count  # of those that steps fill
    int64_t text_budget  # bytes that strings may take before a loop compacts them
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
    cdef int record(self, Frame* frame) except -1 nogil


cdef class Block:
    cdef tuple steps
    cdef PyObject** first_step
    cdef Py_ssize_t step_count
    cdef Slots results
    cdef Slots releases
    cdef int run(self, Frame* frame) except -1 nogil
    cdef int record(self, Frame* frame, Script* script, PyObject** authors) except -1 nogil


cdef int fill(Slots* slots, object numbers) except -1
cdef int poll(Frame* frame) except -1 nogil


cdef inline int poll_if_due(Frame* frame) except -1 nogil:
    return poll(frame) if frame.call.work_since_poll > CLOCK_INTERVAL else 0


cdef inline void release_all(Frame* frame, const Slots* slots) noexcept nogil:
    cdef int index
    for index in range(slots.count):
        release(frame.call, &frame.slots[slots.items[index]])
