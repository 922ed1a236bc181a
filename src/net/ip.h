/* Parses, compares and classifies IP addresses. */
#ifndef PLAIT_NET_IP_H
#define PLAIT_NET_IP_H

#include "socket/address.h"

/* These have port 0. plait_wildcard stands for every address of both families. */
extern const plait_address plait_loopback, plait_wildcard, plait_ipv4_wildcard;

/* False unless the text is an IPv4 or IPv6 address. */
bool plait_ip_parse(const char *text, plait_address *address);

/* None of these looks at the port. */
bool plait_ip_equal(const plait_address *a, const plait_address *b);
bool plait_ip_is_loopback(const plait_address *address);
/* `bits` counts from the start of the IPv6 form. */
bool plait_ip_in_subnet(const plait_address *address, const plait_address *subnet, int bits);

/* A socket's own address, or zeros. */
plait_address plait_ip_of_socket(int socket);

#endif
