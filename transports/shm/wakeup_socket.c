/* Sends and discards wake-ups. */
#include "shm/wakeup_socket.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "os/socket.h"

plait_status plait_wakeup_socket_open(int *socket, uint32_t *address) {
  *socket = plait_datagram_socket();
  if (*socket >= 0 && plait_os_socket_bind_numbered(*socket, address)) return PLAIT_OK;
  plait_close(*socket);
  *socket = -1;
  return plait_fail_system(errno, "cannot make a socket for wake-ups");
}

/* Unread datagrams count against their sender, which has room for some hundreds. Past that, one
 * goes from a new socket. Any other failure means that the receiver is readable already, or is
 * gone. */
void plait_wakeup_socket_send(int socket, uint32_t address) {
  if (plait_os_socket_send_to_numbered(socket, address) || errno != EAGAIN) return;
  int fresh = plait_datagram_socket();
  if (fresh >= 0) (void)plait_os_socket_send_to_numbered(fresh, address);
  plait_close(fresh);
}

/* A member waits for two others at most. The bound keeps a stranger's flood from holding it here.
 */
void plait_wakeup_socket_drain(int socket) {
  for (int i = 0; i < 16 && recv(socket, NULL, 0, MSG_DONTWAIT) >= 0; i++) continue;
}
