/* Newcomers that are admitted. */
#include <criterion/criterion.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "grow/fixture.h"
#include "support/resources.h"

static void two_take_in_three(test_rank *self) {
  test_resources before = held_resources();
  plait_comm *comm = self->rank < 2 ? create_of(2) : join();
  grow_to(&comm, self->size);
  CHECK(self->rank < 2 ? plait_comm_rank(comm) == self->rank : plait_comm_rank(comm) >= 2);
  check_every_kind(comm, 1);
  CHECK_OK(plait_comm_destroy(comm));
  check_resources(before);
}

static void several_newcomers(rendezvous_kind kind) {
  run_ranks((test_job){.size = 5, .hosts = "aabab"}, two_take_in_three);
  if (kind != BY_CALLBACKS) cr_assert_eq(rendezvous_keys(), 0);
}
TEST_EVERY_RENDEZVOUS(growing, several_newcomers)

#ifdef PLAIT_HAVE_OPENSSL
Test(growing, with_tls) {
  const char *const environment[] = {"PLAIT_SECRET=sesame", "PLAIT_TLS=1", NULL};
  run_ranks((test_job){.size = 5, .transport = "tcp", .environment = environment},
            two_take_in_three);
}
#endif

static void replace_rank_0(test_rank *self) {
  atomic_int *shrunk = self->shared;
  plait_comm *comm, *grown;
  if (self->rank < 3) {
    comm = create_of(3);
    CHECK_OK(plait_comm_grow(comm, 0, &grown));
    ranks_meet(3);
    if (self->rank == 0) raise(SIGKILL);
    CHECK_EQUAL(plait_barrier(comm, NULL), PLAIT_ERR_PEER_LOST);
    CHECK_EQUAL(plait_comm_grow(comm, 0, &grown), PLAIT_ERR_PEER_LOST);
    comm = survivors_of(comm);
    ++*shrunk;
    grow_to(&comm, 3);
  } else {
    CHECK(await_count(shrunk, 1, 50));
    comm = join();
  }
  CHECK_EQUAL(plait_comm_rank(comm), self->rank - 1);
  check_every_kind(comm, 2);
  CHECK_OK(plait_comm_destroy(comm));
}

static void after_rank_0_was_lost(rendezvous_kind kind) {
  run_ranks((test_job){.size = 4, .dying = 1}, replace_rank_0);
  if (kind != BY_CALLBACKS) cr_assert_eq(rendezvous_keys(), 0);
}
TEST_EVERY_RENDEZVOUS(growing, after_rank_0_was_lost)

enum { VALUES = 300 };

static void sum_values(plait_comm *comm, float *values) {
  srand48(plait_comm_rank(comm));
  for (int i = 0; i < VALUES; i++) values[i] = (float)ldexp(drand48() - 0.5, (int)(lrand48() % 12));
  DLTensor tensor = {values, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &(int64_t){VALUES}, NULL, 0};
  CHECK_OK(plait_allreduce(comm, &tensor, &tensor, plait_reduction_find("sum"), NULL));
}

/* The newcomers come one by one, so that each gets the rank that it has in the fresh job. */
static void compare_with_fresh_job(test_rank *self) {
  atomic_int *admitted = self->shared;
  float fresh[VALUES], grown[VALUES];
  plait_comm *comm = create_of(self->size);
  sum_values(comm, fresh);
  CHECK_OK(plait_comm_destroy(comm));
  ranks_meet(self->size);
  CHECK(await_count(admitted, self->rank - 1, 50));
  comm = self->rank == 0 ? create_of(1) : join();
  if (self->rank > 0) ++*admitted;
  grow_to(&comm, self->size);
  CHECK_EQUAL(plait_comm_rank(comm), self->rank);
  sum_values(comm, grown);
  CHECK(memcmp((const void *)fresh, (const void *)grown, sizeof fresh) == 0);
  CHECK_OK(plait_comm_destroy(comm));
}

Test(growing, from_one_rank_gives_the_bits_of_a_fresh_job) {
  run_ranks((test_job){.size = 6, .hosts = "aabacb"}, compare_with_fresh_job);
}

static void use_both(test_rank *self) {
  plait_comm *old = NULL, *grown;
  void *memory = NULL;
  if (self->rank < 2) {
    old = create_of(2);
    CHECK_OK(plait_alloc(old, 1 << 20, &memory));
    /* The newcomer comes later than the timeout, which waiting for it must not run into. */
    CHECK_OK(plait_set_next_timeout(2));
    CHECK_OK(plait_comm_grow(old, INFINITY, &grown));
    check_every_kind(old, 3);
  } else {
    test_sleep(2.5);
    set_variable("PLAIT_JOIN", " Yes\n");
    CHECK_OK(plait_comm_create(NULL, &grown));
  }
  CHECK_EQUAL(plait_comm_size(grown), 3);
  CHECK_OK(plait_comm_destroy(old));
  test_allocation allocation = {.memory = memory, .bytes = memory ? 1 << 20 : 0};
  check_call(grown,
             (test_call){.kind = ALLREDUCE, .count = 50000, .seed = 4, .allocation = allocation});
  CHECK_OK(plait_comm_destroy(grown));
  plait_free(memory);
}

Test(growing, leaves_the_old_communicator_and_its_memory_working) {
  run_ranks((test_job){.size = 3}, use_both);
}

static void pass_bad_arguments(test_rank *self) {
  plait_comm *grown = self->comm;
  CHECK_FAILS(plait_comm_grow(self->comm, -1, &grown), PLAIT_ERR_ARGUMENT, "seconds is -1");
  CHECK(!grown);
  CHECK_FAILS(plait_comm_grow(self->comm, NAN, &grown), PLAIT_ERR_ARGUMENT, "seconds is");
  CHECK_FAILS(plait_comm_grow(self->comm, 0, NULL), PLAIT_ERR_ARGUMENT, "grown is NULL");
  CHECK_FAILS(plait_comm_grow(NULL, 0, &grown), PLAIT_ERR_ARGUMENT, "NULL");
  CHECK_FAILS(plait_comm_join(NULL, NULL), PLAIT_ERR_ARGUMENT, "comm is NULL");
  CHECK_OK(plait_comm_grow(self->comm, 0, &grown));
  CHECK(!grown);
  unsetenv("MASTER_PORT");
  CHECK_FAILS(plait_comm_join(NULL, &grown), PLAIT_ERR_UNSUPPORTED, "PLAIT_STORE", "MASTER_PORT");
}

Test(growing, refuses_bad_arguments) {
  run_communicator((test_job){.size = 2}, pass_bad_arguments);
}

static void lose_the_directory(test_rank *self) {
  char away[128];
  const char *directory = getenv("PLAIT_STORE") + strlen("file://");
  snprintf(away, sizeof away, "%s.away", directory);
  plait_comm *grown;
  CHECK_OK(plait_barrier(self->comm, NULL));
  CHECK(self->rank > 0 || rename(directory, away) == 0);
  CHECK_FAILS(plait_comm_grow(self->comm, 0, &grown), PLAIT_ERR_ARGUMENT, "cannot grow", directory);
  CHECK(self->rank > 0 || rename(away, directory) == 0);
  CHECK_OK(plait_comm_grow(self->comm, 0, &grown));
  check_every_kind(self->comm, 5);
}

Test(growing, without_its_store_a_job_goes_on, .fini = rendezvous_end) {
  rendezvous_use(BY_DIRECTORY);
  run_communicator((test_job){.size = 2}, lose_the_directory);
}
