/* Descriptors that a forked child closes. A child that kept its parent's sockets open would
 * hide the parent's death, so every socket of the library is made and closed here. */
#ifndef PLAIT_BASE_DESCRIPTOR_H
#define PLAIT_BASE_DESCRIPTOR_H

#include <errno.h>
#include <sys/types.h>

#include "base/common.h"

/* As socket and accept, for non-blocking streams that close on exec: -1 and errno on failure. */
int plait_socket(int family);
int plait_accept(int listener);
/* The same, for a Unix datagram socket. */
int plait_datagram_socket(void);
/* Closes any descriptor, and leaves errno alone. A negative one is ignored. What was made or
 * received here must be closed here. */
void plait_close(int descriptor);

/* Takes the numbers of closed standard streams for good, with descriptors that refuse reads and
 * writes as closed ones do. Otherwise a printf could land in a link, and libuv would abort. */
void plait_reserve_standard_streams(void);

/* Whether an errno means that this host has run out of something, so the peer is not at fault. */
static inline bool plait_out_of_descriptors(int code) { return code == EMFILE || code == ENFILE; }
static inline bool plait_is_shortage(int code) {
  return plait_out_of_descriptors(code) || code == ENOMEM || code == ENOBUFS;
}

/* As send and recv on a Unix socket, with a descriptor that travels with the first byte.
 * `*passed_descriptor` is -1 if none came, or if this process had no room for it. */
ssize_t plait_send_descriptor(int socket, const void *bytes, size_t size, int passed_descriptor);
ssize_t plait_receive_descriptor(int socket, void *bytes, size_t size, int *passed_descriptor);

/* Differs between a process and its forked child, and costs no system call. Valid once
 * plait_watch_forks has given true, which it does unless memory is short. Only a child that has one
 * thread writes the count. */
bool plait_watch_forks(void);
extern __attribute__((visibility("hidden"))) uint32_t plait_fork_count;
static inline uint32_t plait_fork_generation(void) { return plait_fork_count; }

/* A fork waits between these two, so that no child inherits a lock that another library holds on
 * plait's behalf. Nothing else of this header may be called between them. */
void plait_forks_hold(void);
void plait_forks_release(void);

#endif
