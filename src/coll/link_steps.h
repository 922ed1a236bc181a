/* Carries out the steps of a call that move data over links. */
#ifndef PLAIT_COLL_LINK_STEPS_H
#define PLAIT_COLL_LINK_STEPS_H

#include "coll/execution.h"
#include "progress/wait_list.h"

void plait_link_steps_start(plait_execution *e);
/* Does a bounded amount of work, and notes in `traffic.moved` if there was any. It gives
 * PLAIT_FINISHED once all its steps are done, and peers no longer use the tensors. */
plait_poll_result plait_link_steps_advance(plait_execution *e);
void plait_link_steps_list_waits(plait_execution *e, plait_wait_list *waits);

#endif
