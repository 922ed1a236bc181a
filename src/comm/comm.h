/* A communicator: some ranks of a job, with work queues, links and a control plane of their own. */
#ifndef PLAIT_COMM_COMM_H
#define PLAIT_COMM_COMM_H

#include "coll/executor.h"
#include "comm/context.h"
#include "control/survey.h"
#include "p2p/p2p.h"

struct plait_comm {
  plait_context *context;
  uint64_t id; /* the same on all its ranks, and never 0 */
  int32_t rank, size;
  int32_t *members; /* by rank: the rank in the job */
  int32_t *rank_of; /* by rank in the job, or -1 */
  uint64_t splits;

  plait_executor executor; /* collectives */
  plait_p2p p2p;           /* sends and receives */
  plait_link_table links;
  plait_control control;
  bool logged_failure;             /* under the control plane's lock */
  _Atomic plait_time paused_since; /* during plait_comm_pause, when that wait began; else 0 */

  /* The control thread's. */
  plait_comm *next;
  bool accepts_links;
  plait_survey survey;
  plait_task arena_task;
};

/* Makes the parts that need no socket and no thread, which are all that the simulator uses. The
 * communicator is zeroed but for its context, rank and size. `connect` and `create_arena` get the
 * hooks' user. It is taken apart also after a failure. */
plait_status plait_comm_assemble(plait_comm *comm, const uint64_t *hosts, plait_time timeout,
                                 plait_control_hooks hooks, plait_connect_fn connect,
                                 void (*create_arena)(void *user));
void plait_comm_disassemble(plait_comm *comm);

/* The same on all its ranks. Unlike the id, it differs between jobs. */
static inline uint64_t plait_comm_key(const plait_comm *comm) {
  const plait_peer_table *peers = &comm->context->peers;
  return plait_hash_bytes(comm->id, peers->job, sizeof peers->job);
}

/* Whether the sticky error applies to a collective that is issued now. */
static inline bool plait_comm_next_collective_fails(const plait_comm *comm) {
  return plait_sticky_error_fails(&comm->control.error,
                                  plait_call_history_entered(&comm->control.history) + 1);
}

#endif
