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

/* A name for any DLDataType, for messages: `plait_dtype_describe(dtype).text`. */
typedef struct {
  char text[48];
} plait_dtype_text;
plait_dtype_text plait_dtype_describe(DLDataType dtype);

#endif
