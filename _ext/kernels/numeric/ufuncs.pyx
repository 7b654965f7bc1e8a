"""Special functions that NumPy has no ufunc for, and SciPy none or a slow one."""

cimport cython
cimport numpy as cnp
from libc cimport math
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, NAN, ceil, fabs, floor, fmod

cdef enum:
    MOST_TERMS = 1000000  # the incomplete functions need several times the root of their parameters

# The Bernoulli numbers B(2k) over (2k)!, from k = 1.
cdef double[10] BERNOULLI = [
    1.0 / 12, -1.0 / 720, 1.0 / 30240, -1.0 / 1209600, 1.0 / 47900160, -691 / 1307674368000.0,
    1 / 74724249600.0, -3617 / 10670622842880000.0, 43867 / 5109094217170944000.0,
    -174611 / 802857662698291200000.0,
]


@cython.ufunc
cdef double erf(double x) noexcept nogil:
    return math.erf(x)


@cython.ufunc
cdef double erfc(double x) noexcept nogil:
    return math.erfc(x)


cdef inline double inverse_power(double base, double exponent) noexcept nogil:
    """Multiplies out a small whole exponent, such as the polygamma functions have."""
    cdef double inverse = 1 / base, result = inverse
    if exponent > 8 or exponent != <int>exponent:
        return math.pow(base, -exponent)
    for _ in range(<int>exponent - 1):
        result *= inverse
    return result


cdef double positive_zeta(double x, double q, bint is_single) noexcept nogil:
    """Adds terms until q is large enough for the Euler-Maclaurin formula to give the rest."""
    cdef double total = 0, term = inverse_power(q, x), order = x, square, factor, rest
    cdef double epsilon = FLT_EPSILON / 16 if is_single else DBL_EPSILON / 2
    cdef int index
    while q < x + (2 if is_single else 9):
        total += term
        if term * (1 + q / (x - 1)) <= epsilon * total:
            return total
        q += 1
        term = inverse_power(q, x)
    if term == 0:
        return total
    square, factor, rest = 1 / (q * q), x / q, 0.5
    for index in range(10):
        rest += factor * BERNOULLI[index]
        factor *= (order + 1) * (order + 2) * square
        order += 2
    return total + term * (q / (x - 1) + rest)


@cython.ufunc
cdef cython.floating zeta(cython.floating x, cython.floating q) noexcept nogil:
    """Hurwitz's: the sum of (q + k)^-x over all k from zero. At poles it is as in TensorFlow."""
    cdef bint is_even
    cdef double fraction, below
    if x == 1:
        return INFINITY
    if not x > 1 or q != q:
        return NAN
    if q > 0:
        return positive_zeta(x, q, cython.floating is float)
    is_even, fraction = fmod(x, 2) == 0, <double>q - floor(q)
    if q == floor(q):
        return INFINITY if is_even else NAN
    if x != floor(x):
        return NAN
    # The negative terms are those from the one nearest to zero onwards, less those beyond q.
    below = positive_zeta(x, <double>ceil(q) - q, False) - positive_zeta(x, 1.0 - q, False)
    return positive_zeta(x, fraction, False) + (below if is_even else -below)


# Cython's table of the loops' data has one entry, however many loops a fused type makes.
(<cnp.ufunc>globals()["zeta"]).data = NULL


cdef inline double lower_slope(double a, double x, double slope) noexcept nogil:
    """By the series 1 + x / (a + 1) + x^2 / ((a + 1) (a + 2)) + ..."""
    cdef double term = 1, total = slope, inverse
    cdef int index
    for index in range(1, MOST_TERMS):
        inverse = 1 / (a + index)
        term *= x * inverse
        slope -= inverse
        total += term * slope
        if not term * (1 + fabs(slope)) > DBL_EPSILON * fabs(total):
            return total
    return NAN


cdef inline double upper_slope(double a, double x, double slope) noexcept nogil:
    """By Legendre's continued fraction for the upper tail, which Steed's method turns into a sum.

    Each `d_` is the derivative of its namesake.
    """
    cdef double below = x + 1 - a, ratio = 1 / below, d_ratio = ratio * ratio
    cdef double term = ratio, d_term = d_ratio, total = 0, weight = 1 + a * slope
    cdef double part, d_part, change
    cdef int index
    for index in range(1, MOST_TERMS):
        total += a * d_term + weight * term
        change = fabs(a * d_term) + fabs(weight * term)
        if not change > DBL_EPSILON * fabs(total):
            return -total
        below += 2
        part, d_part = index * (index - a) * ratio, index * ((index - a) * d_ratio - ratio)
        ratio = 1 / (below - part)
        d_ratio = (1 + d_part) * ratio * ratio
        d_term = (d_part * ratio + part * d_ratio) * term + part * ratio * d_term
        term *= part * ratio
    return NAN


@cython.ufunc
cdef double gamma_slope(double a, double x, double slope) noexcept nogil:
    """The derivative by a of the incomplete gamma function P(a, x), over x^a e^-x / a!.

    `slope` is the derivative of that divisor's logarithm.
    """
    return upper_slope(a, x, slope) if x > a and x > 2 else lower_slope(a, x, slope)


@cython.ufunc
cdef double beta_fraction(double a, double b, double x) noexcept nogil:
    """The incomplete beta function over x^a (1 - x)^b / (a B(a, b)), for x up to about its mean.

    It is 1 / (1 + d1 / (1 + d2 / ...)), whose convergents are taken two at a time.
    """
    cdef double earlier_above = 0, earlier_below = 1, value = 1, odd, even, above, below, scale
    cdef double previous
    cdef int m
    for m in range(MOST_TERMS):
        odd = -x * (a + m) * (a + b + m) / ((a + 2 * m) * (a + 2 * m + 1))
        even = x * (m + 1) * (b - m - 1) / ((a + 2 * m + 1) * (a + 2 * m + 2))
        above, below = value + odd * earlier_above, 1 + odd * earlier_below
        scale, previous = 1 / (below + even), value
        value = (above + even * value) * scale
        earlier_above, earlier_below = above * scale, below * scale
        if not fabs(value - previous) > 4 * DBL_EPSILON * fabs(value):
            return value
    return NAN
