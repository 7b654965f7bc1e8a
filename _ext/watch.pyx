"""What a call of a trace does besides running its plan.

Beforehand, a Watch checks that the function's surroundings are as they were while tracing.
Afterwards, a WriteBack changes the caller's arrays as the function's body would have.
"""

cimport cython
cimport numpy as cnp
from cpython.dict cimport PyDict_Next
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.math cimport signbit
from libc.string cimport memcmp

import numpy as np

cnp.import_array()

cdef enum:
    LONG_COMPARISON = 256 << 10  # bytes, for which other threads should not wait


class Missing:
    def __repr__(self):
        return "not set"


cdef object missing = Missing()
MISSING = missing


cpdef enum Access:  # what a step's key is
    ROOT  # the value itself
    WEAK_ROOT  # a weak reference to it
    ATTRIBUTE  # of the parent step's value
    ITEM


cpdef enum Check:  # what a step expects
    NOTHING
    EQUAL  # a Python value
    SAME  # the object
    REFERENT  # a weak reference to the object
    TWIN  # the number of a step that finds the same object
    LENGTH  # a container's class and length
    ALIKE  # a class and, for NumPy's, a dtype and a shape
    ITEMS  # a container's class, a list of what it iterates over, and one of its values or []
    CONTENTS  # a copy of an array
    TEST  # a function that says whether the value will do


@cython.final
cdef class Step:
    cdef Access access
    cdef Py_ssize_t parent
    cdef object key
    cdef Check check
    cdef object expected

    def __init__(self, access, parent, key, check, expected):
        self.access, self.parent, self.key = access, parent, key
        self.check, self.expected = check, expected

    cdef object find(self, list values):
        if self.access == ROOT:
            return self.key
        if self.access == WEAK_ROOT:
            return self.key()
        holder = values[self.parent]
        if self.access == ITEM and type(holder) is dict:
            return (<dict>holder).get(self.key, missing)
        if self.access == ITEM and isinstance(holder, dict):
            return holder.get(self.key, missing)
        try:
            return holder[self.key] if self.access == ITEM else getattr(holder, self.key)
        except (LookupError, AttributeError, TypeError, ValueError):
            return missing

    cdef bint accepts(self, object value, list values) except -1:
        cdef tuple details
        if self.check == NOTHING:
            return True
        if self.check == SAME or self.check == EQUAL:
            return value is self.expected or (self.check == EQUAL and equal(value, self.expected))
        if self.check == REFERENT:
            return value is not None and value is self.expected()
        if self.check == TWIN:
            return value is values[self.expected]
        if self.check == CONTENTS:
            return cnp.PyArray_Check(value) and same_contents(value, self.expected)
        if self.check == TEST:
            return self.expected(value)
        details = <tuple>self.expected
        if type(value) is not details[0]:
            return False
        if self.check == LENGTH:
            return len(value) == details[1]
        if self.check == ITEMS:
            return has_items(value, details[1], details[2])
        return not cnp.PyArray_Check(value) or has_type(value, details[1], details[2])


@cython.final
cdef class Watch:
    """Steps that each find an object, by way of an earlier one, and check it."""

    def __init__(self, steps, reported):
        self.steps, self.reported = tuple(steps), tuple(reported)

    cpdef list read(self):
        """What the steps numbered in `reported` find, or None if any step finds a change."""
        cdef list values = [None] * len(self.steps)
        cdef Py_ssize_t index
        cdef Step step
        for index in range(len(self.steps)):
            step = <Step>self.steps[index]
            values[index] = value = step.find(values)
            if not step.accepts(value, values):
                return None
        return [values[index] for index in self.reported]


cdef bint equal(object value, object expected) except -1:
    if type(value) is not type(expected) or not value == expected:
        return False
    return type(value) is not float or signbit(<double>value) == signbit(<double>expected)


cdef bint has_type(cnp.ndarray array, object dtype, tuple shape) except -1:
    cdef int axis
    if cnp.PyArray_NDIM(array) != len(shape):
        return False
    for axis in range(len(shape)):
        if cnp.PyArray_DIM(array, axis) != <Py_ssize_t>shape[axis]:
            return False
    return cnp.PyArray_EquivTypes(array.descr, <cnp.dtype>dtype)


cdef bint has_items(object container, list firsts, list seconds) except -1:
    """Nearly always the items are the very same objects, which takes no look at any of them."""
    cdef PyObject** keys = PySequence_Fast_ITEMS(firsts)
    cdef PyObject* key
    cdef PyObject* value
    cdef Py_ssize_t count = len(firsts), position = 0, index = 0
    if len(container) != count:
        return False
    if type(container) is list:
        if not count or memcmp(PySequence_Fast_ITEMS(container), keys, count * sizeof(key)) == 0:
            return True
    elif type(container) is dict:
        while PyDict_Next(container, &position, &key, &value):
            if key != keys[index] or (seconds and value != <PyObject*>seconds[index]):
                break
            index += 1
        else:
            return True
    return all_equal(container, firsts) and (not seconds or all_equal(container.values(), seconds))


cdef bint all_equal(object items, list expected) except -1:
    for item, other in zip(items, expected):
        if item is not other and not equal(item, other):
            return False
    return True


cpdef bint same_contents(cnp.ndarray array, cnp.ndarray other) except -1:
    """Whether two arrays have one dtype and shape, and elements with the same bits."""
    cdef int orders = cnp.NPY_ARRAY_C_CONTIGUOUS | cnp.NPY_ARRAY_F_CONTIGUOUS
    cdef size_t size = cnp.PyArray_NBYTES(array)
    cdef const void* data = cnp.PyArray_DATA(array)
    cdef const void* wanted = cnp.PyArray_DATA(other)
    cdef int difference
    if not cnp.PyArray_SAMESHAPE(array, other) or not cnp.PyArray_EquivArrTypes(array, other):
        return False
    if array.descr.kind == c"T":  # Its elements are handles to strings.
        return np.asarray(array).tolist() == other.tolist()
    if not cnp.PyArray_FLAGS(array) & cnp.PyArray_FLAGS(other) & orders:
        return np.asarray(array).tobytes() == other.tobytes()
    if size < LONG_COMPARISON:
        return size == 0 or memcmp(data, wanted, size) == 0
    with nogil:
        difference = memcmp(data, wanted, size)
    return difference == 0


@cython.final
cdef class WriteBack:
    """Passes a plan's further results on to the caller.

    Args:
        arrays: For each array that the body writes, its number among the inputs and among the
            results.
        layouts: For each input whose layout the trace assumes, its number, whether it must be
            contiguous or only have its axes in C order, and its name.
        rebind: Called with the call's arguments and keywords and with all results, if the body
            assigns to items or attributes.
    """

    def __init__(self, arrays, layouts, rebind):
        self.arrays, self.layouts, self.rebind = tuple(arrays), tuple(layouts), rebind

    cdef int check(self, list inputs) except -1:
        """A trace takes its inputs to be separate arrays, which matters once it writes one."""
        cdef Py_ssize_t written, other
        for number, is_contiguous, name in self.layouts:
            if cnp.PyArray_Check(inputs[number]) and not is_in_order(inputs[number], is_contiguous):
                raise layout_error(name)
        for written, _ in self.arrays:
            target = inputs[written]
            if not cnp.PyArray_Check(target):
                continue
            if not cnp.PyArray_ISWRITEABLE(<cnp.ndarray>target):
                raise ValueError("the function writes in place to an array that is read-only")
            for other in range(len(inputs)):
                if other != written and overlap(<cnp.ndarray>target, inputs[other]):
                    raise ValueError(
                        "the function writes in place to an array that shares memory with "
                        "another that it is given or reads: pass a copy of one of them"
                    )
        return 0

    cdef int apply(self, list inputs, list results, tuple args, dict kwargs) except -1:
        for written, result in self.arrays:
            if cnp.PyArray_Check(inputs[written]):
                cnp.PyArray_CopyInto(<cnp.ndarray>inputs[written], <cnp.ndarray>results[result])
        if self.rebind is not None:
            self.rebind(args, kwargs, results)
        return 0


def layout_error(name):
    return ValueError(
        f"{name!r} is not C-contiguous, so NumPy may copy it, or what is computed from it, where "
        "the function reshapes or ravels it and then writes in place: pass np.ascontiguousarray "
        "of it, or have the function make the copy with flatten() or copy()"
    )


cdef bint is_in_order(cnp.ndarray array, bint must_be_contiguous) noexcept:
    """Without `must_be_contiguous`, whether NumPy lays out what it computes from it in C order."""
    cdef Py_ssize_t stride, inner = 1
    cdef int axis, long_axes = 0
    cdef bint is_sorted = True
    if cnp.PyArray_IS_C_CONTIGUOUS(array):
        return True
    for axis in reversed(range(cnp.PyArray_NDIM(array))):
        if cnp.PyArray_DIM(array, axis) > 1:
            stride = cnp.PyArray_STRIDE(array, axis)
            stride = max(stride, -stride)
            is_sorted &= stride >= inner
            inner, long_axes = max(stride, inner), long_axes + 1
    return not must_be_contiguous and (is_sorted or long_axes < 2)


cdef bint overlap(cnp.ndarray array, object other) except -1:
    if not cnp.PyArray_Check(other):
        return False
    cdef (char*, char*) first = extent(array), second = extent(<cnp.ndarray>other)
    return first[0] < second[1] and second[0] < first[1] and np.shares_memory(array, other)


cdef (char*, char*) extent(cnp.ndarray array) noexcept:
    cdef char* low = <char*>cnp.PyArray_DATA(array)
    cdef char* high = low + cnp.PyArray_ITEMSIZE(array)
    cdef Py_ssize_t span
    cdef int axis
    for axis in range(cnp.PyArray_NDIM(array)):
        span = (cnp.PyArray_DIM(array, axis) - 1) * cnp.PyArray_STRIDE(array, axis)
        low += min(span, 0)
        high += max(span, 0)
    return low, high
