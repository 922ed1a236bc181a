/* A communicator: some ranks of a job, with lanes, links and a failure of their own. */
#ifndef PLAIT_COMM_COMM_H
#define PLAIT_COMM_COMM_H

#include "coll/collectives.h"
#include "comm/context.h"
#include "p2p/matching.h"

struct plait_comm {
  plait_context *context;
  uint64_t id; /* the same on all its ranks, and never 0 */
  int32_t rank, size;
  int32_t *members; /* by rank: the rank in the job */
  int32_t *rank_of; /* by rank in the job, or -1 */
  uint64_t splits;

  plait_sequence sequence;
  plait_mailbox mailbox;
  plait_ports ports;
  plait_monitor monitor;
  plait_planner by_hosts, by_runs;
  bool logged_failure; /* under the monitor's lock */

  plait_comm *next; /* these two belong to the background thread */
  bool attached;
};

/* The parts that need no socket and no thread, for a communicator that is zeroed but for its node,
 * rank and size. `dial` gets the hooks' user. It is taken apart also after a failure. */
plait_status plait_comm_assemble(plait_comm *comm, const uint64_t *hosts, bool networked,
                                 plait_time timeout, plait_monitor_hooks hooks,
                                 void (*dial)(void *user, plait_port_kind kind, int32_t peer));
void plait_comm_disassemble(plait_comm *comm);

/* All the ranks of a new job. `guest` may be NULL. */
plait_status plait_comm_open_job(const plait_config *config, const plait_plugin *plugin,
                                 plait_comm **comm);
/* This rank's side of a communicator of `members`, which it takes, also on failure. */
plait_status plait_comm_open(plait_context *context, uint64_t id, int32_t *members, int32_t size,
                             plait_time timeout, plait_comm **comm);
/* Once every rank has opened it: joins its control plane. */
plait_status plait_comm_settle(plait_comm *comm);
/* Leaves and frees. The last error changes only if it returns a failure. */
plait_status plait_comm_close(plait_comm *comm);
/* For a communicator that the user never got: closes it, and keeps the last error. */
void plait_comm_discard(plait_comm *comm);

/* Sleeps between two looks at something that began at `began`. False if the user interrupted it,
 * which fails the communicator. */
bool plait_comm_pause(plait_comm *comm, plait_time began);

plait_status plait_comm_make_group(plait_comm *parent, int32_t color, int32_t key,
                                   plait_comm **group);
plait_status plait_comm_make_survivors(plait_comm *failed, plait_comm **survivors);

#endif
