/* The kernels of compression to int8 (reduce/compression.h). Each takes whole blocks. */
#ifndef PLAIT_REDUCE_KERNELS_INT8_BLOCKS_H
#define PLAIT_REDUCE_KERNELS_INT8_BLOCKS_H

#include "reduce/kernels/narrow.h"

enum { LARGEST_CODE = 127, SMALLEST_NORMAL = 1 << MANTISSA };

#define EACH_VECTOR(at) for (size_t at = 0; (at) < PLAIT_INT8_BLOCK; (at) += FLOAT_LANES)

/* As bits. So a NaN is larger than an infinity. */
INLINE int32_t largest_magnitude(const char *floats) {
  i32 largest[4] = {{0}};
  UNROLLED EACH_VECTOR(at) {
    i32 magnitude = LOAD(i32, floats + at * sizeof(float)) & MAGNITUDE;
    i32 *so_far = &largest[at / FLOAT_LANES % 4];
    *so_far = SELECT(i32, magnitude > *so_far, magnitude, *so_far);
  }
  for (size_t i = 1; i < 4; i++)
    *largest = SELECT(i32, largest[i] > *largest, largest[i], *largest);
  int32_t result = 0;
  for (size_t lane = 0; lane < FLOAT_LANES; lane++) result = PLAIT_MAX(result, (*largest)[lane]);
  return result;
}

/* The scale is cut to 16 significant bits, so that a code times the scale is exact, and never
 * overflows. It is a normal number, so that it has a reciprocal. */
INLINE void encode_finite_block(const char *floats, int32_t largest, char *block) {
  float ideal = LOAD(float, &largest) / LARGEST_CODE;
  int32_t scale = PLAIT_MAX(LOAD(int32_t, &ideal) & ~0xff, (int32_t)SMALLEST_NORMAL);
  STORE(block, scale);
  float reciprocal = 1 / LOAD(float, &scale);
  EACH_VECTOR(at) {
    /* Adding this leaves the nearest integer in the low bits of the mantissa. */
    f32 rounded = LOAD(f32, floats + at * sizeof(float)) * reciprocal + 0x1.8p23F;
    store_bytes(block + sizeof scale + at, (u32)rounded & 0xff);
  }
}

/* With an infinite scale, the codes 1 and -1 are the infinities, and 0 is a NaN. */
INLINE void encode_other_block(const char *floats, char *block) {
  int32_t scale = INFINITE;
  STORE(block, scale);
  EACH_VECTOR(at) {
    i32 value = LOAD(i32, floats + at * sizeof(float));
    store_bytes(block + sizeof scale + at,
                (u32)(((value & MAGNITUDE) == INFINITE) & (value >> 31 | 1) & 0xff));
  }
}

static void encode_int8(const char *floats, char *blocks, size_t count) {
  for (size_t first = 0; first < count; first += PLAIT_INT8_BLOCK) {
    const char *from = floats + first * sizeof(float);
    char *block = blocks + first / PLAIT_INT8_BLOCK * PLAIT_INT8_BLOCK_BYTES;
    int32_t largest = largest_magnitude(from);
    if (largest < INFINITE)
      encode_finite_block(from, largest, block);
    else
      encode_other_block(from, block);
  }
}

static void decode_int8(const char *blocks, char *floats, size_t count) {
  for (size_t first = 0; first < count; first += PLAIT_INT8_BLOCK) {
    const char *block = blocks + first / PLAIT_INT8_BLOCK * PLAIT_INT8_BLOCK_BYTES;
    float scale = LOAD(float, block);
    EACH_VECTOR(at) {
      i32 code = (i32)(load_bytes(block + sizeof scale + at) << 24) >> 24;
      f32 value = canonical_nan_f32(__builtin_convertvector(code, f32) * scale);
      STORE(floats + (first + at) * sizeof(float), value);
    }
  }
}

static void keep_difference(const char *exact, char *rounded, size_t count, float limit) {
  for (size_t at = 0; at < count * sizeof(float); at += sizeof(f32)) {
    f32 difference = LOAD(f32, exact + at) - LOAD(f32, rounded + at);
    u32 kept = (u32)difference & (u32)((f32)((u32)difference & MAGNITUDE) <= limit);
    STORE(rounded + at, kept);
  }
}

#endif
