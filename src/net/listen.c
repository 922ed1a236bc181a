/* Binds and listens. */
#include "net/listen.h"

#include <limits.h>

#include "base/descriptor.h"
#include "net/ip.h"
#include "os/socket.h"
#include "socket/options.h"

static int listen_at(const struct sockaddr_storage *name, socklen_t length) {
  int socket = plait_socket_open(name->ss_family);
  if (socket < 0) return -1;
  /* The kernel reduces the backlog to the longest that it allows. */
  if (bind(socket, (const struct sockaddr *)name, length) == 0 && listen(socket, INT_MAX) == 0)
    return socket;
  plait_close(socket);
  return -1;
}

int plait_listen_on_ip(const plait_address *address) {
  struct sockaddr_storage name;
  int socket = listen_at(&name, plait_address_to_socket(address, &name));
  if (socket >= 0 || errno != EAFNOSUPPORT || !plait_ip_equal(address, &plait_wildcard))
    return socket;
  plait_address ipv4 = plait_ipv4_wildcard;
  ipv4.port = address->port;
  return listen_at(&name, plait_address_to_socket(&ipv4, &name));
}

int plait_listen_on_name(const char *name) {
  struct sockaddr_storage address;
  return listen_at(&address, plait_os_abstract_socket_address(name, &address));
}

bool plait_is_own_ip(const plait_address *address) {
  plait_address any_port = *address;
  any_port.port = 0;
  struct sockaddr_storage name;
  socklen_t length = plait_address_to_socket(&any_port, &name);
  int socket = plait_socket_open(name.ss_family);
  bool is_own = socket >= 0 && bind(socket, (const struct sockaddr *)&name, length) == 0;
  plait_close(socket);
  return is_own;
}
