/* Makes one connection to a peer that may have several addresses. It starts an attempt on each,
 * they race, and the first on which the right peer answers the handshake is the only one to go on.
 * Without a handshake, the first to connect wins.
 *
 * Start-up and the connection manager both connect through it, each with a poller of its own. */
#ifndef PLAIT_NET_DIALLER_H
#define PLAIT_NET_DIALLER_H

#include "net/pending_connection.h"
#include "socket/address.h"

typedef struct plait_dialler plait_dialler;

/* Which failures to connect are tried again. With the last two a dial may never run out of
 * attempts, so any other kind of failure, as a refused handshake or a lack of descriptors, ends it
 * at once. */
typedef enum {
  PLAIT_RETRY_NOTHING,  /* for a peer that is known to have been listening */
  PLAIT_RETRY_OUTAGES,  /* the same, on a network that has worked: a missing route or an
                         * unanswered attempt is tried again until the connect timeout */
  PLAIT_RETRY_TIMEOUTS, /* for a server that should be up, when the caller keeps the deadline */
  PLAIT_RETRY_ALL,      /* for a server that may not be up yet */
} plait_retry_policy;

/* The dialler borrows what these point to. No callback runs inside plait_dialler_start. */
typedef struct {
  const char *socket_name; /* of the peer's Unix socket, or NULL to use the addresses */
  const plait_address *addresses;
  int address_count;
  /* May be NULL. It holds the index of an address that is known to lead to the peer's host, or -1,
   * and may change during the dial. The answer at that address is final. */
  const int *verified_address;
  int first_address;          /* the index of the one that is tried first */
  plait_time stagger;         /* between the starts of two attempts */
  plait_time connect_timeout; /* for a host that does not answer */
  plait_time keepalive;       /* as for plait_socket_tune */
  plait_retry_policy retry;

  /* As for plait_handshake_dial. Without credentials there is no handshake. */
  plait_credentials *credentials;
  plait_identity self;
  int32_t peer;
  int passed_descriptor;

  void *user;
  /* The dial is over, and the callee may free the dialler. It gets the winner's handshake, from
   * which it must take the stream, or NULL if every attempt has failed. */
  void (*finished)(void *user, plait_handshake *handshake);
  /* May be NULL. The right peer has answered at the address with this index. */
  void (*identified)(void *user, int address);
  /* May be NULL. The process is out of descriptors. True if one is likely to come free. */
  bool (*reclaim_descriptor)(void *user);
} plait_dial_options;

typedef enum {
  PLAIT_ATTEMPT_WAITING, /* to start, or to start again */
  PLAIT_ATTEMPT_CONNECTING,
  PLAIT_ATTEMPT_CONNECTED, /* and in its handshake */
  PLAIT_ATTEMPT_ABANDONED, /* because of what another attempt found */
  PLAIT_ATTEMPT_FAILED,
} plait_attempt_state;

/* How the attempt on one address has fared. */
typedef struct {
  int address; /* its index */
  plait_attempt_state state;
  /* The rest describes its last failure, even if that was retried. */
  plait_status status; /* PLAIT_OK if there was none */
  int connect_error;   /* the errno, if it was a failure to connect */
  bool other_version;  /* the peer has another wire version */
  char reason[160];
} plait_attempt_report;

plait_status plait_dialler_start(plait_poller *poller, const plait_dial_options *options,
                                 plait_dialler **dialler);

/* The attempts, in the order in which they start. NULL after the last. */
const plait_attempt_report *plait_dialler_report(const plait_dialler *dialler, int index);

/* Closes the attempts that are still running. No callback follows. */
void plait_dialler_free(plait_dialler *dialler);

#endif
