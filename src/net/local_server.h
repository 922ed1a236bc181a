/* Serves requests of a fixed size on an abstract Unix socket, to processes of this user alone. It
 * never blocks, and bounds the descriptors, the memory and the time that its clients may take. */
#ifndef PLAIT_NET_LOCAL_SERVER_H
#define PLAIT_NET_LOCAL_SERVER_H

#include "base/common.h"
#include "net/poller.h"

enum { PLAIT_LOCAL_REQUEST_BYTES = 16, PLAIT_MOST_LOCAL_CLIENTS = 8 };

typedef struct {
  struct plait_local_server *server;
  plait_watch *socket; /* NULL while this place is free */
  plait_time deadline;
  char request[PLAIT_LOCAL_REQUEST_BYTES];
  size_t received;
  char *output;
  size_t sent, length, capacity;
  bool has_asked;
} plait_local_client;

/* It starts zeroed but for its first three members, and must not move. */
typedef struct plait_local_server {
  plait_poller *poller;
  plait_time longest_connection;
  void (*serve)(struct plait_local_server *server, plait_local_client *client, const void *request);

  plait_watch *listener, *timer;
  plait_local_client clients[PLAIT_MOST_LOCAL_CLIENTS];
} plait_local_server;

/* False and errno on failure. Close it in any case. */
bool plait_local_server_open(plait_local_server *server, const char *name);
void plait_local_server_close(plait_local_server *server);

/* These queue bytes for a client, and for all that have made a request. One that lets too many pile
 * up is dropped, and what is then written to it is ignored. */
void plait_local_server_write(plait_local_client *client, const void *bytes, size_t size);
void plait_local_server_write_to_all(plait_local_server *server, const void *bytes, size_t size);

#endif
