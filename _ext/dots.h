/* The multiplications of the matrix multiply, on words of one float or of narrower numbers.

   Instructions that only some processors of an instruction set have are written in assembly, so
   that one build holds both ways. Callers ask `tensorlet._ext.cpu` before they take one. */
#include "vector.h"

enum { FLOAT_PRODUCT, BFLOAT_DOT, SHORT_PRODUCTS, SHORT_DOT, BYTE_PRODUCTS, BYTE_DOT };

typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));
typedef int16_t svec __attribute__((vector_size(4 * LANES)));

#if defined(__AVX512F__)
#define INTEGERS(name, a, b) (ivec) _mm512_##name((__m512i)(a), (__m512i)(b))
#define DOT(name, sums, a, b) __asm__(name " %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b))
#elif defined(__AVX2__)
#define INTEGERS(name, a, b) (ivec) _mm256_##name((__m256i)(a), (__m256i)(b))
#define DOT(name, sums, a, b) __asm__("%{vex%} " name " %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b))
#elif defined(__SSE2__)
#define INTEGERS(name, a, b) (ivec) _mm_##name((__m128i)(a), (__m128i)(b))
#elif defined(__aarch64__) /* No directive enables `sdot` in every assembler, so it is encoded from register numbers. */
__asm__(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n.equ .Lv\\n, \\n\n.endr");
#endif

HELPER vec repeat_word(int instruction, const float *from) {
  return instruction == FLOAT_PRODUCT ? splat(*from) : (vec)isplat(*(const int32_t *)from);
}

/* Integer `index` of each word, where integers have `width` bits and a sign. */
HELPER ivec part_of(ivec words, int index, int width) {
  return (ivec)((uvec)words << (32 - width * (index + 1))) >> (32 - width);
}

HELPER ivec short_products(ivec a, ivec b) {
#if defined(INTEGERS)
  return INTEGERS(madd_epi16, a, b);
#else
  return part_of(a, 0, 16) * part_of(b, 0, 16) + part_of(a, 1, 16) * part_of(b, 1, 16);
#endif
}

/* The bytes of `a` are below 128: with more, x86's sums of two products would saturate. */
HELPER ivec byte_products(ivec a, ivec b) {
#if defined(__AVX2__)
  return short_products(INTEGERS(maddubs_epi16, a, b), isplat(0x10001));
#else
  ivec even = short_products(a & 0xFF00FF, (ivec)((svec)((uvec)b << 8) >> 8));
  return even + short_products((ivec)((svec)a >> 8), (ivec)((svec)b >> 8));
#endif
}

/* BYTE_DOT takes the whole range of bytes on the left, but with a sign only on ARM. */
#if defined(__aarch64__)
enum { LOWEST_DOT_BYTE = -128 };
#else
enum { LOWEST_DOT_BYTE = 0 };
#endif

/* Integer sums are kept as the bits of a `vec`. */
HELPER vec multiply_add(int instruction, vec sums, vec a, vec b) {
  if (instruction == FLOAT_PRODUCT) return sums + a * b;
#if defined(__AVX512F__)
  if (instruction == BFLOAT_DOT) { DOT("vdpbf16ps", sums, a, b); return sums; }
#endif
#if defined(DOT)
  if (instruction == SHORT_DOT) { DOT("vpdpwssd", sums, a, b); return sums; }
  if (instruction == BYTE_DOT) { DOT("vpdpbusd", sums, a, b); return sums; }
#elif defined(__aarch64__)
  if (instruction == BYTE_DOT) {
    __asm__(".inst 0x4E809400 | .L%0 | (.L%1 << 5) | (.L%2 << 16)" : "+w"(sums) : "w"(a), "w"(b)); /* sdot */
    return sums;
  }
#endif
  ivec products = instruction < BYTE_PRODUCTS ? short_products((ivec)a, (ivec)b) : byte_products((ivec)a, (ivec)b);
  return in_register((vec)((ivec)sums + products)); /* or GCC gathers all the products first */
}

/* The lanes of `a` and then of `b` as bfloat16, for processors that have BFLOAT_DOT. */
HELPER vec bfloats_in_turn(vec a, vec b) {
#if defined(__AVX512F__)
  __asm__("vcvtne2ps2bf16 %0, %1, %0" : "+v"(a) : "v"(b));
#else
  (void)b;
#endif
  return a;
}

/* The same, with each lane of `a` beside that of `b`. */
HELPER vec bfloats_side_by_side(vec a, vec b) {
  vec in_turn = bfloats_in_turn(a, b);
#if defined(__AVX512F__)
  ivec order = (ivec){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * 0x10001 + (16 << 16);
  return (vec)INTEGERS(permutexvar_epi16, order, in_turn);
#endif
  return in_turn;
}

/* Dead channels have subnormal scales and products, which take Intel over a hundred cycles each. */
#if defined(__SSE2__)
HELPER unsigned flush_subnormals(void) { unsigned mode = _mm_getcsr(); _mm_setcsr(mode | 0x8040); return mode; }
HELPER void restore_subnormals(unsigned mode) { _mm_setcsr(mode); }
#else
HELPER unsigned flush_subnormals(void) { return 0; }
HELPER void restore_subnormals(unsigned mode) { (void)mode; }
#endif

/* To the nearest, for values below 2^22. */
HELPER ivec rounded(vec v) { return (ivec)(v + 12582912.0f) - 0x4B400000; }

/* Stores the low 8 or 16 bits of each lane. */
HELPER void store_narrow(char *to, ivec v, int width) {
  typedef int16_t shorts __attribute__((vector_size(2 * LANES)));
  if (width == 16) {
    shorts narrow = __builtin_convertvector(v, shorts);
    memcpy(to, &narrow, sizeof narrow);
    return;
  }
#if defined(__AVX2__) && !defined(__AVX512F__) /* where GCC would move the lanes one by one */
  __m256i low = (__m256i)(v & 255);
  __m128i halves = _mm_packs_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
  _mm_storel_epi64((__m128i *)to, _mm_packus_epi16(halves, halves));
#else
  flags narrow = __builtin_convertvector(v, flags);
  memcpy(to, &narrow, sizeof narrow);
#endif
}
