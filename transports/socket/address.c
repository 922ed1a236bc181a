/* Addresses, to and from the forms that the kernel and people read. */
#include "socket/address.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>

#include "os/route.h"

static const uint8_t ipv4_prefix[12] = {[10] = 0xff, [11] = 0xff};

bool plait_address_is_ipv4(const plait_address *address) {
  return memcmp(address->ip, ipv4_prefix, sizeof ipv4_prefix) == 0;
}

socklen_t plait_address_to_socket(const plait_address *address, struct sockaddr_storage *socket) {
  memset(socket, 0, sizeof *socket);
  if (plait_address_is_ipv4(address)) {
    struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = htons(address->port)};
    memcpy(&four.sin_addr, address->ip + sizeof ipv4_prefix, sizeof four.sin_addr);
    memcpy(socket, &four, sizeof four);
    return sizeof four;
  }
  struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = htons(address->port)};
  memcpy(&six.sin6_addr, address->ip, sizeof address->ip);
  memcpy(socket, &six, sizeof six);
  return sizeof six;
}

bool plait_address_from_socket(const struct sockaddr *socket, plait_address *address) {
  sa_family_t family;
  memcpy(&family, socket, sizeof family);
  if (family == AF_INET) {
    struct sockaddr_in four;
    memcpy(&four, socket, sizeof four);
    memcpy(address->ip, ipv4_prefix, sizeof ipv4_prefix);
    memcpy(address->ip + sizeof ipv4_prefix, &four.sin_addr, sizeof four.sin_addr);
    address->port = ntohs(four.sin_port);
  } else if (family == AF_INET6) {
    struct sockaddr_in6 six;
    memcpy(&six, socket, sizeof six);
    memcpy(address->ip, &six.sin6_addr, sizeof address->ip);
    address->port = ntohs(six.sin6_port);
  }
  return family == AF_INET || family == AF_INET6;
}

plait_address plait_address_of_peer(int socket) {
  struct sockaddr_storage name;
  plait_address address = {0};
  if (getpeername(socket, (struct sockaddr *)&name, &(socklen_t){sizeof name}) == 0)
    plait_address_from_socket((struct sockaddr *)&name, &address);
  return address;
}

int plait_address_route(const plait_address *destination, plait_address *source) {
  size_t start = plait_address_is_ipv4(destination) ? sizeof ipv4_prefix : 0;
  *source = (plait_address){0};
  memcpy(source->ip, ipv4_prefix, start);
  return plait_os_route(destination->ip + start, source->ip + start, sizeof source->ip - start);
}

plait_address_text plait_address_describe(const plait_address *address) {
  plait_address_text result;
  char ip[INET6_ADDRSTRLEN];
  if (plait_address_is_ipv4(address)) {
    inet_ntop(AF_INET, address->ip + sizeof ipv4_prefix, ip, sizeof ip);
    (void)snprintf(result.text, sizeof result.text, "%s:%u", ip, address->port);
  } else {
    inet_ntop(AF_INET6, address->ip, ip, sizeof ip);
    (void)snprintf(result.text, sizeof result.text, "[%s]:%u", ip, address->port);
  }
  return result;
}
