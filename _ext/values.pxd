# Between Python values and tensors. Everything here needs the GIL.

from tensorlet._ext.tensor cimport Buffer, Call, Tensor


cdef class Type:
    cdef int number
    cdef readonly object dtype


cdef class Constant:
    cdef Tensor tensor
    cdef Buffer buffer
    cdef object value


cpdef Type type_of(object dtype)
cdef int adopt_argument(Call* call, Tensor* slot, object value, Type declared) except -1
cdef int adopt_result(Call* call, Tensor* slot, object value, Type declared) except -1
# Gives an opaque value the native form of `dtype`, if it has one, and says whether it did.
cdef bint make_native(Call* call, Tensor* slot, int dtype) except -1
# A read-only value, which may share memory with the tensor.
cdef object view(Call* call, Tensor* tensor)
# A value that shares memory with nothing, though it may take over the tensor's.
cdef object detach(Call* call, Tensor* tensor)
