/* Runs one collective after another over a communicator's links, as a state machine that never
 * blocks. Whatever goes wrong becomes the communicator's failure. */
#ifndef PLAIT_COLL_EXECUTOR_H
#define PLAIT_COLL_EXECUTOR_H

#include "algorithms/planner.h"
#include "coll/scratch.h"
#include "coll/zero_copy.h"
#include "progress/link_table.h"
#include "progress/traffic.h"

typedef enum { PLAIT_STALLED, PLAIT_MOVED, PLAIT_FINISHED, PLAIT_FAILED } plait_progress;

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
  bool streams; /* the output is written past the caches */
  plait_cursor send, receive;
  uint32_t packed; /* the sends whose message is ready in `outgoing` */
  struct {
    const void *data;
    size_t bytes;
  } outgoing[PLAIT_FAN_MAX];
  uint32_t held; /* the copies whose message has come, whether or not it may be written yet */
  const void *incoming[PLAIT_FAN_MAX];
  plait_lending lending;
  int32_t debtor;     /* at the end, a rank that has yet to read what it was lent */
  bool brief;         /* the call takes the short cut, and of `cut` only the plan is set */
  size_t brief_bytes; /* of each of its messages */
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

/* ---- For its own parts ---- */

static inline plait_link *plait_executor_link(plait_executor *e, int32_t peer) {
  return plait_ports_link(e->ports, PLAIT_PORT_COLLECTIVE, peer);
}

/* True with the whole message in `incoming[index]`, which the link then holds. One of another call
 * stalls this one until the control plane fails it. */
static inline bool plait_executor_receive(plait_executor *e, plait_link *link, int32_t peer,
                                          int32_t index, const plait_signature *ours, size_t bytes,
                                          void *into) {
  plait_message message;
  if (!plait_traffic_receive(&e->traffic, link, bytes, into, &message)) return false;
  if (!plait_signature_equal(ours, message.header) || message.bytes != bytes) {
    plait_signature theirs;
    memcpy(&theirs, message.header, sizeof theirs);
    plait_monitor_mismatch(e->monitor, peer, &theirs, ours);
    return false;
  }
  e->incoming[index] = message.data;
  return message.data != NULL;
}

/* For a stage that uses its messages together, each of `bytes`: holds those that have come. */
static inline void plait_executor_hold_all(plait_executor *e, const plait_stage *stage,
                                           size_t bytes) {
  for (uint32_t left = e->receive.pending; left; left &= left - 1) {
    int32_t index = __builtin_ctz(left), peer = stage->receives[index].peer;
    plait_link *link = plait_executor_link(e, peer);
    if (!link || !plait_executor_receive(e, link, peer, index, &e->call->signature, bytes, NULL))
      continue;
    e->receive.pending &= ~(1U << index);
    e->traffic.moved = true;
  }
}

static inline void plait_executor_release_all(plait_executor *e, const plait_stage *stage,
                                              size_t bytes) {
  for (int32_t index = 0; index < stage->receive_count; index++)
    plait_traffic_release(&e->traffic, plait_executor_link(e, stage->receives[index].peer), bytes);
}

#endif
