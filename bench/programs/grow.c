/* Times plait_comm_grow. The last rank is the newcomer, and the others are the job.
 *   plait-run -n 9 build/grow-bench */
#include <err.h>
#include <plait/plait.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"

enum { EMPTY_CALLS = 2001, ADMISSIONS = 21 };

static void check(plait_status status) {
  if (status != PLAIT_OK) errx(EXIT_FAILURE, "%s", plait_last_error());
}

static int compare(const void *a, const void *b) {
  return (*(const plait_time *)a > *(const plait_time *)b) -
         (*(const plait_time *)a < *(const plait_time *)b);
}

/* A call's time is that of its slowest member. */
static void report(plait_comm *comm, const char *what, plait_time *times, int64_t count) {
  DLTensor tensor = {times, {kDLCPU, 0}, 1, {kDLInt, 64, 1}, &count, NULL, 0};
  check(plait_allreduce(comm, &tensor, &tensor, plait_reduction_find("max"), NULL));
  qsort(times, (size_t)count, sizeof *times, compare);
  if (plait_comm_rank(comm) == 0)
    printf("%s, %d members: median %.3f ms, longest of %d %.3f ms\n", what, plait_comm_size(comm),
           1e3 * plait_time_to_seconds(times[count / 2]), (int)count,
           1e3 * plait_time_to_seconds(times[count - 1]));
}

/* An admission counts until the new communicator has done a barrier. */
static plait_time time_grow(plait_comm *comm, double seconds) {
  plait_comm *grown;
  check(plait_barrier(comm, NULL));
  plait_time began = plait_now();
  check(plait_comm_grow(comm, seconds, &grown));
  if (!grown != (seconds == 0)) errx(EXIT_FAILURE, "the newcomer came at the wrong time");
  if (grown) check(plait_barrier(grown, NULL));
  plait_time time = plait_now() - began;
  check(plait_comm_destroy(grown));
  return time;
}

static void be_member(int members) {
  static plait_time times[EMPTY_CALLS];
  plait_config config;
  plait_config_init(&config);
  config.size = members;
  plait_comm *comm;
  check(plait_comm_create(&config, &comm));
  for (int i = 0; i < ADMISSIONS; i++) {
    usleep(100000);
    times[i] = time_grow(comm, 60);
  }
  report(comm, "the first admission, which opens the listener", times, 1);
  report(comm, "a later admission", times + 1, ADMISSIONS - 1);
  for (int i = 0; i < EMPTY_CALLS; i++) times[i] = time_grow(comm, 0);
  report(comm, "a grow that finds nobody", times, EMPTY_CALLS);
  check(plait_comm_destroy(comm));
}

static void be_newcomer(void) {
  for (int i = 0; i < ADMISSIONS; i++) {
    plait_comm *comm;
    check(plait_comm_join(NULL, &comm));
    check(plait_barrier(comm, NULL));
    check(plait_comm_destroy(comm));
  }
}

int main(void) {
  const char *rank = getenv("RANK"), *size = getenv("WORLD_SIZE");
  long members = rank && size ? strtol(size, NULL, 10) - 1 : 0;
  if (members < 1) errx(EXIT_FAILURE, "start it with plait-run, on 2 ranks or more");
  if (strtol(rank, NULL, 10) < members)
    be_member((int)members);
  else
    be_newcomer();
  return EXIT_SUCCESS;
}
