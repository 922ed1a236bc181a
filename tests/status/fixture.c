#include "status/fixture.h"

#include <regex.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/wait.h>

#include "comm/survey_protocol.h"
#include "os/socket.h"

#define PATIENCE 60.0

typedef struct {
  atomic_int arrivals, released;
} progress;

void arrive(test_rank *self) { ((progress *)self->shared)->arrivals++; }

bool is_released(const test_rank *self) { return ((progress *)self->shared)->released; }

void hold(test_rank *self) {
  while (!is_released(self)) test_sleep(0.02);
}

void idle(test_rank *self) {
  arrive(self);
  hold(self);
}

plait_status add_up(plait_comm *comm) {
  int32_t values[3] = {1, 1, 1};
  plait_status status =
      plait_allreduce(comm, VECTOR(values, INT32, 3), VECTOR(values, INT32, 3), SUM_OF, NULL);
  if (status == PLAIT_OK) CHECK_EQUAL(values[2], plait_comm_size(comm));
  return status;
}

void wait_for_rank_1(test_rank *self) {
  CHECK_OK(add_up(self->comm));
  arrive(self);
  if (self->rank == 1) hold(self);
  CHECK_OK(add_up(self->comm));
}

running_job *start_and_await(test_job job, test_rank_fn body) {
  job.deadline = 3 * PATIENCE;
  running_job *running = start_communicator(job, body);
  if (!await_count(&((progress *)job_shared(running))->arrivals, job.size, PATIENCE))
    finish_ranks(running);
  return running;
}

void release(running_job *job) { ((progress *)job_shared(job))->released = 1; }

void release_and_finish(running_job *job) {
  release(job);
  finish_ranks(job);
}

void stop_rank(const running_job *job, int rank) {
  cr_assert(kill(job_pid(job, rank), SIGSTOP) == 0 &&
            waitpid(job_pid(job, rank), NULL, WUNTRACED) > 0);
}

const char *text_of(const char *format, ...) {
  static char texts[1 << 16];
  static size_t used;
  va_list arguments;
  va_start(arguments, format);
  char *text = texts + used;
  used += 1 + (size_t)vsnprintf(text, sizeof texts - used, format, arguments);
  va_end(arguments);
  cr_assert_lt(used, sizeof texts);
  return text;
}

const char *run_status(const char *arguments, int *exit_status) {
  static char output[1 << 20];
  char command[512];
  snprintf(command, sizeof command, "exec '" PLAIT_BUILD_DIR "/plait-status' 2>&1 %s", arguments);
  FILE *pipe = popen(command, "r");
  cr_assert_not_null(pipe);
  output[fread(output, 1, sizeof output - 1, pipe)] = '\0';
  int status = pclose(pipe);
  cr_assert(WIFEXITED(status), "%s", output);
  *exit_status = WEXITSTATUS(status);
  return output;
}

bool matches(const char *text, const char *pattern) {
  regex_t compiled;
  cr_assert_eq(regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB | REG_NEWLINE), 0);
  bool found = regexec(&compiled, text, 0, NULL, 0) == 0;
  regfree(&compiled);
  return found;
}

const char *await_status(const char *arguments, const char *const *patterns) {
  for (double end = test_seconds() + PATIENCE;; test_sleep(0.1)) {
    int status;
    const char *output = run_status(arguments, &status);
    const char *const *missing = patterns;
    while (*missing && matches(output, *missing)) missing++;
    if (!*missing && status == 0) return output;
    cr_assert_lt(test_seconds(), end, "status %d, and no /%s/ in\n%s", status,
                 *missing ? *missing : "", output);
  }
}

int count_lines(const char *text) {
  int count = 0;
  for (; *text; text++) count += *text == '\n';
  return count;
}

cJSON *parse_json(const char *text) {
  cJSON *root = cJSON_ParseWithOpts(text, NULL, true);
  cr_assert_not_null(root, "this is no JSON: %s", text);
  return root;
}

const cJSON *json_at(const cJSON *root, const char *path) {
  char copy[128], *rest = copy;
  snprintf(copy, sizeof copy, "%s", path);
  for (const char *step; (step = strsep(&rest, "/"));) {
    root = cJSON_IsArray(root) ? cJSON_GetArrayItem(root, (int)strtol(step, NULL, 10))
                               : cJSON_GetObjectItemCaseSensitive(root, step);
    cr_assert_not_null(root, "there is no %s", path);
  }
  return root;
}

const char *socket_name_of(pid_t pid) {
  const char *start = text_of("@" PLAIT_SURVEY_SOCKET_PREFIX "%d-", pid), *name = NULL;
  FILE *sockets = fopen("/proc/net/unix", "re");
  cr_assert_not_null(sockets);
  for (char line[256], *found; !name && fgets(line, sizeof line, sockets);)
    if ((found = strstr(line, start))) name = text_of("%.*s", (int)strlen(found) - 2, found + 1);
  fclose(sockets);
  cr_assert_not_null(name);
  return name;
}

int connect_to_name(const char *name) {
  struct sockaddr_storage address;
  socklen_t length = plait_os_abstract_socket_address(name, &address);
  int client = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  CHECK(connect(client, (struct sockaddr *)&address, length) == 0);
  return client;
}
