"""Elementwise loops that add a product to a third operand. Each is rounded, as if done apart."""

from tensorlet._ext.kernels.numeric.elementwise cimport make_loop
from tensorlet._ext.script cimport Sizes
from tensorlet._ext.vector.lanes cimport LANES, in_register, load_up_to, store, vec
from tensorlet._ext.vector.reducing cimport ADD, MULTIPLY, combine_lanes, difference, repeated

cdef enum Form:
    PLUS
    MINUS
    TAKEN_FROM


cdef inline vec apply(Form form, int words, vec x, vec y, vec other) noexcept nogil:
    cdef vec product = in_register(combine_lanes(MULTIPLY, words, x, y))  # which is then not fused
    if form == PLUS:
        return combine_lanes(ADD, words, product, other)
    return difference(product, other, words) if form == MINUS else difference(other, product, words)


cdef inline vec fetch(
    const float* source, bint varies, vec constant, Py_ssize_t index, Py_ssize_t count
) noexcept nogil:
    return load_up_to(source + index, count) if varies else constant


cdef inline void map3_with(
    Form form, int words, const float* x, const float* y, const float* z, float* target,
    Py_ssize_t size, bint x_varies, bint y_varies, bint z_varies,
) noexcept nogil:
    cdef vec a = repeated(x, words), b = repeated(y, words), c = repeated(z, words)
    cdef Py_ssize_t index = 0
    while index + LANES <= size:
        store(target + index, apply(
            form, words, fetch(x, x_varies, a, index, LANES), fetch(y, y_varies, b, index, LANES),
            fetch(z, z_varies, c, index, LANES),
        ))
        index += LANES
    if index < size:
        a = fetch(x, x_varies, a, index, size - index)
        b = fetch(y, y_varies, b, index, size - index)
        store(target + index, apply(form, words, a, b, fetch(z, z_varies, c, index, size - index)))


cdef inline void map3(
    Form form, int words, char** operands, Sizes count, Sizes steps
) noexcept nogil:
    cdef bint swaps = not steps[0]
    cdef const float* x = <const float*>operands[swaps]
    cdef const float* y = <const float*>operands[not swaps]
    cdef const float* z = <const float*>operands[2]
    cdef float* target = <float*>operands[3]
    cdef Py_ssize_t size = count[0] * words
    if steps[0] and steps[1] and steps[2]:
        map3_with(form, words, x, y, z, target, size, True, True, True)
    elif steps[0] and steps[1]:
        map3_with(form, words, x, y, z, target, size, True, True, False)
    elif not steps[0] and not steps[1]:
        map3_with(form, words, x, y, z, target, size, False, False, steps[2] != 0)
    elif steps[2]:
        map3_with(form, words, x, y, z, target, size, True, False, True)
    else:
        map3_with(form, words, x, y, z, target, size, True, False, False)


cdef inline void map_either(Form form, char** operands, Sizes count, Sizes steps) noexcept nogil:
    """The output's step tells float32 from float64."""
    if steps[3] == 4:
        map3(form, 1, operands, count, steps)
    else:
        map3(form, 2, operands, count, steps)


cdef void plus(char** operands, Sizes count, Sizes steps, void* _) noexcept nogil:
    map_either(PLUS, operands, count, steps)


cdef void minus(char** operands, Sizes count, Sizes steps, void* _) noexcept nogil:
    map_either(MINUS, operands, count, steps)


cdef void taken_from(char** operands, Sizes count, Sizes steps, void* _) noexcept nogil:
    map_either(TAKEN_FROM, operands, count, steps)


PRODUCT_PLUS = make_loop(plus, 0.05)
PRODUCT_MINUS = make_loop(minus, 0.05)
MINUS_PRODUCT = make_loop(taken_from, 0.05)
