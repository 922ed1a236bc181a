/* Walks a strided view from one run of packed elements to the next. */
#ifndef PLAIT_TENSOR_RUNS_H
#define PLAIT_TENSOR_RUNS_H

#include "tensor/view.h"

/* The position of one run: its address, and its index in each dimension. */
typedef struct {
  char *address;
  int64_t index[PLAIT_MAX_DIMENSIONS];
} plait_run;

static inline void plait_run_seek(plait_run *at, const plait_view *view, uint64_t number) {
  at->address = view->base;
  at->index[0] = 0;
  for (int32_t d = 0; d < view->dimension_count; d++) {
    uint64_t length = (uint64_t)view->dimensions[d].length;
    at->index[d] = (int64_t)(number % length);
    at->address += at->index[d] * view->dimensions[d].stride;
    number /= length;
  }
}

/* `runs` must not lead past the end of the innermost dimension. */
static inline void plait_run_advance(plait_run *at, const plait_view *view, int64_t runs) {
  for (int32_t d = 0; d < view->dimension_count; d++, runs = 1) {
    plait_dimension dimension = view->dimensions[d];
    if (at->index[d] + runs < dimension.length) {
      at->index[d] += runs;
      at->address += runs * dimension.stride;
      return;
    }
    at->address -= at->index[d] * dimension.stride;
    at->index[d] = 0;
  }
}

#endif
