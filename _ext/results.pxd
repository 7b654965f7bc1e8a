from cpython.object cimport PyObject


cdef class Recipe:
    # Builds a function's structured result from the flat results of its plan.
    cdef object build(self, PyObject** results)
