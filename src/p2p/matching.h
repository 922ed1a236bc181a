/* The work of a communicator's lane for sends and receives.
 *
 * A short message travels at once, against an allowance that its receiver gives back as it matches
 * them. Any other is first only offered, and travels once a receive has asked for it. So a link can
 * always be drained in bounded memory, and no message holds up another. */
#ifndef PLAIT_P2P_MATCHING_H
#define PLAIT_P2P_MATCHING_H

#include "progress/traffic.h"
#include "progress/work_queue.h"

/* It starts zeroed, but for the first three. */
typedef struct {
  plait_lane *lane;
  plait_ports *ports;
  plait_monitor *monitor;
  plait_traffic traffic;
  struct plait_correspondent **by_rank, *correspondents;
  int32_t arrivals;                           /* of inbound links, as last seen */
  plait_requests posted;                      /* receives that no message has matched */
  struct plait_letter *letters, *last_letter; /* messages and offers that no receive has */
  plait_requests drains; /* which keep the lane going for as long as packets move */
  uint64_t offers;
} plait_mailbox;

extern const plait_work plait_mailbox_work;

/* From any thread: takes in what has come, although nobody is waiting for it. */
void plait_mailbox_drain(plait_mailbox *mailbox);
void plait_mailbox_free(plait_mailbox *mailbox);

#endif
