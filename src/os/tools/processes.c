/* Reads /proc, and a socket's credentials. */
#include "os/tools/processes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

bool plait_os_visit_listeners(void (*visit)(void *user, const char *name), void *user) {
  FILE *file = fopen("/proc/net/unix", "re");
  if (!file) return false;
  /* A line is like "0000: 00000002 00000000 00010000 0001 01 1234 @name". A listener has these
   * flags. */
  for (char line[256], flags[9], name[109]; fgets(line, sizeof line, file);)
    if (sscanf(line, "%*s %*s %*s %8s %*s %*s %*s @%108s", flags, name) == 2 &&
        strcmp(flags, "00010000") == 0)
      visit(user, name);
  fclose(file);
  return true;
}

pid_t plait_os_socket_peer_process(int socket) {
  struct ucred peer;
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) ? 0
                                                                                       : peer.pid;
}

plait_os_process_state plait_os_get_process_state(pid_t process) {
  char path[32], text[128] = "";
  snprintf(path, sizeof path, "/proc/%d/stat", process);
  FILE *file = fopen(path, "re");
  if (!file) return PLAIT_OS_RUNS;
  /* The text is like "12 (name) T 11 ...", where the name may hold anything. */
  const char *after = memrchr(text, ')', fread(text, 1, sizeof text - 1, file));
  fclose(file);
  if (after && strncmp(after, ") T", 3) == 0) return PLAIT_OS_STOPPED;
  return after && strncmp(after, ") t", 3) == 0 ? PLAIT_OS_HELD_BY_TRACER : PLAIT_OS_RUNS;
}
