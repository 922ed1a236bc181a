/* TCP_INFO, with the fields that only the kernel's own header has. */
#include "os/tcp_counters.h"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum { ESTABLISHED = 1 }; /* libc's header names the states, and conflicts with the kernel's */

bool plait_os_tcp_read_counters(int socket, plait_os_tcp_counters *counters) {
  struct tcp_info info = {0};
  if (getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) != 0)
    return false;
  *counters =
      (plait_os_tcp_counters){.acknowledged_bytes = info.tcpi_bytes_acked,
                              .busy_microseconds = info.tcpi_busy_time - info.tcpi_rwnd_limited,
                              .least_round_trip_microseconds = info.tcpi_min_rtt,
                              .has_ended = info.tcpi_state != ESTABLISHED};
  return true;
}

size_t plait_os_tcp_backlog(int socket) {
  int bytes = 0;
  return ioctl(socket, SIOCOUTQ, &bytes) == 0 ? (size_t)bytes : 0;
}

void plait_os_tcp_acknowledge(int socket) {
  (void)setsockopt(socket, IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int));
}
