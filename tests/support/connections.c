/* Finds a rank's connections among copies of its descriptors. */
#include "support/connections.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/namespaces.h"

enum { MOST_DESCRIPTORS = 256, BOTH_ENDS = -2 };

typedef struct {
  int state; /* TCP_LISTEN and so on, or 0 for anything but a TCP socket */
  int port, peer_port;
  connection_kind kind;
} description;

/* Of the connections that it accepts, plait gives only control connections a user timeout. */
static description describe(int descriptor) {
  struct tcp_info info;
  int timeout = 0;
  if (getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) != 0)
    return (description){0};
  getsockopt(descriptor, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout, &(socklen_t){sizeof timeout});
  struct sockaddr_in6 own = {0}, peer = {0}; /* an IPv4 address has its port in the same place */
  getsockname(descriptor, (struct sockaddr *)&own, &(socklen_t){sizeof own});
  getpeername(descriptor, (struct sockaddr *)&peer, &(socklen_t){sizeof peer});
  return (description){info.tcpi_state, ntohs(own.sin6_port), ntohs(peer.sin6_port),
                       timeout ? CONTROL_CONNECTIONS : DATA_CONNECTIONS};
}

/* The firewall lets a SYN pass, since a new connection may happen to get the ports of an old one.
 */
static int break_connections(pid_t pid, connection_kind kind, int host) {
  int process = (int)syscall(SYS_pidfd_open, pid, 0), count = 0;
  bool listens[UINT16_MAX + 1] = {0};
  CHECK(process >= 0);
  /* The first pass only finds the listeners. */
  for (int i = 0; i < 2 * MOST_DESCRIPTORS; i++) {
    int copy = (int)syscall(SYS_pidfd_getfd, process, i % MOST_DESCRIPTORS, 0);
    if (copy < 0) continue;
    description found = describe(copy);
    listens[found.port] |= found.state == TCP_LISTEN;
    bool chosen = i >= MOST_DESCRIPTORS && found.state == TCP_ESTABLISHED && listens[found.port] &&
                  found.kind == kind;
    if (chosen && host == BOTH_ENDS)
      chosen = connect(copy, &(struct sockaddr){AF_UNSPEC, {0}}, sizeof(struct sockaddr)) == 0;
    else if (chosen)
      network_run(host,
                  "nft 'table inet firewall { "
                  "chain in { type filter hook input priority 0; tcp flags & (syn | rst) == 0 "
                  "tcp sport %d tcp dport %d reject with tcp reset; }; "
                  "chain out { type filter hook output priority 0; tcp flags & (syn | rst) == 0 "
                  "tcp sport %d tcp dport %d reject with tcp reset; }; }'",
                  found.peer_port, found.port, found.port, found.peer_port);
    count += chosen;
    close(copy);
  }
  close(process);
  return count;
}

int reset_connections(pid_t pid, connection_kind kind) {
  return break_connections(pid, kind, BOTH_ENDS);
}

int reject_connections(pid_t pid, connection_kind kind, int host) {
  return break_connections(pid, kind, host);
}
