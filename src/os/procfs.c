/* Reads the files of /proc. */
#include "os/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool plait_os_get_network_namespace(plait_os_network_namespace *namespace) {
  int file = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  struct stat facts;
  bool found =
      read(file, namespace->boot_id, sizeof namespace->boot_id) == sizeof namespace->boot_id &&
      stat("/proc/thread-self/ns/net", &facts) == 0;
  if (found) namespace->inode = facts.st_ino;
  int code = errno;
  close(file);
  errno = code;
  return found;
}

static FILE *open_process_file(pid_t process, const char *name) {
  char path[48];
  /* The mounted /proc may be that of another PID namespace, where this process has another id. */
  if (process == getpid())
    (void)snprintf(path, sizeof path, "/proc/self/%s", name);
  else
    (void)snprintf(path, sizeof path, "/proc/%d/%s", process, name);
  return fopen(path, "re");
}

static void close_keeping_errno(FILE *file) {
  int code = errno;
  (void)fclose(file);
  errno = code;
}

pid_t plait_os_get_parent(pid_t process) {
  FILE *file = open_process_file(process, "stat");
  if (!file) return -1;
  char text[128] = "";
  size_t length = fread(text, 1, sizeof text - 1, file);
  bool failed = length == 0 && !feof(file);
  close_keeping_errno(file);
  if (failed) return -1;
  /* The text is like "12 (name) S 11 ...", where the name may hold anything. */
  const char *after = memrchr(text, ')', length);
  return after && strlen(after) > 4 ? (pid_t)strtol(after + 4, NULL, 10) : 0;
}

static bool visit_entries(pid_t process, const char *name, char separator,
                          void (*visit)(void *user, const char *entry), void *user) {
  FILE *file = open_process_file(process, name);
  if (!file) return false;
  char *entry = NULL;
  for (size_t capacity = 0; getdelim(&entry, &capacity, separator, file) > 0;) visit(user, entry);
  bool complete = feof(file);
  int code = errno;
  free(entry);
  (void)fclose(file);
  errno = code;
  return complete;
}

bool plait_os_visit_environment(pid_t process, void (*visit)(void *user, const char *entry),
                                void *user) {
  return visit_entries(process, "environ", '\0', visit, user);
}

bool plait_os_visit_arguments(pid_t process, void (*visit)(void *user, const char *argument),
                              void *user) {
  return visit_entries(process, "cmdline", '\0', visit, user);
}

typedef struct {
  const char *prefix;
  bool found;
} library_search;

static void check_mapping(void *user, const char *line) {
  library_search *search = user;
  const char *slash = strrchr(line, '/');
  search->found |= slash && strncmp(slash + 1, search->prefix, strlen(search->prefix)) == 0;
}

bool plait_os_has_library(const char *prefix, bool *found) {
  library_search search = {.prefix = prefix};
  bool complete = visit_entries(getpid(), "maps", '\n', check_mapping, &search);
  *found = complete && search.found;
  return complete;
}
