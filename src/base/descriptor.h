/* Descriptors that a forked child lets go of. A child that kept its parent's sockets open would
 * hide the parent's death, so every socket of the library is made and closed here. */
#ifndef PLAIT_BASE_DESCRIPTOR_H
#define PLAIT_BASE_DESCRIPTOR_H

#include "base/common.h"

/* As socket and accept4, for non-blocking streams that close on exec: -1 and errno on failure. */
int plait_socket(int family);
int plait_accept(int listener);
/* Closes any descriptor. A negative one is ignored. */
void plait_close(int descriptor);

/* Differs between a process and its forked child, and costs no system call. Valid once
 * plait_watch_forks has been called. */
void plait_watch_forks(void);
uint32_t plait_fork_generation(void);

#endif
