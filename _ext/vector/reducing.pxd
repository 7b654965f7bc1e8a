# Arithmetic on vectors of either precision, and what else the kernels that reduce share.
#
# The vectors hold floats or doubles, as `words`, the floats that one element takes the room of,
# is 1 or 2. Pointers and lengths count such words, so that one set of loads and shuffles serves.

from libc.stdint cimport int64_t

from tensorlet._ext.tensor cimport Tensor
from tensorlet._ext.vector.lanes cimport (
    LANES, choose, isplat, ivec, lane_numbers, maximum, minimum, pick, splat, vec,
)

cdef extern from * nogil:
    """
    typedef double dvec __attribute__((vector_size(4 * LANES)));
    HELPER dvec dsplat(double x) { return x - (dvec){0}; }
    HELPER ivec dwins(dvec a, dvec b, int up) { return (ivec)((up ? a > b : a < b) | (a != a)); }
    """
    ctypedef double dvec  # a cast to or from `vec` keeps the bits
    dvec dsplat(double value)
    ivec dwins(dvec a, dvec b, bint up)  # where `a` is the larger, or the smaller, or NaN

cdef enum Fold:
    ADD
    MULTIPLY
    LARGEST
    SMALLEST


cdef inline vec filled(double value, int words) noexcept nogil:
    return splat(value) if words == 1 else <vec>dsplat(value)


cdef inline vec repeated(const float* element, int words) noexcept nogil:
    return splat(element[0]) if words == 1 else <vec>dsplat((<const double*>element)[0])


cdef inline vec difference(vec a, vec b, int words) noexcept nogil:
    return a - b if words == 1 else <vec>(<dvec>a - <dvec>b)


cdef inline vec divided(vec totals, int64_t divisor, int words) noexcept nogil:
    return totals / splat(divisor) if words == 1 else <vec>(<dvec>totals / dsplat(divisor))


cdef inline vec combine_lanes(Fold fold, int words, vec a, vec b) noexcept nogil:
    if fold == ADD:
        return a + b if words == 1 else <vec>(<dvec>a + <dvec>b)
    if fold == MULTIPLY:
        return a * b if words == 1 else <vec>(<dvec>a * <dvec>b)
    if words == 2:
        return choose(dwins(<dvec>a, <dvec>b, fold == LARGEST), a, b)
    return maximum(a, b) if fold == LARGEST else minimum(a, b)


cdef inline vec fold_each(Fold fold, int words, vec* totals) noexcept nogil:
    """Takes as many vectors as one has elements, each to one element. A round halves them."""
    cdef ivec even = lane_numbers() + (lane_numbers() & isplat(-words)), odd = even + isplat(words)
    cdef int level, index
    cdef vec first, second
    for level in range(4):
        for index in range(8 >> level if 8 >> level < LANES // words else 0):
            first, second = totals[2 * index], totals[2 * index + 1]
            totals[index] = combine_lanes(
                fold, words, pick(first, second, even), pick(first, second, odd)
            )
    return totals[0]


cdef inline int reduced_shape(
    int64_t* shape, const Tensor* x, int named, bint keep_dims
) noexcept nogil:
    """That of a reduction along the axes with a bit in `named`. Returns the rank."""
    cdef int axis, rank = 0
    for axis in range(x.rank):
        shape[rank] = 1 if named >> axis & 1 else x.shape[axis]
        rank += keep_dims or not named >> axis & 1
    return rank
