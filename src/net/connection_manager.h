/* Makes connections between ranks: it dials them, and accepts only ranks of the same job. A rank
 * on this host is reached through its Unix socket, unless TCP is forced. Everything here runs on
 * the thread of the loop, and no callback runs inside a call to the connection manager. */
#ifndef PLAIT_NET_CONNECTION_MANAGER_H
#define PLAIT_NET_CONNECTION_MANAGER_H

#include <uv.h>

#include "net/peer_table.h"
#include "tcp/rails.h"

typedef struct plait_connection_manager plait_connection_manager;

/* How long an accepted connection may take over its handshake. */
#define PLAIT_MAX_PENDING_TIME (5 * PLAIT_SECOND)

enum {
  PLAIT_CONNECTION_CONTROL,
  PLAIT_CONNECTION_COLLECTIVE,
  PLAIT_CONNECTION_P2P,
  PLAIT_CONNECTION_ARENA,
  PLAIT_CONNECTION_PROBE, /* of a rail's speed */
};

/* What a connection is for. The other end is told. */
typedef struct {
  uint64_t comm;
  uint32_t kind;
  /* For a link, its number is 0 unless this is a further rail. For a probe, the number is the index
   * of the address that was dialled. */
  plait_rail_description rail;
} plait_connection_id;

typedef struct {
  int32_t peer; /* its rank in the peer table */
  plait_connection_id id;
  bool dialled; /* by this rank */
  bool is_tcp;  /* rather than a Unix socket */
  /* The callee owns these. The stream is polled by no handle, nothing past the handshake has been
   * read from it, and on TCP it has TCP_NODELAY and keep-alives. */
  plait_stream stream;
  int passed_descriptor; /* the descriptor that was dialled with, at both ends, or -1 */
} plait_connection;

typedef struct {
  void *user;
  void (*connected)(void *user, const plait_connection *connection);
  /* A dial failed. PLAIT_ERR_PEER_LOST: every address refused, broke or could not be reached.
   * A peer whose kernel accepts while the process does not answer is waited for without limit,
   * since it may only be stopped. */
  void (*unreachable)(void *user, int32_t peer, plait_connection_id id, plait_status status,
                      const char *message);
  /* For a while now this process has lacked the descriptors or the memory to accept a connection,
   * so it cannot tell whose that is. This is repeated for as long as the shortage lasts. */
  void (*cannot_accept)(void *user, const char *message);
} plait_connection_manager_callbacks;

/* Borrows the peer table and the settings until it is closed. */
plait_status plait_connection_manager_open(uv_loop_t *loop, const plait_peer_table *peers,
                                           const plait_settings *settings,
                                           plait_connection_manager_callbacks callbacks,
                                           plait_connection_manager **manager);

/* Whether `peer` is reached through a Unix socket. From any thread. */
bool plait_connection_manager_is_local(const plait_connection_manager *manager, int32_t peer);

/* Takes `passed_descriptor`, which is -1 or a descriptor to hand to a local peer in the
 * handshake.
 * Under PLAIT_OK exactly one callback follows, unless the dial is cancelled. */
plait_status plait_connection_manager_dial(plait_connection_manager *manager, int32_t peer,
                                           plait_connection_id id, int passed_descriptor);

/* Likewise, starting with a chosen one of the peer's TCP addresses. */
typedef struct {
  int address;  /* its index, or -1 for no choice */
  bool is_only; /* no other is tried, and this one only once */
} plait_address_choice;
plait_status plait_connection_manager_dial_at(plait_connection_manager *manager, int32_t peer,
                                              plait_connection_id id, int passed_descriptor,
                                              plait_address_choice choice);

/* How many dials are unfinished. */
int plait_connection_manager_dial_count(const plait_connection_manager *manager);

/* Drops this rank's unfinished dials for a communicator. */
void plait_connection_manager_cancel(plait_connection_manager *manager, uint64_t comm);

/* For tests, which look at the pending connections. */
struct plait_acceptor *plait_connection_manager_acceptor(plait_connection_manager *manager);

/* No callback follows. The memory goes as the loop closes the handles. */
void plait_connection_manager_close(plait_connection_manager *manager);

#endif
