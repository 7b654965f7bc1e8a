"""The cheap elementwise loops on complex numbers, which NumPy leaves scalar."""

from cython cimport floating
from libc.math cimport NAN, fabs
from libc.stdint cimport uint8_t

from tensorlet._ext.kernels.numeric.elementwise cimport ElementLoop, make_loop
from tensorlet._ext.script cimport LoopFunction, Sizes

cdef enum:
    JOIN
    EQUAL
    NOT_EQUAL
    DIVIDE


cdef void take_part(floating** operands, Sizes count, Sizes _, void* is_imaginary) noexcept nogil:
    cdef const floating* source = operands[0] + (is_imaginary != NULL)
    cdef floating* target = operands[1]
    cdef Py_ssize_t index
    for index in range(count[0]):
        target[index] = source[2 * index]


cdef void negate(floating** operands, Sizes count, Sizes _, void* keeps_real) noexcept nogil:
    cdef const floating* source = operands[0]
    cdef floating* target = operands[1]
    cdef floating sign = 1 if keeps_real != NULL else -1
    cdef Py_ssize_t index
    for index in range(count[0]):
        target[2 * index], target[2 * index + 1] = sign * source[2 * index], -source[2 * index + 1]


cdef void convert(floating** operands, Sizes count, Sizes _, void* __) noexcept nogil:
    """To the other width."""
    cdef const floating* source = operands[0]
    cdef void* target = operands[1]
    cdef Py_ssize_t index
    for index in range(2 * count[0]):
        if floating is float:
            (<double*>target)[index] = source[index]
        else:
            (<float*>target)[index] = <float>source[index]


cdef inline bint is_moderate(double size) noexcept nogil:
    """Whether the product of two such numbers can neither overflow nor lose bits."""
    return (size > 1e-140) & (size < 1e140)


cdef inline void divide(floating* target, double a, double b, double c, double d) noexcept nogil:
    """By the textbook formula, which is safe for every float32. NaN where it is not."""
    cdef double norm = c * c + d * d, size = fabs(a) + fabs(b), scale = 1 / norm
    cdef bint is_safe = is_moderate(fabs(c) + fabs(d)) & (is_moderate(size) | (size == 0))
    if floating is float:
        target[0], target[1] = (a * c + b * d) * scale, (b * c - a * d) * scale
    else:
        target[0] = (a * c + b * d) / norm + (-0.0 if is_safe else NAN)
        target[1] = (b * c - a * d) / norm


cdef inline void combine_each(
    int operation, floating** operands, Py_ssize_t count, bint x_varies, bint y_varies
) noexcept nogil:
    """Of a + bi and c + di, or to join them, of the real numbers a and c."""
    cdef const floating* x = operands[0]
    cdef const floating* y = operands[1]
    cdef floating* target = operands[2]
    cdef Py_ssize_t index, last = operation != JOIN
    cdef floating a = x[0], b = x[last], c = y[0], d = y[last]
    for index in range(count):
        if x_varies:
            a, b = x[index * (last + 1)], x[index * (last + 1) + last]
        if y_varies:
            c, d = y[index * (last + 1)], y[index * (last + 1) + last]
        if operation == JOIN:
            target[2 * index], target[2 * index + 1] = a, c
        elif operation == DIVIDE:
            divide(target + 2 * index, a, b, c, d)
        else:
            (<uint8_t*>target)[index] = ((a == c) & (b == d)) ^ (operation == NOT_EQUAL)


cdef inline void combine_all(
    int operation, floating** operands, Py_ssize_t count, Sizes steps
) noexcept nogil:
    if not steps[1]:
        combine_each(operation, operands, count, True, False)
    elif not steps[0]:
        combine_each(operation, operands, count, False, True)
    else:
        combine_each(operation, operands, count, True, True)


cdef void combine(floating** operands, Sizes count, Sizes steps, void* data) noexcept nogil:
    cdef int operation = <size_t>data
    if operation == JOIN:
        combine_all(JOIN, operands, count[0], steps)
    elif operation == EQUAL:
        combine_all(EQUAL, operands, count[0], steps)
    elif operation == NOT_EQUAL:
        combine_all(NOT_EQUAL, operands, count[0], steps)
    else:
        combine_all(DIVIDE, operands, count[0], steps)


cdef ElementLoop with_data(LoopFunction function, size_t data):
    cdef ElementLoop loop = make_loop(function, 1 if data == DIVIDE else 0.2)
    loop.data = <void*>data
    return loop


cdef dict loops_of(floating* _):
    return {
        "real": with_data(<LoopFunction>take_part[floating], False),
        "imag": with_data(<LoopFunction>take_part[floating], True),
        "negative": with_data(<LoopFunction>negate[floating], False),
        "conjugate": with_data(<LoopFunction>negate[floating], True),
        "convert": with_data(<LoopFunction>convert[floating], 0),
        "join": with_data(<LoopFunction>combine[floating], JOIN),
        "equal": with_data(<LoopFunction>combine[floating], EQUAL),
        "not_equal": with_data(<LoopFunction>combine[floating], NOT_EQUAL),
    }


# By the size of a part, and a name.
LOOPS = {4: loops_of(<float*>NULL), 8: loops_of(<double*>NULL)}
# By the size of a part, and only as the quick halves of `Patched` loops.
QUICK_DIVISIONS = {
    4: with_data(<LoopFunction>combine[float], DIVIDE),
    8: with_data(<LoopFunction>combine[double], DIVIDE),
}
