"""Lets a kernel serve the dtypes that it has no code for."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint64_t

from tensorlet._ext.kernel cimport DECLINED, DONE, Kernel
from tensorlet._ext.kernels.numeric.elementwise cimport ElementLoop
from tensorlet._ext.kernels.numeric.formulas cimport apply_loop
from tensorlet._ext.memory cimport allocate, release
from tensorlet._ext.tensor cimport Call, Tensor

import numpy as np

cnp.import_array()

cpdef enum:
    MOST_TENSORS = 16


cdef int convert(
    Call* call, ElementLoop loop, Tensor* source, Tensor* target, int dtype
) except -1 nogil:
    allocate(call, target, dtype, source.rank, source.shape)
    apply_loop(call, loop, &source, 1, target)
    return 0


def cast_array(ElementLoop cast not None, array, dtype):
    """Applies one of the cast loops, which write nothing beyond the end of their output."""
    cdef cnp.ndarray source = np.require(array, requirements="CA")
    cdef cnp.ndarray target = np.empty(array.shape, dtype)
    cdef char* operands[2]
    cdef Py_ssize_t[2] steps = [source.itemsize, target.itemsize]
    cdef Py_ssize_t size = source.size
    operands[0], operands[1] = cnp.PyArray_BYTES(source), cnp.PyArray_BYTES(target)
    with nogil:
        cast.function(operands, &size, steps, cast.data)
    return target


@cython.final
cdef class Converting(Kernel):
    """Maps some inputs to the `working` dtype, runs a kernel, and maps some outputs to `dtype`.

    `inputs` and `outputs` say of each tensor whether it is mapped.
    """

    cdef Kernel kernel
    cdef ElementLoop before, after
    cdef int working, dtype, input_count, output_count
    cdef uint64_t mapped_inputs, mapped_outputs

    def __init__(
        self, Kernel kernel not None, ElementLoop before not None, int working,
        ElementLoop after not None, int dtype, inputs, outputs,
    ):
        if max(len(inputs), len(outputs)) > MOST_TENSORS:
            raise ValueError("there are too many tensors to convert")
        self.kernel, self.before, self.after = kernel, before, after
        self.working, self.dtype = working, dtype
        self.input_count, self.output_count = len(inputs), len(outputs)
        self.mapped_inputs = sum([flag << at for at, flag in enumerate(inputs)])
        self.mapped_outputs = sum([flag << at for at, flag in enumerate(outputs)])

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        cdef Tensor held[MOST_TENSORS]
        cdef int index
        for index in range(MOST_TENSORS):
            held[index].buffer = NULL
        try:
            return self.run_with(call, inputs, outputs, held)
        finally:
            for index in range(MOST_TENSORS):
                release(call, &held[index])

    cdef int run_with(
        self, Call* call, Tensor** inputs, Tensor* outputs, Tensor* held
    ) except -1 nogil:
        cdef Tensor* operands[MOST_TENSORS]
        cdef int index
        for index in range(self.input_count):
            operands[index] = inputs[index]
            if self.mapped_inputs >> index & 1:
                convert(call, self.before, inputs[index], &held[index], self.working)
                operands[index] = &held[index]
        call.expiring |= self.mapped_inputs
        if self.kernel.run(call, operands, outputs) == DECLINED:
            return DECLINED
        for index in range(self.output_count):
            if self.mapped_outputs >> index & 1:
                release(call, &held[index])
                held[index] = outputs[index]
                outputs[index].buffer = NULL
                convert(call, self.after, &held[index], &outputs[index], self.dtype)
        return DONE
