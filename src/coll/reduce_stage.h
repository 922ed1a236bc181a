/* Carries out a stage's reduction, of the messages that have come and this rank's own data. */
#ifndef PLAIT_COLL_REDUCE_STAGE_H
#define PLAIT_COLL_REDUCE_STAGE_H

#include "coll/execution.h"

_Static_assert((int)PLAIT_FAN_MAX <= (int)PLAIT_REDUCE_MAX_TARGETS &&
                   (int)PLAIT_ARENA_MOST_MEMBERS <= (int)PLAIT_REDUCE_MAX_SOURCES,
               "a reduction replies to all of a node's children, and takes all of a host's ranks");

/* Leaves this rank's source, the first target and the count to the caller. The array of targets is
 * filled only as far as it is used. */
static inline void plait_reduce_stage_prepare_for(const plait_execution *e,
                                                  const plait_stage *stage, const void **sources,
                                                  int32_t source_count, plait_reduce_args *args) {
  args->sources = sources;
  args->source_count = source_count;
  args->target_count = 1;
  args->tier_bottom = stage->tier_bottom;
  args->tier_top = stage->tier_top;
  args->covers_all_ranks = stage->covers_all_ranks;
  args->tier_ranks = stage->tier_ranks;
  args->source_ranks = stage->in_arena ? NULL : stage->source_ranks;
  args->workspace = e->scratch.staging->workspace;
}

/* The same, with the messages that have come over links. */
static inline void plait_reduce_stage_prepare(plait_execution *e, const plait_stage *stage,
                                              plait_reduce_args *args) {
  int32_t others = stage->receive_count - stage->own_is_received;
  plait_reduce_stage_prepare_for(e, stage, e->link_sources, others + 1, args);
  for (int32_t index = 0; index < others; index++)
    args->sources[index + (index >= stage->own_index)] = e->incoming[index];
}

__attribute__((cold)) void plait_reduce_stage_abort(const plait_execution *e, int32_t code);

/* Both give false if a user's function has failed the call. */
static inline bool plait_reduce_stage_run(const plait_execution *e, const plait_reduce_args *args) {
  int32_t code = e->call->reducer.reduce(&e->call->reducer, args);
  if (code != 0) plait_reduce_stage_abort(e, code);
  return code == 0;
}
/* Fills in the rest of prepared `args` from slices of any layout, and reduces. */
bool plait_reduce_stage_run_on_slices(const plait_execution *e, plait_reduce_args *args,
                                      int32_t own_index, const plait_slice *own,
                                      const plait_slice *result);

#endif
