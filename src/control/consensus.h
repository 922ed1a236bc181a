/* The survivors of a failure agree on who they are, without a leader.
 *
 * Once every rank has joined the shrink or is out, a rank proposes the set of those that joined.
 * Ranks only ever drop out, so each new proposal of a rank is a subset of its last. A rank decides
 * when every member of its proposal has proposed the same. It also decides when a member of its
 * current proposal has decided, which can only be on a set that this rank has proposed too. So two
 * ranks decide differently only if one of them has dropped the other. A rank that holds the others
 * up for the timeout is excluded.
 *
 * After deciding, a rank makes the new communicator and confirms that it has. Nobody uses the new
 * communicator until every survivor has confirmed or is lost.
 *
 * The control plane's lock guards it. */
#ifndef PLAIT_CONTROL_CONSENSUS_H
#define PLAIT_CONTROL_CONSENSUS_H

#include "control/gossip.h"

typedef enum {
  PLAIT_CONSENSUS_PENDING,
  PLAIT_CONSENSUS_DECIDED,   /* make the new communicator, and then confirm */
  PLAIT_CONSENSUS_CONFIRMED, /* every survivor has made it, or is lost */
  PLAIT_CONSENSUS_LEFT_OUT
} plait_consensus_state;

typedef struct {
  plait_gossip *gossip;
  int32_t round; /* how many proposals this rank has made; once it has decided, the one that won */
  struct plait_consensus_rank {
    int32_t dropped_in;       /* the first round whose proposal lacked the rank, or 0 */
    plait_time awaited_since; /* or 0 */
  } * ranks;
  plait_time last_step, running_since; /* a long gap between steps means this rank was stopped */
  plait_time confirmation_deadline;    /* for a survivor that has disconnected */
  bool is_vote;
} plait_consensus;

/* It is freed also after a failure. */
plait_status plait_consensus_init(plait_consensus *consensus, plait_gossip *gossip);
void plait_consensus_free(plait_consensus *consensus);

/* For a caller that only asks whether all ranks survive. Once that is ruled out, this rank counts
 * as left out and must leave. It then waits for no stopped rank, while others may be waiting for it
 * elsewhere. */
void plait_consensus_make_vote(plait_consensus *consensus);
/* Fails the communicator, if nothing else has. False if this rank has joined before. */
bool plait_consensus_join(plait_consensus *consensus, plait_time now);
/* Repeated until the decision is confirmed, or this rank is left out. */
plait_consensus_state plait_consensus_step(plait_consensus *consensus, plait_time timeout,
                                           plait_time now);
/* Once it is decided: writes the survivors in order, unless `ranks` is NULL, and returns how many
 * there are. */
int32_t plait_consensus_survivors(const plait_consensus *consensus, int32_t *ranks);
void plait_consensus_confirm(plait_consensus *consensus, plait_time now);
/* Once it is confirmed: whether a survivor has been lost since the decision. */
bool plait_consensus_has_lost(const plait_consensus *consensus, int32_t rank);

#endif
