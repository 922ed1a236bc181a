/* The scalar kernels, which any processor can run. The others are tested against them. */
#define VECTOR_BYTES 1
#include "reduce/kernels/vector.h"

INLINE u32 load_bytes(const char *from) { return (u32){(uint8_t)*from}; }
INLINE u32 load_words(const char *from) { return (u32){LOAD(uint16_t, from)}; }
INLINE void store_bytes(char *to, u32 x) { *to = (char)x[0]; }
INLINE void store_words(char *to, u32 x) {
  uint16_t word = (uint16_t)x[0];
  STORE(to, word);
}

enum { HALF_REBIAS = (127 - 15) << 23, HALF_NORMAL = 0x400 };

INLINE f32 load_halves(const char *from) {
  uint32_t code = LOAD(uint16_t, from), magnitude = code & 0x7fff;
  u32 value = {(magnitude << 13) + HALF_REBIAS};
  if (magnitude < HALF_NORMAL) value = (u32)(f32){(float)magnitude * 0x1p-24F};
  if (magnitude >= HALF_INFINITE) value |= 0x7f800000;
  return (f32)(value | (code ^ magnitude) << 16);
}

INLINE void store_halves(char *to, f32 x) {
  u32 magnitude = (u32)x & 0x7fffffff, code = {HALF_INFINITE};
  float size = ((f32)magnitude)[0];
  if (size != size)
    code |= HALF_NORMAL / 2;
  else if (size < 0x1p-14F)
    code = (u32)(f32){size + 0.5F} - (u32)(f32){0.5F};
  else if (size < 0x1p16F)
    code = (magnitude - HALF_REBIAS + 0xfff + (magnitude >> 13 & 1)) >> 13;
  store_words(to, code | ((u32)x ^ magnitude) >> 16);
}

#define KERNELS plait_kernels_scalar
#define NARROWER NULL
#include "reduce/kernels/table.h"
