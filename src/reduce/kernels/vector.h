/* The vector types, and the loop that every kernel shares.
 *
 * Each kernel is written once, in the compiler's generic vectors, and compiled for every
 * instruction set. The .c file of an instruction set defines VECTOR_BYTES (1 for vectors of a
 * single element), includes this file, defines a few conversions with intrinsics, and then includes
 * table.h. */
#ifndef PLAIT_REDUCE_KERNELS_VECTOR_H
#define PLAIT_REDUCE_KERNELS_VECTOR_H

#include <string.h>

#include "reduce/kernels.h"

#define INLINE static inline __attribute__((always_inline))
#define UNUSED __attribute__((unused))

/* The bits of float32's usual quiet NaN, and of float16's infinity. */
enum { QUIET_NAN = 0x7fc00000, HALF_INFINITE = 0x7c00 };

#define VECTOR_OF(bytes) __attribute__((vector_size(VECTOR_BYTES > 1 ? VECTOR_BYTES : (bytes))))
typedef uint8_t u8 VECTOR_OF(1);
typedef uint16_t u16 VECTOR_OF(2);
typedef uint32_t u32 VECTOR_OF(4);
typedef uint64_t u64 VECTOR_OF(8);
typedef int8_t i8 VECTOR_OF(1);
typedef int16_t i16 VECTOR_OF(2);
typedef int32_t i32 VECTOR_OF(4);
typedef int64_t i64 VECTOR_OF(8);
typedef float f32 VECTOR_OF(4);
typedef double f64 VECTOR_OF(8);
typedef float c64 VECTOR_OF(8);
typedef double c128 VECTOR_OF(16);

enum { FLOAT_LANES = sizeof(f32) / sizeof(float) };

/* The bits of `yes` where a comparison held, and of `no` elsewhere. */
#ifndef BLEND
#define BLEND(mask, yes, no) (((mask) & (yes)) | (~(mask) & (no)))
#endif
#define SELECT(type, condition, yes, no) ((type)BLEND((type)(condition), (type)(yes), (type)(no)))

#define LOAD(type, address)                    \
  __extension__({                              \
    type loaded;                               \
    memcpy(&loaded, (address), sizeof loaded); \
    loaded;                                    \
  })

#define UNROLLED _Pragma("GCC unroll 16")

/* Defines a plait_combine_fn called `name`.
 *
 * - `prepare` turns the kernel's constants into `k`, once, before the loop.
 * - `result` is an expression in `a + at`, `b + at` and `k` that gives one vector.
 * - `store` writes that vector, as `step` bytes.
 * - `group` vectors are written to one target before any is written to the other.
 *
 * If the length is not a multiple of `step`, the last vector overlaps the one before it. It is
 * computed first, since a target that is also a source would otherwise have changed under it. */
#define DEFINE_LOOP(name, step, group, prepare, result, store)                                 \
  static void name(const char *a, const char *b, char *to, char *also, size_t bytes,           \
                   const plait_kernel_constants *constants) {                                  \
    const __auto_type k UNUSED = prepare(constants);                                           \
    const size_t size = (step), last = bytes - size;                                           \
    size_t at = last;                                                                          \
    __auto_type ending = (result);                                                             \
    for (at = 0; VECTOR_BYTES > 1 && (group) > 1 && at + ((group)-1) * size < last;) {         \
      __typeof__(ending) values[group];                                                        \
      const size_t start = at;                                                                 \
      UNROLLED for (size_t i = 0; i < (group); i++, at += size) values[i] = (result);          \
      UNROLLED for (size_t i = 0; i < (group); i++) store(to + start + i * size, values[i]);   \
      if (!also) continue;                                                                     \
      UNROLLED for (size_t i = 0; i < (group); i++) store(also + start + i * size, values[i]); \
    }                                                                                          \
    for (; at < last; at += size) {                                                            \
      const __auto_type value = (result);                                                      \
      store(to + at, value);                                                                   \
      if (also) store(also + at, value);                                                       \
    }                                                                                          \
    store(to + last, ending);                                                                  \
    if (also) store(also + last, ending);                                                      \
  }

#define STORE(address, value) memcpy(address, &(value), sizeof(value))

/* Which NaN an operation gives differs between processors, and with the order in which the compiler
 * puts the operands. So every NaN is replaced by the same one. */
INLINE f32 canonical_nan_f32(f32 x) { return (f32)SELECT(u32, x != x, (u32){0} + QUIET_NAN, x); }
INLINE f64 canonical_nan_f64(f64 x) {
  return (f64)SELECT(u64, x != x, (u64){0} + UINT64_C(0x7ff8000000000000), x);
}

#endif
