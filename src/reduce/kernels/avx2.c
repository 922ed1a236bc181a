/* The kernels for AVX2 with F16C. */
#include <immintrin.h>

#define VECTOR_BYTES 32
#define BLEND(mask, yes, no) _mm256_blendv_epi8((__m256i)(no), (__m256i)(yes), (__m256i)(mask))
#include "reduce/kernels/vector.h"

INLINE __m128i pack_words(u32 x) {
  return _mm_packus_epi32(_mm256_castsi256_si128((__m256i)x),
                          _mm256_extracti128_si256((__m256i)x, 1));
}

INLINE u32 load_bytes(const char *from) {
  return (u32)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from));
}
INLINE u32 load_words(const char *from) { return (u32)_mm256_cvtepu16_epi32(LOAD(__m128i, from)); }
INLINE f32 load_halves(const char *from) { return _mm256_cvtph_ps(LOAD(__m128i, from)); }
INLINE void store_bytes(char *to, u32 x) {
  _mm_storel_epi64((void *)to, _mm_packus_epi16(pack_words(x), pack_words(x)));
}
INLINE void store_words(char *to, u32 x) { _mm_storeu_si128((void *)to, pack_words(x)); }
INLINE void store_halves(char *to, f32 x) {
  _mm_storeu_si128((void *)to, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE u16 add_halves(u16 x, u16 y) {
#define SUM(part)                                                                  \
  _mm256_cvtps_ph(_mm256_cvtph_ps(_mm256_extracti128_si256((__m256i)x, part)) +    \
                      _mm256_cvtph_ps(_mm256_extracti128_si256((__m256i)y, part)), \
                  _MM_FROUND_TO_NEAREST_INT)
  return (u16)_mm256_set_m128i(SUM(1), SUM(0));
}

#define KERNELS plait_kernels_avx2
#define NARROWER (&plait_kernels_scalar)
#include "reduce/kernels/table.h"
