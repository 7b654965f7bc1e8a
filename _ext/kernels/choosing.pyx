"""Serves the ops that take as inputs what others take as attributes."""

cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF

from tensorlet._ext.kernel cimport Kernel
from tensorlet._ext.tensor cimport Call, Tensor
from tensorlet._ext.threads cimport hold_gil
from tensorlet._ext.values cimport view


@cython.final
cdef class Chosen(Kernel):
    """Runs the kernel that `choose` makes of the inputs from `start` up to `stop`.

    It is given them as arrays that it must not keep, and declines by returning None.
    """

    cdef object choose
    cdef int start, stop

    def __init__(self, choose, int start, int stop):
        self.choose, self.start, self.stop = choose, start, stop

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        hold_gil(call)
        cdef PyObject* kernel = self.new_reference(call, inputs)
        try:
            return (<Kernel>kernel).run(call, inputs, outputs)
        finally:
            hold_gil(call)
            with gil:
                Py_XDECREF(kernel)

    cdef PyObject* new_reference(self, Call* call, Tensor** inputs) except NULL with gil:
        settings = [view(call, inputs[index]) for index in range(self.start, self.stop)]
        cdef Kernel kernel = self.choose(*settings) or Kernel()
        Py_INCREF(kernel)
        return <PyObject*>kernel
