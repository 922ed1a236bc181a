/* A Unix datagram socket that any process of the host can make readable, given only a number. It
 * carries no data, so a datagram from a stranger is at worst a needless wake-up. */
#ifndef PLAIT_SHM_WAKEUP_SOCKET_H
#define PLAIT_SHM_WAKEUP_SOCKET_H

#include <plait/plait.h>

/* On failure `*socket` is -1. It is closed with plait_close. */
plait_status plait_wakeup_socket_open(int *socket, uint32_t *address);
/* `socket` is the sender's own. */
void plait_wakeup_socket_send(int socket, uint32_t address);
void plait_wakeup_socket_drain(int socket);

#endif
