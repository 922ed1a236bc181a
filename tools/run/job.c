/* Watches the ranks: passes on signals and output, finds which failed first, and ends the rest. */
#include "job.h"

#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/common.h"
#include "cores.h"
#include "environment.h"
#include "exit_status.h"
#include "os/tools/events.h"
#include "rank.h"
#include "replacement.h"

/* After a rank fails, plait-run waits this long before it ends the others. They can then print
 * their own errors, and a rank that failed earlier but exits slowly is still found to be the first.
 */
#define FAILURE_COLLECTION_TIME (300 * PLAIT_MILLISECOND)

enum { EXIT_BY_SIGNAL = 128 };
/* An event's id is SOURCES * rank + its source. The first two sources index rank_process.output. */
enum { STANDARD_OUTPUT, STANDARD_ERROR, LIVENESS_PIPE, SIGNALS, SOURCES };

typedef struct {
  const job_options *options;
  rank_process *ranks;
  int events, signals; /* descriptors */
  int running;         /* ranks that have not been reaped */
  int exiting;         /* ranks that have started to exit, reaped or not */
  int replacements;    /* that have been started */
  enum { RUNNING, COLLECTING_FAILURES, ENDING, KILLING } phase;
  plait_time deadline; /* of the phase */
  int exit_status;
} job_state;

static bool has_failed(const rank_process *rank) { return rank->ended && rank->status != 0; }

/* A rank that fails only because it lost a peer exits with an error or aborts. So a rank that any
 * other signal killed is a cause of the failure, and not a consequence. */
static bool was_killed(const rank_process *rank) {
  return WIFSIGNALED(rank->status) && WTERMSIG(rank->status) != SIGABRT;
}

static const rank_process *first_failure(const job_state *job) {
  const rank_process *first = NULL;
  for (const rank_process *rank = job->ranks; rank < job->ranks + job->options->size; rank++) {
    if (!has_failed(rank)) continue;
    if (!first || (was_killed(rank) == was_killed(first) ? rank->exit_order < first->exit_order
                                                         : was_killed(rank)))
      first = rank;
  }
  return first;
}

static int exit_status_of(int status) {
  return WIFSIGNALED(status) ? EXIT_BY_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
}

static void report_failure(const job_state *job, const rank_process *rank, const char *suffix) {
  int number = (int)(rank - job->ranks), status = rank->status;
  if (!job->running) suffix = "";
  if (WIFSIGNALED(status))
    warnx("rank %d (pid %d) was killed by signal %d (%s)%s", number, rank->pid, WTERMSIG(status),
          strsignal(WTERMSIG(status)), suffix);
  else
    warnx("rank %d (pid %d) exited with status %d%s", number, rank->pid, WEXITSTATUS(status),
          suffix);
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

static void report_first_failure(job_state *job) {
  const rank_process *first = first_failure(job);
  if (!first) return;
  if (!job->options->keep_going) report_failure(job, first, "; ending the others");
  job->exit_status = exit_status_of(first->status);
}

static void watch(const job_state *job, int descriptor, int rank, int source) {
  uint32_t id = (uint32_t)(SOURCES * rank + source);
  int result = source == LIVENESS_PIPE
                   ? plait_os_event_queue_watch_close(job->events, descriptor, id)
                   : plait_os_event_queue_watch_input(job->events, descriptor, id);
  if (result < 0) err(EXIT_CANNOT_START, "cannot watch the ranks");
}

static void start_rank(job_state *job, int number) {
  rank_process *rank = &job->ranks[number];
  rank_start(rank, number, job->options);
  watch(job, rank->liveness_pipe, number, LIVENESS_PIPE);
  for (int i = 0; i < 2 && job->options->tag; i++) watch(job, rank->output[i].from, number, i);
  job->running++;
}

static bool is_waiting_to_join(rank_process *rank) {
  if (rank->admission >= 0 && replacement_is_admitted(rank->admission)) {
    close(rank->admission);
    rank->admission = -1;
  }
  return rank->admission >= 0;
}

/* Whether any rank is left that could admit a replacement. */
static bool has_members(const job_state *job) {
  for (rank_process *rank = job->ranks; rank < job->ranks + job->options->size; rank++)
    if (!rank->ended && !is_waiting_to_join(rank)) return true;
  return false;
}

static void replace(job_state *job, rank_process *rank) {
  char suffix[64];
  snprintf(suffix, sizeof suffix, "; starting replacement %d of %d", ++job->replacements,
           job->options->replacements);
  report_failure(job, rank, suffix);
  int status = is_waiting_to_join(rank) ? rank->replaced_status : rank->status;
  if (rank->admission >= 0) close(rank->admission);
  if (rank->liveness_pipe >= 0) close(rank->liveness_pipe);
  for (int i = 0; i < 2; i++) output_close(&rank->output[i]);
  int admission = replacement_prepare();
  start_rank(job, (int)(rank - job->ranks));
  rank->admission = admission;
  rank->replaced_status = status;
}

/* A replacement that never joined makes up for nothing, so the failure that it followed counts. */
static void end_waiting_replacements(job_state *job) {
  if (!job->running || has_members(job)) return;
  warnx("no rank is left to admit the replacements that are waiting; ending them");
  const rank_process *first = first_failure(job), *waiting = job->ranks;
  while (waiting->ended) waiting++;
  job->exit_status = exit_status_of(first ? first->status : waiting->replaced_status);
  ask_ranks_to_end(job, SIGTERM);
}

static void record_exit_order(job_state *job, rank_process *rank) {
  if (!rank->exit_order) rank->exit_order = ++job->exiting;
}

/* Handles all events but the signals. True if there may be more. */
static bool read_pipes(job_state *job, int milliseconds) {
  uint32_t ids[PLAIT_OS_MOST_EVENTS];
  int count = plait_os_event_queue_wait(job->events, ids, milliseconds);
  for (int i = 0; i < count; i++) {
    rank_process *rank = &job->ranks[ids[i] / SOURCES];
    unsigned source = ids[i] % SOURCES;
    if (source == LIVENESS_PIPE) record_exit_order(job, rank);
    if (source <= STANDARD_ERROR) output_forward(&rank->output[source]);
  }
  return count == PLAIT_OS_MOST_EVENTS;
}

/* The event queue tells in which order the ranks exited, and waitpid does not. So the queue is read
 * up to this rank's event. There is none yet if a child of the rank still holds its pipe. */
static void catch_up_with_exit(job_state *job, rank_process *rank) {
  int most_events = SOURCES * job->options->size;
  for (int seen = 0; seen < most_events && !rank->exit_order && read_pipes(job, 0);)
    seen += PLAIT_OS_MOST_EVENTS;
  record_exit_order(job, rank);
}

static void record_exit_status(job_state *job, rank_process *rank, int status) {
  catch_up_with_exit(job, rank);
  rank->ended = true;
  rank->status = status;
  job->running--;
  for (int i = 0; i < 2; i++) output_forward(&rank->output[i]);
  if (!has_failed(rank) || job->phase != RUNNING) return;
  if (job->replacements < job->options->replacements && has_members(job)) {
    replace(job, rank);
  } else if (job->options->keep_going) {
    report_failure(job, rank, "; the others keep going");
  } else {
    job->phase = COLLECTING_FAILURES;
    job->deadline = plait_now() + FAILURE_COLLECTION_TIME;
  }
}

static void reap(job_state *job) {
  int status;
  for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
    for (int i = 0; i < job->options->size; i++)
      if (job->ranks[i].pid == pid && !job->ranks[i].ended)
        record_exit_status(job, &job->ranks[i], status);
  if (job->phase == RUNNING) end_waiting_replacements(job);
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
        if (job->phase == COLLECTING_FAILURES) report_first_failure(job);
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
  return plait_os_signal_descriptor_create(&set);
}

static void handle_events(job_state *job) {
  plait_time left = job->deadline - plait_now();
  left = PLAIT_MAX(0, PLAIT_MIN(left, 3600 * PLAIT_SECOND));
  (void)read_pipes(job, (int)plait_divide_up((uint64_t)left, PLAIT_MILLISECOND));
  for (int number; (number = plait_os_signal_descriptor_read(job->signals)) > 0;)
    handle_signal(job, number);

  if (plait_now() < job->deadline) return;
  if (job->phase == COLLECTING_FAILURES) {
    report_first_failure(job);
    ask_ranks_to_end(job, SIGTERM);
  } else {
    kill_ranks(job);
  }
}

/* Opens /dev/null on any standard stream that is closed, so that no pipe gets its number. */
static void fill_standard_streams(void) {
  int descriptor;
  do descriptor = open("/dev/null", O_RDWR);
  while (descriptor >= 0 && descriptor <= STDERR_FILENO);
  if (descriptor >= 0) close(descriptor);
}

int job_run(const job_options *options) {
  fill_standard_streams();
  rank_raise_descriptor_limit(options);
  if (options->bind) cores_divide(options->size);
  for (int rank = 0; options->show_binding && rank < options->size; rank++) cores_show(rank);
  job_state job = {.options = options,
                   .ranks = calloc((size_t)options->size, sizeof *job.ranks),
                   .events = plait_os_event_queue_create(),
                   .signals = take_over_signals(),
                   .deadline = PLAIT_NEVER};
  if (!job.ranks || job.events < 0 || job.signals < 0) err(EXIT_CANNOT_START, "cannot start");
  watch(&job, job.signals, 0, SIGNALS);
  environment_describe_job(options->size);
  for (int rank = 0; rank < options->size; rank++) {
    rank_make_room(job.ranks, rank);
    start_rank(&job, rank);
  }

  while (job.running) handle_events(&job);

  for (int rank = 0; rank < options->size; rank++)
    for (int i = 0; i < 2; i++) output_close(&job.ranks[rank].output[i]);
  if (job.phase < ENDING) report_first_failure(&job);
  free(job.ranks);
  return job.exit_status;
}
