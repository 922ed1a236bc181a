/* It is apart from resources.h because the kernel's header for TCP clashes with libuv's. */
#ifndef PLAIT_TESTS_SOCKET_BYTES_H
#define PLAIT_TESTS_SOCKET_BYTES_H

#include <stdint.h>

/* What the process's open TCP sockets have sent, without retransmissions. */
uint64_t bytes_out_of_sockets(void);
/* Skips the test unless the kernel's counters of a TCP connection can be read. */
void need_tcp_counters(void);

#endif
