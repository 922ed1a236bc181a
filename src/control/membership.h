/* How a rank joins a communicator's control plane, and how it leaves. Both functions need the
 * control plane's lock, and are repeated until they give true. */
#ifndef PLAIT_CONTROL_MEMBERSHIP_H
#define PLAIT_CONTROL_MEMBERSHIP_H

#include "control/mismatch.h"

/* True once every neighbour has answered, so that this rank's death would be noticed, or once
 * `status` is a failure. The timeout counts from `began`. */
bool plait_membership_join(plait_gossip *gossip, plait_time began, plait_time timeout,
                           plait_time now, plait_status *status);

/* It starts zeroed but for `began`. */
typedef struct {
  plait_time began, next_ask;
  bool delivered; /* kept up by the caller: the links have delivered all that was sent */
} plait_departure;

/* True once this rank has told the others that it has left. Until then it waits for its data to be
 * delivered, and for the others to enter its last collective, which may yet prove a mismatch.
 * `status` is a failure that concerns this rank's calls and that none of them has reported. */
bool plait_membership_leave(plait_gossip *gossip, plait_mismatch *mismatch,
                            plait_departure *departure, plait_time timeout, plait_time now,
                            plait_status *status);

#endif
