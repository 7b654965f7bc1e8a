"""Elementwise loops on float32."""

from tensorlet._ext.kernels.numeric.elementwise cimport make_loop
from tensorlet._ext.script cimport Sizes
from tensorlet._ext.vector.functions cimport (
    absolute, bounded_expm1, cos, erf, erfc, exp, gated, gelu, log, log1p, sigmoid, sin, tanh,
)
from tensorlet._ext.vector.lanes cimport (
    LANES, choose, clamp, equal, isplat, ivec, larger, less, load, load_flags, load_part, maximum,
    minimum, root, splat, store, vec,
)
from tensorlet._ext.vector.mapping cimport map1


cdef inline vec fetch(const char* source, bint varies, Py_ssize_t index, int count) noexcept nogil:
    if not varies:
        return splat((<const float*>source)[0])
    if count == LANES:
        return load(<const float*>source + index)
    return load_part(<const float*>source + index, count)


cdef inline void map2_with(
    vec (*function)(vec, vec) noexcept nogil, char** operands, Py_ssize_t size, bint x, bint y
) noexcept nogil:
    cdef const char* left = operands[0]
    cdef const char* right = operands[1]
    cdef float* target = <float*>operands[2]
    cdef Py_ssize_t index = 0
    cdef vec a = fetch(left, False, 0, 0), b = fetch(right, False, 0, 0)
    while index + LANES <= size:
        store(target + index, function(
            fetch(left, x, index, LANES) if x else a, fetch(right, y, index, LANES) if y else b
        ))
        index += LANES
    if index < size:
        a, b = fetch(left, x, index, size - index), fetch(right, y, index, size - index)
        store(target + index, function(a, b))


cdef inline void map2(
    vec (*function)(vec, vec) noexcept nogil, char** operands, Sizes count, Sizes steps
) noexcept nogil:
    if not steps[1]:
        map2_with(function, operands, count[0], True, False)
    elif not steps[0]:
        map2_with(function, operands, count[0], False, True)
    else:
        map2_with(function, operands, count[0], True, True)


cdef inline void select_lanes(
    const char* flags, const char* yes, const char* no, Sizes steps, float* target,
    Py_ssize_t index, int count,
) noexcept nogil:
    cdef ivec mask = load_flags(flags + index, count) if steps[0] else isplat(-(flags[0] != 0))
    cdef vec chosen = fetch(yes, steps[1] != 0, index, count)
    store(target + index, choose(mask, chosen, fetch(no, steps[2] != 0, index, count)))


cdef void map_select(char** operands, Sizes count, Sizes steps, void* _) noexcept nogil:
    cdef const char* flags = operands[0]
    cdef const char* yes = operands[1]
    cdef const char* no = operands[2]
    cdef float* target = <float*>operands[3]
    cdef Py_ssize_t[3] varies = [steps[0], steps[1], steps[2]]
    cdef Py_ssize_t index = 0, size = count[0]
    while index + LANES <= size:
        select_lanes(flags, yes, no, varies, target, index, LANES)
        index += LANES
    if index < size:
        select_lanes(flags, yes, no, varies, target, index, size - index)


cdef inline vec add(vec x, vec y) noexcept nogil:
    return x + y


cdef inline vec subtract(vec x, vec y) noexcept nogil:
    return x - y


cdef inline vec multiply(vec x, vec y) noexcept nogil:
    return x * y


cdef inline vec divide(vec x, vec y) noexcept nogil:
    return x / y


cdef inline vec squared_difference(vec x, vec y) noexcept nogil:
    return (x - y) * (x - y)


cdef inline vec divide_no_nan(vec x, vec y) noexcept nogil:
    return choose(equal(y, splat(0)), splat(0), x / y)


cdef inline vec leaky_relu(vec x, vec slope) noexcept nogil:
    return choose(less(splat(0), x), x, x * slope)


cdef inline vec negate(vec x) noexcept nogil:
    return -x


cdef inline vec rsqrt(vec x) noexcept nogil:
    return splat(1) / root(x)


cdef inline vec rough_gelu(vec x) noexcept nogil:
    """Within 0.00022. Beyond 4 the polynomial only grows, so the clamp makes the tails exact."""
    cdef vec square = x * x
    cdef vec total = splat(-1.66589405e-6) + square * splat(2.39461855e-8)
    total = splat(-8.3157979e-4) + square * (splat(4.94929154e-5) + square * total)
    total = splat(-0.0648685545) + square * (splat(0.00887642894) + square * total)
    total = splat(0.5) + x * (splat(0.398185462) + square * total)
    return x * clamp(total, splat(0), splat(1))


cdef inline vec relu(vec x) noexcept nogil:
    return larger(splat(0), x)


cdef inline vec relu6(vec x) noexcept nogil:
    return clamp(x, splat(0), splat(6))


cdef inline vec elu(vec x) noexcept nogil:
    return choose(less(x, splat(0)), bounded_expm1(clamp(x, splat(-87), splat(0))), x)


cdef inline vec selu(vec x) noexcept nogil:
    return elu(x) * choose(less(x, splat(0)), splat(1.75809934), splat(1.05070099))


cdef inline vec softplus(vec x) noexcept nogil:
    return relu(x) + log1p(exp(-absolute(x)))


cdef inline vec softsign(vec x) noexcept nogil:
    return x / (absolute(x) + splat(1))


cdef void map_absolute(char** operands, Sizes count, Sizes _, void* __) noexcept nogil:
    map1(absolute, operands, count)


cdef void map_negate(char** operands, Sizes count, Sizes _, void* __) noexcept nogil:
    map1(negate, operands, count)


cdef void map_root(char** operands, Sizes count, Sizes _, void* __) noexcept nogil:
    map1(root, operands, count)


cdef void map_rsqrt(char** operands, Sizes count, Sizes _, void* __) noexcept nogil:
    map1(rsqrt, operands, count)


cdef void map_exp(char** operands, Sizes count, Sizes _, void* __) noexcept nogil:
    map1(exp, operands, count)


cdef void map_log(char** operands, Sizes count, Sizes _, void* __) noexcept nogil:
    map1(log, operands, count)


cdef void map_log1p(char** operands, Sizes count, Sizes _, void* __) noexcept nogil:
    map1(log1p, operands, count)


cdef void map_sin(char** operands, Sizes count, Sizes _, void* __) noexcept nogil:
    map1(sin, operands, count)


cdef void map_cos(char** operands, Sizes count, Sizes _, void* __) noexcept nogil:
    map1(cos, operands, count)


cdef void map_tanh(char** operands, Sizes count, Sizes _, void* __) noexcept nogil:
    map1(tanh, operands, count)


cdef void map_sigmoid(char** operands, Sizes count, Sizes _, void* __) noexcept nogil:
    map1(sigmoid, operands, count)


cdef void map_erf(char** operands, Sizes count, Sizes _, void* __) noexcept nogil:
    map1(erf, operands, count)


cdef void map_erfc(char** operands, Sizes count, Sizes _, void* __) noexcept nogil:
    map1(erfc, operands, count)


cdef void map_gelu(char** operands, Sizes count, Sizes _, void* __) noexcept nogil:
    map1(gelu, operands, count)


cdef void map_rough_gelu(char** operands, Sizes count, Sizes _, void* __) noexcept nogil:
    map1(rough_gelu, operands, count)


cdef void map_relu(char** operands, Sizes count, Sizes _, void* __) noexcept nogil:
    map1(relu, operands, count)


cdef void map_relu6(char** operands, Sizes count, Sizes _, void* __) noexcept nogil:
    map1(relu6, operands, count)


cdef void map_elu(char** operands, Sizes count, Sizes _, void* __) noexcept nogil:
    map1(elu, operands, count)


cdef void map_selu(char** operands, Sizes count, Sizes _, void* __) noexcept nogil:
    map1(selu, operands, count)


cdef void map_softplus(char** operands, Sizes count, Sizes _, void* __) noexcept nogil:
    map1(softplus, operands, count)


cdef void map_softsign(char** operands, Sizes count, Sizes _, void* __) noexcept nogil:
    map1(softsign, operands, count)


cdef void map_add(char** operands, Sizes count, Sizes steps, void* _) noexcept nogil:
    map2(add, operands, count, steps)


cdef void map_subtract(char** operands, Sizes count, Sizes steps, void* _) noexcept nogil:
    map2(subtract, operands, count, steps)


cdef void map_multiply(char** operands, Sizes count, Sizes steps, void* _) noexcept nogil:
    map2(multiply, operands, count, steps)


cdef void map_divide(char** operands, Sizes count, Sizes steps, void* _) noexcept nogil:
    map2(divide, operands, count, steps)


cdef void map_divide_no_nan(char** operands, Sizes count, Sizes steps, void* _) noexcept nogil:
    map2(divide_no_nan, operands, count, steps)


cdef void map_maximum(char** operands, Sizes count, Sizes steps, void* _) noexcept nogil:
    map2(maximum, operands, count, steps)


cdef void map_minimum(char** operands, Sizes count, Sizes steps, void* _) noexcept nogil:
    map2(minimum, operands, count, steps)


cdef void map_squared_difference(char** operands, Sizes count, Sizes steps, void* _) noexcept nogil:
    map2(squared_difference, operands, count, steps)


cdef void map_leaky_relu(char** operands, Sizes count, Sizes steps, void* _) noexcept nogil:
    map2(leaky_relu, operands, count, steps)


cdef void map_gated(char** operands, Sizes count, Sizes steps, void* _) noexcept nogil:
    map2(gated, operands, count, steps)


SELECT = make_loop(map_select, 0.05)
ABSOLUTE = make_loop(map_absolute, 0.03)
NEGATE = make_loop(map_negate, 0.03)
ROOT = make_loop(map_root, 0.15)
RSQRT = make_loop(map_rsqrt, 0.25)
EXP = make_loop(map_exp, 0.15)
LOG = make_loop(map_log, 0.2)
LOG1P = make_loop(map_log1p, 0.3)
SIN = make_loop(map_sin, 0.2)
COS = make_loop(map_cos, 0.2)
TANH = make_loop(map_tanh, 0.2)
SIGMOID = make_loop(map_sigmoid, 0.2)
ERF = make_loop(map_erf, 0.2)
ERFC = make_loop(map_erfc, 0.4)
GELU = make_loop(map_gelu, 0.3)
ROUGH_GELU = make_loop(map_rough_gelu, 0.1)
RELU = make_loop(map_relu, 0.03)
RELU6 = make_loop(map_relu6, 0.03)
ELU = make_loop(map_elu, 0.2)
SELU = make_loop(map_selu, 0.2)
SOFTPLUS = make_loop(map_softplus, 0.4)
SOFTSIGN = make_loop(map_softsign, 0.15)
ADD = make_loop(map_add, 0.03)
SUBTRACT = make_loop(map_subtract, 0.03)
MULTIPLY = make_loop(map_multiply, 0.03)
DIVIDE = make_loop(map_divide, 0.1)
DIVIDE_NO_NAN = make_loop(map_divide_no_nan, 0.1)
MAXIMUM = make_loop(map_maximum, 0.03)
MINIMUM = make_loop(map_minimum, 0.03)
SQUARED_DIFFERENCE = make_loop(map_squared_difference, 0.03)
LEAKY_RELU = make_loop(map_leaky_relu, 0.03)
GATED = make_loop(map_gated, 0.2)
