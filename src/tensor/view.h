/* A view is a DLTensor that has been validated and simplified. It presents the tensor as one
 * sequence of elements in row-major order, whatever its strides are. */
#ifndef PLAIT_TENSOR_VIEW_H
#define PLAIT_TENSOR_VIEW_H

#include "tensor/dtype.h"

enum { PLAIT_MAX_DIMENSIONS = 64 };

typedef struct {
  int64_t length;
  int64_t stride; /* in bytes */
} plait_dimension;

/* A view keeps no pointer to the DLTensor, and can be copied. A dense (contiguous) view never
 * touches `dimensions`, so making one costs a few stores. */
typedef struct {
  char *base; /* the first element */
  uint64_t count;
  DLDataType dtype;
  int32_t dimension_count; /* after merging adjacent dimensions; 0 for a dense view */
  /* A strided view consists of runs: groups of this many contiguous elements, each of which starts
   * on a byte. The dimensions, innermost first, give the strides between runs. */
  uint64_t run;
  plait_dimension dimensions[PLAIT_MAX_DIMENSIONS];
} plait_view;

static inline void plait_view_init_dense(plait_view *view, void *base, DLDataType dtype,
                                         uint64_t count) {
  view->base = base;
  view->count = count;
  view->dtype = dtype;
  view->dimension_count = 0;
}

void *plait_view_span_strided(const plait_view *view, uint64_t first, uint64_t count);

/* The address of the elements [first, first + count) if they are contiguous and fill whole bytes,
 * and otherwise NULL. `count` must not be 0. */
static inline void *plait_view_span(const plait_view *view, uint64_t first, uint64_t count) {
  if (view->dimension_count) return plait_view_span_strided(view, first, count);
  uint64_t bits = plait_dtype_bits(view->dtype);
  return (first * bits | count * bits) % 8 ? NULL : view->base + first * bits / 8;
}

/* Copy the elements [first, first + count) to and from a packed array, where they start at
 * element `packed_first`. Bits that share a byte with them are left unchanged. */
void plait_view_read(const plait_view *view, uint64_t first, uint64_t count, void *packed,
                     uint64_t packed_first);
void plait_view_write(const plait_view *view, uint64_t first, uint64_t count, const void *packed,
                      uint64_t packed_first);

#endif
