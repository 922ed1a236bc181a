/* Lays out the buffers between a plan's stages. */
#include "coll/scratch.h"

#include <stdlib.h>

#include "base/error.h"

static DLDataType result_dtype(const plait_cut *cut, const plait_stage *stage) {
  return stage->reduces && !stage->closes_tier ? cut->call->reducer.partial_dtype
                                               : cut->call->signature.dtype;
}

plait_status plait_scratch_init(plait_scratch *scratch) {
  scratch->staging = aligned_alloc(_Alignof(plait_staging), sizeof(plait_staging));
  return scratch->staging ? PLAIT_OK : plait_fail_memory("staging buffers");
}

plait_status plait_scratch_prepare(plait_scratch *scratch, const plait_cut *cut, uint64_t lag) {
  size_t total = 0;
  for (int32_t index = 0; cut->plan->has_scratch && index < cut->plan->stage_count; index++) {
    const plait_stage *stage = &cut->plan->stages[index];
    if (stage->target != index) continue;
    size_t bytes = plait_dtype_bytes(result_dtype(cut, stage), plait_cut_bound(cut, stage->result));
    scratch->rings[index].start = total;
    scratch->rings[index].stride = (bytes / PLAIT_CACHE_LINE + 1) * PLAIT_CACHE_LINE;
    scratch->rings[index].depth = lag * (uint64_t)(stage->last_read - stage->delay) + 1;
    total += scratch->rings[index].stride * scratch->rings[index].depth;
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

void plait_scratch_piece(const plait_scratch *scratch, plait_piece *piece, const plait_cut *cut,
                         int32_t writer, uint64_t chunk, plait_range range) {
  const plait_stage *stage = &cut->plan->stages[writer];
  char *memory = scratch->memory + scratch->rings[writer].start +
                 chunk % scratch->rings[writer].depth * scratch->rings[writer].stride;
  plait_piece_of_scratch(piece, cut, memory, result_dtype(cut, stage), stage->result.first, chunk,
                         range);
}
