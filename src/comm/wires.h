/* The control connections of a process, which its communicators share. One is dialled when there is
 * something to say to a peer, and stays. Its end without a goodbye is that peer's death. */
#ifndef PLAIT_COMM_WIRES_H
#define PLAIT_COMM_WIRES_H

#include "comm/switchboard.h"

typedef struct plait_wires plait_wires;

typedef enum { PLAIT_WIRE_ALIVE, PLAIT_WIRE_GONE, PLAIT_WIRE_DEAD } plait_wire_state;

/* All are called on the loop's thread, with no lock held. */
typedef struct {
  void *user;
  /* False if there is no such communicator any more. */
  bool (*notice)(void *user, int32_t peer, uint64_t comm, const void *notice, size_t size);
  /* The peer has answered that it no longer has the communicator. */
  void (*forgotten)(void *user, int32_t peer, uint64_t comm);
  /* `reason` is why a dial failed, or NULL. */
  void (*ended)(void *user, int32_t peer, plait_wire_state state, const char *reason);
  /* A fault of this process's own, or a peer that would not admit it. */
  void (*failed)(void *user, int32_t peer, plait_status status, const char *message);
} plait_wires_callbacks;

/* ---- On the loop's thread ---- */

plait_status plait_wires_open(uv_loop_t *loop, plait_switchboard *switchboard, int32_t size,
                              plait_wires_callbacks callbacks, plait_wires **wires);
/* What the switchboard says of the control lane. */
void plait_wires_connected(plait_wires *wires, const plait_connection *connection);
void plait_wires_unreachable(plait_wires *wires, int32_t peer, plait_status status,
                             const char *message);
plait_wire_state plait_wires_state(plait_wires *wires, int32_t peer);
/* Closes the handles. */
void plait_wires_stop(plait_wires *wires);

/* ---- From any thread ---- */

/* Leaves soon, or at the next flush. */
void plait_wires_send(plait_wires *wires, int32_t peer, uint64_t comm, const void *notice,
                      size_t size);
void plait_wires_flush(plait_wires *wires);

/* Once the loop has ended: says goodbye to every peer, and frees. NULL is accepted. */
void plait_wires_close(plait_wires *wires);

#endif
