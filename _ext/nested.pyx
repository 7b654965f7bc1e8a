"""Parsed JSON to arrays. Whatever is unusual or wrong gives None, and is left to NumPy."""

cimport numpy as cnp
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.unicode cimport PyUnicode_AsUTF8String
from libc.stdint cimport int64_t, uint8_t

from tensorlet._ext.json_items cimport MAX_RANK, store_real, store_string, store_whole

cnp.import_array()


def from_lists(value, cnp.dtype dtype not None):
    """An array of a scalar, or of nested lists of equal lengths."""
    cdef cnp.npy_intp shape[MAX_RANK]
    cdef int rank = 0
    if dtype.type_num > cnp.NPY_OBJECT:  # not a plain number or a string
        return None
    first = value
    while type(first) is list and rank < MAX_RANK:
        shape[rank] = len(<list>first)
        first = (<list>first)[0] if shape[rank] else None
        rank += 1
    # Checked first, or a few long first items could ask for far more memory than the lists hold.
    if not has_shape(value, shape, rank):
        return None
    cdef cnp.ndarray array = cnp.PyArray_SimpleNew(rank, shape, dtype.type_num)
    cdef Py_ssize_t filled = 0
    return array if fill(value, rank, dtype.type_num, cnp.PyArray_DATA(array), &filled) else None


cdef bint has_shape(value, const cnp.npy_intp* shape, int rank) except -1:
    if rank and (type(value) is not list or len(<list>value) != shape[0]):
        return False
    if rank > 1:
        for item in <list>value:
            if not has_shape(item, shape + 1, rank - 1):
                return False
    return True


cdef bint fill(value, int rank, int kind, void* data, Py_ssize_t* filled) except -1:
    if rank == 0:
        filled[0] += 1
        return store(value, kind, data, filled[0] - 1)
    for item in <list>value:
        if not fill(item, rank - 1, kind, data, filled):
            return False
    return True


cdef inline bint store(value, int kind, void* data, Py_ssize_t at) except -1:
    cdef int overflows = 0
    cdef int64_t whole
    if type(value) is float:
        return store_real(PyFloat_AS_DOUBLE(value), kind, data, at)
    if type(value) is int:
        whole = PyLong_AsLongLongAndOverflow(value, &overflows)
        return not overflows and store_whole(whole, kind, data, at)
    if type(value) is str and kind == cnp.NPY_OBJECT:
        store_string(PyUnicode_AsUTF8String(value), data, at)
        return True
    if kind == cnp.NPY_BOOL and (value is True or value is False):
        (<uint8_t*>data)[at] = value is True
        return True
    return False
