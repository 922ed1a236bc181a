/* Carries out a stage's fold, on the messages that the executor holds and this rank's own part. */
#ifndef PLAIT_COLL_REDUCE_STAGE_H
#define PLAIT_COLL_REDUCE_STAGE_H

#include "coll/executor.h"

_Static_assert((int)PLAIT_FAN_MAX <= (int)PLAIT_REDUCE_MAX_SOURCES,
               "a fold takes all of a node's children");

/* Leaves this rank's source, the first target and the count to the caller. The long arrays are
 * filled only as far as they are used. */
static inline void plait_folding_prepare(const plait_executor *e, const plait_stage *stage,
                                         plait_reduce_args *fold) {
  fold->source_count = stage->receive_count + 1;
  fold->target_count = 1;
  fold->opens_tier = stage->opens_tier;
  fold->closes_tier = stage->closes_tier;
  fold->last = stage->last;
  fold->tier_ranks = stage->tier_ranks;
  fold->source_ranks = stage->source_ranks;
  fold->workspace = e->scratch.staging->workspace;
  for (int32_t index = 0; index < stage->receive_count; index++)
    fold->sources[index + (index >= stage->own_index)] = e->incoming[index];
}

__attribute__((cold)) void plait_folding_abort(const plait_executor *e, int32_t code);

/* Both give false if a user's function has failed the call. */
static inline bool plait_folding_run(const plait_executor *e, const plait_reduce_args *fold) {
  int32_t code = e->call->reducer.reduce(&e->call->reducer, fold);
  if (code != 0) plait_folding_abort(e, code);
  return code == 0;
}
/* Fills in the rest of a prepared fold from pieces of any layout, and runs it. */
bool plait_folding_run_pieces(const plait_executor *e, plait_reduce_args *fold, int32_t own_index,
                              const plait_piece *own, const plait_piece *result);

#endif
