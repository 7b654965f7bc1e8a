"""The context that NumPy kernels run in: no floating-point warnings, and bounded allocations.

NumPy keeps both settings in context variables, so entering a prepared context sets them at once
and leaves the caller's alone.

A few large arrays are kept once they are freed. The system would otherwise take their pages away
after each kernel, and clearing them anew can take longer than the kernel does.
"""

cimport numpy as cnp
from cpython.contextvars cimport PyContext_Copy, PyContext_Enter, PyContext_Exit
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from libc.string cimport memset

import contextvars

import numpy as np

cdef extern from "numpy/arrayobject.h":
    """static _Thread_local int64_t allowance;"""
    int64_t allowance

    ctypedef struct PyDataMemAllocator:
        void* ctx
        void* (*malloc)(void* context, size_t size) noexcept nogil
        void* (*calloc)(void* context, size_t count, size_t size) noexcept nogil
        void (*free)(void* context, void* memory, size_t size) noexcept nogil
    ctypedef struct PyDataMem_Handler:
        PyDataMemAllocator allocator
    object PyDataMem_GetHandler()
    object PyDataMem_SetHandler(object handler)

cnp.import_array()

cdef enum:
    LEAST_SPARE = 128 << 10  # bytes
    MOST_SPARE_BYTES = 16 << 20
    MOST_SPARES = 16

cdef struct Spare:
    void* memory
    size_t size

cdef PyDataMem_Handler usual, bounded
# Oldest first. The GIL guards them, as it does NumPy's own cache of small arrays.
cdef Spare spares[MOST_SPARES]
cdef int spare_count = 0
cdef size_t spare_bytes = 0


cdef Spare remove_spare(int index) noexcept nogil:
    global spare_count, spare_bytes
    cdef Spare spare = spares[index]
    spare_count, spare_bytes = spare_count - 1, spare_bytes - spare.size
    for index in range(index, spare_count):
        spares[index] = spares[index + 1]
    return spare


cdef void* take_spare(size_t size) noexcept nogil:
    cdef int index
    for index in reversed(range(spare_count if size >= LEAST_SPARE else 0)):
        if spares[index].size == size:
            return remove_spare(index).memory
    return NULL


cdef void keep_or_free(void* context, void* memory, size_t size) noexcept nogil:
    global spare_count, spare_bytes
    cdef Spare oldest
    if memory == NULL or not LEAST_SPARE <= size <= MOST_SPARE_BYTES // 2:
        usual.allocator.free(context, memory, size)
        return
    while spare_count == MOST_SPARES or spare_bytes + size > MOST_SPARE_BYTES:
        oldest = remove_spare(0)
        usual.allocator.free(context, oldest.memory, oldest.size)
    spares[spare_count] = Spare(memory, size)
    spare_count, spare_bytes = spare_count + 1, spare_bytes + size


cdef void* bounded_malloc(void* context, size_t size) noexcept nogil:
    if <double>size > allowance:
        return NULL
    cdef void* memory = take_spare(size)
    return memory if memory else usual.allocator.malloc(context, size)


cdef void* bounded_calloc(void* context, size_t count, size_t size) noexcept nogil:
    if <double>count * size > allowance:
        return NULL
    cdef void* memory = take_spare(count * size)
    if memory == NULL:
        return usual.allocator.calloc(context, count, size)
    return memset(memory, 0, count * size)


def _configure():
    global usual, bounded
    np.seterr(all="ignore")
    usual = (<PyDataMem_Handler*>PyCapsule_GetPointer(PyDataMem_GetHandler(), "mem_handler"))[0]
    bounded = usual
    bounded.allocator.malloc = bounded_malloc
    bounded.allocator.calloc = bounded_calloc
    bounded.allocator.free = keep_or_free
    PyDataMem_SetHandler(PyCapsule_New(&bounded, "mem_handler", NULL))


cdef object prepared = contextvars.Context()
prepared.run(_configure)


cdef object enter_numpy(int64_t largest_allocation):
    global allowance
    allowance = largest_allocation
    context = PyContext_Copy(prepared)
    PyContext_Enter(context)
    return context


cdef int leave_numpy(object context) except -1:
    return PyContext_Exit(context)


def largest_allocation():
    """For a running kernel that allocates outside NumPy: the bytes that its call has left."""
    return allowance
