/* Forks a test's ranks, watches them, and carries their failures back to Criterion. */
#include "support/ranks.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "os/tools/processes.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#define DEFAULT_DEADLINE 60.0
#define POLL_SECONDS 0.0005

/* It is all in shared memory. */
struct running_job {
  test_job job;
  int port;
  int port_holder;
  double end;
  atomic_int arrivals, meetings;
  struct {
    atomic_int pid;
    bool killed, ended;
    char place[256];
    char failure[2048];
  } ranks[TEST_MOST_RANKS];
  _Alignas(64) char shared[TEST_SHARED_BYTES];
};

static running_job *own_job;
static int own_rank;

double test_seconds(void) { return plait_time_to_seconds(plait_now()); }

void test_sleep(double seconds) {
  plait_time time = plait_time_from_seconds(seconds);
  struct timespec left = {time / PLAIT_SECOND, time % PLAIT_SECOND};
  while (nanosleep(&left, &left) != 0) {
  }
}

bool await_count(const atomic_int *counter, int value, double seconds) {
  double end = test_seconds() + seconds;
  while (*counter < value && test_seconds() < end) test_sleep(POLL_SECONDS);
  return *counter >= value;
}

void resume_when_stopped(pid_t rank) {
  double end = test_seconds() + 30;
  while (plait_os_get_process_state(rank) != PLAIT_OS_STOPPED) {
    CHECK_THAT(test_seconds() < end, "process %d has not stopped", rank);
    test_sleep(POLL_SECONDS);
  }
  CHECK(kill(rank, SIGCONT) == 0);
}

/* While a socket is bound but not listening, the kernel gives its port to nobody else. */
static int hold_port(int *holder) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  *holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  cr_assert(setsockopt(*holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
            bind(*holder, (struct sockaddr *)&address, size) == 0 &&
            getsockname(*holder, (struct sockaddr *)&address, &size) == 0);
  return ntohs(address.sin_port);
}

int free_port(void) { return hold_port(&(int){0}); }

void rank_fail(const char *file, int line, const char *format, ...) {
  char what[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(what, sizeof what, format, arguments);
  va_end(arguments);
  if (!own_job) {
    cr_assert_fail("%s:%d: %s", file, line, what);
    abort();
  }
  snprintf(own_job->ranks[own_rank].failure, sizeof own_job->ranks[own_rank].failure,
           "%s:%d: %s; last error: %s", file, line, what, plait_last_error());
  _exit(EXIT_FAILURE);
}

void rank_check_equal(const char *file, int line, const char *what, long long actual,
                      long long expected) {
  if (actual != expected) rank_fail(file, line, "%s is %lld, not %lld", what, actual, expected);
}

void rank_check_contains(const char *file, int line, const char *text, const char *const *parts) {
  for (; *parts; parts++)
    if (!text || !strstr(text, *parts))
      rank_fail(file, line, "\"%s\" is not in \"%s\"", *parts, text ? text : "(null)");
}

void rank_case(const char *format, ...) {
  if (gettid() != getpid()) return;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(own_job->ranks[own_rank].place, sizeof own_job->ranks[own_rank].place, format,
            arguments);
  va_end(arguments);
}

void ranks_meet(int count) {
  int meeting = own_job->meetings;
  if (++own_job->arrivals == count) {
    own_job->arrivals = 0;
    own_job->meetings++;
  }
  CHECK(await_count(&own_job->meetings, meeting + 1, own_job->job.deadline));
}

pid_t rank_pid(int rank) {
  CHECK(await_count(&own_job->ranks[rank].pid, 1, own_job->job.deadline));
  return own_job->ranks[rank].pid;
}

void rank_exit(void) {
  fflush(NULL);
#ifdef __SANITIZE_ADDRESS__
  /* The check always warns that Criterion's thread is missing, so its output is shown only for a
   * leak. */
  int errors = dup(STDERR_FILENO);
  dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
  if (__lsan_do_recoverable_leak_check()) {
    dup2(errors, STDERR_FILENO);
    __lsan_do_leak_check();
  }
#endif
  _exit(EXIT_SUCCESS);
}

static void set_number(const char *name, double value) {
  char text[32];
  snprintf(text, sizeof text, "%g", value);
  setenv(name, text, 1);
}

static _Noreturn void run_rank(running_job *running, int rank, pid_t parent, test_rank_fn body) {
  const test_job *job = &running->job;
  own_job = running;
  own_rank = rank;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  CHECK(getppid() == parent);
  /* Criterion ignores SIGPIPE, which would hide one that the library lets through. */
  signal(SIGPIPE, SIG_DFL);
  close(running->port_holder);
  set_number("RANK", rank);
  set_number("WORLD_SIZE", job->size);
  set_number("MASTER_PORT", running->port);
  setenv("MASTER_ADDR", "127.0.0.1", 1);
  if (job->timeout > 0) set_number("PLAIT_TIMEOUT", job->timeout);
  if (job->transport) setenv("PLAIT_TRANSPORT", job->transport, 1);
  if (job->hosts) setenv("PLAIT_HOST", (char[]){job->hosts[rank], 0}, 1);
  for (const char *const *entry = job->environment; entry && *entry; entry++)
    putenv((char *)*entry);
  test_rank self = {.rank = rank,
                    .size = job->size,
                    .port = running->port,
                    .hosts = job->hosts,
                    .argument = job->argument,
                    .shared = running->shared};
  if (job->prepare) job->prepare(&self);
  body(&self);
  rank_exit();
}

/* Criterion's process has an idle thread of its own, and ThreadSanitizer stops looking for races
 * in the child of a process with threads. It does not notice _Fork. */
pid_t fork_rank(void) {
#ifdef __SANITIZE_THREAD__
  return _Fork();
#else
  return fork();
#endif
}

void need_another_user(void) {
  if (seteuid(NOBODY) != 0 || seteuid(0) != 0) cr_skip_test("becoming another user needs root");
}

double test_slowness(void) {
  const char *slowness = getenv("PLAIT_TEST_SLOWNESS");
  return slowness ? strtod(slowness, NULL) : 1;
}

running_job *start_ranks(test_job job, test_rank_fn body) {
  cr_assert(job.size >= 1 && job.size <= TEST_MOST_RANKS);
  cr_assert(!job.hosts || strlen(job.hosts) == (size_t)job.size);
  running_job *running =
      mmap(NULL, sizeof *running, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  cr_assert(running != MAP_FAILED);
  if (job.deadline == 0) job.deadline = DEFAULT_DEADLINE;
  job.deadline *= test_slowness();
  running->job = job;
  running->port = hold_port(&running->port_holder);
  running->end = test_seconds() + job.deadline;
  fflush(NULL);
  pid_t parent = getpid();
  for (int rank = 0; rank < job.size; rank++) {
    pid_t pid = fork_rank();
    if (pid == 0) run_rank(running, rank, parent, body);
    cr_assert(pid > 0);
    running->ranks[rank].pid = pid;
  }
  return running;
}

void *job_shared(const running_job *job) { return (void *)job->shared; }
pid_t job_pid(const running_job *job, int rank) { return job->ranks[rank].pid; }

void kill_rank(running_job *job, int rank) {
  job->ranks[rank].killed = true;
  kill(job->ranks[rank].pid, SIGKILL);
}

/* Collects a rank that has ended, and reports it if it did not end as it should. */
static void collect(running_job *running, int rank, FILE *report) {
  int status;
  if (waitpid(running->ranks[rank].pid, &status, WNOHANG) <= 0) return;
  running->ranks[rank].ended = true;
  bool dying = rank < 64 && running->job.dying >> rank & 1;
  const char *failure = running->ranks[rank].failure;
  bool killed = running->ranks[rank].killed && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
  if (!*failure && (killed || (dying ? WIFSIGNALED(status) : status == 0))) return;
  fprintf(report, "\nrank %d [%s] ", rank, running->ranks[rank].place);
  if (*failure)
    fputs(failure, report);
  else if (WIFSIGNALED(status))
    fprintf(report, "ended by a signal: %s", strsignal(WTERMSIG(status)));
  else
    fprintf(report, "exited with %d%s", WEXITSTATUS(status), dying ? ", but was to die" : "");
}

void finish_ranks(running_job *running) {
  const test_job *job = &running->job;
  char text[8192] = "";
  FILE *report = fmemopen(text, sizeof text - 1, "w");
  cr_assert_not_null(report);
  int alive = job->size;
  while (alive && ftell(report) == 0 && test_seconds() < running->end) {
    test_sleep(POLL_SECONDS);
    alive = 0;
    for (int rank = 0; rank < job->size; rank++) {
      if (!running->ranks[rank].ended) collect(running, rank, report);
      alive += !running->ranks[rank].ended;
    }
  }
  bool late = ftell(report) == 0;
  for (int rank = 0; rank < job->size; rank++) {
    if (running->ranks[rank].ended) continue;
    if (late)
      fprintf(report, "\nrank %d [%s] was still running after %g s", rank,
              running->ranks[rank].place, job->deadline);
    kill(running->ranks[rank].pid, SIGKILL);
  }
  for (int rank = 0; rank < job->size; rank++)
    if (!running->ranks[rank].ended) waitpid(running->ranks[rank].pid, NULL, 0);
  close(running->port_holder);
  fclose(report);
  cr_assert(!*text, "%d ranks, transport %s, hosts %s:%s", job->size,
            job->transport ? job->transport : "auto", job->hosts ? job->hosts : "alike", text);
}

void run_ranks(test_job job, test_rank_fn body) { finish_ranks(start_ranks(job, body)); }
