/* The worker of a communicator's collective queue. It takes one call after another, numbers it,
 * gets its plan, and runs that on the small-message path or in the pipeline. It never blocks.
 * Whatever goes wrong becomes the communicator's sticky error. */
#ifndef PLAIT_COLL_EXECUTOR_H
#define PLAIT_COLL_EXECUTOR_H

#include "algorithms/planner.h"
#include "coll/execution.h"
#include "progress/work_queue.h"

typedef enum { PLAIT_NOT_STARTED, PLAIT_SMALL_MESSAGE_PATH, PLAIT_PIPELINE_PATH } plait_path;

/* Only the queue's driver uses it. */
typedef struct {
  plait_work_queue *queue;
  plait_request_fifo requests; /* each in a plait_coll_request */
  plait_path path;             /* of the first request */
  uint64_t number;             /* and its number */
  plait_execution execution;
  /* A built-in reduction goes host by host. A user's may not be commutative, so its planner keeps
   * the ranks in order, and groups only those of a host that are adjacent. */
  plait_planner planner, in_order_planner;
} plait_executor;

extern const plait_worker_ops plait_executor_ops;

/* For one that is zeroed. It makes the queue too. `hosts` are the keys for
 * plait_planner_init, and `regions` may be NULL. It is freed also after a failure. */
plait_status plait_executor_init(plait_executor *executor, plait_link_table *links,
                                 plait_control *control, const plait_settings *settings,
                                 plait_regions *regions, const uint64_t *hosts);
void plait_executor_free(plait_executor *executor);

#endif
