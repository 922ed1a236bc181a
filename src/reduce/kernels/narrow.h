/* The kernels for floats of 16 bits or fewer. They widen to float32 when they load, and round as
 * ml_dtypes does when they store. The including file defines load_bytes, load_words, load_halves
 * and the three matching stores, each of which moves FLOAT_LANES values. */
#ifndef PLAIT_REDUCE_KERNELS_NARROW_H
#define PLAIT_REDUCE_KERNELS_NARROW_H

#include "reduce/kernels/vector.h"

enum { MANTISSA = 23, BIAS = 127, MAGNITUDE = 0x7fffffff, INFINITE = 0x7f800000 };

INLINE i32 splat(int32_t value) { return (i32){0} + value; }

/* The constants of a float of 8 or 4 bits, as the loops need them. A code that the format lacks is
 * -1, which matches nothing. */
typedef struct {
  int dropped;    /* how many bits of float32's mantissa it lacks */
  int sign_shift; /* the distance from float32's sign bit to its own */
  int32_t sign, largest, overflow, nan, infinity, unsigned_nan, rebias, smallest_normal;
  f32 unit; /* the smallest subnormal */
  f32 weights[2], divisor;
} format;

INLINE format format_of(const plait_dtype_row *row) {
  plait_minifloat mini = row->minifloat;
  int32_t sign = 1 << (row->bits - 1), rebias = (BIAS - mini.bias) << MANTISSA;
  return (format){
      .dropped = MANTISSA - mini.mantissa_bits,
      .sign_shift = 32 - row->bits,
      .sign = sign,
      .largest = mini.largest,
      .overflow = mini.overflow,
      .nan = mini.nan,
      .infinity = mini.overflow > mini.largest && mini.overflow != mini.nan ? mini.overflow : -1,
      .unsigned_nan = mini.nan == 0x80 ? 0x80 : -1,
      .rebias = rebias,
      .smallest_normal = rebias + (1 << MANTISSA),
      .unit = (f32)splat(rebias + (1 - mini.mantissa_bits) * (1 << MANTISSA)),
  };
}

INLINE format weighted_format_of(const plait_kernel_constants *constants) {
  format k = format_of(constants->row);
  k.weights[0] += constants->weights[0];
  k.weights[1] += constants->weights[1];
  k.divisor += (float)constants->divisor;
  return k;
}

/* Drops the low bits of each lane, rounding to the nearest and ties to even. */
INLINE u32 round_off(u32 x, int bits) {
  return (x + ((1U << (bits - 1)) - 1) + (x >> bits & 1)) >> bits;
}

INLINE f32 load_float16(const char *from, UNUSED const format *k) { return load_halves(from); }
INLINE f32 round_float16(f32 x, UNUSED const format *k) { return canonical_nan_f32(x); }

INLINE f32 load_bfloat16(const char *from, UNUSED const format *k) {
  return (f32)(load_words(from) << 16);
}
INLINE u32 round_bfloat16(f32 x, UNUSED const format *k) {
  return round_off((u32)canonical_nan_f32(x), 16);
}

/* This avoids subnormal float32 values, which take some processors a hundred cycles. */
INLINE f32 load_minifloat(const char *from, const format *k) {
  i32 code = (i32)load_bytes(from), magnitude = code & (k->sign - 1);
  i32 normal = (magnitude << k->dropped) + k->rebias;
  f32 subnormal = __builtin_convertvector(magnitude, f32) * k->unit;
  i32 value = SELECT(i32, normal < k->smallest_normal, subnormal, normal);
  value |= (magnitude > k->largest) | (code == k->unsigned_nan);
  value = SELECT(i32, magnitude == k->infinity, splat(INFINITE), value);
  return (f32)((u32)value | (u32)(code ^ magnitude) << k->sign_shift);
}

INLINE u32 round_minifloat(f32 x, const format *k) {
  i32 magnitude = (i32)x & MAGNITUDE;
  /* Adding this leaves the number of units, rounded, in the low bits of the mantissa. */
  f32 rounding_addend = k->unit * 0x1p23F;
  i32 subnormal = (i32)((f32)magnitude + rounding_addend) - (i32)rounding_addend;
  u32 normal = round_off((u32)(magnitude - k->rebias), k->dropped);
  i32 code = SELECT(i32, magnitude < k->smallest_normal, subnormal, normal);
  code = SELECT(i32, code > k->largest, splat(k->overflow), code);
  i32 with_sign = code | ((i32)((u32)x >> k->sign_shift) & k->sign);
  code = SELECT(i32, with_sign == k->unsigned_nan, code, with_sign);
  return SELECT(u32, magnitude > INFINITE, splat(k->nan), code);
}

enum { HALF_STEP = 1 << (MANTISSA - 1) };

/* Code 0 is 2^-127, a subnormal float32; code 255 is NaN. Both set the mantissa's top bit. */
INLINE f32 load_exponent(const char *from, UNUSED const format *k) {
  u32 code = load_bytes(from);
  return (f32)(code << MANTISSA | ((u32)((code == 0) | (code == 255)) & HALF_STEP));
}

/* Ties go up, and whatever is not positive and in range is NaN. */
INLINE u32 round_exponent(f32 x, UNUSED const format *k) {
  u32 code = ((u32)x + HALF_STEP) >> MANTISSA & (u32)((i32)x >= HALF_STEP + HALF_STEP / 2);
  return (code | (u32)(((i32)x <= 0) | ((i32)x >= INFINITE))) & 0xff;
}

/* Defines widen_NAME and narrow_NAME. Their source and target never overlap, so the last vector can
 * simply overlap the one before it. */
#define DEFINE_CODEC(name, size, store)                                                      \
  INLINE void widen_one_##name(const char *from, char *floats, size_t at, float weight,      \
                               const format *k) {                                            \
    f32 value = load_##name(from + at * (size), k) * weight;                                 \
    STORE(floats + at * sizeof(float), value);                                               \
  }                                                                                          \
  INLINE void narrow_one_##name(const char *floats, char *to, size_t at, const format *k) {  \
    store(to + at * (size), round_##name(LOAD(f32, floats + at * sizeof(float)), k));        \
  }                                                                                          \
  static void widen_##name(const char *from, char *floats, size_t count, float weight,       \
                           const plait_dtype_row *row) {                                     \
    const format k = format_of(row);                                                         \
    const size_t last = count - FLOAT_LANES;                                                 \
    for (size_t at = 0; at < last; at += FLOAT_LANES)                                        \
      widen_one_##name(from, floats, at, weight, &k);                                        \
    widen_one_##name(from, floats, last, weight, &k);                                        \
  }                                                                                          \
  static void narrow_##name(const char *floats, char *to, size_t count,                      \
                            const plait_dtype_row *row) {                                    \
    const format k = format_of(row);                                                         \
    const size_t last = count - FLOAT_LANES;                                                 \
    for (size_t at = 0; at < last; at += FLOAT_LANES) narrow_one_##name(floats, to, at, &k); \
    narrow_one_##name(floats, to, last, &k);                                                 \
  }

#define DEFINE_SUM(name, format_name, size, store)                                              \
  DEFINE_LOOP(                                                                                  \
      name, FLOAT_LANES *(size), (size) == 2 ? 4 : 1, weighted_format_of,                       \
      round_##format_name(load_##format_name(a + at, &k) + load_##format_name(b + at, &k), &k), \
      store)

INLINE f32 mean_of(f32 x, f32 y, const format *k) {
  return (x * k->weights[0] + y * k->weights[1]) / k->divisor;
}

#define DEFINE_MEAN(name, size, store)                                                         \
  DEFINE_LOOP(mean_##name, FLOAT_LANES *(size), 1, weighted_format_of,                         \
              round_##name(mean_of(load_##name(a + at, &k), load_##name(b + at, &k), &k), &k), \
              store)

DEFINE_CODEC(float16, 2, store_halves)
DEFINE_CODEC(bfloat16, 2, store_words)
DEFINE_CODEC(minifloat, 1, store_bytes)
DEFINE_CODEC(exponent, 1, store_bytes)

DEFINE_SUM(sum_float16, float16, 2, store_halves)
DEFINE_SUM(sum_exponent, exponent, 1, store_bytes)
DEFINE_MEAN(float16, 2, store_halves)
DEFINE_MEAN(minifloat, 1, store_bytes)
DEFINE_MEAN(exponent, 1, store_bytes)

#if VECTOR_BYTES == 1
DEFINE_SUM(sum_bfloat16, bfloat16, 2, store_words)
DEFINE_SUM(sum_minifloat, minifloat, 1, store_bytes)
DEFINE_MEAN(bfloat16, 2, store_words)
#else
#include "reduce/kernels/fast_paths.h"
#endif

static void unpack_nibbles(const char *restrict from, char *restrict to, size_t pairs) {
  for (size_t i = 0; i < pairs; i++) {
    to[2 * i] = (char)(from[i] & 0xf);
    to[2 * i + 1] = (char)((uint8_t)from[i] >> 4);
  }
}

static void pack_nibbles(const char *restrict from, char *restrict to, size_t pairs) {
  for (size_t i = 0; i < pairs; i++) to[i] = (char)(from[2 * i] | from[2 * i + 1] << 4);
}

#endif
