/* Lays out the buffers between a plan's stages. */
#include "coll/scratch.h"

#include <stdlib.h>

#include "base/assert.h"
#include "base/error.h"

static DLDataType result_dtype(const plait_chunking *chunking, const plait_stage *stage) {
  return stage->reduces && !stage->tier_top ? chunking->call->reducer.partial_dtype
                                            : chunking->call->signature.dtype;
}

plait_status plait_scratch_init(plait_scratch *scratch) {
  scratch->staging = aligned_alloc(_Alignof(plait_staging), sizeof(plait_staging));
  return scratch->staging ? PLAIT_OK : plait_fail_memory("staging buffers");
}

plait_status plait_scratch_prepare(plait_scratch *scratch, const plait_chunking *chunking,
                                   uint64_t lag) {
  size_t total = 0;
  for (int32_t index = 0; chunking->plan->has_scratch && index < chunking->plan->stage_count;
       index++) {
    const plait_stage *stage = &chunking->plan->stages[index];
    if (stage->target != index) continue;
    PLAIT_ASSERT(index < PLAIT_MOST_BUFFERS);
    size_t bytes = plait_dtype_bytes(result_dtype(chunking, stage),
                                     plait_chunking_bound(chunking, stage->buffer_range));
    scratch->buffers[index].start = total;
    scratch->buffers[index].stride = (bytes / PLAIT_CACHE_LINE + 1) * PLAIT_CACHE_LINE;
    const plait_stage *reader = &chunking->plan->stages[stage->last_reader];
    uint64_t ticks = lag * (uint64_t)(reader->depth - stage->depth) + (uint64_t)reader->window - 1;
    scratch->buffers[index].depth =
        PLAIT_MIN(ticks, chunking->chunk_count - 1) / (uint64_t)stage->window + 1;
    total += scratch->buffers[index].stride * scratch->buffers[index].depth;
  }
  if (total > scratch->capacity) {
    free(scratch->memory);
    scratch->memory = aligned_alloc(PLAIT_CACHE_LINE, total);
    scratch->capacity = scratch->memory ? total : 0;
    if (!scratch->memory) return plait_fail_memory("partial results");
  }
  return PLAIT_OK;
}

void plait_scratch_free(plait_scratch *scratch) {
  free(scratch->staging);
  free(scratch->memory);
}

void plait_scratch_slice(const plait_scratch *scratch, plait_slice *slice,
                         const plait_chunking *chunking, int32_t writer, uint64_t chunk,
                         plait_range range) {
  const plait_stage *stage = &chunking->plan->stages[writer];
  char *memory = scratch->memory + scratch->buffers[writer].start +
                 chunk / (uint64_t)stage->window % scratch->buffers[writer].depth *
                     scratch->buffers[writer].stride;
  plait_slice_of_scratch(slice, chunking, memory, result_dtype(chunking, stage),
                         stage->buffer_range.first, chunk, range);
}
