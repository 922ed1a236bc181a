/* How start-up waits: until its deadline, and only while the program does not interrupt it. Time
 * during which the process is stopped does not bring the deadline nearer. */
#ifndef PLAIT_NET_DEADLINE_H
#define PLAIT_NET_DEADLINE_H

#include <poll.h>

#include "base/settings.h"

/* The longest sleep between two calls of the `interrupted` callback. */
#define PLAIT_INTERRUPT_INTERVAL (50 * PLAIT_MILLISECOND)

typedef struct {
  const plait_settings *settings;
  plait_time start;    /* by plait_now, as are the times that the functions take */
  plait_time deadline; /* by plait_running_time */
} plait_deadline;

plait_deadline plait_deadline_start(const plait_settings *settings, plait_time span);
/* The time to the deadline, which is not above 0 once that has passed. */
plait_time plait_deadline_remaining(const plait_deadline *deadline);

/* Sleeps until a descriptor is ready or it is `until`. Like those below, it is PLAIT_ERR_TIMEOUT
 * if called after the deadline, and PLAIT_ERR_ABORTED once interrupted. */
plait_status plait_deadline_poll(const plait_deadline *deadline, struct pollfd *descriptors,
                                 size_t count, plait_time until);
/* Under PLAIT_OK the descriptor is ready. It waits briefly even after the deadline or an
 * interruption, so that a rank can still tell the others that it is giving up. */
plait_status plait_deadline_wait_for(const plait_deadline *deadline, int descriptor, short events);
/* When to repeat what was first tried at `start`, and last at `tried`. The pause grows with the
 * time that has passed. */
plait_time plait_next_try(plait_time start, plait_time tried);
/* Sleeps until the next try. */
plait_status plait_deadline_back_off(const plait_deadline *deadline, plait_time tried);

/* All of the bytes, over a socket. PLAIT_ERR_PEER_LOST if it ends or breaks. */
plait_status plait_deadline_send(const plait_deadline *deadline, int socket, const void *bytes,
                                 size_t size);
plait_status plait_deadline_receive(const plait_deadline *deadline, int socket, void *bytes,
                                    size_t size);
/* At least one byte, and at most `*size`. */
plait_status plait_deadline_receive_some(const plait_deadline *deadline, int socket, void *bytes,
                                         size_t *size);

#endif
