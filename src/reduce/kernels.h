/* The loops that reductions are made of: one table for each instruction set. */
#ifndef PLAIT_REDUCE_KERNELS_H
#define PLAIT_REDUCE_KERNELS_H

#include "base/isa.h"
#include "tensor/dtype.h"

/* What a kernel combines. The integers and the floats are each in order of width. */
typedef enum {
  PLAIT_OPERAND_BOOL,
  PLAIT_OPERAND_INT2,
  PLAIT_OPERAND_INT4,
  PLAIT_OPERAND_INT8,
  PLAIT_OPERAND_INT16,
  PLAIT_OPERAND_INT32,
  PLAIT_OPERAND_INT64,
  PLAIT_OPERAND_FLOAT32,
  PLAIT_OPERAND_FLOAT64,
  PLAIT_OPERAND_COMPLEX64,
  PLAIT_OPERAND_COMPLEX128,
  PLAIT_OPERAND_COUNT
} plait_kernel_operand;

/* An operation is a plait_reduction_type or one of these. The avg operation is (a + b) / divisor.
 */
enum { PLAIT_UNSIGNED_MAX = PLAIT_REDUCTION_BXOR + 1, PLAIT_UNSIGNED_MIN, PLAIT_OPERATION_COUNT };

typedef struct {
  const plait_dtype_row *row;
  float weights[2]; /* of a and b, in the mean of narrow floats */
  double divisor;
} plait_kernel_constants;

/* Writes `a op b` to `to`, and to `also` unless that is NULL. Any two of the four arrays may be the
 * same. */
typedef void plait_combine_fn(const char *a, const char *b, char *to, char *also, size_t bytes,
                              const plait_kernel_constants *constants);

/* Converts a narrow float, stored in one or two bytes, to float32 and back. `widen` also multiplies
 * by `weight`. Only narrowing rounds. */
typedef struct {
  void (*widen)(const char *from, char *floats, size_t count, float weight,
                const plait_dtype_row *row);
  void (*narrow)(const char *floats, char *to, size_t count, const plait_dtype_row *row);
  /* These widen, add and narrow in one loop, for the common case of two sources. They do not take
   * 4-bit floats. */
  plait_combine_fn *sum, *mean;
} plait_codec;

enum { PLAIT_WIDEST_VECTOR = 64 };

/* The values in a block of int8, and its length with its scale. */
enum { PLAIT_INT8_BLOCK = 256, PLAIT_INT8_BLOCK_BYTES = sizeof(float) + PLAIT_INT8_BLOCK };

typedef struct plait_kernels {
  /* A kernel needs at least this many bytes of the tensor's dtype. Shorter arrays go to `narrower`.
   */
  size_t vector_bytes;
  const struct plait_kernels *narrower;
  plait_combine_fn *combine[PLAIT_OPERAND_COUNT][PLAIT_OPERATION_COUNT];
  plait_codec codecs[PLAIT_FAMILY_EXPONENT + 1 - PLAIT_FAMILY_FLOAT16];
  /* These convert between `pairs` bytes of packed 4-bit values and one byte for each value. */
  void (*unpack_nibbles)(const char *from, char *to, size_t pairs);
  void (*pack_nibbles)(const char *from, char *to, size_t pairs);
  /* For compression. These take a multiple of PLAIT_INT8_BLOCK values. */
  void (*encode_int8)(const char *floats, char *blocks, size_t count);
  void (*decode_int8)(const char *blocks, char *floats, size_t count);
  /* Replaces `rounded` by `exact` minus that, or by 0 unless that is at most `limit` in size. */
  void (*keep_difference)(const char *exact, char *rounded, size_t count, float limit);
} plait_kernels;

/* For a narrow float. */
static inline const plait_codec *plait_codec_of(const plait_kernels *kernels,
                                                const plait_dtype_row *row) {
  return &kernels->codecs[row->family - PLAIT_FAMILY_FLOAT16];
}

extern const plait_kernels plait_kernels_scalar, plait_kernels_neon, plait_kernels_avx2,
    plait_kernels_avx512;
/* NULL for the instruction sets of other architectures. */
extern const plait_kernels *const plait_kernels_by_isa[PLAIT_ISA_AUTO];

/* The widest of `kernels` and its narrower ones that can take `bytes`, which is not 0. */
static inline const plait_kernels *plait_kernels_fitting(const plait_kernels *kernels,
                                                         size_t bytes) {
  while (bytes < kernels->vector_bytes) kernels = kernels->narrower;
  return kernels;
}

#endif
