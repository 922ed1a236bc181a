/* Runs one collective after another over a communicator's links, as a state machine that never
 * blocks. Whatever goes wrong becomes the communicator's failure. */
#ifndef PLAIT_ENGINE_EXECUTOR_H
#define PLAIT_ENGINE_EXECUTOR_H

#include "algorithms/planner.h"
#include "engine/lending.h"
#include "engine/ports.h"
#include "engine/scratch.h"

typedef enum { PLAIT_STALLED, PLAIT_MOVED, PLAIT_FINISHED, PLAIT_FAILED } plait_progress;

/* Written by one thread at a time, and read by any. */
typedef struct {
  _Atomic uint64_t sent, received;
} plait_traffic;

static inline void plait_tally(_Atomic uint64_t *counter, uint64_t amount) {
  atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
                        memory_order_relaxed);
}

/* One stage of one chunk. Steps are ordered by tick and then by stage. */
typedef struct {
  uint64_t tick, chunk;
  int32_t stage;
  uint32_t pending; /* a bit for each transfer that is not done */
} plait_cursor;

typedef struct {
  plait_ports *ports;
  plait_monitor *monitor;
  /* By hosts, and by runs for a user's reduction. They may be one. */
  plait_planner *planners[2];
  plait_regions *regions; /* may be NULL */
  plait_traffic traffic;
  plait_scratch scratch;

  const plait_call *call;
  uint64_t number;
  plait_cut cut;
  uint64_t lag, tick_count;
  plait_cursor send, receive;
  uint32_t packed; /* the sends whose message is ready in `outgoing` */
  struct {
    const void *data;
    size_t bytes;
  } outgoing[PLAIT_FAN_MAX];
  uint32_t held; /* the copies whose message has come, whether or not it may be written yet */
  const void *incoming[PLAIT_FAN_MAX];
  plait_lending lending;
  int32_t debtor; /* at the end, a rank that has yet to read what it was lent */
  bool moved;
} plait_executor;

enum { PLAIT_EXECUTOR_WAITS = 2 * PLAIT_FAN_MAX };

void plait_executor_init(plait_executor *executor, plait_ports *ports, plait_monitor *monitor,
                         plait_planner *by_hosts, plait_planner *by_runs, plait_regions *regions);
void plait_executor_free(plait_executor *executor);

/* Numbers the call, which is borrowed until it ends. Gives PLAIT_MOVED unless it ends at once. */
plait_progress plait_executor_start(plait_executor *executor, plait_call *call);
/* Does a bounded amount of work. */
plait_progress plait_executor_advance(plait_executor *executor);
/* Gives up the call, if there is one. No peer can touch its tensors after that. */
void plait_executor_abandon(plait_executor *executor);
void plait_executor_list_waits(plait_executor *executor, plait_waits *waits);

#endif
