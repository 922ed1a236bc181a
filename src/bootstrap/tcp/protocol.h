/* What travels in a rendezvous that one rank serves. All is sent as it lies in memory.
 *
 * After the handshake a client sends its rank info, which the server acknowledges by one byte. In
 * each later round it sends a request with its rank info. Every round ends with a reply, followed
 * by the infos of all ranks.
 *
 * In a large job the server keeps only some connections, and those clients are *relays* for the
 * others. A relay passes requests up and replies down, and reports a client that it has lost. So
 * descriptors and bytes grow with the square root of the ranks on any one process, and every rank
 * is on a connection at all times, whose end tells of its death. A client is placed like this:
 *
 *   server   acknowledges with PLAIT_TCP_ASKS_OFFER
 *   client   listens, and sends PLAIT_TCP_OFFER
 *   server   sends a reply that is PLAIT_OK, and a placement. Without an address in that, the
 *            client stays, and is a relay. Otherwise:
 *   client   dials the relay. If that fails it sends PLAIT_TCP_STAY, and is a relay itself.
 *            Otherwise it sends its rank info to the relay, which passes it on
 *   server   sends a reply that is PLAIT_OK with nothing after it, and closes the connection
 *
 * A reply that is a failure may come in place of either of those replies. */
#ifndef PLAIT_BOOTSTRAP_TCP_PROTOCOL_H
#define PLAIT_BOOTSTRAP_TCP_PROTOCOL_H

#include "bootstrap/rank_info.h"

enum { PLAIT_TCP_JOINED, PLAIT_TCP_ASKS_OFFER }; /* acknowledgements */

typedef enum {
  PLAIT_TCP_INFO,
  PLAIT_TCP_OFFER,
  PLAIT_TCP_STAY,
  /* From a relay, with the info of one of its clients. */
  PLAIT_TCP_RELAYED_INFO,
  PLAIT_TCP_RELAYED_LOSS,
} plait_tcp_request_kind;

typedef struct {
  uint32_t kind;
  /* Of an offer: how many clients it can relay for, which may be 0, and where it listens. */
  uint16_t room;
  plait_address listener;
  plait_rank_info info;
} plait_tcp_request;

typedef struct {
  plait_address listener; /* the relay's, or zeros */
  uint8_t unused[6];
  plait_rank_info relay; /* its nonce stands for the job in the handshake */
} plait_tcp_placement;

_Static_assert(offsetof(plait_tcp_request, info) == 24 && sizeof(plait_address) == 18,
               "padding would travel");

/* How long a connection may take to say which rank it is. */
#define PLAIT_TCP_MAX_PENDING_TIME (10 * PLAIT_SECOND)

#endif
