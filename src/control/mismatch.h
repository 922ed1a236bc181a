/* Finds the first call on which two ranks differ, and makes that the sticky error.
 *
 * A difference may first show at a later call, through that call's number or its hash of earlier
 * calls. The rank that notices then floods the signature of its own earlier call. Whoever differs
 * on that one goes further back, until two calls differ in their own arguments.
 *
 * The control plane's lock guards it. */
#ifndef PLAIT_CONTROL_MISMATCH_H
#define PLAIT_CONTROL_MISMATCH_H

#include "control/gossip.h"

/* The earliest difference known so far. It starts zeroed but for `gossip`. */
typedef struct {
  plait_gossip *gossip;
  int32_t peer;
  uint64_t number;    /* of this rank's call, or 0 if no difference is known */
  uint64_t published; /* the earlier call whose signature this rank last flooded */
  plait_signature theirs, ours;
  plait_time deadline; /* for tracing it further back */
} plait_mismatch;

/* A message from `peer` came with the header `theirs`, where this rank expected `ours`. */
void plait_mismatch_found(plait_mismatch *mismatch, int32_t peer, const plait_signature *theirs,
                          const plait_signature *ours);
/* In the running call, the lists of two ranks disagree. This rank need not be one of them. */
void plait_mismatch_of_lists(const plait_mismatch *mismatch, const plait_signature *call,
                             int32_t rank, int32_t other_rank);
/* Compares the call in a peer's latest report, or in every peer's, with this rank's own. */
void plait_mismatch_check_report(plait_mismatch *mismatch, int32_t peer);
void plait_mismatch_check_reports(plait_mismatch *mismatch);
/* While a difference is being traced back, gives the time at which that ends. Otherwise gives 0,
 * after making an error of any difference whose time has run out. */
plait_time plait_mismatch_pending_until(plait_mismatch *mismatch, plait_time now);

#endif
