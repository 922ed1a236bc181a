/* Decides what becomes of a call that makes no progress. It has no thread: the driver of a stalled
 * call asks it before each sleep.
 *
 * Early in a stall it floods the call's signature, so that ranks which all wait for each other find
 * out that their calls differ. Shortly before the timeout it asks every rank for a report, so that
 * the error can name those that never entered the call.
 *
 * The control plane's lock guards it. */
#ifndef PLAIT_CONTROL_WATCHDOG_H
#define PLAIT_CONTROL_WATCHDOG_H

#include "control/mismatch.h"

typedef enum {
  PLAIT_LINK_MISSING,  /* the peer has yet to dial */
  PLAIT_LINK_DIALLING, /* this rank has dialled, and will hear how that went */
  PLAIT_LINK_OPEN,
  PLAIT_LINK_FULL, /* it takes no more until the peer reads it */
  PLAIT_LINK_ENDED,
  /* It has ended, and a receive from any rank can do without it, unless a message was lost with it.
   */
  PLAIT_LINK_ENDED_OPTIONAL
} plait_link_state;

/* A rank without which a stalled call cannot go on. */
typedef struct {
  int32_t rank;
  plait_link_state link;
  bool untimed; /* it is not to blame for a timeout, since the calls that need it have their own */
} plait_awaited;

typedef struct {
  uint64_t number;
  plait_call_text title; /* of a send or a receive; a collective's is in the call history */
  const plait_awaited *awaited;
  int32_t awaited_count;
  bool any_rank;      /* a message from any rank would do */
  plait_time timeout; /* its own, or 0 for the communicator's */
  /* Whether it is an error yet that `rank` is gone, or all ranks for -1. NULL means that it is. */
  bool (*depends_on)(const void *user, int32_t rank);
  const void *user;
} plait_stalled_call;

/* One period without progress. It starts zeroed but for `since`. */
typedef struct {
  plait_time since;
  plait_time next_report;
  plait_time asked_all;   /* when every rank was asked for a report, or 0 */
  plait_time grace_began; /* when the call first seemed bound to fail, or 0 */
} plait_stall;

typedef struct {
  plait_gossip *gossip;
  plait_mismatch *mismatch;
} plait_watchdog;

/* True if the call must end with the sticky error. Otherwise `next_check` is when to ask again. */
bool plait_watchdog_check(const plait_watchdog *watchdog, plait_stall *stall,
                          const plait_stalled_call *call, plait_time timeout, plait_time now,
                          plait_time *next_check);

#endif
