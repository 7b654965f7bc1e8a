# The contract of a native kernel.

from tensorlet._ext.tensor cimport Call, Tensor

cdef enum:
    DONE = 0
    DECLINED = 1  # the op's NumPy kernel takes over: it computes the case, or says what is wrong


cdef class Kernel:
    # A kernel is made once for a node and shared by threads, so `run` never changes it.
    #
    # The inputs have the number and dtypes that the node declares; their ranks, shapes and values
    # are untrusted. The outputs are empty slots, which the executor empties again if `run`
    # declines or raises.
    cdef int run(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil
    # As `run`, but leaves the work to `call.script`. The inputs keep their shapes and addresses,
    # and scratch memory lasts as long as the script. Most kernels decline.
    cdef int record(self, Call* call, Tensor** inputs, Tensor* outputs) except -1 nogil


cdef class Moving(Kernel):
    pass


# Raises InvalidArgumentError with a printf-style message. For kernels with no NumPy twin.
cdef int invalid(const char* message, long long first=*, long long second=*) except -1 nogil
