/* What the kernel has measured of a TCP connection's sending direction. */
#ifndef PLAIT_OS_TCP_COUNTERS_H
#define PLAIT_OS_TCP_COUNTERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
  uint64_t acknowledged_bytes;
  /* The time for which bytes have waited for the network, and not for the peer to read. It goes by
   * the kernel's tick, of 1 to 10 ms. */
  uint64_t busy_microseconds;
  uint32_t least_round_trip_microseconds;
  bool has_ended; /* the connection is broken, or the peer has closed it */
} plait_os_tcp_counters;

/* False, with errno, on failure. A counter that the kernel lacks is 0. */
bool plait_os_tcp_read_counters(int socket, plait_os_tcp_counters *counters);

/* The bytes that were written to a socket and that the peer's kernel does not have yet, or 0 on
 * failure. */
size_t plait_os_tcp_backlog(int socket);

/* Sends at once an acknowledgement that the kernel has delayed. */
void plait_os_tcp_acknowledge(int socket);

#endif
