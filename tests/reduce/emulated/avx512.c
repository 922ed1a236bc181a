/* The AVX-512 kernels, built for AVX2: the compiler splits their generic vectors, and the few
 * intrinsics that they use are written out here. */
#include <immintrin.h>

typedef union {
  __m512i integers;
  __m512 floats;
  __m256i integer_halves[2];
  __m256 float_halves[2];
} wide;

typedef unsigned char bytes16 __attribute__((vector_size(16)));
typedef unsigned short words16 __attribute__((vector_size(32)));
typedef unsigned dwords16 __attribute__((vector_size(64)));

/* Without optimisation, and in clang, these are macros already. */
#undef _mm512_cvtps_ph
#undef _mm512_extracti64x4_epi64
#undef _mm512_inserti64x4

// NOLINTBEGIN(bugprone-reserved-identifier)
#define _mm512_cvtepu8_epi32(x) __builtin_convertvector((bytes16)(x), dwords16)
#define _mm512_cvtepu16_epi32(x) __builtin_convertvector((words16)(x), dwords16)
#define _mm512_cvtepi32_epi8(x) (__m128i) __builtin_convertvector((dwords16)(x), bytes16)
#define _mm512_cvtepi32_epi16(x) (__m256i) __builtin_convertvector((dwords16)(x), words16)
#define _mm512_cvtph_ps(x)                                                  \
  (wide){.float_halves = {_mm256_cvtph_ps(_mm256_extracti128_si256(x, 0)),  \
                          _mm256_cvtph_ps(_mm256_extracti128_si256(x, 1))}} \
      .floats
#define _mm512_cvtps_ph(x, mode)                                                 \
  _mm256_set_m128i(_mm256_cvtps_ph((wide){.floats = (x)}.float_halves[1], mode), \
                   _mm256_cvtps_ph((wide){.floats = (x)}.float_halves[0], mode))
#define _mm512_extracti64x4_epi64(x, half) (wide){.integers = (x)}.integer_halves[half]
#define _mm512_castsi256_si512(x) (wide){.integer_halves = {x}}.integers
#define _mm512_inserti64x4(x, y, half) \
  __extension__({                      \
    wide joined = {.integers = (x)};   \
    joined.integer_halves[half] = (y); \
    joined.integers;                   \
  })
// NOLINTEND(bugprone-reserved-identifier)

#define plait_kernels_avx512 emulated_avx512_kernels
#include "reduce/kernels/avx512.c"  // NOLINT(bugprone-suspicious-include)
