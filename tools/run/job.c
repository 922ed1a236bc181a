/* Watches the ranks: passes on signals and output, finds which failed first, and ends the rest. */
#include "job.h"

#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/common.h"
#include "environment.h"
#include "rank.h"

/* After a failure, the others get this long to say what they saw, and a slow death to finish. */
#define SETTLING_TIME (300 * PLAIT_MILLISECOND)

enum { EXIT_BY_SIGNAL = 128 };
/* An event is SOURCES * rank + its source. The first two are indices of rank_process.output. */
enum { STANDARD_OUTPUT, STANDARD_ERROR, LIFELINE, SIGNALS, SOURCES };

typedef struct {
  const job_options *options;
  rank_process *ranks;
  int events, signals; /* descriptors */
  int running, departures;
  enum { RUNNING, SETTLING, ENDING, KILLING } phase;
  plait_time deadline; /* of the phase */
  int exit_status;
} job_state;

static bool has_failed(const rank_process *rank) { return rank->ended && rank->status != 0; }

/* A rank that loses a peer exits with an error or aborts. It doesn't get any other signal. */
static bool was_struck(const rank_process *rank) {
  return WIFSIGNALED(rank->status) && WTERMSIG(rank->status) != SIGABRT;
}

static const rank_process *first_failure(const job_state *job) {
  const rank_process *first = NULL;
  for (const rank_process *rank = job->ranks; rank < job->ranks + job->options->size; rank++) {
    if (!has_failed(rank)) continue;
    if (!first || (was_struck(rank) == was_struck(first) ? rank->departure < first->departure
                                                         : was_struck(rank)))
      first = rank;
  }
  return first;
}

static int exit_status_of(const rank_process *rank) {
  return WIFSIGNALED(rank->status) ? EXIT_BY_SIGNAL + WTERMSIG(rank->status)
                                   : WEXITSTATUS(rank->status);
}

static void report_failure(const job_state *job, const rank_process *rank, const char *sequel) {
  int number = (int)(rank - job->ranks), status = rank->status;
  if (!job->running) sequel = "";
  if (WIFSIGNALED(status))
    warnx("rank %d (pid %d) was killed by signal %d (%s)%s", number, rank->pid, WTERMSIG(status),
          strsignal(WTERMSIG(status)), sequel);
  else
    warnx("rank %d (pid %d) exited with status %d%s", number, rank->pid, WEXITSTATUS(status),
          sequel);
}

static void signal_ranks(const job_state *job, int signal_number) {
  for (int i = 0; i < job->options->size; i++)
    if (!job->ranks[i].ended) kill(-job->ranks[i].pid, signal_number);
}

static void ask_ranks_to_end(job_state *job, int signal_number) {
  signal_ranks(job, signal_number);
  signal_ranks(job, SIGCONT);
  job->phase = ENDING;
  job->deadline = plait_now() + plait_time_from_seconds(job->options->grace);
}

static void kill_ranks(job_state *job) {
  signal_ranks(job, SIGKILL);
  job->phase = KILLING;
  job->deadline = PLAIT_NEVER;
}

static void settle_on_first_failure(job_state *job) {
  const rank_process *first = first_failure(job);
  if (!first) return;
  if (!job->options->keep_going) report_failure(job, first, "; ending the others");
  job->exit_status = exit_status_of(first);
}

static void note_departure(job_state *job, rank_process *rank) {
  if (!rank->departure) rank->departure = ++job->departures;
}

static void note_end(job_state *job, rank_process *rank, int status) {
  note_departure(job, rank);
  rank->ended = true;
  rank->status = status;
  job->running--;
  for (int i = 0; i < 2; i++) relay_pump(&rank->output[i]);
  if (!has_failed(rank) || job->phase != RUNNING) return;
  if (job->options->keep_going) {
    report_failure(job, rank, "; the others keep going");
  } else {
    job->phase = SETTLING;
    job->deadline = plait_now() + SETTLING_TIME;
  }
}

static void reap(job_state *job) {
  int status;
  for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
    for (int i = 0; i < job->options->size; i++)
      if (job->ranks[i].pid == pid && !job->ranks[i].ended) note_end(job, &job->ranks[i], status);
}

static void handle_signal(job_state *job, int signal_number) {
  switch (signal_number) {
    case SIGCHLD:
      reap(job);
      break;
    case SIGPIPE:
      break;
    case SIGTSTP:
      signal_ranks(job, SIGSTOP);
      raise(SIGSTOP);
      signal_ranks(job, SIGCONT);
      break;
    case SIGUSR1:
    case SIGUSR2:
      signal_ranks(job, signal_number);
      break;
    default:
      if (job->phase < ENDING) {
        job->exit_status = EXIT_BY_SIGNAL + signal_number;
        if (job->phase == SETTLING) settle_on_first_failure(job);
        ask_ranks_to_end(job, signal_number);
      } else if (signal_number == SIGINT) {
        kill_ranks(job);
      }
  }
}

static int take_over_signals(void) {
  static const int handled[] = {SIGCHLD, SIGPIPE, SIGTSTP, SIGUSR1, SIGUSR2,
                                SIGINT,  SIGTERM, SIGQUIT, SIGHUP};
  sigset_t set;
  sigemptyset(&set);
  for (size_t i = 0; i < PLAIT_LENGTH(handled); i++) {
    bool under_nohup = signal(handled[i], SIG_DFL) == SIG_IGN && handled[i] == SIGHUP;
    if (under_nohup)
      signal(SIGHUP, SIG_IGN);
    else
      sigaddset(&set, handled[i]);
  }
  sigprocmask(SIG_BLOCK, &set, NULL);
  return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

static void watch(const job_state *job, int descriptor, int rank, int source) {
  struct epoll_event event = {.events = source == LIFELINE ? EPOLLONESHOT : EPOLLIN,
                              .data.u32 = (uint32_t)(SOURCES * rank + source)};
  if (epoll_ctl(job->events, EPOLL_CTL_ADD, descriptor, &event))
    err(EXIT_CANNOT_START, "cannot watch the ranks");
}

/* epoll gives events in the order in which they happened, which waitpid does not. So lifelines
 * come first, and signals last. */
static void wait_and_react(job_state *job) {
  struct epoll_event events[256];
  plait_time left = job->deadline - plait_now();
  left = PLAIT_MAX(0, PLAIT_MIN(left, 3600 * PLAIT_SECOND));
  int count = epoll_wait(job->events, events, PLAIT_LENGTH(events),
                         (int)plait_divide_up((uint64_t)left, PLAIT_MILLISECOND));
  for (int i = 0; i < count; i++) {
    rank_process *rank = &job->ranks[events[i].data.u32 / SOURCES];
    unsigned source = events[i].data.u32 % SOURCES;
    if (source == LIFELINE) note_departure(job, rank);
    if (source <= STANDARD_ERROR) relay_pump(&rank->output[source]);
  }
  for (struct signalfd_siginfo info; read(job->signals, &info, sizeof info) > 0;)
    handle_signal(job, (int)info.ssi_signo);

  if (plait_now() < job->deadline) return;
  if (job->phase == SETTLING) {
    settle_on_first_failure(job);
    ask_ranks_to_end(job, SIGTERM);
  } else {
    kill_ranks(job);
  }
}

/* A pipe of ours must not land on a standard stream that is closed. */
static void fill_standard_streams(void) {
  int descriptor;
  do descriptor = open("/dev/null", O_RDWR);
  while (descriptor >= 0 && descriptor <= STDERR_FILENO);
  if (descriptor >= 0) close(descriptor);
}

int job_run(const job_options *options) {
  fill_standard_streams();
  rank_make_room();
  job_state job = {.options = options,
                   .ranks = calloc((size_t)options->size, sizeof *job.ranks),
                   .events = epoll_create1(EPOLL_CLOEXEC),
                   .signals = take_over_signals(),
                   .deadline = PLAIT_NEVER};
  if (!job.ranks || job.events < 0 || job.signals < 0) err(EXIT_CANNOT_START, "cannot start");
  watch(&job, job.signals, 0, SIGNALS);
  environment_describe_job(options->size);
  for (; job.running < options->size; job.running++) {
    rank_process *rank = &job.ranks[job.running];
    rank_start(rank, job.running, options);
    watch(&job, rank->lifeline, job.running, LIFELINE);
    for (int i = 0; i < 2 && options->tag; i++) watch(&job, rank->output[i].from, job.running, i);
  }

  while (job.running) wait_and_react(&job);

  for (int rank = 0; rank < options->size; rank++)
    for (int i = 0; i < 2; i++) relay_close(&job.ranks[rank].output[i]);
  if (job.phase < ENDING) settle_on_first_failure(&job);
  free(job.ranks);
  return job.exit_status;
}
