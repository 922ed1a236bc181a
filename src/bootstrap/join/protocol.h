/* What travels between a newcomer and rank 0 of a running job. All is sent as it lies in memory,
 * and nothing here does I/O.
 *
 *   newcomer  dials, with a request as the payload of its handshake, and waits
 *   rank 0    sends an invitation: a refusal, or the newcomer's rank and the new size
 *   both      the rounds of start-up: the newcomer sends its rank info, and gets those of all
 *   newcomer  opens the communicator, and sends its rank info once more
 *   rank 0    sends one byte, once the members have agreed
 *
 * Rank 0 gives up an attempt by closing the connection, and the newcomer then starts again. */
#ifndef PLAIT_BOOTSTRAP_JOIN_PROTOCOL_H
#define PLAIT_BOOTSTRAP_JOIN_PROTOCOL_H

#include "bootstrap/rank_info.h"
#include "socket/handshake.h"

/* How many newcomers rank 0 holds, and so admits at once. The rest wait in the kernel's backlog. */
enum { PLAIT_MOST_NEWCOMERS = 64 };

/* How often a newcomer looks for a job that it has not found. */
#define PLAIT_JOIN_RETRY_INTERVAL (20 * PLAIT_MILLISECOND)

typedef struct {
  /* Both are random. In a directory the first names a file, which holds the whole request. */
  uint8_t id[8], token[16];
  int32_t pid;
  uint8_t transport, tls, unused[2];
} plait_join_request;

_Static_assert(sizeof(plait_join_request) == PLAIT_HANDSHAKE_PAYLOAD_BYTES, "it is the payload");

typedef struct {
  plait_bootstrap_reply reply;
  int32_t rank, size;
} plait_invitation;

/* Fails, in words for the newcomer, unless it can be in a job that has these settings. */
plait_status plait_join_request_check(const plait_join_request *request,
                                      const plait_settings *settings);

/* Under PLAIT_OK its rank and size can be used. */
plait_status plait_invitation_check(const plait_invitation *invitation);

/* An announcement is rank 0's info, which says where it listens for newcomers. Its nonce stands for
 * the job in the handshake. `size` may be more than a rank info's, which is all that is read. */
plait_status plait_announcement_parse(const void *bytes, size_t size, plait_rank_info *announced);

#endif
