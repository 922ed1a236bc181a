/* The connections that the server or a relay holds: it reads requests from them, and sends them all
 * one reply. */
#ifndef PLAIT_BOOTSTRAP_TCP_CLIENTS_H
#define PLAIT_BOOTSTRAP_TCP_CLIENTS_H

#include "bootstrap/tcp/protocol.h"
#include "net/blocking_poller.h"
#include "socket/stream.h"

typedef struct plait_tcp_client {
  LIST_ENTRY(plait_tcp_client) list;
  struct plait_tcp_clients *clients;
  plait_stream stream;
  plait_watch *watch;
  plait_rank_info latest; /* its version is 0 until the client has sent one */
  plait_tcp_request incoming;
  bool awaits_reply; /* the reply is being sent to it */
  size_t moved;      /* of `incoming`, or of the reply */

  /* The rest is the server's, for placement.h. */
  enum { PLAIT_TCP_SETTLED, PLAIT_TCP_OFFERING, PLAIT_TCP_MOVING } stage;
  int room;
  plait_address listener;
  bool is_relay;                  /* a client has been sent to it */
  struct plait_tcp_client *relay; /* to which it is moving, unless that is lost */
} plait_tcp_client;

/* It must not move. Its owner sets the callbacks. */
typedef struct plait_tcp_clients {
  plait_blocking_poller poller;
  LIST_HEAD(, plait_tcp_client) all;
  int count;
  /* The request's rank info has been parsed. False if the request is out of order, after which the
   * client counts as lost. */
  bool (*received)(plait_tcp_client *from, const plait_tcp_request *request);
  /* The callee must close it. */
  void (*lost)(plait_tcp_client *client);

  const plait_bootstrap_reply *reply;
  const plait_rank_info *infos;
  size_t info_bytes;
  int replies_left;
} plait_tcp_clients;

/* How many clients this process should hold in a job of that size: few beside its limit on
 * descriptors, but enough that as many relays of as many clients hold the job. */
int plait_tcp_fan_out(int32_t size);

/* False unless the bytes are a rank info of this wire version. */
bool plait_tcp_parse_info(const void *bytes, plait_rank_info *info);

/* Takes the stream. A failure gives NULL and closes it. */
plait_tcp_client *plait_tcp_clients_add(plait_tcp_clients *clients, plait_stream stream);
/* It may be called from any callback, for any client. */
void plait_tcp_client_close(plait_tcp_client *client);

/* Sends every client the reply and, if that is PLAIT_OK, the `size` infos. It reads no request
 * meanwhile. */
plait_status plait_tcp_clients_reply(plait_tcp_clients *clients, const plait_settings *settings,
                                     const plait_bootstrap_reply *reply,
                                     const plait_rank_info *infos, int32_t size);

/* Closes the clients, and frees the poller. */
void plait_tcp_clients_free(plait_tcp_clients *clients);

#endif
