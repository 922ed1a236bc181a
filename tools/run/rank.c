/* Starts a rank: its process group, its streams, its cores and its tie to plait-run's life. */
#include "rank.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cores.h"
#include "environment.h"

enum { READING, WRITING };

/* The kernel releases a dying process's descriptors from the highest down. Up here the lifeline
 * goes before the sockets do, so plait-run hears of a death before any peer can react to it. */
enum { LIFELINE_DESCRIPTOR = 1023 };

/* What plait-run was given, and so what a rank gets. */
static struct rlimit descriptor_limit;

void rank_make_room(void) {
  if (getrlimit(RLIMIT_NOFILE, &descriptor_limit)) err(EXIT_CANNOT_START, "cannot start");
  setrlimit(RLIMIT_NOFILE, &(struct rlimit){descriptor_limit.rlim_max, descriptor_limit.rlim_max});
}

static void make_pipe(int ends[2], int rank) {
  if (pipe2(ends, O_CLOEXEC)) err(EXIT_CANNOT_START, "cannot start rank %d", rank);
}

/* Holds even if plait-run is killed. The death signal reaches the rank itself, whatever it closes;
 * the lifeline also reaches a program that the rank, as a wrapper script, has started. */
static bool die_with_launcher(pid_t launcher, int lifeline) {
  if (fcntl(lifeline, F_DUPFD, LIFELINE_DESCRIPTOR) < 0 && fcntl(lifeline, F_SETFD, 0))
    return false;
  return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && fcntl(lifeline, F_SETOWN, -getpid()) == 0 &&
         fcntl(lifeline, F_SETSIG, SIGKILL) == 0 && fcntl(lifeline, F_SETFL, O_ASYNC) == 0 &&
         getppid() == launcher;
}

/* A group of its own gets each signal once, from plait-run. Outside the foreground group, using the
 * controlling terminal would stop the rank, so it becomes an ordinary file to it. setsid would do
 * both, but the scheduler shares time by session, and ranks could no longer yield to each other. */
static bool leave_job_control(void) {
  int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC);
  if (terminal >= 0) ioctl(terminal, TIOCNOTTY);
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

/* Rank 0 goes first and alone, so a program that can't run is reported once. */
static void await_exec(int report, const char *program) {
  int error;
  if (read(report, &error, sizeof error) <= 0) return;
  if (error == ENOENT && !strchr(program, '/') && access(program, F_OK) == 0)
    errx(EXIT_NOT_FOUND, "cannot run %s: it is not on PATH; write ./%s, or its interpreter first",
         program, program);
  errx(status_for_exec_error(error), "cannot run %s: %s", program, strerror(error));
}

void rank_start(rank_process *process, int rank, const job_options *options) {
  int lifeline[2], report[2], output[2][2] = {{-1, -1}, {-1, -1}};
  make_pipe(lifeline, rank);
  make_pipe(report, rank);
  for (int i = 0; i < 2 && options->tag; i++) make_pipe(output[i], rank);
  cpu_set_t cores = options->bind ? cores_of_rank(rank, options->size) : (cpu_set_t){0};
  environment_describe_rank(rank);

  pid_t launcher = getpid(), pid = fork();
  if (pid < 0) err(EXIT_CANNOT_START, "cannot start rank %d", rank);
  if (pid == 0) {
    sigset_t none;
    sigemptyset(&none);
    if (!leave_job_control() || !die_with_launcher(launcher, lifeline[READING]) ||
        (options->bind && sched_setaffinity(0, sizeof cores, &cores)) ||
        !connect_streams(rank, options->tag, output) || sigprocmask(SIG_SETMASK, &none, NULL) ||
        setrlimit(RLIMIT_NOFILE, &descriptor_limit)) {
      warn("cannot prepare rank %d", rank);
      _exit(EXIT_CANNOT_START);
    }
    execvp(options->command[0], options->command);
    int error = errno;
    if (rank > 0 || write(report[WRITING], &error, sizeof error) < 0)
      warn("cannot run %s", options->command[0]);
    _exit(status_for_exec_error(error));
  }

  /* Both sides do it, so that the group exists whichever runs first. */
  setpgid(pid, pid);
  *process = (rank_process){.pid = pid, .lifeline = lifeline[WRITING]};
  for (int i = 0; i < 2; i++) {
    process->output[i] = (relay){.from = output[i][READING], .to = STDOUT_FILENO + i, .rank = rank};
    if (options->tag) close(output[i][WRITING]);
  }
  close(lifeline[READING]);
  close(report[WRITING]);
  if (rank == 0) await_exec(report[READING], options->command[0]);
  close(report[READING]);
}
