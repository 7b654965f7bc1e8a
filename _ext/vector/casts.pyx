"""Casts, as loops that the compiler vectorises."""

cimport cython
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)

from tensorlet._ext.kernels.numeric.elementwise cimport make_loop
from tensorlet._ext.script cimport LoopFunction, Sizes
from tensorlet._ext.tensor cimport (
    BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32,
    UINT64,
)

cdef extern from * nogil:
    """
    #if defined(__AVX512F__)
    #include <immintrin.h>
    static Py_ssize_t widen_vectors(const uint16_t *from, int32_t *to, Py_ssize_t count) {
      for (Py_ssize_t i = 0; i + 16 <= count; i += 16)
        _mm512_storeu_ps(to + i, _mm512_cvtph_ps(_mm256_loadu_si256((void *)(from + i))));
      return count & -16;
    }
    static Py_ssize_t round_vectors(const int32_t *from, uint16_t *to, Py_ssize_t count) {
      for (Py_ssize_t i = 0; i + 16 <= count; i += 16)
        _mm256_storeu_si256((void *)(to + i), _mm512_cvtps_ph(_mm512_loadu_ps(from + i), 0));
      return count & -16;
    }
    #elif defined(__AVX2__) /* every such processor converts halves */
    #include <immintrin.h>
    __attribute__((target("f16c")))
    static Py_ssize_t widen_vectors(const uint16_t *from, int32_t *to, Py_ssize_t count) {
      for (Py_ssize_t i = 0; i + 8 <= count; i += 8)
        _mm256_storeu_ps((float *)to + i, _mm256_cvtph_ps(_mm_loadu_si128((__m128i *)(from + i))));
      return count & -8;
    }
    __attribute__((target("f16c")))
    static Py_ssize_t round_vectors(const int32_t *from, uint16_t *to, Py_ssize_t count) {
      for (Py_ssize_t i = 0; i + 8 <= count; i += 8)
        _mm_storeu_si128((void *)(to + i), _mm256_cvtps_ph(_mm256_loadu_ps((void *)(from + i)), 0));
      return count & -8;
    }
    #else
    #define widen_vectors(from, to, count) 0
    #define round_vectors(from, to, count) 0
    #endif
    """
    # These convert as many as the processor has an instruction for, and say how many that was.
    Py_ssize_t widen_vectors(const uint16_t* source, int32_t* target, Py_ssize_t count)
    Py_ssize_t round_vectors(const int32_t* source, uint16_t* target, Py_ssize_t count)

ctypedef fused Source:
    uint8_t
    int8_t
    uint16_t
    int16_t
    uint32_t
    int32_t
    uint64_t
    int64_t
    float
    double

ctypedef fused Target:  # integers wrap, so the unsigned ones get the same bits
    int8_t
    int16_t
    int32_t
    int64_t
    float
    double

ctypedef fused Narrow:
    uint8_t
    int8_t
    uint16_t
    int16_t

ctypedef fused Wide:
    int32_t
    int64_t

cdef union Single:
    float value
    int32_t bits


cdef inline int32_t either(bint condition, int32_t yes, int32_t no) noexcept nogil:
    """By masks, which vectorise where a branch around float arithmetic would not."""
    return (yes & -condition) | (no & (condition - 1))


cdef void widen_half(char** operands, Sizes count, Sizes steps, void* _) noexcept nogil:
    cdef const uint16_t* source = <const uint16_t*>operands[0]
    cdef int32_t* target = <int32_t*>operands[1]
    cdef int32_t size, normal
    cdef Single subnormal
    cdef Py_ssize_t index
    for index in range(widen_vectors(source, target, count[0]), count[0]):
        size = source[index] & 0x7FFF
        subnormal.value = <float>size * <float>(1.0 / (1 << 24))
        normal = (size << 13) + either(size >= 0x7C00, 0x70000000, 0x38000000)
        target[index] = either(size < 0x400, subnormal.bits, normal) | source[index] >> 15 << 31


cdef void round_to_half(char** operands, Sizes count, Sizes steps, void* _) noexcept nogil:
    """To the nearest, and ties to even."""
    cdef const int32_t* source = <const int32_t*>operands[0]
    cdef uint16_t* target = <uint16_t*>operands[1]
    cdef int32_t size, half
    cdef Single subnormal
    cdef Py_ssize_t index
    for index in range(round_vectors(source, target, count[0]), count[0]):
        size = subnormal.bits = source[index] & 0x7FFFFFFF
        subnormal.value += <float>0.5  # which rounds it to a multiple of 2^-24
        half = (size - 0x38000000 + 0xFFF + (size >> 13 & 1)) >> 13
        half = either(size < 0x38800000, subnormal.bits - 0x3F000000, half)
        half = either(size >= 0x47800000, either(size > 0x7F800000, 0x7E00, 0x7C00), half)
        target[index] = half | (source[index] >> 16 & 0x8000)


cdef void widen_brain(char** operands, Sizes count, Sizes steps, void* _) noexcept nogil:
    cdef const uint16_t* source = <const uint16_t*>operands[0]
    cdef uint32_t* target = <uint32_t*>operands[1]
    cdef Py_ssize_t index
    for index in range(count[0]):
        target[index] = <uint32_t>source[index] << 16


cdef void round_to_brain(char** operands, Sizes count, Sizes steps, void* _) noexcept nogil:
    cdef const int32_t* source = <const int32_t*>operands[0]
    cdef uint16_t* target = <uint16_t*>operands[1]
    cdef int32_t size, rounded
    cdef Py_ssize_t index
    for index in range(count[0]):
        size = source[index] & 0x7FFFFFFF
        rounded = either(size > 0x7F800000, 0x7FC0, (size + 0x7FFF + (size >> 16 & 1)) >> 16)
        target[index] = rounded | (source[index] >> 16 & 0x8000)


cdef void cast(Source** operands, Sizes count, Sizes steps, Target* _) noexcept nogil:
    cdef const Source* source = operands[0]
    cdef Target* target = <Target*>operands[1]
    cdef Py_ssize_t index
    for index in range(count[0]):
        target[index] = <Target>source[index]


cdef void saturate(cython.floating** operands, Sizes count, Sizes steps, Narrow* _) noexcept nogil:
    """By way of int32, as TensorFlow's vector code goes."""
    cdef const cython.floating* source = operands[0]
    cdef Narrow* target = <Narrow*>operands[1]
    cdef int32_t levels = 1 << 8 * sizeof(Narrow)
    cdef int32_t low = -levels // 2 if Narrow is int8_t or Narrow is int16_t else 0
    cdef Py_ssize_t index
    for index in range(count[0]):
        target[index] = <Narrow>min(max(<int32_t>source[index], low), low + levels - 1)


cdef void to_unsigned(cython.floating** operands, Sizes count, Sizes _, Wide* __) noexcept nogil:
    """By way of the signed integer, so that negative numbers wrap. The top bit is set apart."""
    cdef const cython.floating* source = operands[0]
    cdef Wide* target = <Wide*>operands[1]
    cdef Wide top, least = <Wide>(<uint64_t>1 << (8 * sizeof(Wide) - 1))
    cdef Py_ssize_t index
    for index in range(count[0]):
        top = least & -<Wide>(source[index] >= -<cython.floating>least)
        target[index] = <Wide>(source[index] + <cython.floating>top) | top


cdef void is_nonzero(Source** operands, Sizes count, Sizes steps, void* _) noexcept nogil:
    cdef const Source* source = operands[0]
    cdef uint8_t* target = <uint8_t*>operands[1]
    cdef Py_ssize_t index
    for index in range(count[0]):
        target[index] = source[index] != 0


cdef LoopFunction cast_to(int target, Source* _) noexcept:
    if target == BOOL:
        return <LoopFunction>is_nonzero[Source]
    if Source is float or Source is double:
        if target == UINT8:
            return <LoopFunction>saturate[Source, uint8_t]
        if target == INT8:
            return <LoopFunction>saturate[Source, int8_t]
        if target == UINT16:
            return <LoopFunction>saturate[Source, uint16_t]
        if target == INT16:
            return <LoopFunction>saturate[Source, int16_t]
        if target == UINT32:
            return <LoopFunction>to_unsigned[Source, int32_t]
        if target == UINT64:
            return <LoopFunction>to_unsigned[Source, int64_t]
    if target in (INT8, UINT8):
        return <LoopFunction>cast[Source, int8_t]
    if target in (INT16, UINT16):
        return <LoopFunction>cast[Source, int16_t]
    if target in (INT32, UINT32):
        return <LoopFunction>cast[Source, int32_t]
    if target in (INT64, UINT64):
        return <LoopFunction>cast[Source, int64_t]
    if target == FLOAT32:
        return <LoopFunction>cast[Source, float]
    return <LoopFunction>cast[Source, double] if target == FLOAT64 else NULL


cdef LoopFunction cast_function(int source, int target) noexcept:
    if source in (BOOL, UINT8):
        return cast_to(target, <uint8_t*>NULL)
    if source == INT8:
        return cast_to(target, <int8_t*>NULL)
    if source == UINT16:
        return cast_to(target, <uint16_t*>NULL)
    if source == INT16:
        return cast_to(target, <int16_t*>NULL)
    if source == UINT32:
        return cast_to(target, <uint32_t*>NULL)
    if source == INT32:
        return cast_to(target, <int32_t*>NULL)
    if source == UINT64:
        return cast_to(target, <uint64_t*>NULL)
    if source == INT64:
        return cast_to(target, <int64_t*>NULL)
    if source == FLOAT64:
        return cast_to(target, <double*>NULL)
    if source == FLOAT32 and target in (FLOAT16, BFLOAT16):
        return round_to_half if target == FLOAT16 else round_to_brain
    if source in (FLOAT16, BFLOAT16) and target == FLOAT32:
        return widen_half if source == FLOAT16 else widen_brain
    return cast_to(target, <float*>NULL) if source == FLOAT32 else NULL


def cast_loop(int source, int target):
    """It writes no padding. Halves go only to and from float32."""
    cdef LoopFunction function = cast_function(source, target)
    return None if function == NULL else make_loop(function, 0.2)
