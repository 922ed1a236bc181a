/* Socket options for TCP between ranks. */
#include "socket/options.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#ifndef TCP_RTO_MAX_MS
#define TCP_RTO_MAX_MS 44 /* Linux 6.15 */
#endif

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

bool plait_socket_tune(int descriptor) {
  /* Keep-alives pause while bytes are in flight. Where the kernel has this option it covers that
   * time, and spares a peer that answers with a full window. */
  (void)set(descriptor, IPPROTO_TCP, TCP_RTO_MAX_MS, RETRANSMISSION_MILLISECONDS);
  return set(descriptor, IPPROTO_TCP, TCP_NODELAY, 1) &&
         set(descriptor, IPPROTO_TCP, TCP_KEEPIDLE, SILENCE_SECONDS - PROBES * PROBE_SECONDS) &&
         set(descriptor, IPPROTO_TCP, TCP_KEEPINTVL, PROBE_SECONDS) &&
         set(descriptor, IPPROTO_TCP, TCP_KEEPCNT, PROBES) &&
         set(descriptor, SOL_SOCKET, SO_KEEPALIVE, 1);
}

bool plait_socket_limit_wait(int descriptor, plait_time limit) {
  return set(descriptor, IPPROTO_TCP, TCP_USER_TIMEOUT, (int)(limit / PLAIT_MILLISECOND));
}
