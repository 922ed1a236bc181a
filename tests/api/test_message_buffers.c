/* The memory behind send and receive: enough for a burst, and not much for many peers. */
#include <criterion/criterion.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/calls.h"

static void swap(const test_rank *self, int to, int from, int32_t *out, int32_t *in,
                 int64_t count) {
  plait_request *send;
  out[0] = out[count - 1] = self->rank;
  CHECK_OK(plait_send(self->comm, VECTOR(out, INT32, count), to, 0, &send));
  CHECK_OK(plait_recv(self->comm, VECTOR(in, INT32, count), from, 0, NULL));
  CHECK_OK(plait_wait(send));
  CHECK(in[0] == from && in[count - 1] == from);
}

/* The receiver is stopped, so no thread of its can make room. */
static void send_to_a_stopped_rank(test_rank *self) {
  enum { ALLOWANCE = 256 * 1024, HEADER_COST = 128 };
  static int32_t data[16384], other[1];
  swap(self, 1 - self->rank, 1 - self->rank, data, other, 1);
  for (int64_t count = 1; count <= 16384; count *= 4) {
    int32_t messages = (int32_t)(ALLOWANCE / (4 * count + HEADER_COST)) + 1;
    rank_case("%d messages of %d elements", messages, (int)count);
    ranks_meet(self->size);
    if (self->rank == 0) CHECK(kill(rank_pid(1), SIGSTOP) == 0);
    for (int32_t i = 0; self->rank == 0 && i < messages; i++) {
      data[count - 1] = i;
      CHECK_OK(plait_send(self->comm, VECTOR(data, INT32, count), 1, 0, NULL));
    }
    if (self->rank == 0) CHECK(kill(rank_pid(1), SIGCONT) == 0);
    ranks_meet(self->size);
    for (int32_t i = 0; self->rank == 1 && i < messages; i++) {
      CHECK_OK(plait_recv(self->comm, VECTOR(data, INT32, count), 0, 0, NULL));
      CHECK_EQUAL(data[count - 1], i);
    }
  }
}

Test(message_buffers, a_burst_inside_the_allowance_needs_nothing_of_the_receiver) {
  run_communicator((test_job){.size = 2, .timeout = 10}, send_to_a_stopped_rank);
}

/* Each page counts once, divided among the processes that map it. */
static long shared_kib(void) {
  FILE *file = fopen("/proc/self/smaps_rollup", "re");
  CHECK(file);
  long kib = -1;
  for (char line[128]; fgets(line, sizeof line, file);)
    if (strncmp(line, "Pss_Shmem:", 10) == 0) kib = strtol(line + 10, NULL, 10);
  fclose(file);
  CHECK(kib >= 0);
  return kib;
}

static void swap_with_every_rank(test_rank *self) {
  enum { COUNT = (1 << 20) / 4 };
  static int32_t out[COUNT], in[COUNT];
  for (int distance = 1; distance < self->size; distance++)
    swap(self, (self->rank + distance) % self->size,
         (self->rank + self->size - distance) % self->size, out, in, COUNT);
  ranks_meet(self->size);
  long kib = shared_kib();
  CHECK_THAT(kib > 0 && kib < 8L * 1024, "it has %ld KiB of shared memory", kib);
  ranks_meet(self->size);
}

Test(message_buffers, stay_under_8_mib_a_rank_when_64_ranks_swap_1_mib_with_every_other) {
  run_communicator((test_job){.size = 64, .deadline = 240}, swap_with_every_rank);
}
