# Elementary functions, within 4 ULP (erf, erfc: 8), and right on NaN, infinities and signed zeros.
# The polynomials are minimax fits on the reduced ranges that their functions name.

from libc.math cimport INFINITY, NAN, cosf, sinf

from tensorlet._ext.vector.lanes cimport (
    LANES, lane_bits, bits, choose, clamp, equal, from_bits, isplat, ivec, larger, less, load,
    power_of_two, scaled, smaller, splat, store, to_float, vec,
)


cdef inline vec absolute(vec x) noexcept nogil:
    return from_bits(bits(x) & isplat(0x7FFFFFFF))


cdef inline vec with_sign(vec magnitude, vec x) noexcept nogil:
    return from_bits(bits(magnitude) | (bits(x) ^ bits(absolute(x))))


cdef inline vec cubic(vec x, float a, float b, float c, float d) noexcept nogil:
    """a + b x + c x^2 + d x^3, in two halves that can run side by side."""
    return (splat(a) + splat(b) * x) + (splat(c) + splat(d) * x) * (x * x)


cdef inline vec nearest(vec x, ivec* integer) noexcept nogil:
    """Rounds by pushing the fraction out of the mantissa, which leaves the integer in its bits."""
    cdef vec shifted = x + splat(12582912.0)
    integer[0] = bits(shifted) - bits(splat(12582912.0))
    return shifted - splat(12582912.0)


cdef inline vec reduced_expm1(vec x, ivec* exponent) noexcept nogil:
    """e^r - 1, where x = r + exponent * ln 2 and |r| <= ln 2 / 2."""
    cdef vec n = nearest(x * splat(1.44269504), exponent)
    cdef vec r = (x - n * splat(0.693359375)) + n * splat(2.12194440e-4)
    cdef vec rest = cubic(r, 0.16666543, 0.04166628, 0.008366602, 0.0013946481)
    return r + (r * r) * (splat(0.5) + r * rest)


cdef inline vec exp(vec x) noexcept nogil:
    cdef ivec exponent
    cdef vec reduced = reduced_expm1(smaller(splat(89), x), &exponent)
    # Underflow is chosen, not computed: subnormal results are slow, and masks make many of them.
    cdef ivec vanishes = less(x, splat(-104))
    return scaled(choose(vanishes, splat(0), reduced + splat(1)), exponent & ~vanishes)


cdef inline vec decay(vec x) noexcept nogil:
    """e^x for x <= 0, in two thirds of the time of `exp`. Below 1e-38 it is zero."""
    cdef vec power = larger(splat(-127), x * splat(1.44269504))
    cdef vec shifted = power + splat(12582912.0 + 127)  # whose last bits are the exponent's field
    cdef vec rest = power - (shifted - splat(12582912.0 + 127))
    cdef vec total = splat(0.00967151286) + rest * splat(0.00132647271)
    total = splat(0.240222421) + rest * (splat(0.0555073375) + rest * total)
    return (splat(1) + rest * (splat(0.693146978) + rest * total)) * from_bits(bits(shifted) << 23)


cdef inline vec bounded_expm1(vec x) noexcept nogil:
    """For |x| up to 87."""
    cdef ivec exponent
    cdef vec reduced = reduced_expm1(x, &exponent)
    cdef vec scale = power_of_two(exponent)
    return reduced * scale + (scale - splat(1))


cdef inline vec tanh(vec x) noexcept nogil:
    cdef vec grown = bounded_expm1(smaller(splat(20), absolute(x + x)))
    return with_sign(grown / (grown + splat(2)), x)


cdef inline vec gated(vec value, vec x) noexcept nogil:
    """The value times the sigmoid of x."""
    cdef ivec exponent
    # At the upper bound the exponent field is all ones, so the result is exactly zero.
    cdef vec reduced = reduced_expm1(clamp(-x, splat(-80), splat(88.8)), &exponent)
    return value / ((reduced + splat(1)) * power_of_two(exponent) + splat(1))


cdef inline vec sigmoid(vec x) noexcept nogil:
    return gated(splat(1), x)


cdef inline vec log(vec x) noexcept nogil:
    """x = (1 + f) * 2^e, with f in [-1/3, 1/3)."""
    cdef ivec is_tiny = less(x, splat(1.17549435e-38))
    cdef ivec normal = bits(choose(is_tiny, x * splat(8388608.0), x))
    cdef ivec exponent = (normal - bits(splat(0.6666667))) >> 23
    cdef vec f = from_bits(normal - (exponent << 23)) - splat(1)
    cdef vec square = f * f
    cdef vec high = cubic(f, 0.14000824, -0.12078155, 0.1400623, -0.1331172)
    cdef vec rest = cubic(f, 0.3333321, -0.24999507, 0.20010771, -0.16689503)
    rest += high * (square * square)
    cdef vec result = f + square * (splat(-0.5) + f * rest)
    result += to_float(exponent - (is_tiny & isplat(23))) * splat(0.693147181)
    result = choose(less(x, splat(INFINITY)), result, x)
    result = choose(less(x, splat(0)), splat(NAN), result)
    return choose(equal(x, splat(0)), splat(-INFINITY), result)


cdef inline vec log1p(vec x) noexcept nogil:
    cdef vec sum = x + splat(1)
    cdef ivec is_exact = equal(sum, splat(1)) | equal(sum, splat(INFINITY))
    return choose(is_exact, x, log(sum) * (x / (sum - splat(1))))


cdef inline vec erf(vec x) noexcept nogil:
    """A rational function of x^2, up to where the result rounds to one."""
    cdef vec size = smaller(splat(3.84), absolute(x))
    cdef vec z = size * size
    cdef vec above = splat(1.1283791) + z * (
        splat(0.18756059) + z * cubic(z, 0.052444655, 0.0036618097, 0.00028582625, 2.1167414e-06)
    )
    cdef vec below = splat(1) + z * (
        splat(0.49955413) + z * cubic(z, 0.11299823, 0.014760618, 0.0011433263, 3.882664e-05)
    )
    cdef vec result = smaller(splat(1), size * above / below)
    return with_sign(choose(equal(size, splat(3.84)), splat(1), result), x)


cdef inline vec scaled_erfc(vec size) noexcept nogil:
    """erfc(x) e^(x^2) for x from 0 to 10.1, as a polynomial in t = 2 / (2 + x)."""
    cdef vec t = splat(2) / (splat(2) + size)
    cdef vec high = cubic(t, 0.27840206, -0.48749173, 0.2847155, -0.059097696)
    cdef vec rest = cubic(t, 0.28237876, 0.24307881, 0.20278518, -0.026857141)
    return t * (splat(0.28208622) + t * (rest + high * ((t * t) * (t * t))))


cdef inline vec gelu(vec x) noexcept nogil:
    """Below zero, the relative error grows as x^2: so does that of rounding x / sqrt(2)."""
    cdef vec size = smaller(splat(10.1), absolute(x) * splat(0.707106781))
    cdef vec tail = scaled_erfc(size) * (decay(x * x * splat(-0.5)) * splat(0.5))
    return x * choose(less(x, splat(0)), tail, splat(1) - tail)


cdef inline vec erfc(vec x) noexcept nogil:
    """The square in e^(-x^2) is taken in two exact parts."""
    cdef vec size = smaller(splat(10.1), absolute(x))
    cdef vec series = scaled_erfc(size)
    cdef vec head = from_bits(bits(size) & isplat(-4096))
    cdef vec tail = (head - size) * (head + size)
    series *= splat(1) + tail * cubic(tail, 1, 0.5, 0.1667, 0.04)
    cdef vec result = exp(-head * head) * series
    return choose(less(x, splat(0)), splat(2) - result, result)


cdef inline vec sine_after(vec x, vec half_turns, ivec flips) noexcept nogil:
    """sin(x - half_turns * pi), negated if `flips` is odd. The first three products are exact."""
    cdef vec r = x - half_turns * splat(3.140625) - half_turns * splat(9.675025939941406e-4)
    r = r - half_turns * splat(1.5099067240953445e-7) - half_turns * splat(5.126688136514179e-12)
    cdef vec z = r * r
    r *= splat(1) + z * cubic(z, -0.1666666, 0.008333062, -0.00019809276, 2.6050172e-06)
    return from_bits(bits(r) ^ (flips << 31))


cdef inline vec by_lane(float (*function)(float) noexcept nogil, vec x) noexcept nogil:
    cdef float lanes[LANES]
    cdef int index
    store(lanes, x)
    for index in range(LANES):
        lanes[index] = function(lanes[index])
    return load(lanes)


cdef inline ivec is_far(vec x) noexcept nogil:
    return less(splat(6000), absolute(x))


cdef inline vec sin(vec x) noexcept nogil:
    cdef ivec flips
    cdef vec half_turns = nearest(x * splat(0.318309886), &flips)
    cdef vec result = sine_after(x, half_turns, flips)
    return choose(is_far(x), by_lane(sinf, x), result) if lane_bits(is_far(x)) else result


cdef inline vec cos(vec x) noexcept nogil:
    cdef ivec flips
    cdef vec half_turns = nearest(x * splat(0.318309886) + splat(0.5), &flips) - splat(0.5)
    cdef vec result = sine_after(x, half_turns, flips)
    return choose(is_far(x), by_lane(cosf, x), result) if lane_bits(is_far(x)) else result
