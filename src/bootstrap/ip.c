/* IP addresses in their IPv6 form, and the sockets of start-up. */
#include "bootstrap/ip.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <netinet/in.h>
#include <string.h>

#include "base/descriptor.h"

enum { FOUR_START = 12 };

const plait_address plait_loopback = {.ip = {[10] = 0xff, 0xff, 127, 0, 0, 1}};
const plait_address plait_wildcard = {.port = 0};
static const plait_address wildcard_four = {.ip = {[10] = 0xff, 0xff}};

bool plait_ip_parse(const char *text, plait_address *address) {
  *address = wildcard_four;
  return inet_pton(AF_INET, text, address->ip + FOUR_START) == 1 ||
         inet_pton(AF_INET6, text, address->ip) == 1;
}

bool plait_ip_equal(const plait_address *a, const plait_address *b) {
  return memcmp(a->ip, b->ip, sizeof a->ip) == 0;
}

bool plait_ip_is_loopback(const plait_address *address) {
  return plait_ip_in_subnet(address, &plait_loopback, 8 * FOUR_START + 8) ||
         memcmp(address->ip, &in6addr_loopback, sizeof address->ip) == 0;
}

bool plait_ip_in_subnet(const plait_address *address, const plait_address *subnet, int bits) {
  return memcmp(address->ip, subnet->ip, (size_t)bits / 8) == 0 &&
         (bits % 8 == 0 || (address->ip[bits / 8] ^ subnet->ip[bits / 8]) >> (8 - bits % 8) == 0);
}

plait_address plait_ip_of_socket(int socket) {
  struct sockaddr_storage place;
  socklen_t length = sizeof place;
  plait_address address = plait_wildcard;
  if (getsockname(socket, (struct sockaddr *)&place, &length) == 0)
    plait_address_from_socket((struct sockaddr *)&place, &address);
  return address;
}

/* With SO_REUSEADDR on both, neither a closed connection nor one that the kernel happened to give
 * the port keeps a listener from it. */
static int open_socket(int family) {
  int socket = plait_socket(family);
  if (socket < 0 || family == AF_UNIX) return socket;
  if (setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
      (family == AF_INET ||
       setsockopt(socket, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int)) == 0))
    return socket;
  plait_close(socket);
  return -1;
}

int plait_listen_at(const struct sockaddr_storage *place, socklen_t length) {
  int socket = open_socket(place->ss_family);
  if (socket < 0) return -1;
  /* The kernel cuts the backlog down to the deepest that it allows. */
  if (bind(socket, (const struct sockaddr *)place, length) == 0 && listen(socket, INT_MAX) == 0)
    return socket;
  plait_close(socket);
  return -1;
}

int plait_ip_listen(const plait_address *address) {
  struct sockaddr_storage place;
  int socket = plait_listen_at(&place, plait_address_to_socket(address, &place));
  if (socket >= 0 || errno != EAFNOSUPPORT || !plait_ip_equal(address, &plait_wildcard))
    return socket;
  plait_address four = wildcard_four;
  four.port = address->port;
  return plait_listen_at(&place, plait_address_to_socket(&four, &place));
}

int plait_ip_dial(const plait_address *address) {
  struct sockaddr_storage place;
  socklen_t length = plait_address_to_socket(address, &place);
  int socket = open_socket(place.ss_family);
  if (socket < 0 || connect(socket, (struct sockaddr *)&place, length) == 0 || errno == EINPROGRESS)
    return socket;
  plait_close(socket);
  return -1;
}
