/* The table of dtypes, and what follows from a DLDataType alone. */
#ifndef PLAIT_TENSOR_DTYPE_H
#define PLAIT_TENSOR_DTYPE_H

#include <plait/plait.h>

#include "base/common.h"

/* One element, lanes included, must fit the smallest message that an algorithm uses. */
enum { PLAIT_ELEMENT_MAX_BYTES = 16384 };

static inline uint32_t plait_dtype_bits(DLDataType dtype) {
  return (uint32_t)dtype.bits * dtype.lanes;
}

/* The bytes that `count` packed elements take. */
static inline uint64_t plait_dtype_bytes(DLDataType dtype, uint64_t count) {
  return (count * plait_dtype_bits(dtype) + 7) / 8;
}

static inline bool plait_dtype_equal(DLDataType a, DLDataType b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}

/* How the bits of a value are read. The narrow floats come last. */
typedef enum {
  PLAIT_FAMILY_BOOL,
  PLAIT_FAMILY_SIGNED,
  PLAIT_FAMILY_UNSIGNED,
  PLAIT_FAMILY_FLOAT,
  PLAIT_FAMILY_COMPLEX,
  PLAIT_FAMILY_FLOAT16,
  PLAIT_FAMILY_BFLOAT16,
  PLAIT_FAMILY_MINIFLOAT, /* a sign, an exponent and a mantissa in 8 or 4 bits */
  PLAIT_FAMILY_EXPONENT,  /* a power of two */
} plait_family;

/* The parameters of a minifloat format. The last three are bit patterns, without the sign. */
typedef struct {
  uint8_t mantissa_bits;
  uint8_t bias;
  uint8_t largest;  /* the largest finite value */
  uint8_t overflow; /* what anything larger becomes: infinity, NaN, or the largest value */
  uint8_t nan;      /* what a NaN becomes; 0x80 where it takes the place of -0 */
} plait_minifloat;

typedef struct {
  const char *name;
  uint8_t code, bits;
  plait_family family;
  plait_minifloat minifloat;
} plait_dtype_row;

/* The rows are indexed by PJRT's type number. plait_dtype_row_index gives that number for a DLPack
 * code and the base-2 logarithm of the bits. */
enum { PLAIT_DTYPE_CODES = 18 };
extern const plait_dtype_row plait_dtype_rows[];
extern const uint8_t plait_dtype_row_index[PLAIT_DTYPE_CODES][8];

/* The row of one lane of `dtype`, or NULL if plait has no arithmetic for it. */
static inline const plait_dtype_row *plait_dtype_find(DLDataType dtype) {
  if (dtype.code >= PLAIT_DTYPE_CODES || !dtype.bits) return NULL;
  const plait_dtype_row *row =
      &plait_dtype_rows[plait_dtype_row_index[dtype.code][__builtin_ctz(dtype.bits)]];
  return row->bits == dtype.bits ? row : NULL;
}

static inline bool plait_dtype_is_usable(DLDataType dtype) {
  return plait_dtype_bits(dtype) - 1 < PLAIT_ELEMENT_MAX_BYTES * 8;
}

/* Fails with a message that says why `dtype` is not usable. `owner` names the argument or the
 * reduction that has this dtype. */
__attribute__((cold)) plait_status plait_dtype_refuse(DLDataType dtype, const char *owner);

/* A name for any DLDataType, for messages: `plait_dtype_describe(dtype).text`. */
typedef struct {
  char text[48];
} plait_dtype_text;
plait_dtype_text plait_dtype_describe(DLDataType dtype);

#endif
