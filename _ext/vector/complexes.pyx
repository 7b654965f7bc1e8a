"""Elementwise loops that take complex64 numbers apart, join them, and divide them."""

from tensorlet._ext.kernels.numeric.elementwise cimport make_loop
from tensorlet._ext.script cimport LoopFunction, Sizes


cdef void take_real(float** operands, Sizes count, Sizes _, void* __) noexcept nogil:
    cdef const float* source = operands[0]
    cdef float* target = operands[1]
    cdef Py_ssize_t index
    for index in range(count[0]):
        target[index] = source[2 * index]


cdef void take_imaginary(float** operands, Sizes count, Sizes steps, void* _) noexcept nogil:
    cdef float* shifted[2]
    shifted[0], shifted[1] = operands[0] + 1, operands[1]
    take_real(shifted, count, steps, NULL)


cdef void join(float** operands, Sizes count, Sizes _, void* __) noexcept nogil:
    """Neither part may be one repeated value."""
    cdef const float* real = operands[0]
    cdef const float* imaginary = operands[1]
    cdef float* target = operands[2]
    cdef Py_ssize_t index
    for index in range(count[0]):
        target[2 * index], target[2 * index + 1] = real[index], imaginary[index]


cdef inline void divide_each(
    float** operands, Py_ssize_t count, bint x_varies, bint y_varies
) noexcept nogil:
    """In float64, where the squares can neither overflow nor vanish."""
    cdef const float* x = operands[0]
    cdef const float* y = operands[1]
    cdef float* target = operands[2]
    cdef double a = x[0], b = x[1], c = y[0], d = y[1], scale
    cdef Py_ssize_t index
    for index in range(count):
        if x_varies:
            a, b = x[2 * index], x[2 * index + 1]
        if y_varies:
            c, d = y[2 * index], y[2 * index + 1]
        scale = 1 / (c * c + d * d)
        target[2 * index], target[2 * index + 1] = (a * c + b * d) * scale, (b * c - a * d) * scale


cdef void divide(float** operands, Sizes count, Sizes steps, void* _) noexcept nogil:
    if not steps[1]:
        divide_each(operands, count[0], True, False)
    elif not steps[0]:
        divide_each(operands, count[0], False, True)
    else:
        divide_each(operands, count[0], True, True)


REAL = make_loop(<LoopFunction>take_real, 0.1)
IMAGINARY = make_loop(<LoopFunction>take_imaginary, 0.1)
JOIN = make_loop(<LoopFunction>join, 0.1)
DIVIDE = make_loop(<LoopFunction>divide, 1)  # only the quick half of a `Patched` loop
