/* What the clients of Redis and of torchrun's store have in common. */
#include "bootstrap/store/connection.h"

#include "base/descriptor.h"
#include "net/blocking_dial.h"

plait_status plait_store_connect(plait_store_connection *connection, const plait_settings *settings,
                                 const char *server, plait_endpoint *endpoint) {
  *connection = (plait_store_connection){server, endpoint,
                                         plait_deadline_start(settings, settings->timeout), -1};
  plait_status status = plait_endpoint_resolve(endpoint);
  if (status != PLAIT_OK) return status;
  plait_dial_options options = {.addresses = endpoint->addresses,
                                .address_count = endpoint->address_count,
                                .retry = PLAIT_RETRY_TIMEOUTS};
  status = plait_blocking_dial(options, &connection->deadline, &connection->socket);
  return plait_store_finish_request(connection, status);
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
