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

ctypedef fused Item:  # a float32, a float64 or a complex64
    uint32_t
    uint64_t

cdef union Double:
    double value
    uint64_t bits


@cython.final
cdef class Patched(ElementLoop):
    """Runs the quick loop, and then the exact one wherever that gave NaN or an infinity.

    The inputs and the result have one dtype: float32, float64 or complex64.
    """

    cdef ElementLoop quick, exact
    cdef int arity
    # One for each float of a result: the lowest bit of its exponent, and its sign. Adding the
    # first to a magnitude carries into the second if the exponent is all ones.
    cdef uint64_t units, signs

    def __init__(self, ElementLoop quick not None, ElementLoop exact not None, int arity, dtype):
        if not 0 < arity <= MOST_INPUTS or dtype.char not in "fdF":
            raise ValueError(f"a loop of {arity} inputs of dtype {dtype} cannot be patched")
        self.quick, self.exact, self.arity = quick, exact, arity
        self.units, self.signs = {
            "f": (0x800000, 0x80000000),
            "d": (0x10000000000000, 0x8000000000000000),
            "F": (0x80000000800000, 0x8000000080000000),
        }[dtype.char]
        self.function, self.data, self.nanoseconds = run_patched, <void*>self, quick.nanoseconds


cdef inline void patch(
    Patched loop, Item** inputs, Sizes steps, Item* results, Py_ssize_t count
) noexcept nogil:
    cdef Item units = loop.units, signs = loop.signs, seen = 0
    cdef Item held[MOST_INPUTS + 1][BATCH]
    cdef char* operands[MOST_INPUTS + 1]
    cdef Py_ssize_t dense[MOST_INPUTS + 1]
    cdef int places[BATCH]
    cdef Py_ssize_t index, misses = 0
    cdef int operand
    for index in range(count):
        seen |= (results[index] & ~signs) + units
    if not seen & signs:
        return
    for index in range(count):
        places[misses] = index
        misses += ((results[index] & ~signs) + units) & signs != 0
    for operand in range(loop.arity + 1):
        operands[operand], dense[operand] = <char*>held[operand], sizeof(Item)
    for operand in range(loop.arity):
        for index in range(misses):
            held[operand][index] = inputs[operand][places[index] if steps[operand] else 0]
    loop.exact.function(operands, &misses, dense, loop.exact.data)
    for index in range(misses):
        results[places[index]] = held[loop.arity][index]


cdef void run_patched(char** operands, Sizes count, Sizes steps, void* loop) noexcept nogil:
    """Results are held back, since the output may be an input that is still needed."""
    cdef uint64_t results[BATCH]
    cdef char* batch[MOST_INPUTS + 1]
    cdef int operand, arity = (<Patched>loop).arity
    cdef Py_ssize_t start = 0, size
    batch[arity] = <char*>results
    while start < count[0]:
        size = min(BATCH, count[0] - start)
        for operand in range(arity):
            batch[operand] = operands[operand] + start * steps[operand]
        (<Patched>loop).quick.function(batch, &size, steps, (<Patched>loop).quick.data)
        if steps[arity] == 4:
            patch(<Patched>loop, <uint32_t**>batch, steps, <uint32_t*>results, size)
        else:
            patch(<Patched>loop, <uint64_t**>batch, steps, results, size)
        memcpy(operands[arity] + start * steps[arity], results, size * steps[arity])
        start += size


@cython.final
cdef class Table(ElementLoop):
    """A function of float64, as a polynomial on each short piece of the number line.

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
    cdef const double* source = <const double*>operands[0]
    cdef double* target = <double*>operands[1]
    cdef const double* c
    cdef Double x, middle
    cdef uint64_t piece
    cdef double t, square
    cdef Py_ssize_t index
    for index in range(count[0]):
        x.value = source[index]
        piece = min((x.bits << 1 >> (WITHIN_PIECE + 1)) - FIRST_PIECE, <uint64_t>PIECES)
        c = <const double*>polynomials + (2 * piece + (x.bits >> 63)) * TERMS
        middle.bits = (2 * (x.bits >> WITHIN_PIECE) + 1) << (WITHIN_PIECE - 1)
        t = x.value - middle.value
        square = t * t
        target[index] = c[0] + t * (
            c[1] + square * (c[3] + square * (c[5] + square * c[7]))
            + t * (c[2] + square * (c[4] + square * c[6]))
        )
