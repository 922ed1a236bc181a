/* What the two ends of a shared-memory link send each other over its Unix socket. A notification
 * makes the peer's socket readable, and so wakes the peer. It may also register a region, whose
 * descriptor then travels with it. */
#ifndef PLAIT_SHM_NOTIFICATION_H
#define PLAIT_SHM_NOTIFICATION_H

#include "socket/stream.h"

typedef struct {
  uint64_t entry; /* of the registration cache, for the region */
  uint64_t bytes; /* the length of the region, or 0 if this is only a wake-up */
} plait_shm_notification;

/* A failure is ignored: a full socket is readable already, and whoever waits notices a closed one.
 */
static inline void plait_shm_send_wakeup(plait_stream *socket) {
  plait_shm_notification wakeup = {0};
  (void)plait_stream_send(socket, &(struct iovec){&wakeup, sizeof wakeup}, 1);
}

#endif
