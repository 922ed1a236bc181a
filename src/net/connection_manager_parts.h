/* What the switchboard's files share: switchboard_dial.c makes connections, switchboard_admit.c
 * takes them, and switchboard.c holds both. Times here are the loop's milliseconds. */
#ifndef PLAIT_NET_CONNECTION_MANAGER_PARTS_H
#define PLAIT_NET_CONNECTION_MANAGER_PARTS_H

#include <sys/queue.h>

#include "net/connection_manager.h"
#include "socket/handshake.h"

enum {
  /* Connections that are not yet admitted: how many at once, and for how long each. */
  PLAIT_MAX_ARRIVALS = 64,
  PLAIT_ARRIVAL_MILLISECONDS = 5000,
};

/* A socket in its handshake. */
typedef struct plait_line {
  uv_poll_t poll; /* its data is the owner's */
  plait_handshake handshake;
  TAILQ_ENTRY(plait_line) arrivals;
  uint64_t since;
} plait_line;

struct plait_connection_manager {
  uv_loop_t *loop;
  const plait_peer_table *peers;
  const plait_settings *settings;
  plait_connection_manager_callbacks callbacks;
  plait_credentials credentials;
  bool closed;
  int open_handles;

  LIST_HEAD(, plait_dial) dials;

  uv_poll_t listeners[PLAIT_MAX_ADDRESSES + 1];
  int listener_count;
  bool paused;
  uv_timer_t timer; /* runs only while there are arrivals, or the listeners are paused */
  TAILQ_HEAD(, plait_line) arrivals; /* the oldest first */
  int arrival_count;

  /* For each rank, 1 + the index of the address that is known to lead to its host, or 0. */
  uint8_t working[];
};

plait_party plait_connection_manager_party(const plait_connection_manager *manager,
                                           plait_connection_id id);

/* Takes `descriptor`, for a handshake that the caller starts at once. NULL sets the last error. */
plait_line *plait_line_open(plait_connection_manager *manager, int descriptor, bool local,
                            void *owner);
/* For PLAIT_HANDSHAKE_READ or PLAIT_HANDSHAKE_WRITE. */
void plait_line_await(plait_line *line, plait_handshake_result wanted, uv_poll_cb ready);
void plait_line_close(plait_line *line);
/* Closes a line whose handshake is done, and gives its connection to the user, who may call the
 * switchboard in turn. Takes a dialler's `parcel`. */
void plait_line_hand_over(plait_connection_manager *manager, plait_line *line,
                          int passed_descriptor);

void plait_connection_manager_listen(plait_connection_manager *manager);
/* Drops an arrival to make room, if there is one that can be spared. */
bool plait_connection_manager_evict(plait_connection_manager *manager);
void plait_connection_manager_drop_arrivals(plait_connection_manager *manager);
void plait_connection_manager_drop_dials(plait_connection_manager *manager);

#endif
