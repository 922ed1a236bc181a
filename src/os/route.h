/* Asks the kernel's routing tables where a packet would go. */
#ifndef PLAIT_OS_ROUTE_H
#define PLAIT_OS_ROUTE_H

#include <stddef.h>

/* The index of the interface by which packets to `destination` leave, or -1 and errno. The
 * addresses have `size` bytes: 4 for IPv4, and 16 for IPv6. `source` gets the address that the
 * kernel would send from. */
int plait_os_route(const void *destination, void *source, size_t size);

#endif
