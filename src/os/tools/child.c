/* pipe2, TIOCNOTTY, the parent-death signal and signal-driven I/O. */
#include "os/tools/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

/* The kernel releases an exiting process's descriptors from the highest down. With this number the
 * pipe closes before the sockets, so the parent learns of an exit before any peer can react. */
enum { LIVENESS_DESCRIPTOR = 1023 };

int plait_os_pipe(int ends[2]) { return pipe2(ends, O_CLOEXEC); }

void plait_os_detach_terminal(void) {
  int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC);
  if (terminal < 0) return;
  ioctl(terminal, TIOCNOTTY);
  close(terminal);
}

/* The parent-death signal reaches the child even if that closes the pipe. The pipe's signal goes to
 * the whole group, so it also reaches a program that a wrapper script has started. */
int plait_os_die_with_parent(pid_t parent, int liveness_pipe) {
  if (fcntl(liveness_pipe, F_DUPFD, LIVENESS_DESCRIPTOR) < 0 && fcntl(liveness_pipe, F_SETFD, 0))
    return -1;
  if (fcntl(liveness_pipe, F_SETOWN, -getpid()) || fcntl(liveness_pipe, F_SETSIG, SIGKILL) ||
      fcntl(liveness_pipe, F_SETFL, O_ASYNC))
    return -1;
  return plait_os_kill_at_parents_end(parent);
}

int plait_os_kill_at_parents_end(pid_t parent) {
  if (prctl(PR_SET_PDEATHSIG, SIGKILL)) return -1;
  if (getppid() == parent) return 0;
  errno = ESRCH;
  return -1;
}
