/* A barrier in a mapped file: one counter that every arrival raises. */
#include "meeting.h"

#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "adapters/library.h"
#include "base/clock.h"

#define SPINNING_TIME (50 * PLAIT_MICROSECOND)
#define NAP (100 * PLAIT_MICROSECOND)
/* A wait this long may be for bytes that the library has yet to push out. */
#define STUCK_TIME (2 * PLAIT_MILLISECOND)

static struct {
  _Atomic uint64_t *arrivals;
  uint64_t awaited, size;
  bool crowded;
} meeting;

void meeting_open(const char *file, int rank, int size) {
  if (!file) return;
  /* Only a new file will do, so that no data of the user's is overwritten. */
  if (rank > 0) library.barrier();
  int descriptor = open(file, O_RDWR | O_CLOEXEC | (rank ? 0 : O_CREAT | O_EXCL), 0600);
  if (descriptor < 0 || (rank == 0 && ftruncate(descriptor, sizeof *meeting.arrivals)))
    err(EXIT_FAILURE, "--meet needs a new file that all ranks see: %s", file);
  if (rank == 0) library.barrier();
  meeting.arrivals =
      mmap(NULL, sizeof *meeting.arrivals, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (meeting.arrivals == MAP_FAILED) err(EXIT_FAILURE, "cannot map %s", file);
  close(descriptor);
  library.barrier();
  if (rank == 0) unlink(file);
  meeting.size = (uint64_t)size;
  meeting.crowded = size > sysconf(_SC_NPROCESSORS_ONLN);
}

static void meet(bool may_sleep) {
  if (!meeting.arrivals) {
    library.barrier();
    return;
  }
  plait_time arrived = plait_now();
  meeting.awaited += meeting.size;
  atomic_fetch_add(meeting.arrivals, 1);
  for (unsigned looks = 1; atomic_load(meeting.arrivals) < meeting.awaited; looks++) {
    if (!meeting.crowded && looks % 1024) continue;
    plait_time waited = plait_now() - arrived;
    if (waited > STUCK_TIME && library.progress) library.progress();
    if (waited > NAP && may_sleep)
      nanosleep(&(struct timespec){.tv_nsec = NAP}, NULL);
    else if (waited > SPINNING_TIME || meeting.crowded)
      sched_yield();
  }
}

void meet_to_start(void) { meet(false); }

void meet_to_finish(void) { meet(true); }
