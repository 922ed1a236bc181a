/* What the switchboard's files share: switchboard_dial.c makes connections, switchboard_admit.c
 * takes them, and switchboard.c holds both. Times here are the loop's milliseconds. */
#ifndef PLAIT_COMM_SWITCHBOARD_PARTS_H
#define PLAIT_COMM_SWITCHBOARD_PARTS_H

#include <sys/queue.h>

#include "comm/switchboard.h"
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

struct plait_switchboard {
  uv_loop_t *loop;
  const plait_roster *roster;
  const plait_settings *settings;
  plait_switchboard_callbacks callbacks;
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

plait_party plait_switchboard_party(const plait_switchboard *switchboard, plait_purpose purpose);

/* Takes `descriptor`, for a handshake that the caller starts at once. NULL sets the last error. */
plait_line *plait_line_open(plait_switchboard *switchboard, int descriptor, bool local,
                            void *owner);
/* For PLAIT_HANDSHAKE_READ or PLAIT_HANDSHAKE_WRITE. */
void plait_line_await(plait_line *line, plait_handshake_result wanted, uv_poll_cb ready);
void plait_line_close(plait_line *line);
/* Closes a line whose handshake is done, and gives its connection to the user, who may call the
 * switchboard in turn. Takes a dialler's `parcel`. */
void plait_line_hand_over(plait_switchboard *switchboard, plait_line *line, int parcel);

void plait_switchboard_listen(plait_switchboard *switchboard);
/* Drops an arrival to make room, if there is one that can be spared. */
bool plait_switchboard_evict(plait_switchboard *switchboard);
void plait_switchboard_drop_arrivals(plait_switchboard *switchboard);
void plait_switchboard_drop_dials(plait_switchboard *switchboard);

#endif
