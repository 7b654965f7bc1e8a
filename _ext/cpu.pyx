"""What the processor can do."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define cpu_has(feature) __builtin_cpu_supports(feature)
    #else
    #define cpu_has(feature) 0
    #endif
    """
    bint HAS_AVX2 '(cpu_has("avx2") && cpu_has("fma"))'
    bint HAS_AVX512 '(cpu_has("avx512dq") && cpu_has("avx512bw") && cpu_has("avx512vl"))'


def instruction_sets():
    """The builds of the vector kernels that run here, slowest first."""
    present = {"baseline": True, "avx2": HAS_AVX2, "avx512": HAS_AVX512}
    return [name for name in present if present[name]]
