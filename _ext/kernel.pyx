"""The base class of native kernels."""

from libc.stdio cimport snprintf

from tensorlet._ext.tensor cimport share

from tensorlet.core.errors import InvalidArgumentError


cdef class Kernel:
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        return DECLINED

    cdef int record(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        return DECLINED


cdef class Moving(Kernel):
    """The base of kernels that give views, or else move elements only by `copy_view`."""

    cdef int record(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        return self.run(call, inputs, outputs)


cdef class Forward(Kernel):
    """Gives its input, as it is."""

    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil:
        share(outputs, inputs[0])
        return DONE


cdef int invalid(const char* message, long long first=0, long long second=0) except -1 nogil:
    cdef char text[256]
    snprintf(text, sizeof(text), message, first, second)
    with gil:
        raise InvalidArgumentError(text.decode())
