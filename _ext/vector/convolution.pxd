from libc.stdint cimport int64_t

from tensorlet._ext.tensor cimport Call, Tensor
from tensorlet._ext.vector.epilogue cimport Finishing
from tensorlet._ext.vector.narrow cimport AnyProduct
from tensorlet._ext.vector.window cimport Axis, Window

# Makes a product's left rows the windows of some images, and gives the four `strides` from one to
# the next along the batch and each axis. False if the images cannot be rounded.
cdef bint read_windows(
    Call* call, AnyProduct* job, const Axis* axes, const Tensor* images, int64_t groups,
    int64_t* strides,
) except -1 nogil


cdef class Convolution(Finishing):
    cdef Window window
    # As `run`, with `panels` in place of the third input.
    cdef int run_with(
        self, Call* call, Tensor** inputs, const Tensor* panels, Tensor* outputs
    ) except -1 nogil
