/* A connection to a store that somebody else serves, used for one request at a time. */
#ifndef PLAIT_BOOTSTRAP_STORE_CONNECTION_H
#define PLAIT_BOOTSTRAP_STORE_CONNECTION_H

#include "bootstrap/endpoint.h"
#include "net/deadline.h"

typedef struct {
  const char *server; /* a literal, for messages */
  const plait_endpoint *endpoint;
  plait_deadline deadline; /* of the current request */
  int socket;              /* -1 once it has failed */
} plait_store_connection;

/* Borrows the endpoint, and waits within the timeout for its server to come up. Whether or not this
 * succeeds, close the socket.
 *
 * `greet` may be NULL. It makes the first requests, without finishing them, and gets `user`. If it
 * is PLAIT_ERR_PEER_LOST, the server is not ready, and is dialled again. */
plait_status plait_store_connect(plait_store_connection *connection, const plait_settings *settings,
                                 const char *server, plait_endpoint *endpoint,
                                 plait_status (*greet)(void *user), void *user);
/* Starts a request. */
plait_status plait_store_send(plait_store_connection *connection, const void *bytes, size_t size);
/* Ends a request. A failure closes the socket, since an answer may be left half read. Its error
 * then names the server, and is never PLAIT_ERR_TIMEOUT, by which a store reports an absent key. */
plait_status plait_store_finish_request(plait_store_connection *connection, plait_status status);

#endif
