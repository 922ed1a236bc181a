/* Makes connections between ranks: it dials, listens, and admits only members of the job. A rank
 * on this host is reached through its Unix socket, unless TCP is forced. Everything here runs on
 * the thread of the loop, and no callback runs inside a call to the switchboard. */
#ifndef PLAIT_COMM_SWITCHBOARD_H
#define PLAIT_COMM_SWITCHBOARD_H

#include <uv.h>

#include "bootstrap/roster.h"
#include "socket/stream.h"

typedef struct plait_switchboard plait_switchboard;

enum { PLAIT_LANE_CONTROL, PLAIT_LANE_COLLECTIVE, PLAIT_LANE_MAIL };

/* What a connection is for. The other end is told. */
typedef struct {
  uint64_t comm;
  uint32_t lane;
} plait_purpose;

typedef struct {
  int32_t peer; /* its rank in the roster */
  plait_purpose purpose;
  bool dialled; /* by this rank */
  /* The callee owns these. The stream is polled by no handle, nothing past the handshake has been
   * read from it, and on TCP it has TCP_NODELAY and keep-alives. */
  plait_stream stream;
  int parcel; /* the descriptor that was dialled with, at both ends, or -1 */
} plait_connection;

typedef struct {
  void *user;
  void (*connected)(void *user, const plait_connection *connection);
  /* A dial failed. PLAIT_ERR_PEER_LOST: every address refused, broke or could not be reached.
   * A peer whose kernel accepts while the process does not answer is waited for without limit,
   * since it may only be stopped. */
  void (*unreachable)(void *user, int32_t peer, plait_purpose purpose, plait_status status,
                      const char *message);
} plait_switchboard_callbacks;

/* Borrows the roster and the settings until it is closed. */
plait_status plait_switchboard_open(uv_loop_t *loop, const plait_roster *roster,
                                    const plait_settings *settings,
                                    plait_switchboard_callbacks callbacks,
                                    plait_switchboard **switchboard);

/* Whether `peer` is reached through a Unix socket. From any thread. */
bool plait_switchboard_is_local(const plait_switchboard *switchboard, int32_t peer);

/* Takes `parcel`, which is -1 or a descriptor to hand to a local peer once both are admitted.
 * Under PLAIT_OK exactly one callback follows, unless the dial is cancelled. */
plait_status plait_switchboard_dial(plait_switchboard *switchboard, int32_t peer,
                                    plait_purpose purpose, int parcel);

/* Drops this rank's unfinished dials for a communicator. */
void plait_switchboard_cancel(plait_switchboard *switchboard, uint64_t comm);

/* No callback follows. The memory goes as the loop closes the handles. */
void plait_switchboard_close(plait_switchboard *switchboard);

#endif
