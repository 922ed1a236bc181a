/* A newcomer's side of protocol.h, on the caller's thread. */
#ifndef PLAIT_BOOTSTRAP_JOIN_NEWCOMER_H
#define PLAIT_BOOTSTRAP_JOIN_NEWCOMER_H

#include "bootstrap/join/place.h"

/* It must not move while it is open. */
typedef struct {
  plait_join_place place;
  plait_deadline deadline; /* for being invited */
  plait_credentials credentials;
  plait_join_request request;
  bool has_written_request;
  int socket;           /* to rank 0, or -1 */
  plait_rank_info info; /* the last that it has sent */
} plait_newcomer;

/* Borrows the settings. Whether or not this succeeds, close the newcomer. */
plait_status plait_newcomer_open(plait_newcomer *self, const plait_settings *settings);
/* Keeps the last error. */
void plait_newcomer_close(plait_newcomer *self);

/* Starts an attempt, and ends any earlier one. It waits for the job, and then for its members. */
plait_status plait_newcomer_await_invitation(plait_newcomer *self, plait_invitation *invitation);

/* Both are PLAIT_ERR_PEER_LOST if the attempt is over, and another may be made. The first is for
 * plait_settings.allgather. The second is for a newcomer that has opened its communicator. */
plait_status plait_newcomer_allgather(void *self, const void *mine, void *all, size_t bytes_each);
plait_status plait_newcomer_await_commit(plait_newcomer *self);

#endif
