/* What /proc tells of this host and of other processes. A failure is -1 or false, with errno. */
#ifndef PLAIT_OS_PROCFS_H
#define PLAIT_OS_PROCFS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Equal for two threads exactly if they share a loopback interface and abstract Unix sockets. */
typedef struct {
  char boot_id[36];
  uint64_t inode;
} plait_os_network_namespace;
bool plait_os_get_network_namespace(plait_os_network_namespace *namespace);

/* The parent of a process, or 0 if it has none. */
pid_t plait_os_get_parent(pid_t process);

/* Calls `visit` with each NAME=value that the process started with. */
bool plait_os_visit_environment(pid_t process, void (*visit)(void *user, const char *entry),
                                void *user);
/* Calls `visit` with each word of the process's command line, starting with the program's name. */
bool plait_os_visit_arguments(pid_t process, void (*visit)(void *user, const char *argument),
                              void *user);

/* Whether this process has mapped a file whose name starts so. After a failure `*found` is false.
 */
bool plait_os_has_library(const char *prefix, bool *found);

#endif
