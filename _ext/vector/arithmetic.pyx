"""Elementwise loops that NumPy leaves scalar or narrow, written for the compiler to vectorise.

Choices are made by masks, since a branch around float arithmetic would prevent that.
"""

cimport cython
from libc.math cimport INFINITY, NAN, copysign, fabs, fma, sqrt, sqrtf
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)

from tensorlet._ext.kernels.numeric.elementwise cimport ElementLoop, make_loop
from tensorlet._ext.script cimport LoopFunction, Sizes
from tensorlet._ext.tensor cimport (
    FLOAT32, FLOAT64, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64,
)

ctypedef fused Number:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    float
    double

ctypedef fused Integer:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t

ctypedef fused Bits:  # for work that is the same with or without a sign
    uint8_t
    uint16_t
    uint32_t
    uint64_t

cdef enum:  # operations. Those that divide are DIVIDE and a set of the flags below it.
    REST = 1
    FLOOR = 2
    LONG = 4  # the operands have too many bits to divide as floats
    DIVIDE = 8
    MAXIMUM = 16
    MINIMUM = 17
    LEFT_SHIFT = 18
    RIGHT_SHIFT = 19
    ADD = 20  # from here on, only for float64
    SUBTRACT = 21
    MULTIPLY = 22
    QUOTIENT = 23

cdef enum:
    BATCH = 512  # elements

cdef union Double:
    double value
    int64_t bits


cdef inline double only_if(bint condition, double value) noexcept nogil:
    """Or else zero."""
    cdef Double masked
    masked.value = value
    masked.bits &= -<int64_t>condition
    return masked.value


cdef inline double float_rest(double x, double y) noexcept nogil:
    """`fmod`, exactly. NaN if the quotient is too large to be rounded by an addition."""
    cdef double ratio = fabs(x) / fabs(y), large = 2.0 ** 52
    cdef double rest = fma(large - (ratio + large), fabs(y), fabs(x))
    return copysign(rest + only_if(rest < 0, fabs(y)), x) * (1 + only_if(ratio > large / 2, NAN))


cdef inline Integer truncated(Integer x, Integer y, bint is_long) noexcept nogil:
    """The quotient. A float one is raised by more than its error, and less than one part in x."""
    cdef Integer flip = -<Integer>((y == <Integer>-1) & (y < 1))  # or the least x would overflow
    x, y = (x ^ flip) - flip, (y ^ flip) - flip + (y == 0)
    if sizeof(Integer) < 4:
        return <Integer><int32_t>(<float>x * (<float>(1 + 2.0 ** -20) / <float>y))
    if is_long:
        return x // y
    return <Integer>(<double>x * ((1 + 2.0 ** -50) / <double>y))


cdef inline Integer divided(int operation, Integer x, Integer y) noexcept nogil:
    cdef Integer quotient = truncated(x, y, operation & LONG), rest = x - quotient * y
    cdef Integer zero = 0, lowers = 0
    if operation & FLOOR:
        lowers = -<Integer>((rest != 0) & (<Integer>(rest ^ y) < zero))
    return rest + (y & lowers) if operation & REST else quotient + lowers


cdef inline Integer shifted(int operation, Integer x, Integer y) noexcept nogil:
    """As in TensorFlow, the distance is clamped to the width."""
    cdef Integer least = 0, most = 8 * sizeof(Integer) - 1
    cdef Integer moved
    cdef int level
    y = min(max(y, least), most)
    if sizeof(Integer) < 4:  # few processors shift such narrow lanes by different distances
        for level in range(2 + <int>sizeof(Integer)):
            moved = x >> (1 << level) if operation == RIGHT_SHIFT else x * (1 << (1 << level))
            x = moved if <Integer>(y & 1 << level) else x
        return x
    if operation == RIGHT_SHIFT:
        return x >> y
    return <uint64_t>x << y if sizeof(Integer) == 8 else <uint32_t>x << y


cdef inline Number combined(int operation, Number x, Number y) noexcept nogil:
    cdef bint is_nan = False
    if Number in cython.floating:
        is_nan = x != x
    if operation == MAXIMUM:
        return x if (x > y) | is_nan else y
    if operation == MINIMUM:
        return x if (x < y) | is_nan else y
    if Number is double:
        if operation >= MULTIPLY:
            return x * y if operation == MULTIPLY else x / y
        if operation >= ADD:
            return x + y if operation == ADD else x - y
    if Number in cython.floating:
        return float_rest(x, y)
    else:
        return divided(operation, x, y) if operation & DIVIDE else shifted(operation, x, y)


cdef inline void combine_each(
    int operation, Number** operands, Py_ssize_t count, bint x_varies, bint y_varies
) noexcept nogil:
    cdef const Number* x = operands[0]
    cdef const Number* y = operands[1]
    cdef Number* target = operands[2]
    cdef Number only_x = x[0], only_y = y[0]
    cdef Py_ssize_t index
    for index in range(count):
        target[index] = combined[Number](
            operation, x[index] if x_varies else only_x, y[index] if y_varies else only_y
        )


cdef inline void combine_all(
    int operation, Number** operands, Py_ssize_t count, Sizes steps
) noexcept nogil:
    if not steps[1]:
        combine_each(operation, operands, count, True, False)
    elif not steps[0]:
        combine_each(operation, operands, count, False, True)
    else:
        combine_each(operation, operands, count, True, True)


cdef inline bint are_short(const Integer* values, Py_ssize_t count) noexcept nogil:
    """Whether 64-bit integers are within 2^48 of zero."""
    cdef uint64_t seen = 0, offset = <uint64_t>(Integer is int64_t) << 48
    cdef Py_ssize_t index
    for index in range(count):
        seen |= <uint64_t>values[index] + offset
    return seen >> (49 if offset else 48) == 0


cdef void combine(Number** operands, Sizes count, Sizes steps, void* data) noexcept nogil:
    cdef int operation = <size_t>data, flags = operation & (REST | FLOOR)
    if operation == MAXIMUM:
        combine_all(MAXIMUM, operands, count[0], steps)
    elif operation == MINIMUM:
        combine_all(MINIMUM, operands, count[0], steps)
    elif Number in cython.floating:
        combine_all(DIVIDE | REST, operands, count[0], steps)
    elif operation == LEFT_SHIFT:
        combine_all(LEFT_SHIFT, operands, count[0], steps)
    elif operation == RIGHT_SHIFT:
        combine_all(RIGHT_SHIFT, operands, count[0], steps)
    elif sizeof(Number) == 8 and not (
        are_short(operands[0], count[0] if steps[0] else 1)
        and are_short(operands[1], count[0] if steps[1] else 1)
    ):
        combine_all(DIVIDE | LONG | flags, operands, count[0], steps)
    else:
        combine_all(DIVIDE | flags, operands, count[0], steps)


cdef void combine_doubles(double** operands, Sizes count, Sizes steps, void* data) noexcept nogil:
    cdef int operation = <size_t>data
    if operation == ADD:
        combine_all(ADD, operands, count[0], steps)
    elif operation == SUBTRACT:
        combine_all(SUBTRACT, operands, count[0], steps)
    elif operation == MULTIPLY:
        combine_all(MULTIPLY, operands, count[0], steps)
    else:
        combine_all(QUOTIENT, operands, count[0], steps)


cdef void take_roots(double** operands, Sizes count, Sizes steps, void* _) noexcept nogil:
    cdef const double* source = operands[0]
    cdef double* target = operands[1]
    cdef Py_ssize_t index
    if steps[0]:
        for index in range(count[0]):
            target[index] = sqrt(source[index])
    else:
        for index in range(count[0]):
            target[index] = sqrt(source[0])


cdef void raise_floats(
    cython.floating** operands, Sizes count, Sizes steps, void* general
) noexcept nogil:
    if steps[1] or not steps[0] or operands[1][0] != 0.5:
        (<ElementLoop>general).function(
            <char**>operands, count, steps, (<ElementLoop>general).data
        )
        return
    cdef const cython.floating* source = operands[0]
    cdef cython.floating* target = operands[2]
    cdef cython.floating x, zero = 0, infinity = INFINITY
    cdef Py_ssize_t index
    for index in range(count[0]):
        # Unlike roots, powers of -0 and of minus infinity are positive.
        x = source[index] + zero
        x = infinity if x == -infinity else x
        if cython.floating is float:
            target[index] = sqrtf(x)
        else:
            target[index] = sqrt(x)


cdef class FloatPower(ElementLoop):
    """Takes square roots for a single exponent of a half, and otherwise runs a general loop."""

    cdef ElementLoop general

    def __init__(self, ElementLoop general not None, bint is_wide):
        self.general, self.data, self.nanoseconds = general, <void*>general, general.nanoseconds
        self.function = <LoopFunction>raise_floats[float]
        if is_wide:
            self.function = <LoopFunction>raise_floats[double]


cdef void power(Bits** operands, Sizes count, Sizes steps, void* _) noexcept nogil:
    """By squaring, with a pass over a batch for each bit that some exponent has."""
    cdef Bits squares[BATCH]
    cdef Bits exponents[BATCH]
    cdef Bits* target
    cdef Bits remaining, one = 1
    cdef Py_ssize_t start = 0, size, index
    while start < count[0]:
        size, target, remaining = min(BATCH, count[0] - start), operands[2] + start, 0
        spread(squares, operands[0], steps[0], start, size)
        spread(exponents, operands[1], steps[1], start, size)
        for index in range(size):
            remaining |= exponents[index]
            target[index] = squares[index] if exponents[index] & 1 else one
        while remaining > 1:
            remaining >>= 1
            for index in range(size):
                squares[index] *= squares[index]
                exponents[index] >>= 1
                target[index] *= squares[index] if exponents[index] & 1 else one
        start += size


cdef inline void spread(
    Bits* target, const Bits* source, bint varies, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(count):
        target[index] = source[start + index] if varies else source[0]


cdef void count_ones(Bits** operands, Sizes count, Sizes _, void* __) noexcept nogil:
    """Adds neighbouring fields of one bit, then of two, and so on."""
    cdef const Bits* source = operands[0]
    cdef uint8_t* target = <uint8_t*>operands[1]
    cdef Bits x, ones = <Bits>-1
    cdef Py_ssize_t index
    cdef int level
    for index in range(count[0]):
        x = source[index] - (source[index] >> 1 & ones // 3)
        x = (x & ones // 5) + (x >> 2 & ones // 5)
        x = (x + (x >> 4)) & ones // 17
        for level in range(3):
            if 1 << level < <int>sizeof(Bits):
                x += x >> (8 << level)
        target[index] = <uint8_t>x


cdef dict OPERATIONS = {
    "maximum": MAXIMUM, "minimum": MINIMUM, "left_shift": LEFT_SHIFT, "right_shift": RIGHT_SHIFT,
    "truncate_divide": DIVIDE, "fmod": DIVIDE | REST, "floor_divide": DIVIDE | FLOOR,
    "remainder": DIVIDE | FLOOR | REST,
}


cdef dict ON_DOUBLES = {"add": ADD, "subtract": SUBTRACT, "multiply": MULTIPLY, "divide": QUOTIENT}


cdef ElementLoop loop_for(str name, Number* _):
    cdef ElementLoop loop
    if Number is double:
        if name == "sqrt":
            return make_loop(<LoopFunction>take_roots, 0.6)
        if name in ON_DOUBLES:
            loop = make_loop(<LoopFunction>combine_doubles, 0.4 if name == "divide" else 0.15)
            loop.data = <void*><size_t><int>ON_DOUBLES[name]
            return loop
    if Number in cython.floating:
        if name not in ("maximum", "minimum", "fmod"):
            return None
    if Number in Bits:
        if name == "power":
            return make_loop(<LoopFunction>power[Number], 1)
        if name == "count_ones":
            return make_loop(<LoopFunction>count_ones[Number], 0.05 * sizeof(Number))
    cdef int operation = OPERATIONS[name]
    cdef double nanoseconds = 0.7 if operation & DIVIDE else 0.02 * sizeof(Number)
    loop = make_loop(<LoopFunction>combine[Number], nanoseconds)
    loop.data = <void*><size_t>operation
    return loop


def loop(str name, int dtype):
    """Divisors must not be zero, nor exponents negative.

    Floats have only "maximum", "minimum", and an "fmod" that leaves NaN for a `Patched` loop.
    Float64 has the four basic operations and "sqrt" too.
    """
    if name in ("power", "count_ones"):
        dtype = {INT8: UINT8, INT16: UINT16, INT32: UINT32, INT64: UINT64}.get(dtype, dtype)
    if dtype == INT8:
        return loop_for(name, <int8_t*>NULL)
    if dtype == INT16:
        return loop_for(name, <int16_t*>NULL)
    if dtype == INT32:
        return loop_for(name, <int32_t*>NULL)
    if dtype == INT64:
        return loop_for(name, <int64_t*>NULL)
    if dtype == UINT8:
        return loop_for(name, <uint8_t*>NULL)
    if dtype == UINT16:
        return loop_for(name, <uint16_t*>NULL)
    if dtype == UINT32:
        return loop_for(name, <uint32_t*>NULL)
    if dtype == UINT64:
        return loop_for(name, <uint64_t*>NULL)
    if dtype == FLOAT32:
        return loop_for(name, <float*>NULL)
    return loop_for(name, <double*>NULL) if dtype == FLOAT64 else None
