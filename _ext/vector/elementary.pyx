"""Loops for the functions that NumPy vectorises only on some processors, or only in their domains.

Those on float32 are within 4 ULP, and erf and erfc within 8.
"""

from libc.math cimport M_2_SQRTPI, M_PI

from tensorlet._ext.kernels.numeric.elementwise cimport ElementLoop, make_loop
from tensorlet._ext.script cimport Sizes
from tensorlet._ext.tensor cimport FLOAT32, FLOAT64
from tensorlet._ext.vector cimport doubles
from tensorlet._ext.vector.doubles cimport dbits, dvec, from_vec, to_vec
from tensorlet._ext.vector.functions cimport (
    absolute, bounded_expm1, cubic, exp, log1p, with_sign,
)
from tensorlet._ext.vector.lanes cimport (
    LANES, bits, choose, equal, ivec, lane_bits, larger, less, load_up_to, root, splat, store, vec,
)

cdef enum:
    SIGN
    EXP
    EXPM1
    LOG
    LOG1P
    SIN
    COS
    TANH
    ERF
    ERFC
    ARCTANH
    ARCSIN
    ARCCOS
    ARCTAN
    ARCTAN2  # the only one of two operands
    WIDE = 16  # added to another, for float64

# Interpolates ((1 + 2 x) e^(x^2) erfc(x) - 1) / t at Chebyshev's nodes, for x up to where erfc
# vanishes. Here t = x / (x + 4), and the powers are those of 2 t - 1.
cdef double[22] ERFC_TERMS = [
    0.465990237251105, -0.7452324709322299, 0.7759917751374852, -0.6397976666280901,
    0.437719534554622, -0.2502538645588786, 0.1175931329525018, -0.04325810185188195,
    0.010862633546966451, -0.0007986939125154794, -0.0007168515658757608, 0.00031834040791103445,
    -1.7100635527722034e-05, -3.1707002322278966e-05, 9.268684512042585e-06, 2.1737841323924993e-06,
    -1.5866849052722586e-06, -9.775485155349126e-08, 2.3363475160048305e-07, 1.1543330999448252e-08,
    -2.7717515917326777e-08, -5.554434869155449e-09,
]


cdef inline vec atan2(vec y, vec x) noexcept nogil:
    """From the angle to the nearest axis, by a minimax fit in the square of its tangent."""
    cdef ivec is_steep = less(absolute(x), absolute(y))
    cdef vec small = absolute(choose(is_steep, x, y)), large = absolute(choose(is_steep, y, x))
    cdef vec t = choose(equal(small, large), splat(1), small / large)
    t = choose(equal(small + large, splat(0)), splat(0), t)
    cdef vec z = t * t
    cdef vec high = cubic(z, -0.075521894, 0.043211564, -0.016367745, 0.002920646)
    cdef vec rest = cubic(z, -0.33333153, 0.19993773, -0.14211053, 0.106659934)
    cdef vec angle = t + t * z * (rest + high * ((z * z) * (z * z)))
    angle = choose(is_steep, splat(M_PI / 2) - angle, angle)
    return with_sign(choose(bits(x) >> 31, splat(M_PI) - angle, angle), y)


cdef inline vec arcsin(vec x, bint is_complement) noexcept nogil:
    """By a minimax fit up to a half. Beyond that, arccos x = 2 arcsin sqrt((1 - x) / 2)."""
    cdef ivec is_far = less(splat(0.5), absolute(x))
    cdef vec z = choose(is_far, splat(0.5) - splat(0.5) * absolute(x), x * x)
    cdef vec sine = choose(is_far, root(z), x)
    cdef vec rest = cubic(z, 0.074952975, 0.045470376, 0.024179526, 0.042166285)
    cdef vec angle = sine + sine * z * (splat(0.16666752) + z * rest), twice = angle + angle
    if not is_complement:
        return choose(is_far, with_sign(splat(M_PI / 2) - twice, x), angle)
    twice = choose(bits(x) >> 31, splat(M_PI) - twice, twice)
    return choose(is_far, twice, splat(M_PI / 2) - angle)


cdef inline dvec erfc_series(dvec q) noexcept nogil:
    """By neighbouring pairs, and pairs of pairs, which need not wait for each other."""
    cdef dvec sums[11]
    cdef int index, level
    for index in range(11):
        sums[index] = doubles.splat(ERFC_TERMS[2 * index + 1]) * q
        sums[index] += doubles.splat(ERFC_TERMS[2 * index])
    for level in range(4):
        q *= q
        for index in range(5):
            if (2 * index + 1) << level < 11:
                sums[2 * index << level] += q * sums[(2 * index + 1) << level]
    return sums[0]


cdef inline dvec far_erfc(dvec size) noexcept nogil:
    """The square is taken in two parts, of which the larger is exact."""
    cdef dvec one = doubles.splat(1)
    size = doubles.choose(doubles.less(doubles.splat(28), size), doubles.splat(28), size)
    cdef dvec t = size / (size + doubles.splat(4))
    cdef dvec head = doubles.from_bits(doubles.bits(size) >> 27 << 27)
    cdef dvec tail = (head - size) * (head + size)
    cdef dvec scale = one + tail * (doubles.splat(0.5) + tail * doubles.splat(1.0 / 6))
    scale = (one + tail * scale) / (one + size + size)
    return (scale + scale * t * erfc_series(t + t - one)) * doubles.exp(-head * head)


cdef inline dvec near_erf(dvec x) noexcept nogil:
    """By Taylor's series, for |x| up to one."""
    cdef dvec square = x * x, even = doubles.splat(0), odd = even
    cdef double factorial = 6402373705728000.0  # of 18
    cdef int n
    for n in range(18, 0, -2):
        even = even * (square * square) + doubles.splat(M_2_SQRTPI / (factorial * (2 * n + 1)))
        odd = odd * (square * square) + doubles.splat(M_2_SQRTPI * n / (factorial * (2 * n - 1)))
        factorial /= n * (n - 1)
    return x * (doubles.splat(M_2_SQRTPI) - square * (odd - square * even))


cdef inline dvec erf(dvec x, bint is_complement) noexcept nogil:
    cdef dvec one = doubles.splat(1), size = doubles.absolute(x)
    cdef dvec near = one - near_erf(x) if is_complement else near_erf(x)
    cdef dbits is_near = doubles.less(size, one)
    if not lane_bits(doubles.as_ivec(~is_near)):
        return near
    cdef dvec far = far_erfc(size)
    if is_complement:
        far = doubles.choose(doubles.less(x, one), one + one - far, far)
    else:
        far = doubles.with_sign(one - far, x)
    return doubles.choose(is_near, near, far)


cdef inline vec on_singles(int function, vec x, vec y) noexcept nogil:
    cdef vec size = absolute(x), other
    if function == SIGN:
        return choose(less(splat(0), size), with_sign(splat(1), x), size)
    if function == EXPM1:
        other = with_sign(absolute(bounded_expm1(larger(splat(-87), x))), x)
        return choose(less(x, splat(87)), other, exp(x))
    if function == ARCTANH:
        return with_sign(splat(0.5) * log1p((size + size) / (splat(1) - size)), x)
    return arcsin(x, function == ARCCOS) if function in (ARCSIN, ARCCOS) else atan2(x, y)


cdef inline dvec on_doubles(int function, dvec x, dvec y) noexcept nogil:
    if function == SIGN:
        return doubles.sign(x)
    if function == EXP:
        return doubles.exp(x)
    if function == EXPM1:
        return doubles.expm1(x)
    if function == LOG:
        return doubles.log(x)
    if function == LOG1P:
        return doubles.log1p(x)
    if function in (SIN, COS):
        return doubles.near_sine(x, function == COS)
    if function in (ERF, ERFC):
        return erf(x, function == ERFC)
    if function == TANH:
        return doubles.tanh(x)
    return doubles.atanh(x) if function == ARCTANH else doubles.atan2(x, y)


cdef inline vec repeated(const char* value, bint is_wide) noexcept nogil:
    return to_vec(doubles.splat((<double*>value)[0])) if is_wide else splat((<float*>value)[0])


cdef void run(char** operands, Sizes count, Sizes steps, void* data) noexcept nogil:
    """Counts in words of four bytes, whatever the dtype."""
    cdef int function = <size_t>data % WIDE
    cdef bint is_wide = <size_t>data >= WIDE, is_binary = function == ARCTAN2
    cdef const float* left = <const float*>operands[0] if steps[0] else NULL
    cdef const float* right = <const float*>operands[1] if is_binary and steps[1] else NULL
    cdef float* target = <float*>operands[1 + is_binary]
    cdef Py_ssize_t index = 0, size = count[0] << is_wide
    cdef vec x = repeated(operands[0], is_wide)
    cdef vec y = to_vec(doubles.splat(1)) if is_wide else splat(1)
    if is_binary:
        y = repeated(operands[1], is_wide)
    while index < size:
        if left != NULL:
            x = load_up_to(left + index, size - index)
        if right != NULL:
            y = load_up_to(right + index, size - index)
        if is_wide:
            store(target + index, to_vec(on_doubles(function, from_vec(x), from_vec(y))))
        else:
            store(target + index, on_singles(function, x, y))
        index += LANES


cdef ElementLoop loop_for(int function):
    cdef ElementLoop loop = make_loop(run, 1 if function >= WIDE else 0.4)
    loop.data = <void*><size_t>function
    return loop


cdef dict BOTH = {
    "sign": SIGN, "expm1": EXPM1, "arctanh": ARCTANH, "arctan": ARCTAN, "arctan2": ARCTAN2,
}
cdef dict SINGLES = {"arcsin": ARCSIN, "arccos": ARCCOS}
cdef dict DOUBLES = {"exp": EXP, "log": LOG, "log1p": LOG1P, "tanh": TANH, "erf": ERF, "erfc": ERFC}

# By the dtype's number and the name of NumPy's ufunc.
LOOPS = {(FLOAT32, name): loop_for(each) for name, each in (BOTH | SINGLES).items()}
LOOPS |= {(FLOAT64, name): loop_for(WIDE + each) for name, each in (BOTH | DOUBLES).items()}
# For float64, and only as the quick halves of `Patched` loops.
QUICK_LOOPS = {"sin": loop_for(WIDE + SIN), "cos": loop_for(WIDE + COS)}
