/* The state of the collective that is running, and how it receives from its links. The two ways to
 * run one, pipeline.c and small_message.c, share this. */
#ifndef PLAIT_COLL_EXECUTION_H
#define PLAIT_COLL_EXECUTION_H

#include "base/copy_mode.h"
#include "coll/list_check.h"
#include "coll/scratch.h"
#include "coll/zero_copy.h"
#include "control/control.h"
#include "progress/link_table.h"
#include "progress/traffic.h"

/* What one poll of a call has done. After PLAIT_FAILED the communicator has a sticky error. */
typedef enum { PLAIT_NO_PROGRESS, PLAIT_MOVED, PLAIT_FINISHED, PLAIT_FAILED } plait_poll_result;

/* Points at a step, which is one stage of the plan for one chunk. In tick t, a stage works on chunk
 * t - lag * depth. Steps are ordered by tick and then by stage. With two stages and a lag of 2:
 *
 *   tick                      | 0  1  2  3  4  5
 *   chunk in stage 0, depth 0 | 0  1  2  3  -  -
 *   chunk in stage 1, depth 1 | -  -  0  1  2  3
 *
 * A stage with a window has a step only in the tick of the window's last chunk. */
typedef struct {
  uint64_t tick, chunk; /* the first chunk of the window */
  int32_t stage;
  uint32_t pending;        /* on links, a bit for each transfer that is not done */
  const plait_stage *step; /* the stage, as it is routed for this step */
} plait_cursor;

typedef struct {
  plait_cursor send, receive;
  plait_stage routed[2]; /* for the `step` of each */
} plait_cursors;

typedef struct {
  const plait_signature *header;
  const void *data;
  size_t bytes;
  plait_signature header_copy;
} plait_ready_send;

typedef struct {
  /* These last from call to call. */
  plait_link_table *links;
  plait_control *control;
  const plait_topology *topology; /* of the real hosts */
  plait_regions *regions;         /* may be NULL */
  plait_traffic traffic;
  plait_scratch scratch;
  plait_copy_mode copy_mode;
  const void **arena_sources; /* by member: the operands of a reduction; allocated when needed */

  const plait_call *call;
  plait_chunking chunking; /* on the small-message path, only its plan is set */
  uint64_t lag, tick_count;
  bool may_stream;   /* the output is larger than the cache, and the call does not read it */
  bool headers_vary; /* in the pipeline, not every header is the call's signature */
  plait_cursors on_links, in_arena;
  uint32_t ready_sends; /* a bit for each send whose message is ready in `outgoing` */
  plait_ready_send outgoing[PLAIT_FAN_MAX];
  uint32_t held; /* a bit for each message that has come, but that may not be copied out yet */
  const void *incoming[PLAIT_FAN_MAX];
  const void *link_sources[PLAIT_FAN_MAX]; /* those, and this rank's own operand */
  plait_zero_copy zero_copy;
  int32_t unacknowledged;     /* at the end, a rank that has yet to read a zero-copy send */
  size_t small_message_bytes; /* the length of every message, on that path */
  plait_list_check list_check;
} plait_execution;

/* NULL until the link is open. */
static inline plait_link *plait_execution_find_or_connect(plait_execution *e, int32_t peer) {
  return plait_link_table_find_or_connect(e->links, PLAIT_COLLECTIVE_LINK, peer);
}

/* True if the message matches all the same, as one of a list may. Otherwise it reports a mismatch.
 */
__attribute__((cold)) bool plait_execution_accept_other_header(plait_execution *e, int32_t peer,
                                                               int32_t stage,
                                                               const plait_signature *ours,
                                                               size_t bytes,
                                                               const plait_message *message);

/* True once the whole message is in `incoming[index]`. The link holds it until it is released. A
 * message of a different call is reported as a mismatch, and this call then stalls until the
 * control plane fails it. */
static inline bool plait_execution_receive(plait_execution *e, plait_link *link, int32_t peer,
                                           int32_t index, const plait_signature *ours, size_t bytes,
                                           void *into) {
  plait_message message;
  if (!plait_traffic_receive(&e->traffic, link, bytes, into, &message)) return false;
  if ((!plait_signature_equal(ours, message.header) || message.bytes != bytes) &&
      !plait_execution_accept_other_header(e, peer, e->on_links.receive.stage, ours, bytes,
                                           &message))
    return false;
  e->incoming[index] = message.data;
  return message.data != NULL;
}

/* For a stage that needs all its messages at once, each of `bytes`: receives those that have come.
 */
static inline void plait_execution_receive_all(plait_execution *e, const plait_stage *stage,
                                               size_t bytes) {
  for (uint32_t left = e->on_links.receive.pending; left; left &= left - 1) {
    int32_t index = __builtin_ctz(left), peer = stage->receives[index].peer;
    plait_link *link = plait_execution_find_or_connect(e, peer);
    if (!link || !plait_execution_receive(e, link, peer, index, &e->call->signature, bytes, NULL))
      continue;
    e->on_links.receive.pending &= ~(1U << index);
    e->traffic.moved = true;
  }
}

static inline void plait_execution_release_all(plait_execution *e, const plait_stage *stage,
                                               size_t bytes) {
  for (int32_t index = 0; index < stage->receive_count; index++)
    plait_traffic_release(&e->traffic,
                          plait_execution_find_or_connect(e, stage->receives[index].peer), bytes);
}

#endif
