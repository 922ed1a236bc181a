/* The kernels for AVX-512 (F, BW, DQ and VL). */
#include <immintrin.h>

#define VECTOR_BYTES 64
#include "reduce/kernels/vector.h"

INLINE u32 load_bytes(const char *from) { return (u32)_mm512_cvtepu8_epi32(LOAD(__m128i, from)); }
INLINE u32 load_words(const char *from) { return (u32)_mm512_cvtepu16_epi32(LOAD(__m256i, from)); }
INLINE f32 load_halves(const char *from) { return _mm512_cvtph_ps(LOAD(__m256i, from)); }
INLINE void store_bytes(char *to, u32 x) {
  _mm_storeu_si128((void *)to, _mm512_cvtepi32_epi8((__m512i)x));
}
INLINE void store_words(char *to, u32 x) {
  _mm256_storeu_si256((void *)to, _mm512_cvtepi32_epi16((__m512i)x));
}
INLINE void store_halves(char *to, f32 x) {
  _mm256_storeu_si256((void *)to, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE u16 add_halves(u16 x, u16 y) {
#define SUM(part)                                                                   \
  _mm512_cvtps_ph(_mm512_cvtph_ps(_mm512_extracti64x4_epi64((__m512i)x, part)) +    \
                      _mm512_cvtph_ps(_mm512_extracti64x4_epi64((__m512i)y, part)), \
                  _MM_FROUND_TO_NEAREST_INT)
  return (u16)_mm512_inserti64x4(_mm512_castsi256_si512(SUM(0)), SUM(1), 1);
}

#define KERNELS plait_kernels_avx512
#define NARROWER (&plait_kernels_avx2)
#include "reduce/kernels/table.h"
