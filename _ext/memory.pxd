# Storage for one call. Whatever allocates raises ResourceExhaustedError past the call's limit.
# Buffers are aligned to 64 bytes and padded to a multiple of that.

from libc.stdint cimport int64_t, uintptr_t

from tensorlet._ext.tensor cimport Buffer, Call, Tensor, TensorList

cdef enum:
    ALIGNMENT = 64

cdef Call* open_call() except NULL
cdef void close_call(Call* call) noexcept

# Sets an empty slot's dtype, shape and size, and gives it uninitialised storage.
cdef int allocate(
    Call* call, Tensor* tensor, int dtype, int rank, const int64_t* shape
) except -1 nogil
# The element count of a shape. Raises if a dimension is negative or the shape is too large.
cdef int64_t checked_size(int rank, const int64_t* shape) except -1 nogil
# Makes an empty slot a list of `length` unset items, with room for `capacity`.
cdef TensorList* allocate_list(
    Call* call, Tensor* tensor, int64_t length, int64_t capacity
) except NULL nogil
# Memory that lasts until the step returns.
cdef void* scratch(Call* call, int64_t count, int64_t item_bytes) except NULL nogil
# Room for the bytes of new strings, which lasts until the call returns.
cdef char* text_space(Call* call, int64_t size) except NULL nogil
# A buffer for data that a Python object owns.
cdef Buffer* keep(Call* call, object keeper, int64_t size) except NULL
# Passes a buffer's memory to a Python object, so that arrays can outlive the call.
cdef object disown(Buffer* buffer)
# For any memory that has not been touched yet.
cdef void prefer_huge_pages(void* memory, int64_t size) noexcept nogil
cdef void recycle(Call* call, Buffer* buffer) noexcept nogil
cdef void recycle_scratch(Call* call) noexcept nogil


cdef inline char* aligned(void* address, uintptr_t alignment) noexcept nogil:
    return <char*>((<uintptr_t>address + alignment - 1) & ~(alignment - 1))


cdef inline void release(Call* call, Tensor* tensor) noexcept nogil:
    """Empties a slot."""
    cdef Buffer* buffer = tensor.buffer
    tensor.buffer = NULL
    if buffer != NULL and buffer.references > 0:
        buffer.references -= 1
        if buffer.references == 0:
            recycle(call, buffer)


cdef inline bint may_overwrite(const Call* call, Tensor** inputs, int index) noexcept nogil:
    """Whether nothing but this step will ever see an input's storage again."""
    cdef Buffer* buffer = inputs[index].buffer
    return (index < 64 and (call.expiring >> index) & 1 and buffer.references == 1
            and buffer.memory != NULL)
