/* A barrier in a mapped file: one counter, to which each rank adds 1 when it arrives. */
#include "barrier.h"

#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"

#define SPINNING_TIME (50 * PLAIT_MICROSECOND)
#define SLEEP_TIME (100 * PLAIT_MICROSECOND)
/* After this long, the late rank may be waiting for bytes that this rank's library has not sent. */
#define PROGRESS_TIME (2 * PLAIT_MILLISECOND)

static struct {
  _Atomic uint64_t *arrivals;
  uint64_t awaited, size;
  bool oversubscribed;
} barrier;

void barrier_open(bench_library *library, const char *file, int rank, int size) {
  if (!file) return;
  /* Only a new file will do, so that no data of the user's is overwritten. */
  if (rank > 0) library->barrier(library);
  int descriptor = open(file, O_RDWR | O_CLOEXEC | (rank ? 0 : O_CREAT | O_EXCL), 0600);
  if (descriptor < 0 || (rank == 0 && ftruncate(descriptor, sizeof *barrier.arrivals)))
    err(EXIT_FAILURE, "--meet needs a new file that all ranks see: %s", file);
  if (rank == 0) library->barrier(library);
  barrier.arrivals =
      mmap(NULL, sizeof *barrier.arrivals, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (barrier.arrivals == MAP_FAILED) err(EXIT_FAILURE, "cannot map %s", file);
  close(descriptor);
  library->barrier(library);
  if (rank == 0) unlink(file);
  barrier.size = (uint64_t)size;
  barrier.oversubscribed = size > sysconf(_SC_NPROCESSORS_ONLN);
}

static void wait_for_all_ranks(bench_library *library, bool may_sleep) {
  if (!barrier.arrivals) {
    library->barrier(library);
    return;
  }
  plait_time arrived = plait_now();
  barrier.awaited += barrier.size;
  atomic_fetch_add(barrier.arrivals, 1);
  for (unsigned polls = 1; atomic_load(barrier.arrivals) < barrier.awaited; polls++) {
    if (!barrier.oversubscribed && polls % 1024) continue;
    plait_time waited = plait_now() - arrived;
    if (waited > PROGRESS_TIME && library->progress) library->progress();
    if (waited > SLEEP_TIME && may_sleep)
      nanosleep(&(struct timespec){.tv_nsec = SLEEP_TIME}, NULL);
    else if (waited > SPINNING_TIME || barrier.oversubscribed)
      sched_yield();
  }
}

void barrier_before_call(bench_library *library) { wait_for_all_ranks(library, false); }

void barrier_after_call(bench_library *library) { wait_for_all_ranks(library, true); }
