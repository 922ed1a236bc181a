/* What the two ends of a shared-memory link send each other over its Unix socket. A notification
 * makes the peer's socket readable, and so wakes the peer. It may also deregister regions, and
 * register one, whose descriptor then travels with it. */
#ifndef PLAIT_SHM_NOTIFICATION_H
#define PLAIT_SHM_NOTIFICATION_H

#include "socket/stream.h"

enum { PLAIT_REGISTRATION_ENTRIES = 512 };

/* One that is all zeros is only a wake-up. */
typedef struct {
  uint64_t number; /* counts those that change the registration cache, from 1 */
  uint64_t entry;  /* of the cache, for the region to register */
  uint64_t bytes;  /* the length of that region, or 0 if there is none */
  uint64_t deregistered[PLAIT_REGISTRATION_ENTRIES / 64]; /* a bit for each entry */
} plait_shm_notification;

/* A failure is ignored: a full socket is readable already, and whoever waits notices a closed one.
 */
static inline void plait_shm_send_wakeup(plait_stream *socket) {
  plait_shm_notification wakeup = {0};
  (void)plait_stream_send(socket, &(struct iovec){&wakeup, sizeof wakeup}, 1);
}

#endif
