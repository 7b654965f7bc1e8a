"""Quick loops for the usual arguments of a function, which leave the others to a slow one."""

cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from tensorlet._ext.kernels.numeric.elementwise cimport ElementLoop
from tensorlet._ext.script cimport Sizes

cpdef enum:
    TERMS = 8  # of each polynomial in a table
    PIECE_BITS = 5  # each power of two is cut into this many bits' worth of pieces
    LEAST_EXPONENT = -16
    EXPONENTS = 24

cdef enum:
    PIECES = EXPONENTS << PIECE_BITS
    FIRST_PIECE = (1023 + LEAST_EXPONENT) << PIECE_BITS
    WITHIN_PIECE = 52 - PIECE_BITS  # bits
    BATCH = 512  # elements
    MOST_INPUTS = 2

ctypedef fused Bits:  # of a float
    uint32_t
    uint64_t

cdef union Double:
    double value
    uint64_t bits


@cython.final
cdef class Patched(ElementLoop):
    """Runs the quick loop, and then the exact one wherever that gave NaN or an infinity.

    The inputs and the result have one dtype: float32, float64, or the complex one of either.
    """

    cdef ElementLoop quick, exact
    cdef int arity, parts

    def __init__(self, ElementLoop quick not None, ElementLoop exact not None, int arity, dtype):
        if not 0 < arity <= MOST_INPUTS or dtype.char not in "fdFD":
            raise ValueError(f"a loop of {arity} inputs of dtype {dtype} cannot be patched")
        self.quick, self.exact, self.arity = quick, exact, arity
        self.parts = 2 if dtype.kind == "c" else 1
        self.function, self.data, self.nanoseconds = run_patched, <void*>self, quick.nanoseconds


cdef inline Bits is_not_finite(Bits value) noexcept nogil:
    """Adding one to the exponent carries out of it if it is all ones."""
    cdef Bits one = <Bits>1 << (23 if Bits is uint32_t else 52)
    return ((value << 1 >> 1) + one) >> (8 * sizeof(Bits) - 1)


cdef inline void patch(Patched loop, Bits** batch, Sizes steps, Py_ssize_t count) noexcept nogil:
    cdef Bits held[MOST_INPUTS + 1][2 * BATCH]
    cdef char* operands[MOST_INPUTS + 1]
    cdef Py_ssize_t dense[MOST_INPUTS + 1]
    cdef int places[BATCH]
    cdef Bits* results = batch[loop.arity]
    cdef Bits seen = 0
    cdef Py_ssize_t index, misses = 0, parts = loop.parts, last = parts - 1
    cdef int operand, place
    for index in range(count * parts):
        seen |= is_not_finite(results[index])
    if not seen:
        return
    for index in range(count):
        place = places[misses] = index * parts
        misses += is_not_finite(results[place]) | is_not_finite(results[place + last])
    for operand in range(loop.arity + 1):
        operands[operand], dense[operand] = <char*>held[operand], parts * sizeof(Bits)
    for operand in range(loop.arity):
        for index in range(misses):
            place = places[index] if steps[operand] else 0
            held[operand][index * parts] = batch[operand][place]
            held[operand][index * parts + last] = batch[operand][place + last]
    loop.exact.function(operands, &misses, dense, loop.exact.data)
    for index in range(misses):
        results[places[index]] = held[loop.arity][index * parts]
        results[places[index] + last] = held[loop.arity][index * parts + last]


cdef void run_patched(char** operands, Sizes count, Sizes steps, void* loop) noexcept nogil:
    cdef uint64_t room[2 * BATCH]
    cdef char* batch[MOST_INPUTS + 1]
    cdef int operand, arity = (<Patched>loop).arity
    cdef Py_ssize_t start = 0, size
    # An input that is also the output is still needed after the quick loop.
    cdef bint is_in_place = operands[arity] in (operands[0], operands[arity - 1])
    while start < count[0]:
        size = min(BATCH, count[0] - start)
        for operand in range(arity + 1):
            batch[operand] = operands[operand] + start * steps[operand]
        if is_in_place:
            batch[arity] = <char*>room
        (<Patched>loop).quick.function(batch, &size, steps, (<Patched>loop).quick.data)
        if steps[arity] == 4 * (<Patched>loop).parts:
            patch(<Patched>loop, <uint32_t**>batch, steps, size)
        else:
            patch(<Patched>loop, <uint64_t**>batch, steps, size)
        if is_in_place:
            memcpy(operands[arity] + start * steps[arity], room, size * steps[arity])
        start += size


@cython.final
cdef class Table(ElementLoop):
    """A function of float64, as a polynomial on each short piece of the number line.

    It serves only as the quick half of a `Patched` loop.

    Args:
        polynomials: For each piece in order of magnitude, the coefficients on its positive and
            then on its negative side, in powers of the distance from its middle. One more piece
            stands for all that lies outside them.
    """

    cdef double polynomials[(PIECES + 1) * 2 * TERMS]

    def __init__(self, bytes polynomials not None):
        if <size_t>len(polynomials) != sizeof(self.polynomials):
            raise ValueError("the table has the wrong size")
        memcpy(self.polynomials, <const char*>polynomials, len(polynomials))
        self.function, self.data, self.nanoseconds = look_up, self.polynomials, 2


cdef void look_up(char** operands, Sizes count, Sizes _, void* polynomials) noexcept nogil:
    """For up to a batch. Finding the pieces is a pass of its own, so that it is vectorised."""
    cdef const double* source = <const double*>operands[0]
    cdef double* target = <double*>operands[1]
    cdef double distances[BATCH]
    cdef uint32_t starts[BATCH]
    cdef const double* c
    cdef Double x, middle
    cdef uint32_t piece
    cdef double t, square
    cdef Py_ssize_t index
    for index in range(count[0]):
        x.value = source[index]
        piece = <uint32_t>(x.bits << 1 >> (WITHIN_PIECE + 1)) - FIRST_PIECE
        starts[index] = (2 * min(piece, <uint32_t>PIECES) + <uint32_t>(x.bits >> 63)) * TERMS
        middle.bits = (2 * (x.bits >> WITHIN_PIECE) + 1) << (WITHIN_PIECE - 1)
        distances[index] = x.value - middle.value
    for index in range(count[0]):
        c, t = <const double*>polynomials + starts[index], distances[index]
        square = t * t
        target[index] = c[0] + t * (
            c[1] + square * (c[3] + square * (c[5] + square * c[7]))
            + t * (c[2] + square * (c[4] + square * c[6]))
        )
