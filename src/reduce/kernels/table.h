/* Collects the kernels in a plait_kernels. The including file defines KERNELS as its name, and
 * NARROWER as the table that takes arrays shorter than one vector. */
#include "reduce/kernels/arithmetic.h"
#include "reduce/kernels/int8_blocks.h"
#include "reduce/kernels/narrow.h"

#define INTEGER_ROW(bits)                                                                       \
  [PLAIT_OPERAND_INT##                                                                          \
      bits] = {[PLAIT_REDUCTION_SUM] = sum_##bits,  [PLAIT_REDUCTION_PRODUCT] = product_##bits, \
               [PLAIT_REDUCTION_MAX] = max_i##bits, [PLAIT_REDUCTION_MIN] = min_i##bits,        \
               [PLAIT_UNSIGNED_MAX] = max_u##bits,  [PLAIT_UNSIGNED_MIN] = min_u##bits,         \
               [PLAIT_REDUCTION_BAND] = and_bits,   [PLAIT_REDUCTION_BOR] = or_bits,            \
               [PLAIT_REDUCTION_BXOR] = xor_bits}

#define ARITHMETIC_ROW(part, whole)                                        \
  [PLAIT_REDUCTION_SUM] = sum_##part, [PLAIT_REDUCTION_AVG] = mean_##part, \
  [PLAIT_REDUCTION_PRODUCT] = product_##whole
#define FLOAT_ROW(type) \
  ARITHMETIC_ROW(type, type), [PLAIT_REDUCTION_MAX] = max_##type, [PLAIT_REDUCTION_MIN] = min_##type

#define CODEC_ROW(family, name) \
  [PLAIT_FAMILY_##family -      \
      PLAIT_FAMILY_FLOAT16] = {widen_##name, narrow_##name, sum_##name, mean_##name}

const plait_kernels KERNELS = {
    .vector_bytes = VECTOR_BYTES,
    .narrower = NARROWER,
    .combine = {[PLAIT_OPERAND_BOOL] = {[PLAIT_REDUCTION_SUM] = or_bool,
                                        [PLAIT_REDUCTION_PRODUCT] = and_bool,
                                        [PLAIT_REDUCTION_MAX] = or_bool,
                                        [PLAIT_REDUCTION_MIN] = and_bool,
                                        [PLAIT_REDUCTION_BAND] = and_bool,
                                        [PLAIT_REDUCTION_BOR] = or_bool,
                                        [PLAIT_REDUCTION_BXOR] = xor_bool},
                INTEGER_ROW(2),
                INTEGER_ROW(4),
                INTEGER_ROW(8),
                INTEGER_ROW(16),
                INTEGER_ROW(32),
                INTEGER_ROW(64),
                [PLAIT_OPERAND_FLOAT32] = {FLOAT_ROW(f32)},
                [PLAIT_OPERAND_FLOAT64] = {FLOAT_ROW(f64)},
                [PLAIT_OPERAND_COMPLEX64] = {ARITHMETIC_ROW(f32, c64)},
                [PLAIT_OPERAND_COMPLEX128] = {ARITHMETIC_ROW(f64, c128)}},
    .codecs = {CODEC_ROW(FLOAT16, float16), CODEC_ROW(BFLOAT16, bfloat16),
               CODEC_ROW(MINIFLOAT, minifloat), CODEC_ROW(EXPONENT, exponent)},
    .unpack_nibbles = unpack_nibbles,
    .pack_nibbles = pack_nibbles,
    .encode_int8 = encode_int8,
    .decode_int8 = decode_int8,
    .keep_difference = keep_difference,
};
