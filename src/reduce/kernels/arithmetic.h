/* The kernels for the dtypes that need no conversion: bool, integers, float32, float64 and complex.
 */
#ifndef PLAIT_REDUCE_KERNELS_ARITHMETIC_H
#define PLAIT_REDUCE_KERNELS_ARITHMETIC_H

#include "reduce/kernels/vector.h"

INLINE double divisor_of(const plait_kernel_constants *constants) { return constants->divisor; }

/* Defines a kernel that computes `expression`, which may use the vectors `x` and `y`, and
 * `divisor`. */
#define DEFINE_GROUPED_KERNEL(name, type, group, expression)                                  \
  INLINE type name##_of(type x, type y, UNUSED double divisor) { return (type)(expression); } \
  DEFINE_LOOP(name, sizeof(type), group, divisor_of,                                          \
              name##_of(LOAD(type, a + at), LOAD(type, b + at), k), STORE)
#define DEFINE_KERNEL(name, type, expression) DEFINE_GROUPED_KERNEL(name, type, 1, expression)
/* The same, unrolled for speed at the price of more code. */
#define DEFINE_HOT_KERNEL(name, type, expression) DEFINE_GROUPED_KERNEL(name, type, 4, expression)

DEFINE_KERNEL(and_bits, u8, x &y)
DEFINE_KERNEL(or_bits, u8, x | y)
DEFINE_KERNEL(xor_bits, u8, x ^ y)

/* Any byte but 0 is true, and a result is 0 or 1. */
DEFINE_KERNEL(and_bool, u8, (x != 0) & (y != 0) & 1)
DEFINE_KERNEL(or_bool, u8, ((x | y) != 0) & 1)
DEFINE_KERNEL(xor_bool, u8, ((x != 0) ^ (y != 0)) & 1)

#define DEFINE_INTEGER(bits)                                        \
  DEFINE_HOT_KERNEL(sum_##bits, u##bits, x + y)                     \
  DEFINE_KERNEL(product_##bits, u##bits, (x * y))                   \
  DEFINE_KERNEL(max_i##bits, i##bits, SELECT(i##bits, x > y, x, y)) \
  DEFINE_KERNEL(min_i##bits, i##bits, SELECT(i##bits, x > y, y, x)) \
  DEFINE_KERNEL(max_u##bits, u##bits, SELECT(u##bits, x > y, x, y)) \
  DEFINE_KERNEL(min_u##bits, u##bits, SELECT(u##bits, x > y, y, x))

DEFINE_INTEGER(8)
DEFINE_INTEGER(16)
DEFINE_INTEGER(32)
DEFINE_INTEGER(64)

/* For integers of 2 and 4 bits. Each value in a byte is shifted in turn to the top of that byte,
 * where the 8-bit operation wraps and compares as the narrower one would. A product needs its
 * second factor at the bottom instead. */
#define DEFINE_PACKED_KERNEL(name, bits, type, operation, y_shift)                                \
  INLINE u8 name##_fields(u8 x, u8 y) {                                                           \
    const uint8_t top = (uint8_t)(0xff << (8 - (bits)));                                          \
    u8 result = {0};                                                                              \
    UNROLLED for (int up = 0; up < 8; up += (bits)) result |=                                     \
        (u8)operation##_of((type)(x << up & top), (type)((y << up & top) >> (y_shift)), 0) >> up; \
    return result;                                                                                \
  }                                                                                               \
  DEFINE_KERNEL(name, u8, name##_fields(x, y))

#define DEFINE_PACKED_INTEGER(bits)                                     \
  DEFINE_PACKED_KERNEL(sum_##bits, bits, u8, sum_8, 0)                  \
  DEFINE_PACKED_KERNEL(product_##bits, bits, u8, product_8, 8 - (bits)) \
  DEFINE_PACKED_KERNEL(max_i##bits, bits, i8, max_i8, 0)                \
  DEFINE_PACKED_KERNEL(min_i##bits, bits, i8, min_i8, 0)                \
  DEFINE_PACKED_KERNEL(max_u##bits, bits, u8, max_u8, 0)                \
  DEFINE_PACKED_KERNEL(min_u##bits, bits, u8, min_u8, 0)

DEFINE_PACKED_INTEGER(2)
DEFINE_PACKED_INTEGER(4)

/* The maximum or minimum. The two selections differ only where x and y are zeros of different
 * signs, and combining their bits with `join` then orders -0 below +0. Where either is NaN, all
 * bits are set, which is a NaN too. */
#define EXTREME(type, beyond, join)                                       \
  ((SELECT(type, x beyond y, x, y) join SELECT(type, y beyond x, y, x)) | \
   (type)((x != x) | (y != y)))

#define DEFINE_FLOAT(type, integers, scalar)                                            \
  DEFINE_HOT_KERNEL(sum_##type, type, canonical_nan_##type(x + y))                      \
  DEFINE_KERNEL(product_##type, type, canonical_nan_##type(x *y))                       \
  DEFINE_HOT_KERNEL(mean_##type, type, canonical_nan_##type((x + y) / (scalar)divisor)) \
  DEFINE_KERNEL(max_##type, type, canonical_nan_##type((type)EXTREME(integers, >, &)))  \
  DEFINE_KERNEL(min_##type, type, canonical_nan_##type((type)EXTREME(integers, <, |)))

DEFINE_FLOAT(f32, u32, float)
DEFINE_FLOAT(f64, u64, double)

/* The textbook product, each of its four multiplications rounded. */
#define DEFINE_COMPLEX(type)                                                            \
  INLINE type multiply_##type(type x, type y) {                                         \
    type real, imaginary, swapped, signs;                                               \
    UNROLLED for (size_t i = 0; i < sizeof x / sizeof x[0]; i++) {                      \
      real[i] = x[i & ~(size_t)1];                                                      \
      imaginary[i] = x[i | 1];                                                          \
      swapped[i] = y[i ^ 1];                                                            \
      signs[i] = i % 2 ? 1 : -1;                                                        \
    }                                                                                   \
    type product = real * y + imaginary * signs * swapped;                              \
    __auto_type nan = product != product;                                               \
    return (type)SELECT(__typeof__(nan), nan, (type){0} + __builtin_nanf(""), product); \
  }                                                                                     \
  DEFINE_KERNEL(product_##type, type, multiply_##type(x, y))

DEFINE_COMPLEX(c64)
DEFINE_COMPLEX(c128)

#endif
