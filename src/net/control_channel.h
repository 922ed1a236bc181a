/* The control connections of a process, which its communicators share. One is dialled when there is
 * something to say to a peer, and stays. Its end without a goodbye is that peer's death. */
#ifndef PLAIT_NET_CONTROL_CHANNEL_H
#define PLAIT_NET_CONTROL_CHANNEL_H

#include "net/connection_manager.h"

typedef struct plait_control_channel plait_control_channel;

typedef enum { PLAIT_CHANNEL_ALIVE, PLAIT_CHANNEL_LEFT, PLAIT_CHANNEL_DEAD } plait_channel_state;

/* All are called on the loop's thread, with no lock held. */
typedef struct {
  void *user;
  /* False if there is no such communicator any more. */
  bool (*notice)(void *user, int32_t peer, uint64_t comm, const void *notice, size_t size);
  /* The peer has answered that it no longer has the communicator. */
  void (*forgotten)(void *user, int32_t peer, uint64_t comm);
  /* `reason` is why a dial failed, or NULL. */
  void (*ended)(void *user, int32_t peer, plait_channel_state state, const char *reason);
  /* A fault of this process's own, or a peer that would not admit it. */
  void (*failed)(void *user, int32_t peer, plait_status status, const char *message);
} plait_control_channel_callbacks;

/* ---- On the loop's thread ---- */

plait_status plait_control_channel_open(uv_loop_t *loop, plait_connection_manager *manager,
                                        int32_t size, plait_control_channel_callbacks callbacks,
                                        plait_control_channel **wires);
/* What the switchboard says of the control lane. */
void plait_control_channel_connected(plait_control_channel *wires,
                                     const plait_connection *connection);
void plait_control_channel_unreachable(plait_control_channel *wires, int32_t peer,
                                       plait_status status, const char *message);
plait_channel_state plait_control_channel_state(plait_control_channel *wires, int32_t peer);
/* Closes the handles. */
void plait_control_channel_stop(plait_control_channel *wires);

/* ---- From any thread ---- */

/* Leaves soon, or at the next flush. */
void plait_control_channel_send(plait_control_channel *wires, int32_t peer, uint64_t comm,
                                const void *notice, size_t size);
void plait_control_channel_flush(plait_control_channel *wires);

/* Once the loop has ended: says goodbye to every peer, and frees. NULL is accepted. */
void plait_control_channel_close(plait_control_channel *wires);

#endif
