/* A checked view of a DLTensor: a row-major sequence of elements, wherever they lie. */
#ifndef PLAIT_TENSOR_VIEW_H
#define PLAIT_TENSOR_VIEW_H

#include "tensor/dtype.h"

enum { PLAIT_MAX_DIMENSIONS = 64 };

typedef struct {
  int64_t length;
  int64_t stride; /* in bytes */
} plait_dimension;

/* It borrows nothing from the descriptor, and can be copied. A dense view never touches
 * `dimensions`, so making one costs a few stores. */
typedef struct {
  char *base; /* the first element */
  uint64_t count;
  DLDataType dtype;
  int32_t dimension_count; /* after merging; 0 when the elements are packed back to back */
  /* Otherwise they come in runs of this many packed elements, each of which starts on a byte, and
   * the dimensions, innermost first, lead from run to run. */
  uint64_t run;
  plait_dimension dimensions[PLAIT_MAX_DIMENSIONS];
} plait_view;

/* Checks `tensor`, which may be NULL, and calls it `name` in a refusal. A view that will be
 * written must not overlap itself. */
plait_status plait_view_init(plait_view *view, const DLTensor *tensor, const char *name,
                             bool written);

static inline void plait_view_init_dense(plait_view *view, void *base, DLDataType dtype,
                                         uint64_t count) {
  view->base = base;
  view->count = count;
  view->dtype = dtype;
  view->dimension_count = 0;
}

void *plait_view_span_strided(const plait_view *view, uint64_t first, uint64_t count);

/* The address of the elements [first, first + count) if they are whole bytes, back to back;
 * otherwise NULL. count > 0. */
static inline void *plait_view_span(const plait_view *view, uint64_t first, uint64_t count) {
  if (view->dimension_count) return plait_view_span_strided(view, first, count);
  uint64_t bits = plait_dtype_bits(view->dtype);
  return (first * bits | count * bits) % 8 ? NULL : view->base + first * bits / 8;
}

/* Copy the elements [first, first + count) to and from a packed array, where they start at
 * element `packed_first`. Bits that share a byte with them stay as they were. */
void plait_view_read(const plait_view *view, uint64_t first, uint64_t count, void *packed,
                     uint64_t packed_first);
void plait_view_write(const plait_view *view, uint64_t first, uint64_t count, const void *packed,
                      uint64_t packed_first);

#endif
