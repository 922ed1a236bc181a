/* What the clients of Redis and of torchrun's store have in common. */
#include "bootstrap/store/connection.h"

#include "base/descriptor.h"

#define REDIAL_PAUSE (100 * PLAIT_MILLISECOND)

plait_status plait_store_connect(plait_store_connection *connection, const plait_settings *settings,
                                 const char *server, plait_endpoint *endpoint,
                                 plait_status (*greet)(void *user), void *user) {
  plait_deadline deadline = plait_deadline_start(settings, settings->timeout);
  *connection = (plait_store_connection){server, endpoint, deadline, -1};
  plait_status status;
  for (;;) {
    status = plait_endpoint_dial(endpoint, (plait_dial_options){0}, &deadline, &connection->socket);
    if (status == PLAIT_OK && greet) status = greet(user);
    if (status != PLAIT_ERR_PEER_LOST) break;
    plait_close(connection->socket);
    connection->socket = -1;
    plait_error_text cause = plait_error_keep();
    status = plait_deadline_poll(&deadline, NULL, 0, plait_now() + REDIAL_PAUSE);
    if (status != PLAIT_ERR_ABORTED && plait_deadline_remaining(&deadline) < REDIAL_PAUSE)
      status = plait_fail(PLAIT_ERR_TIMEOUT, "%s", cause.text);
    if (status != PLAIT_OK) break;
  }
  if (status != PLAIT_ERR_TIMEOUT) return plait_store_finish_request(connection, status);
  (void)plait_store_finish_request(connection, status);
  return plait_fail(status, "start-up timed out (PLAIT_TIMEOUT): %s", plait_last_error());
}

plait_status plait_store_send(plait_store_connection *connection, const void *bytes, size_t size) {
  const plait_settings *settings = connection->deadline.settings;
  connection->deadline = plait_deadline_start(settings, settings->timeout);
  return plait_deadline_send(&connection->deadline, connection->socket, bytes, size);
}

plait_status plait_store_finish_request(plait_store_connection *connection, plait_status status) {
  if (status == PLAIT_OK) return status;
  plait_close(connection->socket);
  connection->socket = -1;
  if (status == PLAIT_ERR_TIMEOUT || status == PLAIT_ERR_PEER_LOST) status = PLAIT_ERR_SYSTEM;
  return plait_fail(status, "%s at %s (%s): %s", connection->server,
                    plait_endpoint_describe(connection->endpoint).text,
                    connection->endpoint->port_setting, plait_last_error());
}
