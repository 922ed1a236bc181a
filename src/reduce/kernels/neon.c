/* The kernels for 64-bit Arm's NEON. */
#include <arm_neon.h>

#define VECTOR_BYTES 16
#include "reduce/kernels/vector.h"

INLINE u32 load_bytes(const char *from) {
  return (u32)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(LOAD(uint32_t, from)))));
}
INLINE u32 load_words(const char *from) { return (u32)vmovl_u16(LOAD(uint16x4_t, from)); }
INLINE f32 load_halves(const char *from) { return (f32)vcvt_f32_f16(LOAD(float16x4_t, from)); }
INLINE void store_bytes(char *to, u32 x) {
  uint16x4_t words = vmovn_u32((uint32x4_t)x);
  uint32_t bytes = vget_lane_u32(vreinterpret_u32_u8(vmovn_u16(vcombine_u16(words, words))), 0);
  STORE(to, bytes);
}
INLINE void store_words(char *to, u32 x) {
  uint16x4_t words = vmovn_u32((uint32x4_t)x);
  STORE(to, words);
}
INLINE void store_halves(char *to, f32 x) {
  float16x4_t halves = vcvt_f16_f32((float32x4_t)x);
  STORE(to, halves);
}

INLINE u16 add_halves(u16 x, u16 y) {
  float16x8_t a = (float16x8_t)x, b = (float16x8_t)y;
  float32x4_t low = vcvt_f32_f16(vget_low_f16(a)) + vcvt_f32_f16(vget_low_f16(b));
  return (u16)vcvt_high_f16_f32(vcvt_f16_f32(low), vcvt_high_f32_f16(a) + vcvt_high_f32_f16(b));
}

#define KERNELS plait_kernels_neon
#define NARROWER (&plait_kernels_scalar)
#include "reduce/kernels/table.h"
