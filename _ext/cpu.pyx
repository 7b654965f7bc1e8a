"""What the processor can do."""

import os

cdef extern from *:
    """
    #if defined(__x86_64__)
    #include <cpuid.h>
    #define IS_X86 1
    #define cpu_has(feature) __builtin_cpu_supports(feature)
    #define HAS_QUICK_BF16 (__builtin_cpu_is("amd") && cpu_has("avx512bf16"))
    static int has_avx_vnni(void) { /* which Clang's builtin does not know */
      unsigned a, b, c, d;
      return __get_cpuid_count(7, 1, &a, &b, &c, &d) && a >> 4 & 1;
    }
    #else
    #define IS_X86 0
    #define cpu_has(feature) 0
    #define HAS_QUICK_BF16 0
    #define has_avx_vnni() 0
    #endif
    #include <unistd.h>
    #if defined(_SC_LEVEL1_DCACHE_SIZE)
    #define FIRST_CACHE_BYTES sysconf(_SC_LEVEL1_DCACHE_SIZE)
    #else
    #define FIRST_CACHE_BYTES 0
    #endif
    #if defined(__aarch64__) && defined(__linux__)
    #include <sys/auxv.h>
    #define HAS_NEON_DOT ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0)
    #elif defined(__ARM_FEATURE_DOTPROD)
    #define HAS_NEON_DOT 1
    #else
    #define HAS_NEON_DOT 0
    #endif
    """
    bint IS_X86
    bint HAS_AVX2 '(cpu_has("avx2") && cpu_has("fma"))'
    bint HAS_AVX512 '(cpu_has("avx512dq") && cpu_has("avx512bw") && cpu_has("avx512vl"))'
    bint HAS_AVX512_VNNI 'cpu_has("avx512vnni")'
    bint HAS_AVX_VNNI "has_avx_vnni()"
    bint HAS_QUICK_BF16
    bint HAS_NEON_DOT
    long FIRST_CACHE_BYTES


def instruction_sets():
    """The builds of the vector kernels that run here, slowest first."""
    present = {"baseline": True, "avx2": HAS_AVX2, "avx512": HAS_AVX512}
    return [name for name in present if present[name]]


def has_dot_products(instruction_set):
    """Whether one instruction multiplies four bytes and adds them to a sum."""
    present = {"baseline": HAS_NEON_DOT, "avx2": HAS_AVX_VNNI, "avx512": HAS_AVX512_VNNI}
    return present[instruction_set] and os.environ.get("TENSORLET_DOT_PRODUCTS") != "0"


def has_bfloat_dots(instruction_set):
    """Whether pairs of bfloat16s multiply as fast as single floats. Intel's take longer."""
    return instruction_set == "avx512" and HAS_QUICK_BF16 and has_dot_products(instruction_set)


def has_short_products():
    """Whether one instruction multiplies pairs of 16-bit integers, and adds each pair."""
    return IS_X86


def first_cache_bytes():
    """The size of a core's L1 cache for data, or zero where the C library does not tell."""
    return FIRST_CACHE_BYTES
