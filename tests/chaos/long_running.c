/* Tests that take long: a million calls, a tensor past 32-bit counts, and ranks that are late or
 * unreachable. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "support/calls.h"
#include "support/namespaces.h"
#include "support/resources.h"

enum { BATCH = 100, REPEATS = 100 };

/* Preparing a call takes longer than making it, so each is made many times. */
static void make_batch(plait_comm *comm, uint64_t seed, int repeats) {
  prepared_call *calls[BATCH];
  for (int i = 0; i < BATCH; i++) {
    test_call call = random_call(comm, seed * BATCH + i, i ? 1000 : 200000);
    call.in_place = false;
    calls[i] = call_prepare(comm, call);
  }
  for (int turn = 0; turn < BATCH * repeats; turn++) {
    plait_request *request = NULL;
    CHECK_OK(call_issue(calls[turn % BATCH], turn % 7 ? NULL : &request));
    if (request) CHECK_OK(plait_wait(request));
  }
  for (int i = 0; i < BATCH; i++) CHECK_OK(call_finish(calls[i], PLAIT_OK));
}

static void make_a_million_calls(test_rank *self) {
  enum { CALLS = 1000000, BATCHES = CALLS / (BATCH * REPEATS) };
  /* Buffers grow to fit the largest call so far, so every call is made once beforehand. */
  for (int batch = 0; batch < BATCHES; batch++) make_batch(self->comm, batch, 1);
  test_resources before = held_resources();
  size_t allocated = allocated_bytes();
  for (int batch = 0; batch < BATCHES; batch++) make_batch(self->comm, batch, REPEATS);
  /* A rare call may be the first to need a link, or to sleep. */
  test_resources after = held_resources();
  CHECK(after.descriptors <= before.descriptors + self->size && after.threads == before.threads);
  CHECK(after.segments <= before.segments + self->size);
  /* The smallest leak in one kind of call would come to over two bytes a call. */
  CHECK_THAT(allocated_bytes() < allocated + CALLS / 2, "%zu bytes became %zu", allocated,
             allocated_bytes());
  if (self->rank == 0)
    printf("Over %d calls the heap went from %zu to %zu bytes, and descriptors from %d to %d.\n",
           CALLS, allocated, allocated_bytes(), before.descriptors, after.descriptors);
  ranks_meet(self->size);
}

Test(long_running, a_million_calls_leave_memory_and_descriptors_flat) {
  run_communicator((test_job){.size = 3, .hosts = "aab", .deadline = 600}, make_a_million_calls);
}

/* Each word holds 16 elements of 4 bits, and depends on its place. */
static uint64_t word_at(size_t index, int rank) {
  return (index + 1) * (UINT64_C(0x9e3779b97f4a7c15) + rank);
}

static void move_a_huge_tensor(test_rank *self) {
  const size_t words = ((size_t)1 << 28) + 1001, bytes = words * sizeof(uint64_t);
  uint64_t *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(data != MAP_FAILED);
  madvise(data, bytes, MADV_HUGEPAGE);
  for (size_t i = 0; i < words; i++) data[i] = word_at(i, self->rank);
  size_t resident = resident_bytes();
  const DLTensor *tensor = VECTOR(data, DTYPE(kDLUInt, 4), (int64_t)words * 16);
  CHECK_OK(plait_allreduce(self->comm, tensor, tensor, plait_reduction_find("bxor"), NULL));
  for (int way = 0; way < 3; way++) {
    rank_case("way %d", way);
    if (way && self->rank == 1) memset(data, 0, bytes);
    if (way == 1) CHECK_OK(plait_broadcast(self->comm, tensor, 0, NULL));
    if (way == 2)
      CHECK_OK((self->rank ? plait_recv : plait_send)(self->comm, tensor, !self->rank, 0, NULL));
    for (size_t i = 0; i < words; i++) CHECK(data[i] == (word_at(i, 0) ^ word_at(i, 1)));
  }
  CHECK(resident_bytes() < resident + bytes / 64);
  munmap(data, bytes);
}

Test(long_running, a_tensor_has_over_2_gib_and_2_to_the_32_elements) {
  run_communicator((test_job){.size = 2, .deadline = 300}, move_a_huge_tensor);
  run_communicator((test_job){.size = 2, .deadline = 300, .transport = "tcp"}, move_a_huge_tensor);
}

static void arrive_a_minute_late(test_rank *self) {
  double start = processor_seconds();
  if (self->rank == 2) test_sleep(62);
  check_call(self->comm, (test_call){.count = 1 << 20});
  CHECK_THAT(processor_seconds() - start < 0.5, "it used %g s", processor_seconds() - start);
}

Test(long_running, a_rank_may_be_a_minute_late) {
  run_communicator((test_job){.size = 4, .hosts = "aabc", .timeout = 3600, .deadline = 120},
                   arrive_a_minute_late);
}

/* Ranks 2 and 3 vanish. The others are in a call, or idle. */
static void lose_a_host(test_rank *self) {
  const uint64_t vanished = 0xc;
  check_every_kind(self->comm, 0);
  ranks_meet(self->size);
  if (self->rank == 0) network_cut(1);
  ranks_meet(self->size);
  double start = test_seconds();
  while (self->rank == 4 && !plait_comm_error(self->comm)) test_sleep(0.01);
  CHECK_EQUAL(try_call(self->comm, (test_call){.count = 1 << 20}), PLAIT_ERR_PEER_LOST);
  if (self->rank == 0)
    printf("A vanished host was noticed after %.1f s.\n", test_seconds() - start);
  if (vanished >> self->rank & 1) return;
  CHECK(failed_ranks(self->comm) && !(failed_ranks(self->comm) & ~vanished));
  plait_comm *survivors;
  CHECK_OK(plait_comm_shrink(self->comm, &survivors));
  replace_communicator(self, survivors);
  CHECK_EQUAL(plait_comm_size(survivors), 3);
  check_every_kind(survivors, 1);
}

Test(long_running, a_vanished_host_is_noticed_long_before_the_timeout) {
  network_create(3);
  run_communicator(
      (test_job){
          .size = 5, .hosts = "aabbc", .prepare = network_place, .timeout = 3600, .deadline = 90},
      lose_a_host);
}
