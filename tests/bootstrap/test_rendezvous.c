/* Ranks find each other through every kind of rendezvous. */
#include <criterion/criterion.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bootstrap/fixture.h"
#include "support/resources.h"

static void gather_without_leftovers(test_rank *self) {
  test_resources before = held_resources();
  gather_and_check(self);
  check_resources(before);
}

static void ranks_meet_and_leave_nothing(rendezvous_kind kind) {
  run_ranks((test_job){.size = 2}, gather_without_leftovers);
  run_ranks((test_job){.size = 7, .transport = "tcp"}, gather_without_leftovers);
  run_ranks((test_job){.size = 5, .hosts = "abacb"}, gather_without_leftovers);
  if (kind != BY_CALLBACKS) cr_assert_eq(rendezvous_keys(), 0);
}
TEST_EVERY_RENDEZVOUS(rendezvous, ranks_meet_and_leave_nothing)

static void arrive_last_first(test_rank *self) { test_sleep(0.03 * (self->size - self->rank)); }
static void arrive_in_order(test_rank *self) { test_sleep(0.03 * self->rank); }

static void ranks_start_in_any_order(rendezvous_kind kind) {
  (void)kind;
  run_ranks((test_job){.size = 3, .prepare = arrive_last_first}, gather_and_check);
  run_ranks((test_job){.size = 3, .prepare = arrive_in_order}, gather_and_check);
}
TEST_EVERY_RENDEZVOUS(rendezvous, ranks_start_in_any_order)

enum { STARTED, RESUMED };

/* The last rank comes only after the others have been stopped and resumed. */
static void gather_around_a_stop(test_rank *self) {
  atomic_int *counts = (atomic_int *)((char *)self->shared + 4 * PLAIT_KIB);
  counts[STARTED]++;
  if (self->rank == self->size - 1) CHECK(await_count(&counts[RESUMED], 1, 60));
  gather_and_check(self);
}

static void a_stop_does_not_count_against_the_timeout(rendezvous_kind kind) {
  (void)kind;
  running_job *job = start_ranks((test_job){.size = 3, .timeout = 2}, gather_around_a_stop);
  atomic_int *counts = (atomic_int *)((char *)job_shared(job) + 4 * PLAIT_KIB);
  cr_assert(await_count(&counts[STARTED], 3, 60));
  test_sleep(0.1);
  for (int rank = 0; rank < 2; rank++) kill(job_pid(job, rank), SIGSTOP);
  test_sleep(2.2);
  for (int rank = 0; rank < 2; rank++) kill(job_pid(job, rank), SIGCONT);
  test_sleep(0.1);
  counts[RESUMED]++;
  finish_ranks(job);
}
TEST_EVERY_RENDEZVOUS(rendezvous, a_stop_does_not_count_against_the_timeout)

/* Nothing holds a rank back between two, so a fast one arrives while the last is being served. */
static void gather_many(test_rank *self) {
  plait_peer_table tables[20];
  for (size_t i = 0; i < PLAIT_LENGTH(tables); i++) CHECK_OK(gather(&tables[i]));
  for (size_t i = 0; i < PLAIT_LENGTH(tables); i++) {
    check_peer_table(self, &tables[i]);
    CHECK(i == 0 || memcmp(tables[i].job, tables[i - 1].job, PLAIT_JOB_ID_BYTES) != 0);
  }
  for (size_t i = 0; i < PLAIT_LENGTH(tables); i++) plait_peer_table_free(&tables[i]);
}

static void one_rendezvous_serves_many_communicators(rendezvous_kind kind) {
  run_ranks((test_job){.size = 4}, gather_many);
  run_ranks((test_job){.size = 3, .transport = "tcp"}, gather_many);
  if (kind != BY_CALLBACKS) cr_assert_eq(rendezvous_keys(), 0);
}
TEST_EVERY_RENDEZVOUS(rendezvous, one_rendezvous_serves_many_communicators)

static int32_t die_after_a_while(void *start) {
  if (test_seconds() > *(double *)start + 0.15) raise(SIGKILL);
  return 0;
}

static void die_while_waiting(test_rank *self) {
  if (self->rank == 2) return;
  plait_config config;
  plait_config_init(&config);
  config.interrupted = die_after_a_while;
  config.interrupted_user = &(double){test_seconds()};
  ranks_meet(2);
  plait_peer_table peers;
  gather_with(&config, &peers);
  raise(SIGKILL);
}

static void a_killed_run_is_ignored(rendezvous_kind kind) {
  static const test_rank_fn orders[] = {arrive_last_first, arrive_in_order};
  for (size_t i = 0; i < PLAIT_LENGTH(orders); i++) {
    run_ranks((test_job){.size = 3, .dying = 3}, die_while_waiting);
    run_ranks((test_job){.size = 3 + (int)i, .prepare = orders[i]}, gather_and_check);
  }
  if (kind != BY_CALLBACKS) cr_assert_eq(rendezvous_keys(), 0);
}
TEST_EVERY_RENDEZVOUS(rendezvous, a_killed_run_is_ignored)

static void count_requests(test_rank *self) {
  ranks_meet(self->size);
  double start = test_seconds();
  plait_peer_table peers;
  CHECK_OK(gather(&peers));
  /* A get is repeated only when it has waited for all of its 50 ms. */
  int repeats = 3 * (int)((test_seconds() - start) / 0.05);
  CHECK_EQUAL(store_sets, self->rank == 0 ? 2 : 1);
  CHECK_THAT(store_gets <= repeats + (self->rank == 0 ? self->size - 1 : 4), "%d gets", store_gets);
  plait_peer_table_free(&peers);
}

Test(rendezvous, requests_do_not_grow_with_the_job, .fini = rendezvous_end) {
  rendezvous_use(BY_CALLBACKS);
  run_ranks((test_job){.size = 48}, count_requests);
}

static void meet_by_url(test_rank *self) {
  set_variable("PLAIT_STORE", " TCP://LocalHost:%d/\r\n", self->port);
  unsetenv("MASTER_ADDR");
  unsetenv("MASTER_PORT");
}

Test(rendezvous, a_url_names_the_place) {
  run_ranks((test_job){.size = 3, .prepare = meet_by_url}, gather_and_check);
}

static void pretend_jsrun(test_rank *self) {
  set_variable("JSM_NAMESPACE_RANK", "%d", self->rank);
  set_variable("JSM_NAMESPACE_SIZE", "%d", self->size);
  unsetenv("RANK");
  unsetenv("WORLD_SIZE");
}

Test(rendezvous, a_launcher_whose_pmix_is_missing_falls_back_on_master_addr) {
  run_ranks((test_job){.size = 3, .prepare = pretend_jsrun}, gather_and_check);
}

static void gather_by_config(test_rank *self) {
  plait_config config;
  plait_config_init(&config);
  config.rank = self->rank;
  config.size = self->size;
  config.master_addr = "127.0.0.1";
  config.master_port = self->port;
  plait_peer_table peers;
  CHECK_OK(gather_with(&config, &peers));
  check_peer_table(self, &peers);
  plait_peer_table_free(&peers);
}

Test(rendezvous, the_config_wins_over_the_environment) {
  const char *const environment[] = {"RANK=nine",     "WORLD_SIZE=0",           "MASTER_ADDR=?",
                                     "MASTER_PORT=x", "PLAIT_STORE=file:///no", NULL};
  run_ranks((test_job){.size = 2, .environment = environment}, gather_by_config);
}

Test(rendezvous, with_no_launcher_the_job_is_one_rank) {
  plait_peer_table peers;
  cr_assert_eq(gather(&peers), PLAIT_OK, "%s", plait_last_error());
  cr_assert(peers.rank == 0 && peers.size == 1 && peers.entries[0].pid == getpid());
  cr_assert(peers.local_listener < 0 && peers.listener_count == 0);
  cr_assert_str_eq(peers.launcher, "none");
  plait_peer_table_free(&peers);
}

static plait_status allgather_in_memory(void *user, const void *mine, void *all, size_t bytes) {
  test_rank *self = user;
  char *table = (char *)self->shared + 4 * PLAIT_KIB;
  memcpy(table + self->rank * bytes, mine, bytes);
  ranks_meet(self->size);
  memcpy(all, table, self->size * bytes);
  ranks_meet(self->size);
  return PLAIT_OK;
}

static void gather_by_collective(test_rank *self) {
  unsetenv("MASTER_ADDR");
  plait_settings settings;
  CHECK_OK(plait_settings_read(NULL, &settings));
  settings.allgather = allgather_in_memory;
  settings.allgather_user = self;
  plait_peer_table peers;
  CHECK_OK(plait_bootstrap(&settings, &peers));
  check_peer_table(self, &peers);
  plait_peer_table_free(&peers);
  plait_settings_free(&settings);
}

Test(rendezvous, another_librarys_allgather_serves) {
  run_ranks((test_job){.size = 3, .hosts = "aab"}, gather_by_collective);
}
