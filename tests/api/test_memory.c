/* Tensors in memory from plait_alloc give the same bits as any others. */
#include <criterion/criterion.h>
#include <unistd.h>

#include "support/calls.h"
#include "support/resources.h"

static void make_calls_in(plait_comm *comm, test_arena arena, uint64_t first) {
  for (uint64_t seed = first; seed < first + 3 * CALL_KINDS; seed++) {
    test_call call = {
        .kind = seed % CALL_KINDS, .count = 20000 + 1001 * (int64_t)(seed % 50), .seed = seed / 3};
    if (seed / CALL_KINDS % 3 == 0) call = random_call(comm, seed, 100000);
    call.in_place |= seed % 4 == 0;
    call.arena = arena;
    check_call(comm, call);
  }
}

static void mix_shared_and_ordinary(test_rank *self) {
  test_arena arena = arena_create(self->comm, (8 << 20) + 5000 * self->rank);
  CHECK((uintptr_t)arena.memory % getpagesize() == 0);
  for (size_t i = 0; i < arena.bytes; i += 4001) CHECK(arena.memory[i] == 0);
  make_calls_in(self->comm, arena, 0);
  for (uint64_t seed = 0; seed < 8; seed++)
    check_call(self->comm, (test_call){.reduction = seed & 4 ? "scramble" : "avg",
                                       .dtype = DTYPE(kDLFloat, 16),
                                       .count = 400003,
                                       .seed = seed,
                                       .in_place = seed & 2,
                                       .arena = arena});
  plait_comm *group;
  CHECK_OK(plait_comm_split(self->comm, self->rank == 1, -self->rank, &group));
  replace_communicator(self, group);
  make_calls_in(group, arena, 100);
  replace_communicator(self, NULL);
  arena.memory[arena.bytes - 1] = 1;
  plait_free(arena.memory);
  plait_free(NULL);
}

Test(memory, mixes_with_ordinary_tensors_serves_groups_and_outlives_them) {
  run_communicator((test_job){.size = 2}, mix_shared_and_ordinary);
  run_on_each_transport((test_job){.size = 5}, mix_shared_and_ordinary);
}

static void reduce_lists_of_one_in_place(test_rank *self) {
  enum { LONGEST = 5000 };
  int32_t *values = (int32_t *)arena_create(self->comm, LONGEST * sizeof *values).memory;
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

enum { ALLOCATIONS = 600, BYTES = 160000 };

static test_arena allocate_and_use(plait_comm *comm) {
  test_arena arena = arena_create(comm, BYTES);
  check_call(comm, (test_call){.dtype = UINT8, .count = 150000, .in_place = true, .arena = arena});
  return arena;
}

/* A peer keeps a bounded number of mappings of freed memory, without their pages. */
static void allocate_and_free_many(test_rank *self) {
  test_arena arenas[ALLOCATIONS];
  size_t resident = resident_bytes();
  for (int i = 0; i < ALLOCATIONS; i++) arenas[i] = allocate_and_use(self->comm);
  for (int i = 0; i < ALLOCATIONS; i++) plait_free(arenas[i].memory);
  test_resources before = held_resources();
  CHECK(before.descriptors < ALLOCATIONS / 10);
  for (int i = 0; i < ALLOCATIONS; i++) plait_free(allocate_and_use(self->comm).memory);
  check_resources(before);
  if (!SANITIZED) CHECK(resident_bytes() < resident + ALLOCATIONS * BYTES / 10);
  ranks_meet(self->size);
}

Test(memory, hundreds_of_allocations_work_and_are_given_back) {
  run_communicator((test_job){.size = 2}, allocate_and_free_many);
}
