/* Hosts with enough ranks to move their data through an arena. */
#include <criterion/criterion.h>

#include "support/calls.h"
#include "support/resources.h"

static void make_every_call(test_rank *self) {
  static const int64_t counts[] = {0, 1, 3, 200, 5000, 70001};
  for (call_kind kind = 0; kind < CALL_KINDS; kind++)
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++)
      check_call(self->comm, (test_call){.kind = kind,
                                         .count = counts[i],
                                         .root = (int)(kind + i) % self->size,
                                         .seed = i,
                                         .in_place = i % 2});
  for (uint64_t seed = 0; seed < 150; seed++)
    check_call(self->comm, random_call(self->comm, seed, seed % 10 ? 3000 : 100000));
}

Test(arena, every_call_works_on_one_host) {
  run_communicator((test_job){.size = 9}, make_every_call);
}

Test(arena, every_call_works_on_unequal_hosts) {
  run_communicator((test_job){.size = 13, .hosts = "abaaaacaaaaba"}, make_every_call);
}

static void reduce_long_tensors(test_rank *self) {
  static const call_kind kinds[] = {ALLREDUCE, ALLREDUCE_LIST, REDUCE_SCATTER, ALLGATHER};
  for (uint64_t seed = 0; seed < 24; seed++) {
    test_call call = random_call(self->comm, seed, 1);
    call.kind = kinds[seed % 4];
    call.count = (call.kind <= ALLREDUCE_LIST ? 70000 : 9000) + (int64_t)seed;
    call.dtype.lanes = 1;
    if (!call.reduction || !reduction_applies(call.reduction, call.dtype))
      call.reduction = "scramble";
    check_call(self->comm, call);
  }
}

Test(arena, long_tensors_of_any_dtype_and_layout_cross_many_hosts) {
  run_communicator((test_job){.size = 20, .hosts = "aabbbcdefghijklmnopq"}, reduce_long_tensors);
  run_communicator((test_job){.size = 18, .hosts = "aaaaaaaaaaaaaaaaab"}, reduce_long_tensors);
}

static void count_what_calls_open(test_rank *self) {
  ranks_meet(self->size);
  test_resources before = held_resources();
  ranks_meet(self->size);
  static const call_kind kinds[] = {ALLREDUCE, REDUCE_SCATTER, BROADCAST, ALLGATHER, ALLTOALL};
  for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
    check_call(self->comm, (test_call){.kind = kinds[i], .count = 3000});
  ranks_meet(self->size);
  test_resources after = held_resources();
  /* None may leave while another counts, since its neighbours would dial others in its place. */
  ranks_meet(self->size);
  CHECK_EQUAL(after.segments - before.segments, 1);
  /* Two for wake-ups, and the control connections of 6 neighbours, which may still be coming. */
  CHECK_THAT(after.descriptors - before.descriptors <= 2 + 6, "it has opened %d descriptors",
             after.descriptors - before.descriptors);
}

Test(arena, needs_no_descriptor_for_each_peer) {
  run_communicator((test_job){.size = 24}, count_what_calls_open);
}

/* The root is done long before the others begin, and what it wrote must outlive it. */
static void leave_before_the_readers_come(test_rank *self) {
  int root = *(const int *)self->argument;
  check_call(self->comm, (test_call){.kind = BARRIER});
  if (self->rank != root) test_sleep(0.2);
  check_call(self->comm, (test_call){.kind = BROADCAST, .count = 100000, .root = root});
}

Test(arena, keeps_what_a_rank_has_published_after_it_has_left) {
  for (int root = 0; root < 9; root += 8)
    run_communicator((test_job){.size = 9, .argument = &root}, leave_before_the_readers_come);
}

/* Far more than the arena holds, while one reader is asleep. */
static void outrun_a_reader(test_rank *self) {
  for (uint64_t round = 0; round < 40; round++) {
    if (self->rank == 5 && round % 20 == 0) test_sleep(0.1);
    check_call(self->comm,
               (test_call){.kind = BROADCAST, .count = round < 20 ? 2 : 200000, .seed = round});
  }
}

Test(arena, keeps_a_message_for_its_slowest_reader) {
  run_communicator((test_job){.size = 9}, outrun_a_reader);
}

/* Each group has an arena of its own, among ranks that share a host with those of the other. */
static void work_in_two_groups(test_rank *self) {
  plait_comm *group;
  CHECK_OK(plait_comm_split(self->comm, self->rank % 2, -self->rank, &group));
  check_every_kind(group, (uint64_t)self->rank % 2);
  check_every_kind(self->comm, 2);
  check_every_kind(group, (uint64_t)self->rank % 2 + 3);
  CHECK_OK(plait_comm_destroy(group));
}

Test(arena, groups_of_one_host_do_not_disturb_each_other) {
  run_communicator((test_job){.size = 19}, work_in_two_groups);
}
