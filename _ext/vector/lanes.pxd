# The vector type. Cython takes `vec` for a float and `ivec` for an int, so arithmetic operators
# pass through to C. Mix in scalars with `splat`, and compare with `less` and `equal`.

from libc.stdint cimport int32_t, int64_t

cdef extern from "vector.h" nogil:
    enum:
        LANES
        REGISTERS
        PANEL_VECTORS  # how many of them a row of a matrix multiply's tile can have
    ctypedef float vec
    ctypedef int ivec

    vec load(const float* source)
    void store(float* target, vec value)
    vec load_part(const float* source, int count)  # the other lanes are zero
    void store_part(float* target, vec value, int count)
    vec splat(float value)
    ivec isplat(int32_t value)
    float lane(vec value, int index)
    ivec first_lanes(int count)  # a mask
    ivec load_flags(const char* booleans, int count)  # as a mask
    ivec lane_numbers()
    vec pick(vec a, vec b, ivec sources)  # b's lanes are numbered after a's
    vec power_of_two(ivec exponent)  # of a normal float
    vec scaled(vec value, ivec exponent)  # times a power of two, overflow and underflow included
    ivec bits(vec value)
    vec from_bits(ivec value)
    vec to_float(ivec value)
    ivec less(vec a, vec b)
    ivec equal(vec a, vec b)
    int lane_bits(ivec mask)  # one for each lane
    int nonzero_lanes(vec value)  # as bits
    vec choose(ivec mask, vec yes, vec no)
    vec larger(vec a, vec b)  # b if either is NaN
    vec smaller(vec a, vec b)  # b if either is NaN
    vec root(vec value)
    vec in_register(vec value)  # stops the compiler from loading it again for each use
    void prefetch "__builtin_prefetch"(const void* address, int for_writing, int locality)

cdef enum:
    LINE = 16  # floats in a cache line


cdef inline vec load_up_to(const float* source, int64_t count) noexcept nogil:
    return load(source) if count >= LANES else load_part(source, count)


cdef inline void store_up_to(float* target, vec value, int64_t count) noexcept nogil:
    if count >= LANES:
        store(target, value)
    else:
        store_part(target, value, count)


cdef inline vec maximum(vec a, vec b) noexcept nogil:
    """NaN if either is."""
    return choose(equal(a, a), larger(a, b), a)


cdef inline vec minimum(vec a, vec b) noexcept nogil:
    """NaN if either is."""
    return choose(equal(a, a), smaller(a, b), a)


cdef inline vec clamp(vec value, vec low, vec high) noexcept nogil:
    """Keeps NaN."""
    return smaller(high, larger(low, value))


cdef inline vec swap_lanes(vec value, int apart) noexcept nogil:
    return pick(value, value, lane_numbers() ^ isplat(apart))


cdef inline void transpose(vec* square) noexcept nogil:
    """Each perfect shuffle turns the bits of an element's row and lane by one place."""
    cdef ivec low = (lane_numbers() >> 1) + (lane_numbers() & isplat(1)) * isplat(LANES)
    cdef ivec high = low + isplat(LANES // 2)
    cdef vec before[LANES]
    cdef int level, row
    for level in range(4):
        if 8 >> level >= LANES:
            continue
        for row in range(LANES):
            before[row] = square[row]
        for row in range(LANES // 2):
            square[2 * row] = pick(before[row], before[row + LANES // 2], low)
            square[2 * row + 1] = pick(before[row], before[row + LANES // 2], high)


cdef inline float lane_sum(vec value) noexcept nogil:
    cdef int level
    for level in range(4):
        if 8 >> level < LANES:
            value += swap_lanes(value, 8 >> level)
    return lane(value, 0)


cdef inline vec lane_max(vec value) noexcept nogil:
    """The largest lane, in every lane. NaN may be passed over."""
    cdef int level
    for level in range(4):
        if 8 >> level < LANES:
            value = larger(value, swap_lanes(value, 8 >> level))
    return value
