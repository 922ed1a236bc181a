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

/* For views of any dtypes and lengths. It gives up in the same way. */
bool plait_views_share_memory(const plait_view *a, const plait_view *b);

/* The two views have the same dtype, and first + part->count <= whole->count. */
plait_overlap plait_view_overlap(const plait_view *part, const plait_view *whole, uint64_t first);

/* Checks two lists in which in[i] and out[i] have the same dtype and length. It fails if an output
 * overlaps any other view, except that in[i] may be the same elements as out[i]. */
plait_status plait_views_check_disjoint(const plait_view *in, const plait_view *out, size_t count);

#endif
