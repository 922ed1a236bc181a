/* A collective whose arguments have been checked. */
#ifndef PLAIT_COLL_CALL_H
#define PLAIT_COLL_CALL_H

#include "control/signature.h"
#include "progress/request.h"
#include "reduce/compression.h"
#include "reduce/reducer.h"
#include "tensor/view.h"

/* The input or the output of a call: one view, or a list of views that count as one, end to end. */
typedef struct {
  const plait_view *views;
  size_t view_count;
  const uint64_t *view_starts;  /* for several: by view, and one more */
  const uint64_t *block_starts; /* for uneven blocks: by rank, and one more */
} plait_operand;

/* Whether it is one view, whose elements are back to back. */
static inline bool plait_operand_is_contiguous(const plait_operand *operand) {
  return operand->view_count == 1 && operand->views->dimension_count == 0;
}

typedef struct {
  plait_signature signature;
  plait_operand in, out;      /* without views where this rank has no such tensor */
  uint64_t longest_block;     /* in elements, on either side */
  bool in_place;              /* never for a list, some of whose tensors may be and some not */
  plait_reducer reducer;      /* if the collective reduces */
  const plait_view *residual; /* of a compressed call, or NULL */
} plait_call;

/* The length of that many elements in the call's compressed form. */
static inline size_t plait_call_encoded_bytes(const plait_call *call, uint64_t count) {
  return plait_compression_bytes(call->signature.compression, count * call->signature.dtype.lanes);
}

static inline bool plait_call_may_overwrite_input(const plait_call *call) {
  return call->in_place || call->in.view_starts;
}

typedef struct {
  plait_request request;
  plait_call call;
  plait_view views[3]; /* the operands', unless they are lists, and the residual's */
} plait_coll_request;

static inline plait_call *plait_request_call(const plait_request *request) {
  return &PLAIT_CONTAINER(request, plait_coll_request, request)->call;
}

#endif
