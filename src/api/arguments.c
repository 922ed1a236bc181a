/* Everything that can be refused before a byte is sent. */
#include "api/arguments.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/compression.h"
#include "tensor/check.h"
#include "tensor/overlap.h"

enum { LONGEST_LIST = 1 << 20 };

static plait_status check_same_dtype(const plait_view *a, const char *a_name, const plait_view *b,
                                     const char *b_name) {
  if (plait_dtype_equal(a->dtype, b->dtype)) return PLAIT_OK;
  return plait_fail(PLAIT_ERR_ARGUMENT, "the dtype of %s is %s, but that of %s is %s", a_name,
                    plait_dtype_describe(a->dtype).text, b_name,
                    plait_dtype_describe(b->dtype).text);
}

static plait_status check_same_count(const plait_view *in, const char *in_name,
                                     const plait_view *out, const char *out_name) {
  if (in->count == out->count) return PLAIT_OK;
  return plait_fail(PLAIT_ERR_ARGUMENT,
                    "%s has %" PRIu64 " elements, but %s has %" PRIu64 "; the counts must be equal",
                    in_name, in->count, out_name, out->count);
}

static plait_status check_overlap(plait_call *call, const plait_view *part, const plait_view *whole,
                                  uint64_t first) {
  plait_overlap overlap = plait_view_overlap(part, whole, first);
  call->in_place = overlap == PLAIT_IN_PLACE;
  if (overlap != PLAIT_PARTIAL_OVERLAP) return PLAIT_OK;
  return plait_fail(PLAIT_ERR_ARGUMENT, "in and out overlap without being in place");
}

/* ---- Lists ---- */

static plait_status check_list_entry(const plait_arguments *a, size_t i, plait_view *in,
                                     plait_view *out) {
  plait_status status = plait_view_init(&in[i], &a->in[i], "in", false);
  if (status == PLAIT_OK) status = plait_view_init(&out[i], &a->out[i], "out", true);
  if (status == PLAIT_OK) status = check_same_dtype(&in[i], "in", &out[i], "out");
  if (status == PLAIT_OK) status = check_same_dtype(&in[i], "in", in, "the first tensor");
  if (status == PLAIT_OK) status = check_same_count(&in[i], "in", &out[i], "out");
  return status == PLAIT_OK
             ? status
             : plait_fail(status, "tensor %zu of the list: %s", i, plait_last_error());
}

static plait_status check_list_tensors(const plait_arguments *a, plait_coll_request *request) {
  size_t length = a->list_length;
  if (length > LONGEST_LIST)
    return plait_fail(PLAIT_ERR_ARGUMENT, "count is %zu, but a list holds at most %d tensors",
                      length, LONGEST_LIST);
  if (length == 0) return PLAIT_OK;
  if (!a->in || !a->out) return plait_fail(PLAIT_ERR_ARGUMENT, "%s is NULL", a->in ? "out" : "in");
  request->request.owned =
      malloc(2 * length * sizeof(plait_view) + (length + 1) * sizeof(uint64_t));
  if (!request->request.owned) return plait_fail_memory("the list of tensors");
  plait_view *in = request->request.owned, *out = in + length;
  uint64_t *starts = (uint64_t *)(out + length);
  starts[0] = 0;
  for (size_t i = 0; i < length; i++) {
    plait_status status = check_list_entry(a, i, in, out);
    if (status != PLAIT_OK) return status;
    starts[i + 1] = starts[i] + in[i].count;
  }
  plait_call *call = &request->call;
  call->in = (plait_operand){.views = in, .view_count = length, .view_starts = starts};
  call->out = (plait_operand){.views = out, .view_count = length, .view_starts = starts};
  call->signature.dtype = in->dtype;
  call->signature.count = starts[length];
  return plait_views_check_disjoint(in, out, length);
}

/* ---- Blocks ---- */

/* `whole` is NULL on a rank that lacks the tensor of all blocks. */
static plait_status sum_counts(const plait_comm *comm, const int64_t *counts, const char *name,
                               const plait_view *whole, const char *whole_name, uint64_t *starts,
                               plait_call *call) {
  if (!counts) return plait_fail(PLAIT_ERR_ARGUMENT, "%s is NULL", name);
  starts[0] = 0;
  for (int32_t rank = 0; rank < comm->size; rank++) {
    if (counts[rank] < 0)
      return plait_fail(PLAIT_ERR_ARGUMENT, "%s[%d] is negative: %" PRId64, name, rank,
                        counts[rank]);
    if (__builtin_add_overflow(starts[rank], (uint64_t)counts[rank], &starts[rank + 1]))
      return plait_fail(PLAIT_ERR_ARGUMENT, "the sum of %s overflows", name);
    call->longest_block = PLAIT_MAX(call->longest_block, (uint64_t)counts[rank]);
  }
  if (!whole || starts[comm->size] == whole->count) return PLAIT_OK;
  return plait_fail(PLAIT_ERR_ARGUMENT, "%s add up to %" PRIu64 ", but %s has %" PRIu64 " elements",
                    name, starts[comm->size], whole_name, whole->count);
}

static plait_status check_uneven_alltoall(const plait_comm *comm, const plait_arguments *a,
                                          plait_call *call, const plait_view *in,
                                          const plait_view *out, uint64_t *starts) {
  size_t length = (size_t)comm->size + 1;
  call->in.block_starts = starts;
  call->out.block_starts = starts + length;
  plait_status status = sum_counts(comm, a->in_counts, "in_counts", in, "in", starts, call);
  if (status == PLAIT_OK)
    status = sum_counts(comm, a->out_counts, "out_counts", out, "out", starts + length, call);
  if (status != PLAIT_OK) return status;
  if (a->in_counts[comm->rank] != a->out_counts[comm->rank])
    return plait_fail(PLAIT_ERR_ARGUMENT,
                      "this rank sends itself %" PRId64
                      " elements by in_counts, but receives %" PRId64 " by out_counts",
                      a->in_counts[comm->rank], a->out_counts[comm->rank]);
  status =
      in->count < out->count ? check_overlap(call, in, out, 0) : check_overlap(call, out, in, 0);
  if (call->in_place && memcmp(starts, starts + length, length * sizeof *starts) != 0)
    return plait_fail(PLAIT_ERR_ARGUMENT,
                      "in and out overlap, but in_counts and out_counts differ");
  return status;
}

static plait_status check_alltoall(const plait_comm *comm, plait_call *call, const plait_view *in,
                                   const plait_view *out) {
  plait_status status = check_same_count(in, "in", out, "out");
  if (status != PLAIT_OK) return status;
  call->signature.count = call->longest_block = in->count / (uint64_t)comm->size;
  if (call->signature.count * (uint64_t)comm->size != in->count)
    return plait_fail(PLAIT_ERR_ARGUMENT,
                      "in has %" PRIu64 " elements, a count that does not divide among %d ranks",
                      in->count, comm->size);
  return check_overlap(call, in, out, 0);
}

/* One tensor is this rank's block, and the other, if this rank has it, is all of them. */
static plait_status check_block_and_whole(const plait_comm *comm, const plait_arguments *a,
                                          plait_call *call, const plait_view *in,
                                          const plait_view *out, uint64_t *starts) {
  bool gathers = plait_collectives[a->collective].in == PLAIT_OWN_BLOCK;
  const plait_view *block = gathers ? in : out;
  const plait_view *whole = gathers ? call->out.views : call->in.views;
  const char *block_name = gathers ? "in" : "out", *whole_name = gathers ? "out" : "in";
  if (!starts) {
    call->signature.count = call->longest_block = block->count;
    if (!whole) return PLAIT_OK;
    uint64_t total = 0;
    if (__builtin_mul_overflow(block->count, (uint64_t)comm->size, &total) || total != whole->count)
      return plait_fail(PLAIT_ERR_ARGUMENT,
                        "%s has %" PRIu64
                        " elements, but its count must be %d ranks times the %" PRIu64 " of %s",
                        whole_name, whole->count, comm->size, block->count, block_name);
    return check_overlap(call, block, whole, block->count * (uint64_t)comm->rank);
  }
  plait_status status = sum_counts(comm, a->in_counts, "counts", whole, whole_name, starts, call);
  if (status != PLAIT_OK) return status;
  if ((uint64_t)a->in_counts[comm->rank] != block->count)
    return plait_fail(PLAIT_ERR_ARGUMENT,
                      "counts[%d] is %" PRId64 ", but %s has %" PRIu64 " elements", comm->rank,
                      a->in_counts[comm->rank], block_name, block->count);
  call->in.block_starts = call->out.block_starts = starts;
  call->signature.count = starts[comm->size];
  uint64_t hash = 0;
  for (int32_t rank = 0; rank <= comm->size; rank++) hash = plait_hash(hash, starts[rank]);
  call->signature.detail = (uint32_t)(hash >> 32);
  return whole ? check_overlap(call, block, whole, starts[comm->rank]) : PLAIT_OK;
}

static plait_status check_blocks(const plait_comm *comm, const plait_arguments *a,
                                 plait_coll_request *request, const plait_view *in,
                                 const plait_view *out) {
  plait_call *call = &request->call;
  if (a->uneven) {
    call->signature.uneven = 1;
    request->request.owned = malloc(2 * ((size_t)comm->size + 1) * sizeof(uint64_t));
    if (!request->request.owned) return plait_fail_memory("the counts");
  }
  if (a->collective != PLAIT_ALLTOALL)
    return check_block_and_whole(comm, a, call, in, out, request->request.owned);
  return a->uneven ? check_uneven_alltoall(comm, a, call, in, out, request->request.owned)
                   : check_alltoall(comm, call, in, out);
}

/* A message may have to hold an element of every rank's block. */
static plait_status check_element_fits(const plait_comm *comm, const plait_call *call) {
  bool reduces = plait_collectives[call->signature.collective].reduces;
  uint64_t bytes = plait_dtype_bytes(reduces ? call->reducer.partial_dtype : call->signature.dtype,
                                     (uint64_t)comm->size);
  if (bytes <= PLAIT_MESSAGE_MAX || call->signature.collective == PLAIT_ALLTOALL) return PLAIT_OK;
  return plait_fail(PLAIT_ERR_UNSUPPORTED,
                    "one %s element for each of %d ranks takes %" PRIu64
                    " bytes, and the limit is %d; use fewer lanes",
                    plait_dtype_describe(call->signature.dtype).text, comm->size, bytes,
                    PLAIT_MESSAGE_MAX);
}

/* ---- Any collective ---- */

static plait_status check_tensors(const plait_comm *comm, const plait_arguments *a,
                                  plait_coll_request *request) {
  const plait_collective_info *info = &plait_collectives[a->collective];
  plait_call *call = &request->call;
  plait_view *in = &request->views[0], *out = &request->views[1];
  bool has_in = !info->root_in || comm->rank == a->root;
  bool has_out =
      a->collective == PLAIT_BROADCAST ? !has_in : !info->root_out || comm->rank == a->root;
  bool one_tensor = a->collective == PLAIT_BROADCAST;
  plait_status status = PLAIT_OK;
  if (has_in && has_out && a->in == a->out) in = out;
  if (has_in) status = plait_view_init(in, a->in, one_tensor ? "tensor" : "in", in == out);
  if (has_out && in != out && status == PLAIT_OK)
    status = plait_view_init(out, a->out, one_tensor ? "tensor" : "out", true);
  if (has_in && has_out && status == PLAIT_OK) status = check_same_dtype(in, "in", out, "out");
  if (status != PLAIT_OK) return status;
  if (has_in) call->in = (plait_operand){.views = in, .view_count = 1};
  if (has_out) call->out = (plait_operand){.views = out, .view_count = 1};
  call->signature.dtype = (has_in ? in : out)->dtype;
  if (info->in != PLAIT_WHOLE_TENSOR) return check_blocks(comm, a, request, in, out);

  call->signature.count = (has_in ? in : out)->count;
  if (!has_in || !has_out) return PLAIT_OK;
  call->in_place = in == out;
  if (call->in_place) return PLAIT_OK;
  status = check_same_count(in, "in", out, "out");
  return status == PLAIT_OK ? check_overlap(call, in, out, 0) : status;
}

static inline plait_status check_reduction(const plait_comm *comm, const plait_arguments *a,
                                           plait_call *call) {
  plait_signature *signature = &call->signature;
  plait_status status =
      plait_reducer_init(&call->reducer, a->reduction, signature->dtype, comm->context->isa);
  if (status != PLAIT_OK) return status;
  if (call->reducer.type == PLAIT_REDUCTION_AVG && plait_collectives[a->collective].is_scan)
    return plait_fail(PLAIT_ERR_UNSUPPORTED,
                      "a scan cannot use avg, which is not an operation on two values; use sum, "
                      "and divide");
  if (call->reducer.type != PLAIT_REDUCTION_CUSTOM) {
    signature->reduction = (uint8_t)call->reducer.type;
    return PLAIT_OK;
  }
  signature->reduction = PLAIT_SIGNATURE_CUSTOM;
  signature->detail ^= (uint32_t)(call->reducer.name_hash >> 32);
  plait_signature_set_name(signature, call->reducer.name);
  return PLAIT_OK;
}

static plait_status check_list(const plait_comm *comm, const plait_arguments *a,
                               plait_coll_request *request) {
  plait_call *call = &request->call;
  plait_status status = check_list_tensors(a, request);
  if (status != PLAIT_OK) return status;
  /* An empty list has no dtype for the reduction to lack. */
  if (a->list_length == 0 && a->reduction) {
    call->reducer = (plait_reducer){0};
    return PLAIT_OK;
  }
  status = check_reduction(comm, a, call);
  plait_signature_set_list(&call->signature, call->in.view_starts, a->list_length);
  return status;
}

plait_status plait_arguments_check(const plait_comm *comm, const plait_arguments *a,
                                   plait_coll_request *request) {
  const plait_collective_info *info = &plait_collectives[a->collective];
  plait_call *call = &request->call;
  call->signature = (plait_signature){.collective = (uint8_t)a->collective};
  call->in = call->out = (plait_operand){0};
  call->longest_block = 0;
  call->in_place = false;
  call->residual = NULL;
  if (info->in == PLAIT_NO_TENSOR) return PLAIT_OK;
  if (a->root < 0 || a->root >= comm->size)
    return plait_fail(PLAIT_ERR_ARGUMENT, "root is %d, but the ranks are 0 to %d", a->root,
                      comm->size - 1);
  call->signature.root = (uint16_t)a->root;
  if (a->listed) return check_list(comm, a, request);
  plait_status status = check_tensors(comm, a, request);
  if (status == PLAIT_OK && info->reduces) status = check_reduction(comm, a, call);
  if (status == PLAIT_OK && info->in != PLAIT_WHOLE_TENSOR) status = check_element_fits(comm, call);
  if (status == PLAIT_OK && (a->compression || a->residual))
    status = plait_compression_arguments_check(a->compression, a->residual, request);
  return status;
}
