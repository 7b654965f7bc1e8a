"""Reading a variable, which a model does once for each of them."""

from tensorlet._ext.cell cimport Cell
from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.tensor cimport Call, Tensor
from tensorlet._ext.threads cimport hold_gil
from tensorlet._ext.values cimport Type, adopt_result, type_of


cdef class Read(Kernel):
    cdef Type declared

    def __init__(self, dtype):
        self.declared = type_of(dtype)

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        hold_gil(call)
        with gil:
            cell = <object>inputs[0].buffer.keeper
            if not isinstance(cell, Cell) or cell.dtype != self.declared.dtype:
                return DECLINED
            adopt_result(call, outputs, cell.read(), self.declared)
        return DONE
