/* Splitting a communicator, what groups cost, and using them from several threads. */
#include <criterion/criterion.h>
#include <pthread.h>
#include <string.h>

#include "support/calls.h"
#include "support/resources.h"

static plait_comm *split(plait_comm *comm, int32_t color, int32_t key) {
  plait_comm *group;
  CHECK_OK(plait_comm_split(comm, color, key, &group));
  return group;
}

static void check_members(const test_rank *self, plait_comm *group, const char *members) {
  CHECK_EQUAL(plait_comm_size(group), strlen(members));
  CHECK_EQUAL(members[plait_comm_rank(group)] - '0', self->rank);
  int hosts = 0;
  for (int i = 0; members[i]; i++) {
    int rank = members[i] - '0', first = 0;
    CHECK_EQUAL(peer_of(group, i).pid, rank_pid(rank));
    while (self->hosts && self->hosts[members[first] - '0'] != self->hosts[rank]) first++;
    CHECK_EQUAL(peer_of(group, i).host, first == i ? hosts++ : peer_of(group, first).host);
  }
  check_every_kind(group, members[0]);
}

static void split_and_nest(test_rank *self) {
  const int32_t colors[] = {5, INT32_MAX, 5, -1, 5, 5, 0},
                keys[] = {9, 0, 9, 0, INT32_MIN, INT32_MAX, 1};
  const char *members[] = {"4025", "1", "4025", NULL, "4025", "4025", "6"};
  const char *nested_members[] = {"50", "1", "24", NULL, "24", "50", "6"};
  plait_comm *group = split(self->comm, colors[self->rank], keys[self->rank]);
  CHECK_EQUAL(group == NULL, colors[self->rank] < 0);
  if (group) check_members(self, group, members[self->rank]);
  check_every_kind(self->comm, 1);
  replace_communicator(self, group);
  if (!group) return;
  int rank = plait_comm_rank(group);
  replace_communicator(self, split(group, rank % 2, -rank));
  check_members(self, self->comm, nested_members[self->rank]);
}

Test(groups, are_ordered_by_key_nest_and_outlive_their_parent) {
  run_on_each_transport((test_job){.size = 7}, split_and_nest);
}

/* The ranks start the two groups' calls, and messages of one tag, in opposite orders. */
static void cross_two_groups(test_rank *self) {
  plait_comm *groups[2] = {split(self->comm, 0, 0), split(self->comm, 0, 0)};
  for (call_kind kind = 0; kind < CALL_KINDS; kind++) {
    int first = self->rank % 2;
    test_call call = {.kind = kind, .count = 100000, .seed = first};
    prepared_call *stalled = call_prepare(groups[first], call);
    plait_request *request;
    CHECK_OK(call_issue(stalled, &request));
    call.seed = !first;
    check_call(groups[!first], call);
    CHECK_OK(call_finish(stalled, plait_wait(request)));
  }
  for (int i = 0; i < 2; i++) CHECK_OK(plait_comm_destroy(groups[i]));
}

Test(groups, do_not_block_or_confuse_each_other) {
  run_on_each_transport((test_job){.size = 3}, cross_two_groups);
}

static void make_a_hundred(test_rank *self) {
  enum { GROUPS = 100, MOST_BYTES_EACH = 128 << 10 };
  plait_comm *groups[GROUPS];
  CHECK_OK(plait_comm_destroy(split(self->comm, 0, 0)));
  test_resources before = held_resources();
  size_t bytes = resident_bytes();
  for (int i = 0; i < GROUPS; i++) groups[i] = split(self->comm, self->rank >> i % 3 & 1, 0);
  CHECK_EQUAL(held_resources().threads, before.threads);
  if (!SANITIZED) CHECK(resident_bytes() < bytes + (size_t)GROUPS * MOST_BYTES_EACH);
  for (int i = 0; i < GROUPS; i++) check_call(groups[i], (test_call){.count = 5, .seed = i});
  for (int i = 0; i < GROUPS; i++) CHECK_OK(plait_comm_destroy(groups[i]));
}

Test(groups, a_hundred_share_a_thread_and_take_little_memory) {
  run_on_each_transport((test_job){.size = 4}, make_a_hundred);
}

static void cycle_groups(const test_rank *self, int count) {
  for (int i = 0; i < count; i++) {
    plait_comm *group = split(self->comm, self->rank == i % 4, -self->rank);
    if (i % 5) check_call(group, (test_call){.kind = i % CALL_KINDS, .count = 1, .seed = i});
    CHECK_OK(plait_comm_destroy(group));
  }
  CHECK_OK(plait_barrier(self->comm, NULL));
  ranks_meet(self->size);
}

static void make_and_destroy_thousands(test_rank *self) {
  enum { GROUPS = 2000, MOST_BYTES_EACH = 16 };
  cycle_groups(self, 100);
  /* A communicator makes a descriptor when a call first sleeps. */
  for (int late = 0; late < self->size; late++) {
    if (self->rank == late) test_sleep(0.05);
    CHECK_OK(plait_barrier(self->comm, NULL));
  }
  test_sleep(0.05);
  test_resources before = held_resources();
  size_t bytes = allocated_bytes();
  ranks_meet(self->size);
  cycle_groups(self, GROUPS);
  check_resources(before);
  CHECK_THAT(allocated_bytes() < bytes + (size_t)GROUPS * MOST_BYTES_EACH, "%zu bytes became %zu",
             bytes, allocated_bytes());
  ranks_meet(self->size);
}

Test(groups, thousands_are_made_and_destroyed_without_a_leak) {
  run_communicator((test_job){.size = 3, .hosts = "aab"}, make_and_destroy_thousands);
}

static void *work_on_own_communicator(void *comm) {
  for (uint64_t seed = 0; seed < 60; seed++) {
    prepared_call *call = call_prepare(comm, random_call(comm, seed, 200000));
    plait_request *request = NULL;
    CHECK_OK(call_issue(call, seed % 3 ? NULL : &request));
    CHECK_OK(call_finish(call, request ? plait_wait(request) : PLAIT_OK));
    if (seed % 20 == 0) CHECK_OK(plait_comm_destroy(split(comm, 0, 0)));
  }
  CHECK_OK(plait_comm_destroy(comm));
  return NULL;
}

static void work_from_threads(test_rank *self) {
  enum { THREADS = 4 };
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) {
    plait_comm *comm;
    if (i == 0)
      CHECK_OK(plait_comm_create(NULL, &comm));
    else
      comm = split(self->comm, self->rank == i, -self->rank);
    CHECK(pthread_create(&threads[i], NULL, work_on_own_communicator, comm) == 0);
  }
  check_every_kind(self->comm, 0);
  replace_communicator(self, NULL);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

Test(groups, and_separate_communicators_work_from_threads_at_once) {
  run_on_each_transport((test_job){.size = 3}, work_from_threads);
}

static void *wait_elsewhere(void *request) {
  CHECK_OK(plait_wait(request));
  return NULL;
}

static void hand_requests_to_threads(test_rank *self) {
  for (uint64_t seed = 0; seed < 30; seed++) {
    prepared_call *call = call_prepare(self->comm, random_call(self->comm, seed, 200000));
    plait_request *request;
    pthread_t thread;
    CHECK_OK(call_issue(call, &request));
    CHECK(pthread_create(&thread, NULL, wait_elsewhere, request) == 0);
    check_call(self->comm, random_call(self->comm, 100 + seed, 1000));
    pthread_join(thread, NULL);
    CHECK_OK(call_finish(call, PLAIT_OK));
  }
}

Test(groups, one_thread_waits_for_a_request_while_another_calls) {
  run_on_each_transport((test_job){.size = 3}, hand_requests_to_threads);
}
