# An elementwise loop has the signature of a NumPy ufunc's inner loop, so those serve as they are.
# `operands` are the inputs and then the output. Each step is the item size, or 0 for one repeated
# value. The output is padded to a multiple of 64 bytes, and the padding may be written.

ctypedef void (*LoopFunction)(
    char** operands, const Py_ssize_t* count, const Py_ssize_t* steps, void* data
) noexcept nogil


cdef class Loop:
    cdef LoopFunction function
    cdef void* data
    cdef double nanoseconds  # for one element


cdef Loop make_loop(LoopFunction function, double nanoseconds)
