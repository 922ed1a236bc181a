/* The work of a communicator's collective lane: requests run through the executor, in order. */
#ifndef PLAIT_COLL_COLLECTIVES_H
#define PLAIT_COLL_COLLECTIVES_H

#include "coll/executor.h"
#include "progress/work_queue.h"

/* It starts zeroed, but for the lane and the executor. */
typedef struct {
  plait_lane *lane;
  plait_requests queue;
  bool running; /* the executor has the first request */
  plait_executor executor;
} plait_sequence;

extern const plait_work plait_sequence_work;

#endif
