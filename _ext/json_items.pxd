"""Puts one of JSON's values into an array of NumPy's type `kind`, or says that it does not fit."""

cimport numpy as cnp
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from libc.stdint cimport INT32_MAX, INT32_MIN, UINT8_MAX, int32_t, int64_t, uint8_t

cdef enum:
    MAX_RANK = 32


cdef inline bint store_real(double real, int kind, void* data, Py_ssize_t at) noexcept:
    if kind == cnp.NPY_FLOAT32:
        (<float*>data)[at] = <float>real
    elif kind == cnp.NPY_FLOAT64:
        (<double*>data)[at] = real
    else:
        return False
    return True


cdef inline bint store_whole(int64_t whole, int kind, void* data, Py_ssize_t at) noexcept:
    if kind == cnp.NPY_INT64:
        (<int64_t*>data)[at] = whole
    elif kind == cnp.NPY_INT32 and INT32_MIN <= whole <= INT32_MAX:
        (<int32_t*>data)[at] = <int32_t>whole
    elif kind == cnp.NPY_UINT8 and 0 <= whole <= UINT8_MAX:
        (<uint8_t*>data)[at] = <uint8_t>whole
    else:
        return store_real(<double>whole, kind, data, at)
    return True


cdef inline void store_string(bytes string, void* data, Py_ssize_t at) noexcept:
    Py_INCREF(string)
    Py_XDECREF((<PyObject**>data)[at])
    (<PyObject**>data)[at] = <PyObject*>string
