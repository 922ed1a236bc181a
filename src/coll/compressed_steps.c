/* Finds the operands of compressed sums. A slice that is not back to back goes through a packed
 * copy. */
#include "coll/compressed_steps.h"

static plait_compressed_sum sum_of(const plait_execution *e, const plait_values *sources,
                                   int32_t source_count, uint64_t count) {
  const plait_call *call = e->call;
  bool is_mean = call->reducer.type == PLAIT_REDUCTION_AVG;
  /* A host's result is a sum, except that the mean of 16-bit floats is the host's own mean. */
  int32_t host_ranks = plait_topology_ranks_on(e->topology, e->topology->host_of[e->links->rank]);
  return (plait_compressed_sum){.form = call->signature.compression,
                                .kernels = call->reducer.kernels,
                                .count = count * call->signature.dtype.lanes,
                                .sources = sources,
                                .source_count = source_count,
                                .weight = is_mean ? (float)host_ranks : 1,
                                .divisor = is_mean ? (float)e->topology->size : 1};
}

static const plait_dtype_row *row_of(const plait_execution *e, bool is_partial) {
  return plait_dtype_find(is_partial ? (DLDataType){kDLFloat, 32, 1} : e->call->signature.dtype);
}

static plait_values source_values(const plait_execution *e, const plait_stage *stage,
                                  const plait_slice *slice) {
  char *packed = slice->span ? slice->span : e->scratch.staging->source;
  if (!slice->span) plait_slice_read(slice, &e->chunking, packed);
  return (plait_values){packed, row_of(e, !stage->tier_bottom)};
}

static void run_into_slice(const plait_execution *e, plait_compressed_sum *sum,
                           const plait_slice *slice, bool is_partial) {
  sum->target =
      (plait_values){slice->span ? slice->span : e->scratch.staging->target, row_of(e, is_partial)};
  if (is_partial) sum->divisor = 1;
  plait_compressed_sum_run(sum);
  plait_slice_write(slice, &e->chunking, sum->target.data);
}

/* The residual's elements match the input's. */
static void run_and_encode(const plait_execution *e, plait_compressed_sum *sum, uint64_t chunk,
                           plait_range range, void *encoded) {
  const plait_view *residual = e->call->residual;
  sum->target = (plait_values){encoded, NULL};
  if (!residual) {
    plait_compressed_sum_run(sum);
    return;
  }
  plait_slice in;
  plait_slice_of_any_tensor(&in, &e->chunking, PLAIT_BUFFER_IN, chunk, range);
  void *span = plait_view_span(residual, in.first, in.count);
  sum->residual =
      (plait_values){span ? span : e->scratch.staging->target, plait_dtype_find(residual->dtype)};
  if (!span) plait_view_read(residual, in.first, in.count, sum->residual.data, 0);
  plait_compressed_sum_run(sum);
  if (!span) plait_view_write(residual, in.first, in.count, sum->residual.data, 0);
}

void plait_compressed_encode(plait_execution *e, const plait_stage *stage, uint64_t chunk,
                             const plait_slice *values, void *message) {
  plait_values source = source_values(e, stage, values);
  plait_compressed_sum sum = sum_of(e, &source, 1, values->count);
  run_and_encode(e, &sum, chunk, stage->result, message);
}

void plait_compressed_reduce(plait_execution *e, const plait_stage *stage, uint64_t chunk,
                             const plait_slice *own, const plait_slice *result) {
  plait_values sources[PLAIT_FAN_MAX];
  int32_t count = 0;
  if (!stage->own_is_received) sources[count++] = source_values(e, stage, own);
  for (int32_t index = 0; index < stage->receive_count; index++)
    sources[count++] = (plait_values){(void *)e->incoming[index], NULL};
  plait_compressed_sum sum = sum_of(e, sources, count, own->count);
  if (stage->buffer_is_encoded)
    run_and_encode(e, &sum, chunk, stage->result, result->span);
  else
    run_into_slice(e, &sum, result, !stage->covers_all_ranks);
}

void plait_compressed_decode(plait_execution *e, const void *message, const plait_slice *output) {
  plait_compressed_sum sum = sum_of(e, &(plait_values){(void *)message, NULL}, 1, output->count);
  run_into_slice(e, &sum, output, false);
}
