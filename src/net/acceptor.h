/* Accepts connections from listening sockets, and hands over those that pass the handshake. Until
 * then a connection is pending, and is dropped if it errs, takes too long, or holds a place or a
 * descriptor that is needed. That is always safe, because a rank whose connection is dropped dials
 * again.
 *
 * Start-up and the connection manager both accept through it, each with a poller of its own. */
#ifndef PLAIT_NET_ACCEPTOR_H
#define PLAIT_NET_ACCEPTOR_H

#include <sys/queue.h>

#include "net/peer_table.h"
#include "net/pending_connection.h"

/* Room for pending connections, beyond those that the user expects all at once. */
enum { PLAIT_MAX_PENDING_CONNECTIONS = 64 };

typedef struct {
  /* As for plait_handshake_accept. The credentials are borrowed. */
  plait_credentials *credentials;
  plait_identity self;
  int32_t rank_limit;
  /* A connection stays pending until it has also sent this many bytes after its handshake. */
  size_t first_message_size;

  int max_pending;
  plait_time max_pending_time; /* not counting the time for which this process is stopped */
  plait_time keepalive;        /* as for plait_socket_tune */

  void *user;
  /* The callee must take the stream and any received descriptor from the handshake. This is the
   * only callback that may close the acceptor. */
  void (*accepted)(void *user, plait_handshake *handshake, const void *first_message);
  /* The handshake's status is PLAIT_OK unless the handshake itself has failed. */
  void (*dropped)(void *user, const plait_handshake *handshake, const char *reason);
  /* A waiting connection could not be accepted, for the errno `code`, and evicting a pending one
   * was no remedy. The acceptor tries again after a pause. */
  void (*cannot_accept)(void *user, int code);
} plait_accept_options;

typedef struct {
  struct plait_acceptor *acceptor;
  plait_watch *watch;
  bool local; /* a Unix socket */
} plait_listener;

/* It must not move while it is open. Its user may read the two counts. */
typedef struct plait_acceptor {
  plait_accept_options options;
  plait_poller *poller;
  plait_listener listeners[PLAIT_MAX_ADDRESSES + 1];
  int listener_count;
  plait_watch *timer; /* runs only while it is paused or has pending connections */
  TAILQ_HEAD(, plait_incoming) pending; /* the oldest first */
  int pending_count, reserved;
} plait_acceptor;

/* Whether or not this succeeds, close the acceptor. */
plait_status plait_acceptor_open(plait_acceptor *acceptor, plait_poller *poller,
                                 const plait_accept_options *options);
/* Borrows a listening socket until the acceptor is closed. */
plait_status plait_acceptor_add_listener(plait_acceptor *acceptor, int descriptor, bool local);

/* Counts that many places as taken, by connections that the user will close before long. */
void plait_acceptor_reserve(plait_acceptor *acceptor, int places);

/* Drops the oldest pending connection that can be spared. False if none can. */
bool plait_acceptor_evict(plait_acceptor *acceptor);
void plait_acceptor_drop_all(plait_acceptor *acceptor, const char *reason);

/* Drops the pending connections. It does nothing to an acceptor that is zeroed or closed. */
void plait_acceptor_close(plait_acceptor *acceptor);

#endif
