/* How start-up waits: until its deadline, and only while the program does not interrupt it. */
#ifndef PLAIT_BOOTSTRAP_PATIENCE_H
#define PLAIT_BOOTSTRAP_PATIENCE_H

#include <poll.h>

#include "base/settings.h"

/* The longest sleep between two calls of the `interrupted` callback. */
#define PLAIT_PATIENCE_SLICE (50 * PLAIT_MILLISECOND)

typedef struct {
  const plait_settings *settings;
  plait_time start, deadline;
} plait_patience;

plait_patience plait_patience_start(const plait_settings *settings, plait_time span);

/* Sleeps until a descriptor is ready or it is `until`. Like those below, it is PLAIT_ERR_TIMEOUT
 * if called after the deadline, and PLAIT_ERR_ABORTED once interrupted. */
plait_status plait_patience_poll(const plait_patience *patience, struct pollfd *descriptors,
                                 size_t count, plait_time until);
/* Under PLAIT_OK the descriptor is ready. If that comes quickly it is never a failure, so that a
 * rank can still say that it is giving up. */
plait_status plait_patience_await(const plait_patience *patience, int descriptor, short events);
/* When to repeat what was last tried at `tried`: the longer the wait has lasted, the later. */
plait_time plait_patience_next_try(const plait_patience *patience, plait_time tried);
/* Sleeps until then. */
plait_status plait_patience_pause(const plait_patience *patience, plait_time tried);

/* All of the bytes, over a socket. PLAIT_ERR_PEER_LOST if it ends or breaks. */
plait_status plait_patience_send(const plait_patience *patience, int socket, const void *bytes,
                                 size_t size);
plait_status plait_patience_receive(const plait_patience *patience, int socket, void *bytes,
                                    size_t size);
/* At least one byte, and at most `*size`. */
plait_status plait_patience_receive_some(const plait_patience *patience, int socket, void *bytes,
                                         size_t *size);

#endif
