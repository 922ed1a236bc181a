/* What the clients of Redis and of torchrun's store have in common. */
#include "bootstrap/connection.h"

#include "base/descriptor.h"

plait_status plait_store_connect(plait_store_connection *connection, const plait_settings *settings,
                                 const char *server, plait_endpoint *endpoint) {
  *connection = (plait_store_connection){server, endpoint,
                                         plait_patience_start(settings, settings->timeout), -1};
  plait_status status = plait_endpoint_resolve(endpoint);
  if (status != PLAIT_OK) return status;
  return plait_store_conclude(connection, plait_endpoint_connect(endpoint, &connection->patience,
                                                                 false, &connection->socket));
}

plait_status plait_store_send(plait_store_connection *connection, const void *bytes, size_t size) {
  const plait_settings *settings = connection->patience.settings;
  connection->patience = plait_patience_start(settings, settings->timeout);
  return plait_patience_send(&connection->patience, connection->socket, bytes, size);
}

plait_status plait_store_conclude(plait_store_connection *connection, plait_status status) {
  if (status == PLAIT_OK) return status;
  plait_close(connection->socket);
  connection->socket = -1;
  if (status == PLAIT_ERR_TIMEOUT || status == PLAIT_ERR_PEER_LOST) status = PLAIT_ERR_SYSTEM;
  return plait_fail(status, "%s at %s (%s): %s", connection->server,
                    plait_endpoint_describe(connection->endpoint).text,
                    connection->endpoint->port_setting, plait_last_error());
}
