/* Socket options for TCP between ranks. */
#include "socket/options.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "base/descriptor.h"
#include "os/socket.h"

enum {
  SILENCE_SECONDS = PLAIT_SILENCE_LIMIT / PLAIT_SECOND,
  PROBES = 5,
  PROBE_SECONDS = 2,
  /* The kernel gives up after 15 retransmissions, and the first few come quickly. */
  RETRANSMISSION_MILLISECONDS = SILENCE_SECONDS * 1000 / 14,
};

static bool set(int descriptor, int level, int option, int value) {
  return setsockopt(descriptor, level, option, &value, sizeof value) == 0;
}

int plait_socket_open(int family) {
  int descriptor = plait_socket(family);
  if (descriptor < 0 || family == AF_UNIX) return descriptor;
  /* When both sockets have SO_REUSEADDR, a listener can bind a port that a closed connection still
   * holds, or that the kernel happened to give to an outgoing one. */
  if (set(descriptor, SOL_SOCKET, SO_REUSEADDR, 1) &&
      (family == AF_INET || set(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, 0)))
    return descriptor;
  plait_close(descriptor);
  return -1;
}

bool plait_socket_tune(int descriptor) {
  /* Keep-alives pause while bytes are in flight. Where the kernel has this option, it notices a
   * vanished host during that time too, yet spares a peer that answers with a full window. */
  (void)plait_os_tcp_limit_retransmission_interval(descriptor, RETRANSMISSION_MILLISECONDS);
  return set(descriptor, IPPROTO_TCP, TCP_NODELAY, 1) &&
         plait_os_tcp_keep_alive(descriptor, SILENCE_SECONDS - PROBES * PROBE_SECONDS,
                                 PROBE_SECONDS, PROBES);
}

bool plait_socket_limit_wait(int descriptor, plait_time limit) {
  return plait_os_tcp_limit_unacknowledged_time(descriptor, (int)(limit / PLAIT_MILLISECOND));
}
