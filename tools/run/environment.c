/* Replaces what an outer launcher left in the environment with a description of this job. */
#include "environment.h"

#include <err.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/common.h"
#include "exit_status.h"

static void set_text(const char *name, const char *value) {
  if (setenv(name, value, 1)) err(EXIT_CANNOT_START, "cannot set %s", name);
}

static void set_number(const char *name, int value) {
  char text[16];
  snprintf(text, sizeof text, "%d", value);
  set_text(name, text);
}

static bool describes_outer_job(const char *name) {
  static const char *const patterns[] = {
      "OMPI_COMM_WORLD_*",    "PMIX_RANK",       "PMIX_NAMESPACE",
      "PMIX_SERVER_URI*",     "PMI_*",           "SLURM_PROCID",
      "SLURM_STEP_NUM_TASKS", "TORCHELASTIC_*",  "PADDLE_TRAINER*",
      "PADDLE_MASTER",        "JSM_NAMESPACE_*", "PALS_RANKID",
      "PLAIT_JOIN*"};
  for (size_t i = 0; i < PLAIT_LENGTH(patterns); i++)
    if (fnmatch(patterns[i], name, 0) == 0) return true;
  return false;
}

static void unset_outer_job_variables(void) {
  for (size_t i = 0; environ[i];) {
    char name[128];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(environ[i], "="), environ[i]);
    if (getenv(name) && describes_outer_job(name))
      unsetenv(name);
    else
      i++;
  }
}

/* The socket stays bound and never listens, so the kernel gives the port to nobody else, while
 * rank 0 can take it with SO_REUSEADDR as any server does. */
static int reserve_port(void) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t length = sizeof address;
  int descriptor = socket(AF_INET, SOCK_STREAM, 0);
  if (descriptor < 0 || fcntl(descriptor, F_SETFD, FD_CLOEXEC) ||
      bind(descriptor, (struct sockaddr *)&address, length) ||
      setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
      getsockname(descriptor, (struct sockaddr *)&address, &length))
    err(EXIT_CANNOT_START, "cannot find a free port on 127.0.0.1");
  return ntohs(address.sin_port);
}

static void make_secret_unless_set(void) {
  const char *given = getenv("PLAIT_SECRET");
  if (given && given[strspn(given, " \t\r\n")]) return;
  unsigned char bytes[32];
  char text[2 * sizeof bytes + 1];
  if (getentropy(bytes, sizeof bytes)) err(EXIT_CANNOT_START, "cannot make a secret");
  for (size_t i = 0; i < sizeof bytes; i++) snprintf(text + 2 * i, 3, "%02x", bytes[i]);
  set_text("PLAIT_SECRET", text);
}

void environment_describe_job(int size) {
  unset_outer_job_variables();
  set_number("WORLD_SIZE", size);
  set_number("LOCAL_WORLD_SIZE", size);
  set_text("MASTER_ADDR", "127.0.0.1");
  set_number("MASTER_PORT", reserve_port());
  if (PLAIT_RUN_MAKES_SECRET) make_secret_unless_set();
}

void environment_describe_rank(int rank) {
  set_number("RANK", rank);
  set_number("LOCAL_RANK", rank);
}
