# Vectors of float64, as `lanes.pxd` has those of float32, and elementary functions on them.
# Those are within 3 ULP (exp, log: 1), and right on NaN, infinities and signed zeros.

from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, M_2_PI, M_LOG2E, M_PI, M_SQRT1_2, M_SQRT2, NAN
from libc.stdint cimport int64_t

from tensorlet._ext.vector.lanes cimport ivec, lane_bits, vec

cdef extern from * nogil:
    """
    #include "vector.h"
    typedef double twin __attribute__((vector_size(sizeof(vec))));
    typedef uint64_t twin_bits __attribute__((vector_size(sizeof(vec))));
    HELPER twin twin_splat(double x) { return x - (twin){0}; }
    HELPER twin_bits twin_less(twin a, twin b) { return (twin_bits)(a < b); }
    HELPER twin_bits twin_equal(twin a, twin b) { return (twin_bits)(a == b); }
    """
    ctypedef double dvec "twin"
    ctypedef int64_t dbits "twin_bits"

    dvec splat "twin_splat"(double value)
    dbits less "twin_less"(dvec a, dvec b)
    dbits equal "twin_equal"(dvec a, dvec b)
    # These only reinterpret.
    dbits bits "(twin_bits)"(dvec value)
    dvec from_bits "(twin)"(dbits value)
    dvec from_vec "(twin)"(vec value)
    vec to_vec "(vec)"(dvec value)
    ivec as_ivec "(ivec)"(dbits mask)

    # All but the low parts have few bits, so that their products with small integers are exact.
    const double LN2_HIGH "0x1.62e42fee00000p-1"
    const double LN2_LOW "0x1.a39ef35793c76p-33"
    const double HALF_PI_HIGH "0x1.921fb54400000p0"
    const double HALF_PI_MIDDLE "0x1.0b4611a600000p-34"
    const double HALF_PI_LOW "0x1.3198a2e037073p-69"
    const double ROUNDER "0x1.8p52"  # adding it leaves a number's nearest integer in the low bits


cdef inline dvec choose(dbits mask, dvec yes, dvec no) noexcept nogil:
    return from_bits(mask & bits(yes) | ~mask & bits(no))


cdef inline dvec absolute(dvec x) noexcept nogil:
    return from_bits(bits(x) & ~bits(splat(-0.0)))


cdef inline dvec with_sign(dvec magnitude, dvec x) noexcept nogil:
    return from_bits(bits(magnitude) | bits(x) & bits(splat(-0.0)))


cdef inline dvec sign(dvec x) noexcept nogil:
    return choose(less(splat(0), absolute(x)), with_sign(splat(1), x), absolute(x))


cdef inline dvec clamp(dvec x, double low, double high) noexcept nogil:
    """Keeps NaN."""
    return choose(less(x, splat(low)), splat(low), choose(less(splat(high), x), splat(high), x))


cdef inline dvec nearest(dvec x) noexcept nogil:
    return (x + splat(ROUNDER)) - splat(ROUNDER)


cdef inline dvec power_of_two(dvec exponent) noexcept nogil:
    """Of the nearest integer, which must be the exponent of a normal number."""
    return from_bits(bits(exponent + splat(ROUNDER + 1023)) << 52)


cdef inline dvec reduced_expm1(dvec x, dvec n) noexcept nogil:
    """e^r - 1 by Taylor's series, where r = x - n ln 2 is at most ln 2 / 2."""
    cdef dvec r = (x - n * splat(LN2_HIGH)) - n * splat(LN2_LOW), square = r * r
    cdef double factorial = 6227020800.0  # of 13
    cdef dvec odd = splat(1 / factorial), even = splat(13 / factorial)
    cdef int power
    for power in range(11, 1, -2):
        factorial /= (power + 1) * (power + 2)
        odd = odd * square + splat(1 / factorial)
        even = even * square + splat(power / factorial)
    return r + square * (even + r * odd)


cdef inline dvec exp(dvec x) noexcept nogil:
    # Underflow is chosen, not computed: subnormal results are slow, and masks make many of them.
    cdef dbits vanishes = less(x, splat(-746))
    x = from_bits(bits(choose(less(splat(710), x), splat(710), x)) & ~vanishes)
    cdef dvec n = nearest(x * splat(M_LOG2E)), half = nearest(n * splat(0.5))
    cdef dvec result = (reduced_expm1(x, n) + splat(1)) * power_of_two(half)
    return from_bits(bits(result * power_of_two(n - half)) & ~vanishes)


cdef inline dvec expm1(dvec x) noexcept nogil:
    """The scale is halved, since 2^n may overflow where the result does not."""
    cdef dvec bounded = clamp(x, -40, 710), n = nearest(bounded * splat(M_LOG2E))
    cdef dvec scale = power_of_two(n - splat(1))
    cdef dvec half = reduced_expm1(bounded, n) * scale + (scale - splat(0.5))
    return choose(less(absolute(x), splat(1e-17)), x, half + half)


cdef inline dvec tanh(dvec x) noexcept nogil:
    cdef dvec size = absolute(x + x)
    size = choose(less(splat(40), size), splat(40), size)
    cdef dvec n = nearest(size * splat(M_LOG2E)), scale = power_of_two(n)
    cdef dvec grown = reduced_expm1(size, n) * scale + (scale - splat(1))
    return with_sign(grown / (grown + splat(2)), x)


cdef inline dvec odd_series(dvec z, int pairs) noexcept nogil:
    """z / 3 + z^2 / 5 + z^3 / 7 + ..., to some pairs of terms."""
    cdef dvec square = z * z
    cdef dvec first = splat(1.0 / (4 * pairs - 1)), second = splat(1.0 / (4 * pairs + 1))
    cdef int pair
    for pair in range(pairs - 1, 0, -1):
        first = first * square + splat(1.0 / (4 * pair - 1))
        second = second * square + splat(1.0 / (4 * pair + 1))
    return z * first + square * second


cdef inline dvec normal_log(dvec x, dvec bias, dvec extra) noexcept nogil:
    """x = (1 + f) 2^n, and log(1 + f) = 2 atanh(s), where s = f / (2 + f)."""
    cdef dbits field = (bits(x) + bits(splat(1)) - bits(splat(M_SQRT1_2))) >> 52
    cdef dvec f = from_bits(bits(x) - (field << 52) + bits(splat(1))) - splat(1)
    cdef dvec n = from_bits(field + bits(splat(ROUNDER))) - (splat(ROUNDER) + bias)
    cdef dvec s = f / (splat(2) + f), half_square = splat(0.5) * f * f
    cdef dvec low = s * (half_square + splat(2) * odd_series(s * s, 5))
    return n * splat(LN2_HIGH) + (f - (half_square - (low + (n * splat(LN2_LOW) + extra))))


cdef inline dvec log_plus(dvec x, dvec extra) noexcept nogil:
    """Adds something small to the logarithm, before it is rounded."""
    cdef dbits is_tiny = less(x, splat(DBL_MIN)), is_bounded = less(x, splat(INFINITY))
    if not lane_bits(as_ivec(is_tiny | ~is_bounded)):
        return normal_log(x, splat(1023), extra)
    cdef dvec bias = choose(is_tiny, splat(1023 + 52), splat(1023))
    cdef dvec result = normal_log(choose(is_tiny, x * splat(2.0 ** 52), x), bias, extra)
    cdef dvec special = choose(less(x, splat(0)), splat(NAN), x)
    special = choose(equal(x, splat(0)), splat(-INFINITY), special)
    return choose(less(splat(0), x) & is_bounded, result, special)


cdef inline dvec log(dvec x) noexcept nogil:
    return log_plus(x, splat(-0.0))


cdef inline dvec log1p(dvec x) noexcept nogil:
    cdef dvec total = x + splat(1)
    return choose(equal(total, splat(1)), x, log_plus(total, (x - (total - splat(1))) / total))


cdef inline dvec atanh(dvec x) noexcept nogil:
    cdef dvec size = absolute(x)
    return with_sign(splat(0.5) * log1p((size + size) / (splat(1) - size)), x)


cdef inline dvec alternating_series(dvec square, int first, double factorial) noexcept nogil:
    """1 / first! - square / (first + 2)! + ..., to eight terms. `factorial` is the last one's."""
    cdef dvec total = splat(1 / factorial)
    cdef int term
    for term in range(7, 0, -1):
        factorial /= (first + 2 * term) * (first + 2 * term - 1)
        total = splat(1 / factorial) - square * total
    return total


cdef inline dvec near_sine(dvec x, int quarter_turns) noexcept nogil:
    """sin(x + quarter_turns pi / 2), or NaN for x beyond a million.

    Up to there, all but the last of the products that reduce x are exact.
    """
    cdef dvec n = nearest(x * splat(M_2_PI))
    cdef dvec r = x - n * splat(HALF_PI_HIGH) - n * splat(HALF_PI_MIDDLE) - n * splat(HALF_PI_LOW)
    cdef dvec square = r * r
    cdef dvec sine = r - r * square * alternating_series(square, 3, 355687428096000.0)
    cdef dvec cosine = splat(1) - square * alternating_series(square, 2, 20922789888000.0)
    cdef dbits quadrant = bits(n + splat(ROUNDER + quarter_turns))
    cdef dvec result = choose(-(quadrant & 1), cosine, choose(equal(x, splat(0)), x, sine))
    result = from_bits(bits(result) ^ (quadrant >> 1 << 63))
    return choose(less(absolute(x), splat(1e6)), result, splat(NAN))


cdef inline dvec atan2(dvec y, dvec x) noexcept nogil:
    """From the angle to the nearest axis or diagonal, whose tangent is below sqrt 2 - 1."""
    cdef dbits is_steep = less(absolute(x), absolute(y))
    cdef dvec small = absolute(choose(is_steep, x, y)), large = absolute(choose(is_steep, y, x))
    cdef dbits is_diagonal = less(large * splat(M_SQRT2 - 1), small) | equal(small, splat(INFINITY))
    cdef dvec scale = choose(less(splat(1), large), splat(0.5), splat(1))  # so the sum is finite
    cdef dvec above = choose(is_diagonal, (small - large) * scale, small)
    cdef dvec below = choose(is_diagonal, small * scale + large * scale, large)
    cdef dvec t = choose(equal(small, large), splat(0), above / below)
    cdef dvec angle = t + t * odd_series(-t * t, 10)
    angle = choose(is_diagonal, angle + splat(M_PI / 4), angle)
    angle = choose(is_steep, splat(M_PI / 2) - angle, angle)
    return with_sign(choose(less(with_sign(splat(1), x), splat(0)), splat(M_PI) - angle, angle), y)
