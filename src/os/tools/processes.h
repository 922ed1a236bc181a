/* What plait-status finds out about other processes. This is compiled into it, and not into the
 * library. A failure is false, with errno. */
#ifndef PLAIT_OS_TOOLS_PROCESSES_H
#define PLAIT_OS_TOOLS_PROCESSES_H

#include <stdbool.h>
#include <sys/types.h>

/* Calls `visit` with the abstract name of each listening Unix socket of this network namespace.
 * Anybody may have chosen the names, and one may come twice. */
bool plait_os_visit_listeners(void (*visit)(void *user, const char *name), void *user);

/* The process at the other end of a Unix socket, or 0 if this PID namespace has no id for it. */
pid_t plait_os_socket_peer_process(int socket);

/* A tracer such as strace holds a process for moments, and a debugger for as long as it likes. */
typedef enum { PLAIT_OS_RUNS, PLAIT_OS_STOPPED, PLAIT_OS_HELD_BY_TRACER } plait_os_process_state;
plait_os_process_state plait_os_get_process_state(pid_t process);

#endif
