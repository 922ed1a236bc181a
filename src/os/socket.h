/* What plait needs of sockets beyond POSIX. A failure is -1 or false, with errno. */
#ifndef PLAIT_OS_SOCKET_H
#define PLAIT_OS_SOCKET_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/types.h>

/* As socket and accept, for a non-blocking stream that closes on exec from the start. */
int plait_os_socket_create(int family);
int plait_os_socket_accept(int listener);

/* The same, for a Unix datagram socket. */
int plait_os_datagram_socket_create(void);
/* Has the kernel give such a socket a free name in the abstract namespace, which is a number. */
bool plait_os_socket_bind_numbered(int socket, uint32_t *number);
/* Sends an empty datagram to the socket with that number. */
bool plait_os_socket_send_to_numbered(int socket, uint32_t number);

/* As recvmsg. It does not block, and the descriptors that it receives close on exec. */
ssize_t plait_os_socket_receive_descriptors(int socket, struct msghdr *message);

/* The address of the Unix socket called `name` in the abstract namespace, where a socket has no
 * file and vanishes with its process. Returns the length used. */
socklen_t plait_os_abstract_socket_address(const char *name, struct sockaddr_storage *address);

/* The effective user of the process at the other end of a Unix socket. */
bool plait_os_socket_peer_user(int socket, uid_t *user);

/* Sends the first keep-alive probe after `idle_seconds`, and gives up after `probes` of them. */
bool plait_os_tcp_keep_alive(int socket, int idle_seconds, int interval_seconds, int probes);
/* Caps the kernel's back-off between retransmissions. It fails before Linux 6.15. */
bool plait_os_tcp_limit_retransmission_interval(int socket, int milliseconds);
/* Breaks the connection once sent bytes have gone unacknowledged for this long. 0 lifts that. */
bool plait_os_tcp_limit_unacknowledged_time(int socket, int milliseconds);

/* Whether this is a live TCP connection with bytes that the peer's kernel has not acknowledged. If
 * so, it also gives the time since anything came from the peer's host. */
bool plait_os_tcp_awaits_acknowledgement(int socket, uint32_t *silent_milliseconds);

#endif
