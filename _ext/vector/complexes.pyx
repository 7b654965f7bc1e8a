"""The cheap elementwise loops on complex numbers, which NumPy leaves scalar."""

from cython cimport floating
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


cdef inline void combine_each(
    int operation, floating** operands, Py_ssize_t count, bint x_varies, bint y_varies
) noexcept nogil:
    """Of a + bi and c + di, or to join them, of the real numbers a and c."""
    cdef const floating* x = operands[0]
    cdef const floating* y = operands[1]
    cdef floating* target = operands[2]
    cdef Py_ssize_t index, last = operation != JOIN
    cdef floating a = x[0], b = x[last], c = y[0], d = y[last]
    cdef double scale
    for index in range(count):
        if x_varies:
            a, b = x[index * (last + 1)], x[index * (last + 1) + last]
        if y_varies:
            c, d = y[index * (last + 1)], y[index * (last + 1) + last]
        if operation == JOIN:
            target[2 * index], target[2 * index + 1] = a, c
        elif operation == DIVIDE:  # in float64, the squares can neither overflow nor vanish
            scale = 1 / (<double>c * c + <double>d * d)
            target[2 * index] = (<double>a * c + <double>b * d) * scale
            target[2 * index + 1] = (<double>b * c - <double>a * d) * scale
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
    elif floating is float:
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
        "join": with_data(<LoopFunction>combine[floating], JOIN),
        "equal": with_data(<LoopFunction>combine[floating], EQUAL),
        "not_equal": with_data(<LoopFunction>combine[floating], NOT_EQUAL),
    }


# By the size of a part, and a name.
LOOPS = {4: loops_of(<float*>NULL), 8: loops_of(<double*>NULL)}
# For complex64, and only as the quick half of a `Patched` loop.
QUICK_DIVIDE = with_data(<LoopFunction>combine[float], DIVIDE)
