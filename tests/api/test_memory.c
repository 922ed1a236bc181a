/* Tensors in memory from plait_alloc give the same bits as any others. */
#include <criterion/criterion.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/calls.h"
#include "support/resources.h"

static void make_calls_in(plait_comm *comm, test_allocation allocation, uint64_t first) {
  for (uint64_t seed = first; seed < first + 3 * CALL_KINDS; seed++) {
    test_call call = {
        .kind = seed % CALL_KINDS, .count = 20000 + 1001 * (int64_t)(seed % 50), .seed = seed / 3};
    if (seed / CALL_KINDS % 3 == 0) call = random_call(comm, seed, 100000);
    call.in_place |= seed % 4 == 0;
    call.allocation = allocation;
    check_call(comm, call);
  }
}

static void mix_shared_and_ordinary(test_rank *self) {
  test_allocation allocation = allocation_create(self->comm, (8 << 20) + 5000 * self->rank);
  CHECK((uintptr_t)allocation.memory % getpagesize() == 0);
  for (size_t i = 0; i < allocation.bytes; i += 4001) CHECK(allocation.memory[i] == 0);
  make_calls_in(self->comm, allocation, 0);
  for (uint64_t seed = 0; seed < 8; seed++)
    check_call(self->comm, (test_call){.reduction = seed & 4 ? "scramble" : "avg",
                                       .dtype = DTYPE(kDLFloat, 16),
                                       .count = 400003,
                                       .seed = seed,
                                       .in_place = seed & 2,
                                       .allocation = allocation});
  plait_comm *group;
  CHECK_OK(plait_comm_split(self->comm, self->rank == 1, -self->rank, &group));
  replace_communicator(self, group);
  make_calls_in(group, allocation, 100);
  replace_communicator(self, NULL);
  allocation.memory[allocation.bytes - 1] = 1;
  plait_free(allocation.memory);
  plait_free(NULL);
}

Test(memory, mixes_with_ordinary_tensors_serves_groups_and_outlives_them) {
  run_communicator((test_job){.size = 2}, mix_shared_and_ordinary);
  run_on_each_transport((test_job){.size = 5}, mix_shared_and_ordinary);
}

static void reduce_lists_of_one_in_place(test_rank *self) {
  enum { LONGEST = 5000 };
  int32_t *values = (int32_t *)allocation_create(self->comm, LONGEST * sizeof *values).memory;
  for (int count = 400; count < LONGEST; count += 50) {
    for (int i = 0; i < count; i++) values[i] = i;
    const DLTensor *list = VECTOR(values, INT32, count);
    CHECK_OK(plait_allreduce_list(self->comm, list, list, 1, SUM_OF, NULL));
    for (int i = 0; i < count; i++) CHECK_EQUAL(values[i], i * self->size);
  }
  plait_free(values);
}

Test(memory, a_list_in_place_is_not_overwritten_while_peers_read_it) {
  for (int size = 2; size <= 3; size++)
    run_communicator((test_job){.size = size}, reduce_lists_of_one_in_place);
}

/* A line of /proc/self/status, in bytes. */
static size_t status_bytes(const char *name) {
  FILE *status = fopen("/proc/self/status", "re");
  CHECK(status);
  size_t kib = 0;
  for (char line[256]; fgets(line, sizeof line, status);)
    if (strncmp(line, name, strlen(name)) == 0) kib = strtoul(line + strlen(name), NULL, 10);
  fclose(status);
  CHECK(kib > 0);
  return kib * 1024;
}

enum { LARGE = 96 << 20, SIGNALLED_RANK = 1 };

static uint64_t bytes_received(const plait_comm *comm) {
  plait_counters counters = {.struct_size = sizeof counters};
  CHECK_OK(plait_comm_get_counters(comm, &counters));
  return counters.bytes_received;
}

/* Adds bytes. On one rank it raises a signal, once it has done that many. */
typedef struct {
  size_t bytes_left;
  int signal;
} interruption;

static int32_t add_until_interrupted(void *x, const void *y, size_t n, void *user) {
  interruption *plan = user;
  if (plan->signal && plan->bytes_left < n) {
    raise(plan->signal);
    plan->signal = 0;
  }
  plan->bytes_left -= n;
  for (size_t i = 0; i < n; i++) ((uint8_t *)x)[i] += ((const uint8_t *)y)[i];
  return 0;
}

/* An allreduce in which one rank gets the signal when three quarters are done. */
static plait_status allreduce_until_signal(test_rank *self, uint8_t *in, uint8_t *out, size_t bytes,
                                           int signal) {
  interruption plan = {bytes / self->size / 4 * 3 * (self->size - 1),
                       self->rank == SIGNALLED_RANK ? signal : 0};
  plait_reduction *sum = plait_reduction_create("interrupted sum");
  CHECK_OK(plait_reduction_set(sum, UINT8, add_until_interrupted, &plan));
  plait_status status =
      plait_allreduce(self->comm, VECTOR(in, UINT8, bytes), VECTOR(out, UINT8, bytes), sum, NULL);
  plait_reduction_destroy(sum);
  return status;
}

static void lose_a_peer_in_a_large_allreduce(test_rank *self) {
  uint8_t *values = allocation_create(self->comm, LARGE).memory;
  memset(values, 1, LARGE);
  size_t private_bytes = status_bytes("RssAnon:");
  CHECK_FAILS(allreduce_until_signal(self, values, values, LARGE, SIGKILL), PLAIT_ERR_PEER_LOST,
              "rank 1");
  CHECK(bytes_received(self->comm) > LARGE / 2);
  CHECK_EQUAL(values[0], self->size);
  /* Nor is the tensor copied when the program goes on to use it. */
  memset(values, 2, LARGE);
  if (!SANITIZED) CHECK(status_bytes("RssAnon:") < private_bytes + LARGE / 8);
  plait_free(values);
}

Test(memory, a_death_in_a_large_allreduce_does_not_copy_the_tensor) {
  for (int size = 2; size <= 3; size++)
    run_communicator((test_job){.size = size, .dying = 1 << SIGNALLED_RANK},
                     lose_a_peer_in_a_large_allreduce);
}

/* The rank stops inside its reduction, where it holds the addresses of its peer's input and output.
 * It goes on when the peer's call has failed, and the peer has put its memory to another use. */
static void resume_a_reduction_after_the_failure(test_rank *self) {
  enum { SHORT = 16 << 20, REUSED = 77 };
  bool in_place = *(const bool *)self->argument;
  /* The buffers are not aligned, so that neighbouring ones share pages. */
  test_allocation allocation = allocation_create(self->comm, 2 * SHORT + 100);
  uint8_t *in = allocation.memory + 100, *out = in_place ? in : in + SHORT;
  memset(allocation.memory, 1, allocation.bytes);
  CHECK_OK(plait_barrier(self->comm, NULL));
  if (self->rank != SIGNALLED_RANK) CHECK_OK(plait_set_next_timeout(1));
  CHECK_EQUAL(allreduce_until_signal(self, in, out, SHORT, SIGSTOP), PLAIT_ERR_TIMEOUT);
  if (self->rank == SIGNALLED_RANK) {
    for (size_t i = 0; i < SHORT; i++) CHECK(out[i] == 1 || out[i] == 2);
    ++*(atomic_int *)self->shared;
  } else {
    memset(allocation.memory, REUSED, allocation.bytes);
    resume_when_stopped(rank_pid(SIGNALLED_RANK));
    CHECK(await_count(self->shared, 1, 30));
    for (size_t i = 0; i < allocation.bytes; i++) CHECK(allocation.memory[i] == REUSED);
  }
  plait_free(allocation.memory);
}

Test(memory, a_peer_that_resumes_after_a_failure_neither_writes_it_nor_sees_it_change) {
  for (int in_place = 0; in_place < 2; in_place++)
    run_communicator((test_job){.size = 2, .argument = &(bool){in_place}},
                     resume_a_reduction_after_the_failure);
}

enum { ALLOCATIONS = 600, BYTES = 160000 };

static void use(plait_comm *comm, test_allocation allocation) {
  check_call(
      comm,
      (test_call){.dtype = UINT8, .count = 150000, .in_place = true, .allocation = allocation});
}

static test_allocation allocate_and_use(plait_comm *comm) {
  test_allocation allocation = allocation_create(comm, BYTES);
  use(comm, allocation);
  return allocation;
}

static void allocate_and_free_many(test_rank *self) {
  test_allocation lasting = allocate_and_use(self->comm), allocations[ALLOCATIONS];
  test_resources before = held_resources();
  size_t resident = resident_bytes();
  for (int i = 0; i < ALLOCATIONS; i++) allocations[i] = allocate_and_use(self->comm);
  use(self->comm, lasting);
  for (int i = 0; i < ALLOCATIONS; i++) plait_free(allocations[i].memory);
  ranks_meet(self->size);
  if (!SANITIZED) CHECK(resident_bytes() < resident + ALLOCATIONS * BYTES / 10);
  /* The peer unmaps them even though nothing new is allocated. */
  use(self->comm, lasting);
  test_resources after = held_resources();
  CHECK_EQUAL(after.segments, before.segments);
  /* A work queue makes its wake-up descriptor when it first sleeps. */
  CHECK(after.descriptors <= before.descriptors + 1);
  plait_free(lasting.memory);
  ranks_meet(self->size);
}

Test(memory, hundreds_of_allocations_work_and_are_given_back) {
  run_communicator((test_job){.size = 2}, allocate_and_free_many);
}

static void allocate_and_free_in_a_loop(test_rank *self) {
  enum { ROUNDS = 100, WARM = 3, SIZE = 1 << 30 };
  size_t address_space = 0, shared = 0;
  for (int round = 0; round < ROUNDS; round++) {
    test_allocation allocation = allocation_create(self->comm, SIZE);
    use(self->comm, allocation);
    ranks_meet(self->size);
    if (round == WARM) {
      address_space = status_bytes("VmSize:");
      shared = status_bytes("RssShmem:");
    }
    if (round > WARM) {
      CHECK(status_bytes("VmSize:") < address_space + SIZE);
      CHECK(status_bytes("RssShmem:") < shared + (4 << 20));
    }
    ranks_meet(self->size);
    plait_free(allocation.memory);
  }
}

Test(memory, allocating_and_freeing_in_a_loop_leaves_the_peers_address_space_flat) {
  run_communicator((test_job){.size = 3}, allocate_and_free_in_a_loop);
}
