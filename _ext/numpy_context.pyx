"""The context that NumPy kernels run in: no floating-point warnings, and bounded allocations.

NumPy keeps both settings in context variables, so entering a prepared context sets them at once
and leaves the caller's alone.
"""

cimport numpy as cnp
from cpython.contextvars cimport PyContext_Copy, PyContext_Enter, PyContext_Exit
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New

import contextvars

import numpy as np

cdef extern from "numpy/arrayobject.h":
    """static _Thread_local int64_t allowance;"""
    int64_t allowance

    ctypedef struct PyDataMemAllocator:
        void* ctx
        void* (*malloc)(void* context, size_t size) noexcept nogil
        void* (*calloc)(void* context, size_t count, size_t size) noexcept nogil
    ctypedef struct PyDataMem_Handler:
        PyDataMemAllocator allocator
    object PyDataMem_GetHandler()
    object PyDataMem_SetHandler(object handler)

cnp.import_array()

cdef PyDataMem_Handler usual, bounded


cdef void* bounded_malloc(void* context, size_t size) noexcept nogil:
    return NULL if <double>size > allowance else usual.allocator.malloc(context, size)


cdef void* bounded_calloc(void* context, size_t count, size_t size) noexcept nogil:
    if <double>count * size > allowance:
        return NULL
    return usual.allocator.calloc(context, count, size)


def _configure():
    global usual, bounded
    np.seterr(all="ignore")
    usual = (<PyDataMem_Handler*>PyCapsule_GetPointer(PyDataMem_GetHandler(), "mem_handler"))[0]
    bounded = usual
    bounded.allocator.malloc = bounded_malloc
    bounded.allocator.calloc = bounded_calloc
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
