"""The steps of a plan: kernels over one flat array of slots."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.stdint cimport uint64_t

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.memory cimport recycle_scratch, release
from tensorlet._ext.numpy_context cimport enter_numpy, leave_numpy
from tensorlet._ext.script cimport LARGEST_RECORDED, MOST_ORDERS
from tensorlet._ext.tensor cimport OPAQUE
from tensorlet._ext.threads cimport charge, hold_gil, now
from tensorlet._ext.values cimport adopt_result, make_native, type_of, view

from tensorlet.core.errors import DeadlineExceededError, InvalidArgumentError

cdef enum:  # nanoseconds
    PYTHON_COST = 100000  # unknown, so high enough to look at the clock often
    SIGNAL_INTERVAL = 50000000


cdef int fill(Slots* slots, object numbers) except -1:
    cdef int index
    slots.count = len(numbers)
    slots.items = <int*>PyMem_Malloc(slots.count * sizeof(int))
    if slots.items == NULL:
        raise MemoryError
    for index in range(slots.count):
        slots.items[index] = numbers[index]
    return 0


cdef int interrupt(bint is_late) except -1 with gil:
    PyErr_CheckSignals()
    if is_late:
        raise DeadlineExceededError("the call ran past its time limit")
    return 0


cdef int poll(Frame* frame) except -1 nogil:
    """Honours Ctrl-C and the time limit."""
    cdef int64_t time = now()
    cdef bint is_late = 0 < frame.deadline < time
    frame.call.work_since_poll = 0
    if is_late or 0 < frame.next_poll < time:
        interrupt(is_late)
    if frame.next_poll < time:
        frame.next_poll = time + SIGNAL_INTERVAL
    return 0


cdef class Step:
    """Reads `inputs`, fills the slots from `first_output` on, then empties `releases`."""

    def __cinit__(self, site, inputs, int first_output, releases, *_):
        self.site = site
        self.first_output = first_output
        fill(&self.inputs, inputs)
        fill(&self.releases, releases)

    def __dealloc__(self):
        PyMem_Free(self.inputs.items)
        PyMem_Free(self.releases.items)

    cdef int run(self, Frame* frame) except -1 nogil:
        return 0

    cdef int record(self, Frame* frame) except -1 nogil:
        return DECLINED


@cython.final
cdef class Compute(Step):
    """Runs a native kernel and, if there is none or it declines, calls the site."""

    cdef Kernel kernel
    cdef Slots input_types
    cdef object output_dtypes
    cdef int output_count
    cdef uint64_t expiring

    def __init__(self, site, inputs, first_output, releases, kernel, input_dtypes, output_dtypes):
        cdef int index
        self.kernel = kernel
        self.output_dtypes = output_dtypes
        self.output_count = len(output_dtypes)
        if kernel is not None:
            fill(&self.input_types, [type_of(dtype).number for dtype in input_dtypes])
        for index in range(min(self.inputs.count, 64)):
            if inputs[index] in releases and inputs.count(inputs[index]) == 1:
                self.expiring |= (<uint64_t>1) << index

    def __dealloc__(self):
        PyMem_Free(self.input_types.items)

    cdef int run(self, Frame* frame) except -1 nogil:
        cdef Tensor* outputs = &frame.slots[self.first_output]
        cdef int index, status
        if self.kernel is not None and self.gather(frame):
            frame.call.expiring = self.expiring
            status = self.kernel.run(frame.call, frame.operands, outputs)
            if frame.call.step_scratch != NULL:
                recycle_scratch(frame.call)
            if status == DONE:
                return 0
            for index in range(self.output_count):
                release(frame.call, &outputs[index])
        hold_gil(frame.call)
        return self.run_in_python(frame)

    cdef int record(self, Frame* frame) except -1 nogil:
        cdef Call* call = frame.call
        cdef Tensor* outputs = &frame.slots[self.first_output]
        cdef int index
        if self.kernel is None or not self.gather(frame):
            return DECLINED
        if call.script.length > MOST_ORDERS or call.live_bytes > call.memory_limit // 2:
            return DECLINED
        call.expiring = 0
        if self.kernel.record(call, frame.operands, outputs) == DECLINED:
            return DECLINED
        for index in range(self.output_count):
            if self.inputs.count and outputs[index].buffer == frame.operands[0].buffer:
                continue  # which takes no memory
            if outputs[index].size > LARGEST_RECORDED:
                return DECLINED
        return DONE

    cdef inline bint gather(self, Frame* frame) except -1 nogil:
        """Lines up the operands, and says whether each has the native form that was declared."""
        cdef Tensor* operand
        cdef int index, declared
        for index in range(self.inputs.count):
            operand = frame.operands[index] = &frame.slots[self.inputs.items[index]]
            declared = self.input_types.items[index]
            if operand.dtype != declared or declared == OPAQUE:
                hold_gil(frame.call)
                if not convert(frame.call, operand, declared):
                    return False
        return True

    cdef int run_in_python(self, Frame* frame) except -1 with gil:
        cdef Call* call = frame.call
        cdef int index
        call.work_since_poll += PYTHON_COST
        context = enter_numpy(call.memory_limit - call.live_bytes)
        try:
            results = self.site(*[
                view(call, &frame.slots[self.inputs.items[index]])
                for index in range(self.inputs.count)
            ])
            if len(results) != self.output_count:
                raise InvalidArgumentError(f"gave {len(results)} results, not {self.output_count}")
            for index in range(self.output_count):
                output = &frame.slots[self.first_output + index]
                adopt_result(call, output, results[index], type_of(self.output_dtypes[index]))
        finally:
            leave_numpy(context)
        return 0


cdef bint convert(Call* call, Tensor* operand, int dtype) except -1 with gil:
    return make_native(call, operand, dtype)


cdef int report(Frame* frame, PyObject* site, int64_t start, int64_t stop) except -1 with gil:
    (<object>frame.observer)(<object>site, start, stop)
    return 0


@cython.final
cdef class Block:
    """Steps in order. `releases` are the slots still full once the results have been read."""

    def __cinit__(self, steps, results, releases):
        self.steps = tuple(steps)
        self.first_step = PySequence_Fast_ITEMS(self.steps)
        self.step_count = len(self.steps)
        fill(&self.results, results)
        fill(&self.releases, releases)

    def __dealloc__(self):
        PyMem_Free(self.results.items)
        PyMem_Free(self.releases.items)

    cdef int run(self, Frame* frame) except -1 nogil:
        cdef PyObject* outer = frame.site
        cdef PyObject* step
        cdef Py_ssize_t index
        cdef int64_t start = 0
        charge(frame.call, STEP_COST * self.step_count)
        for index in range(self.step_count):
            step = self.first_step[index]
            frame.site = <PyObject*>(<Step>step).site
            if frame.observer != NULL:
                start = now()
            (<Step>step).run(frame)
            release_all(frame, &(<Step>step).releases)
            if frame.observer != NULL:
                report(frame, frame.site, start, now())
            poll_if_due(frame)
        frame.site = outer
        return 0

    cdef int record(self, Frame* frame, Script* script, PyObject** authors) except -1 nogil:
        """Notes the step behind each order in `authors`. Empties no slot, even if one declines."""
        cdef PyObject* outer = frame.site
        cdef Py_ssize_t index, noted = 0
        cdef int status = DONE
        frame.call.script = script
        for index in range(self.step_count):
            frame.site = <PyObject*>(<Step>self.first_step[index]).site
            status = (<Step>self.first_step[index]).record(frame)
            if status == DECLINED:
                break
            while noted < min(script.length, MOST_ORDERS):
                authors[noted] = self.first_step[index]
                noted += 1
        frame.call.script, frame.site = NULL, outer
        return status
