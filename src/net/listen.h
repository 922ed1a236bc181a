/* Makes listening sockets. The first two functions give a socket, or -1 and errno. */
#ifndef PLAIT_NET_LISTEN_H
#define PLAIT_NET_LISTEN_H

#include "socket/address.h"

/* On a host without IPv6, the wildcard stands for the IPv4 addresses alone. */
int plait_listen_on_ip(const plait_address *address);
/* A Unix socket in the abstract namespace. */
int plait_listen_on_name(const char *name);

/* Whether this host could listen on it, whatever the port. */
bool plait_is_own_ip(const plait_address *address);

#endif
