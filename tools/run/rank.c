/* Starts a rank: sets up its process group, streams and cores, and makes it die with plait-run. */
#include "rank.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cores.h"
#include "environment.h"
#include "exit_status.h"
#include "os/tools/child.h"

enum { READING, WRITING };
enum { DESCRIPTORS_TO_START_A_RANK = 10 };

/* The limit that plait-run started with, which each rank gets back. */
static struct rlimit descriptor_limit;

void rank_raise_descriptor_limit(const job_options *options) {
  if (getrlimit(RLIMIT_NOFILE, &descriptor_limit)) err(EXIT_CANNOT_START, "cannot start");
  setrlimit(RLIMIT_NOFILE, &(struct rlimit){descriptor_limit.rlim_max, descriptor_limit.rlim_max});
  if (!options->tag || 2L * options->size + DESCRIPTORS_TO_START_A_RANK <= sysconf(_SC_OPEN_MAX))
    return;
  errno = EMFILE;
  err(EXIT_CANNOT_START, "--tag needs two descriptors for each of %d ranks, so raise ulimit -Hn",
      options->size);
}

static bool has_free_descriptors(int count) {
  int descriptor = dup(STDIN_FILENO);
  if (descriptor < 0) return false;
  bool has_all = count == 1 || has_free_descriptors(count - 1);
  close(descriptor);
  return has_all;
}

/* The event queue goes on reporting a pipe for as long as any process has it open. */
void rank_make_room(rank_process *ranks, int started) {
  if (!started || has_free_descriptors(DESCRIPTORS_TO_START_A_RANK)) return;
  pid_t launcher = getpid(), holder = fork();
  if (holder < 0) err(EXIT_CANNOT_START, "cannot start rank %d", started);
  if (holder == 0) {
    for (int i = 0; i < 2 * started; i++) close(ranks[i / 2].output[i % 2].from);
    if (plait_os_kill_at_parents_end(launcher) == 0)
      for (;;) pause();
    _exit(EXIT_CANNOT_START);
  }
  for (int i = started - 1; i >= 0 && ranks[i].liveness_pipe >= 0; i--) {
    close(ranks[i].liveness_pipe);
    ranks[i].liveness_pipe = -1;
  }
}

static void make_pipe(int ends[2], int rank) {
  if (plait_os_pipe(ends)) err(EXIT_CANNOT_START, "cannot start rank %d", rank);
}

/* In its own process group, a rank gets each signal only once, from plait-run. But a process
 * outside the foreground group is stopped when it uses its controlling terminal, so the rank gives
 * that up and uses the terminal as an ordinary file. setsid would do both, but the scheduler shares
 * time by session, and ranks could then no longer yield to each other. */
static bool start_process_group(void) {
  plait_os_detach_terminal();
  return setpgid(0, 0) == 0;
}

static bool connect_streams(int rank, bool tag, int output[2][2]) {
  if (rank > 0 && dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) < 0) return false;
  return !tag || (dup2(output[0][WRITING], STDOUT_FILENO) >= 0 &&
                  dup2(output[1][WRITING], STDERR_FILENO) >= 0);
}

static int status_for_exec_error(int error) {
  return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
}

/* No other rank starts until rank 0's exec has worked, so a program that cannot run is reported
 * only once. */
static void wait_for_exec(int exec_error_pipe, const char *program) {
  int error;
  if (read(exec_error_pipe, &error, sizeof error) <= 0) return;
  if (error == ENOENT && !strchr(program, '/') && access(program, F_OK) == 0)
    errx(EXIT_NOT_FOUND, "cannot run %s: it is not on PATH; write ./%s, or its interpreter first",
         program, program);
  errx(status_for_exec_error(error), "cannot run %s: %s", program, strerror(error));
}

void rank_start(rank_process *process, int rank, const job_options *options) {
  int liveness_pipe[2], exec_error_pipe[2], output[2][2] = {{-1, -1}, {-1, -1}};
  make_pipe(liveness_pipe, rank);
  make_pipe(exec_error_pipe, rank);
  for (int i = 0; i < 2 && options->tag; i++) make_pipe(output[i], rank);
  environment_describe_rank(rank);

  pid_t launcher = getpid(), pid = fork();
  if (pid < 0) err(EXIT_CANNOT_START, "cannot start rank %d", rank);
  if (pid == 0) {
    sigset_t none;
    sigemptyset(&none);
    if (!start_process_group() || plait_os_die_with_parent(launcher, liveness_pipe[READING]) ||
        (options->bind && cores_bind(rank)) || !connect_streams(rank, options->tag, output) ||
        sigprocmask(SIG_SETMASK, &none, NULL) || setrlimit(RLIMIT_NOFILE, &descriptor_limit)) {
      warn("cannot prepare rank %d", rank);
      _exit(EXIT_CANNOT_START);
    }
    execvp(options->command[0], options->command);
    int error = errno;
    if (rank > 0 || write(exec_error_pipe[WRITING], &error, sizeof error) < 0)
      warn("cannot run %s", options->command[0]);
    _exit(status_for_exec_error(error));
  }

  /* Parent and child both do this, so that the group exists whichever runs first. */
  setpgid(pid, pid);
  *process = (rank_process){.pid = pid, .liveness_pipe = liveness_pipe[WRITING], .admission = -1};
  for (int i = 0; i < 2; i++) {
    process->output[i] =
        (output_stream){.from = output[i][READING], .to = STDOUT_FILENO + i, .rank = rank};
    if (options->tag) close(output[i][WRITING]);
  }
  close(liveness_pipe[READING]);
  close(exec_error_pipe[WRITING]);
  if (rank == 0) wait_for_exec(exec_error_pipe[READING], options->command[0]);
  close(exec_error_pipe[READING]);
}
