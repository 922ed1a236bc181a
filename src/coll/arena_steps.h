/* Carries out the steps of a call that move data through the host's arena. */
#ifndef PLAIT_COLL_ARENA_STEPS_H
#define PLAIT_COLL_ARENA_STEPS_H

#include "coll/execution.h"
#include "progress/wait_list.h"

plait_status plait_arena_steps_start(plait_execution *e);
/* Does a bounded amount of work, and notes in `traffic.moved` if there was any. It gives
 * PLAIT_FINISHED once all its steps are done. */
plait_poll_result plait_arena_steps_advance(plait_execution *e);
void plait_arena_steps_list_waits(plait_execution *e, plait_wait_list *waits);

#endif
