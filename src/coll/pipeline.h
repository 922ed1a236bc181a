/* Runs any plan, for any tensors: every chunk passes through the plan's stages, and several chunks
 * are under way at once. */
#ifndef PLAIT_COLL_PIPELINE_H
#define PLAIT_COLL_PIPELINE_H

#include "coll/execution.h"
#include "progress/wait_list.h"

/* For `e->call`. `message_bytes` is from the table of algorithms. */
plait_status plait_pipeline_start(plait_execution *e, const plait_plan *plan,
                                  uint64_t message_bytes);
/* Does a bounded amount of work. */
plait_poll_result plait_pipeline_advance(plait_execution *e);
/* It serves the small-message path too, which sets the fields that this reads. */
void plait_pipeline_list_waits(plait_execution *e, plait_wait_list *waits);

#endif
