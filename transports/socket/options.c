/* Socket options for TCP between ranks. */
#include "socket/options.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "base/descriptor.h"
#include "os/socket.h"

/* How Linux retransmits: it waits this many times before it gives up, and each wait is twice the
 * last, up to a cap that can be chosen within these bounds. */
enum { RETRANSMISSION_WAITS = 16, FIRST_WAIT_MS = 200, LEAST_CAP_MS = 1000, MOST_CAP_MS = 120000 };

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

static plait_time time_until_giving_up(int cap_ms) {
  plait_time total = 0;
  for (int i = 0; i < RETRANSMISSION_WAITS; i++) total += PLAIT_MIN(FIRST_WAIT_MS << i, cap_ms);
  return total * PLAIT_MILLISECOND;
}

/* About the lowest cap with which the kernel keeps trying for `keepalive`. */
static int retransmission_cap_ms(plait_time keepalive) {
  int cap = LEAST_CAP_MS;
  while (cap < MOST_CAP_MS && time_until_giving_up(cap) < keepalive) cap += cap / 32;
  return PLAIT_MIN(cap, MOST_CAP_MS);
}

bool plait_socket_tune(int descriptor, plait_time keepalive) {
  /* Keep-alives pause while bytes are in flight. Where the kernel has this option, it notices a
   * vanished host during that time too, yet spares a peer that answers with a full window. */
  (void)plait_os_tcp_limit_retransmission_interval(descriptor, retransmission_cap_ms(keepalive));
  /* The silence counts from the last answer, not from the start of an outage. So the probes must be
   * frequent, or a much shorter outage would break the connection. */
  int seconds = (int)plait_divide_up((uint64_t)keepalive, PLAIT_SECOND);
  int idle = PLAIT_MAX(seconds / 10, 1), interval = PLAIT_MAX(seconds / 20, 1);
  int probes = PLAIT_MAX((seconds - idle + interval - 1) / interval, 1);
  return set(descriptor, IPPROTO_TCP, TCP_NODELAY, 1) &&
         plait_os_tcp_keep_alive(descriptor, idle, interval, probes);
}

bool plait_socket_limit_wait(int descriptor, plait_time limit) {
  return plait_os_tcp_limit_unacknowledged_time(descriptor, (int)(limit / PLAIT_MILLISECOND));
}
