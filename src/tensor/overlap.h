/* Whether views share memory. Views that merely interleave, as two columns of a matrix, do not. */
#ifndef PLAIT_TENSOR_OVERLAP_H
#define PLAIT_TENSOR_OVERLAP_H

#include "tensor/view.h"

typedef enum {
  PLAIT_DISJOINT, /* no byte in common, or no elements */
  PLAIT_IN_PLACE, /* `part` is exactly the elements [first, first + part->count) of `whole` */
  PLAIT_PARTIAL_OVERLAP, /* any other overlap */
} plait_overlap;

/* A search that would take more than two million steps gives up, and reports an overlap. */
bool plait_view_overlaps_itself(const plait_view *view);

/* Both have one dtype, and first + part->count <= whole->count. */
plait_overlap plait_view_overlap(const plait_view *part, const plait_view *whole, uint64_t first);

/* For lists in which in[i] and out[i] have one dtype and length: refuses any overlap of an output
 * with another view, except in[i] being out[i]. */
plait_status plait_views_check_disjoint(const plait_view *in, const plait_view *out, size_t count);

#endif
