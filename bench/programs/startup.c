/* startup-bench: how the time, memory and descriptors of a start-up grow with the ranks. It forks a
 * process for each rank, on this machine. All create a communicator, and then all destroy it. */
#include <err.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <plait/plait.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/common.h"
#include "os/tools/machine.h"

enum { DESCRIPTOR_LIMIT = 1024, RANKS_PER_HOST = 8, MOST_RANKS = 65536, EXIT_USAGE = 2 };
enum { CREATE, DESTROY, PHASES };
enum { READING, WRITING };

static const char usage[] =
    "usage: startup-bench RANKS...\n"
    "Starts a job of each size, with 8 ranks to a host and a hard limit of 1,024 descriptors.\n"
    "The ranks meet at rank 0's port, or in PLAIT_STORE. A rank takes about 3 MiB of memory.\n";

typedef struct {
  double processor_seconds[PHASES];
  long peak_kib; /* by how much the peak of its resident set grew during the creation */
  int descriptors;
} rank_result;

/* A phase begins when its pipe is closed. A rank writes a byte to `done` when it is ready for the
 * next, or 'F' if it has failed. */
typedef struct {
  int size, port;
  int begin[PHASES][2], done[2];
  rank_result *results; /* shared */
  pid_t *pids;
} job;

static double processor_seconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static long peak_kib(void) {
  struct rusage use;
  getrusage(RUSAGE_SELF, &use);
  return use.ru_maxrss;
}

static int count_descriptors(void) {
  int count = 0;
  for (int i = 0; i < DESCRIPTOR_LIMIT; i++) count += fcntl(i, F_GETFD) >= 0;
  return count;
}

static plait_status create(const job *self, int rank, plait_comm **comm) {
  char host[16];
  snprintf(host, sizeof host, "%d", rank / RANKS_PER_HOST);
  plait_config config;
  plait_config_init(&config);
  config.rank = rank;
  config.size = self->size;
  config.host = host;
  if (!getenv("PLAIT_STORE")) {
    config.master_addr = "127.0.0.1";
    config.master_port = self->port;
  }
  return plait_comm_create(&config, comm);
}

static int done_pipe;

static void report_failure(void) {
  if (write(done_pipe, "F", 1) != 1) warn("cannot report a failure");
}

static _Noreturn void run_rank(const job *self, int rank) {
  done_pipe = self->done[WRITING];
  atexit(report_failure);
  for (int phase = 0; phase < PHASES; phase++) close(self->begin[phase][WRITING]);
  close(self->done[READING]);
  if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTOR_LIMIT, DESCRIPTOR_LIMIT}))
    err(EXIT_FAILURE, "cannot set the limit on descriptors");
  rank_result *result = &self->results[rank];
  long first_kib = peak_kib();
  int first_descriptors = count_descriptors();
  plait_comm *comm = NULL;
  for (int phase = 0; phase < PHASES; phase++) {
    if (write(done_pipe, "", 1) != 1 || read(self->begin[phase][READING], &(char){0}, 1) != 0)
      err(EXIT_FAILURE, "rank %d cannot wait for the others", rank);
    if (phase == DESTROY) {
      result->peak_kib = peak_kib() - first_kib;
      result->descriptors = count_descriptors() - first_descriptors;
    }
    double start = processor_seconds();
    plait_status status = phase == CREATE ? create(self, rank, &comm) : plait_comm_destroy(comm);
    if (status != PLAIT_OK) errx(EXIT_FAILURE, "rank %d: %s", rank, plait_last_error());
    result->processor_seconds[phase] = processor_seconds() - start;
  }
  _exit(write(done_pipe, "", 1) != 1);
}

static _Noreturn void end_job(const job *self) {
  for (int rank = 0; rank < self->size && self->pids[rank] > 0; rank++)
    kill(self->pids[rank], SIGKILL);
  errx(EXIT_FAILURE, "the job of %d ranks failed", self->size);
}

static void await_ranks(const job *self) {
  for (int count = 0; count < self->size; count++) {
    char byte;
    if (read(self->done[READING], &byte, 1) != 1 || byte) end_job(self);
  }
}

/* The socket never listens, and keeps the port from everybody but rank 0. */
static int reserve_port(void) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t length = sizeof address;
  int holder = socket(AF_INET, SOCK_STREAM, 0);
  if (holder < 0 || bind(holder, (struct sockaddr *)&address, length) ||
      setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
      getsockname(holder, (struct sockaddr *)&address, &length))
    err(EXIT_FAILURE, "cannot find a free port");
  return ntohs(address.sin_port);
}

static void print_row(const job *self, const double seconds[PHASES]) {
  rank_result sum = {0};
  for (const rank_result *rank = self->results; rank < self->results + self->size; rank++) {
    for (int i = 0; i < PHASES; i++) sum.processor_seconds[i] += rank->processor_seconds[i];
    sum.peak_kib = PLAIT_MAX(sum.peak_kib, rank->peak_kib);
    sum.descriptors = PLAIT_MAX(sum.descriptors, rank->descriptors);
  }
  printf("%6d", self->size);
  for (int i = 0; i < PHASES; i++)
    printf("  %7.2f %7.1f %7.1f", seconds[i], 1e3 * sum.processor_seconds[i] / self->size,
           1e3 * self->results[0].processor_seconds[i]);
  printf("  %8.1f %11d\n", (double)sum.peak_kib / 1024, sum.descriptors);
}

static void measure(int size, int port) {
  size_t bytes = (size_t)size * sizeof(rank_result);
  job self = {
      .size = size,
      .port = port,
      .results = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0),
      .pids = calloc((size_t)size, sizeof *self.pids)};
  bool ready = self.results != MAP_FAILED && self.pids && pipe(self.done) == 0;
  for (int phase = 0; phase < PHASES; phase++) ready = ready && pipe(self.begin[phase]) == 0;
  if (!ready) err(EXIT_FAILURE, "cannot prepare %d ranks", size);
  fflush(stdout);
  for (int rank = 0; rank < size; rank++) {
    self.pids[rank] = fork();
    if (self.pids[rank] == 0) run_rank(&self, rank);
    if (self.pids[rank] > 0) continue;
    warn("cannot start rank %d", rank);
    end_job(&self);
  }
  close(self.done[WRITING]);
  await_ranks(&self);
  double seconds[PHASES];
  for (int phase = 0; phase < PHASES; phase++) {
    plait_time start = plait_now();
    close(self.begin[phase][WRITING]);
    await_ranks(&self);
    seconds[phase] = plait_time_to_seconds(plait_now() - start);
    close(self.begin[phase][READING]);
  }
  while (wait(NULL) > 0) continue;
  print_row(&self, seconds);
  close(self.done[READING]);
  munmap(self.results, bytes);
  free(self.pids);
}

static int parse_size(const char *text) {
  char *end;
  long size = strtol(text, &end, 10);
  if (*end || size < 1 || size > MOST_RANKS)
    errx(EXIT_USAGE, "\"%s\" is no number of ranks from 1 to %d\n%s", text, MOST_RANKS, usage);
  return (int)size;
}

int main(int argc, char **argv) {
  if (argc < 2) errx(EXIT_USAGE, "no size was given\n%s", usage);
  for (int i = 1; i < argc; i++) parse_size(argv[i]);
  char processor[256];
  if (plait_os_processor_name(processor, sizeof processor))
    err(EXIT_FAILURE, "cannot name the processor");
  printf("# Processor: %s, %ld online\n", processor, sysconf(_SC_NPROCESSORS_ONLN));
  printf(
      "# s: until the last rank is done; mean, rank 0: processor time, in ms; the rest: the most "
      "of any rank\n");
  printf("%6s  %-23s  %s\n%6s", "", "create", "destroy", "ranks");
  for (int i = 0; i < PHASES; i++) printf("  %7s %7s %7s", "s", "mean", "rank 0");
  printf("  %8s %11s\n", "peak MiB", "descriptors");
  int port = reserve_port();
  for (int i = 1; i < argc; i++) measure(parse_size(argv[i]), port);
  return EXIT_SUCCESS;
}
