/* What plait-run needs to set up a child process. A failure is reported with -1 and errno. */
#ifndef PLAIT_OS_TOOLS_CHILD_H
#define PLAIT_OS_TOOLS_CHILD_H

#include <sys/types.h>

/* As pipe, with both ends closed on exec. */
int plait_os_pipe(int ends[2]);

/* Gives up the controlling terminal, if there is one, without leaving the session. */
void plait_os_detach_terminal(void);

/* Called in a child that leads its process group, between fork and exec. `liveness_pipe` is the
 * reading end of a pipe whose writing end only `parent` holds, and on which nothing is written.
 *
 * Afterwards the child's process group is killed when the parent ends, however it ends. In the
 * other direction, the parent's end reports an error when the child starts to exit, before the
 * child's sockets close. It fails if the parent has already ended. */
int plait_os_die_with_parent(pid_t parent, int liveness_pipe);
/* The same for the calling process alone, and without a pipe. */
int plait_os_kill_at_parents_end(pid_t parent);

#endif
