/* An IP address and port, in a form that can travel between ranks. */
#ifndef PLAIT_SOCKET_ADDRESS_H
#define PLAIT_SOCKET_ADDRESS_H

#include <sys/socket.h>

#include "base/common.h"

typedef struct {
  uint8_t ip[16]; /* IPv6; IPv4 as ::ffff:a.b.c.d */
  uint16_t port;
} plait_address;

bool plait_address_is_ipv4(const plait_address *address);

/* Gives AF_INET for an IPv4 address. Returns the length used. */
socklen_t plait_address_to_socket(const plait_address *address, struct sockaddr_storage *socket);
/* False for a family other than AF_INET and AF_INET6. */
bool plait_address_from_socket(const struct sockaddr *socket, plait_address *address);

/* The address that a socket is connected to, or zeros. */
plait_address plait_address_of_peer(int socket);

/* The index of the interface by which this host sends to `destination`, or -1. `source` gets the
 * address that it sends from. */
int plait_address_route(const plait_address *destination, plait_address *source);

/* As 10.0.0.1:80 or [fd00::1]:80. */
typedef struct {
  char text[56];
} plait_address_text;
plait_address_text plait_address_describe(const plait_address *address);

#endif
