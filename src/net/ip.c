/* IP addresses in their IPv6 form. */
#include "net/ip.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <string.h>

enum { IPV4_START = 12 };

const plait_address plait_loopback = {.ip = {[10] = 0xff, 0xff, 127, 0, 0, 1}};
const plait_address plait_wildcard = {.port = 0};
const plait_address plait_ipv4_wildcard = {.ip = {[10] = 0xff, 0xff}};

bool plait_ip_parse(const char *text, plait_address *address) {
  *address = plait_ipv4_wildcard;
  return inet_pton(AF_INET, text, address->ip + IPV4_START) == 1 ||
         inet_pton(AF_INET6, text, address->ip) == 1;
}

bool plait_ip_equal(const plait_address *a, const plait_address *b) {
  return memcmp(a->ip, b->ip, sizeof a->ip) == 0;
}

bool plait_ip_is_loopback(const plait_address *address) {
  return plait_ip_in_subnet(address, &plait_loopback, 8 * IPV4_START + 8) ||
         memcmp(address->ip, &in6addr_loopback, sizeof address->ip) == 0;
}

bool plait_ip_in_subnet(const plait_address *address, const plait_address *subnet, int bits) {
  return memcmp(address->ip, subnet->ip, (size_t)bits / 8) == 0 &&
         (bits % 8 == 0 || (address->ip[bits / 8] ^ subnet->ip[bits / 8]) >> (8 - bits % 8) == 0);
}

plait_address plait_ip_of_socket(int socket) {
  struct sockaddr_storage name;
  socklen_t length = sizeof name;
  plait_address address = plait_wildcard;
  if (getsockname(socket, (struct sockaddr *)&name, &length) == 0)
    plait_address_from_socket((struct sockaddr *)&name, &address);
  return address;
}
