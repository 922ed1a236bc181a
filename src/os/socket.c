/* Linux's socket flags and options. */
#include "os/socket.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/un.h>

#ifndef TCP_RTO_MAX_MS
#define TCP_RTO_MAX_MS 44
#endif

int plait_os_socket_create(int family) {
  return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

int plait_os_socket_accept(int listener) {
  return accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

int plait_os_datagram_socket_create(void) {
  return socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* Binding to an address without a name gives one of five hexadecimal digits. */
bool plait_os_socket_bind_numbered(int socket, uint32_t *number) {
  struct sockaddr_un local = {.sun_family = AF_UNIX};
  if (bind(socket, (struct sockaddr *)&local, sizeof local.sun_family) != 0 ||
      getsockname(socket, (struct sockaddr *)&local, &(socklen_t){sizeof local}) != 0)
    return false;
  *number = (uint32_t)strtoul(local.sun_path + 1, NULL, 16);
  return true;
}

bool plait_os_socket_send_to_numbered(int socket, uint32_t number) {
  char name[sizeof(struct sockaddr_un)];
  (void)snprintf(name, sizeof name, "%05x", number & 0xfffff);
  struct sockaddr_storage address;
  struct msghdr message = {.msg_name = &address,
                           .msg_namelen = plait_os_abstract_socket_address(name, &address)};
  return sendmsg(socket, &message, MSG_NOSIGNAL) >= 0;
}

ssize_t plait_os_socket_receive_descriptors(int socket, struct msghdr *message) {
  return recvmsg(socket, message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
}

socklen_t plait_os_abstract_socket_address(const char *name, struct sockaddr_storage *address) {
  struct sockaddr_un local = {.sun_family = AF_UNIX};
  size_t length = strnlen(name, sizeof local.sun_path - 1);
  memcpy(local.sun_path + 1, name, length);
  memcpy(address, &local, sizeof local);
  return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

bool plait_os_socket_peer_user(int socket, uid_t *user) {
  struct ucred peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0)
    return false;
  *user = peer.uid;
  return true;
}

static bool set_option(int socket, int level, int option, int value) {
  return setsockopt(socket, level, option, &value, sizeof value) == 0;
}

bool plait_os_tcp_keep_alive(int socket, int idle_seconds, int interval_seconds, int probes) {
  return set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, idle_seconds) &&
         set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, interval_seconds) &&
         set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, probes) &&
         set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

bool plait_os_tcp_limit_retransmission_interval(int socket, int milliseconds) {
  return set_option(socket, IPPROTO_TCP, TCP_RTO_MAX_MS, milliseconds);
}

bool plait_os_tcp_limit_unacknowledged_time(int socket, int milliseconds) {
  return set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, milliseconds);
}

bool plait_os_tcp_awaits_acknowledgement(int socket, uint32_t *silent_milliseconds) {
  struct tcp_info info = {0}; /* qemu-user fills in only its first bytes */
  int unacknowledged = 0;
  if (getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) != 0 ||
      info.tcpi_state == TCP_CLOSE || ioctl(socket, SIOCOUTQ, &unacknowledged) != 0 ||
      unacknowledged == 0)
    return false;
  *silent_milliseconds = info.tcpi_last_ack_recv < info.tcpi_last_data_recv
                             ? info.tcpi_last_ack_recv
                             : info.tcpi_last_data_recv;
  return true;
}
