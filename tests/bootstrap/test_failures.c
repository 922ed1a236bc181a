/* A start-up that cannot succeed ends soon, on every rank that came, and says why. */
#include <criterion/criterion.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "bootstrap/fixture.h"
#include "net/ip.h"
#include "net/listen.h"
#include "socket/handshake.h"
#include "support/resources.h"

typedef struct {
  int odd_one;         /* the process that differs */
  const char *setting; /* its NAME=value, or NULL if it stays away */
  plait_status status;
  const char *words[3];
} failure_case;

static void expect_failure_case(test_rank *self) {
  const failure_case *what = self->argument;
  ranks_meet(self->size);
  if (self->rank == what->odd_one && !what->setting) return;
  if (self->rank == what->odd_one) putenv((char *)what->setting);
  test_resources before = held_resources();
  plait_peer_table peers;
  CHECK_FAILS(gather(&peers), what->status, what->words[0], what->words[1], what->words[2]);
  check_resources(before);
}

static void run_failure_case(failure_case what) {
  run_ranks((test_job){.size = 4, .argument = &what, .deadline = 20}, expect_failure_case);
}

static void two_claim_one_rank(rendezvous_kind kind) {
  (void)kind;
  run_failure_case((failure_case){2, "RANK=1", PLAIT_ERR_MISMATCH, {"two processes claim rank 1"}});
}
TEST_EVERY_RENDEZVOUS(failures, two_claim_one_rank)

static void two_claim_rank_0(rendezvous_kind kind) {
  (void)kind;
  run_failure_case((failure_case){2, "RANK=0", PLAIT_ERR_MISMATCH, {"two processes claim rank 0"}});
}
TEST_EVERY_RENDEZVOUS(failures, two_claim_rank_0)

static void ranks_disagree(rendezvous_kind kind) {
  run_failure_case(
      (failure_case){1, "WORLD_SIZE=3", PLAIT_ERR_MISMATCH, {"WORLD_SIZE", "says 3", "says 4"}});
  run_failure_case(
      (failure_case){0, "WORLD_SIZE=5", PLAIT_ERR_MISMATCH, {"WORLD_SIZE", "says 5", "says 4"}});
  run_failure_case(
      (failure_case){3, "PLAIT_TRANSPORT=tcp", PLAIT_ERR_MISMATCH, {"rank 3", "TRANSPORT=tcp"}});
  if (kind != BY_CALLBACKS) cr_assert_eq(rendezvous_keys(), 0);
}
TEST_EVERY_RENDEZVOUS(failures, ranks_disagree)

static void a_timeout_names_the_missing(rendezvous_kind kind) {
  setenv("PLAIT_TIMEOUT", "0.4", 1);
  run_failure_case((failure_case){1, NULL, PLAIT_ERR_TIMEOUT, {"of 4 ranks, rank 1 never came"}});
  run_failure_case(
      (failure_case){0, NULL, PLAIT_ERR_TIMEOUT, {"rank 0 never came", "PLAIT_TIMEOUT"}});
  if (kind != BY_CALLBACKS) cr_assert_eq(rendezvous_keys(), 0);
}
TEST_EVERY_RENDEZVOUS(failures, a_timeout_names_the_missing)

static void only_rank_3_has_a_short_timeout(test_rank *self) {
  if (self->rank == 3) setenv("PLAIT_TIMEOUT", "0.4", 1);
}

static void the_first_to_time_out_learns_who_is_missing(rendezvous_kind kind) {
  (void)kind;
  failure_case what = {1, NULL, PLAIT_ERR_TIMEOUT, {"of 4 ranks, rank 1 never came"}};
  run_ranks((test_job){.size = 4, .argument = &what, .prepare = only_rank_3_has_a_short_timeout},
            expect_failure_case);
}
TEST_EVERY_RENDEZVOUS(failures, the_first_to_time_out_learns_who_is_missing)

static int32_t is_past(void *moment) { return test_seconds() > *(double *)moment; }

static int32_t die_when_past(void *moment) {
  if (is_past(moment)) raise(SIGKILL);
  return 0;
}

/* The last rank never comes, and the one in the job's argument is cut short by `interrupted`. */
static plait_status wait_in_vain(test_rank *self, int32_t (*interrupted)(void *moment)) {
  ranks_meet(self->size);
  if (self->rank == self->size - 1) rank_exit();
  plait_config config;
  plait_config_init(&config);
  if (self->rank == *(const int *)self->argument) config.interrupted = interrupted;
  config.interrupted_user = &(double){test_seconds() + 0.4};
  plait_peer_table peers;
  return gather_with(&config, &peers);
}

static void expect_interruption(test_rank *self) {
  CHECK_FAILS(wait_in_vain(self, is_past), PLAIT_ERR_ABORTED, "interrupted");
}

static void an_interruption_ends_the_wait(rendezvous_kind kind) {
  (void)kind;
  for (int rank = 0; rank < 2; rank++)
    run_ranks((test_job){.size = 4, .argument = &rank, .deadline = 20}, expect_interruption);
}
TEST_EVERY_RENDEZVOUS(failures, an_interruption_ends_the_wait)

static void expect_death(test_rank *self) {
  CHECK_FAILS(wait_in_vain(self, die_when_past), PLAIT_ERR_PEER_LOST,
              *(const int *)self->argument ? "rank 1 (" : "rank 0 ", "was lost");
}

Test(failures, a_death_during_start_up_is_named) {
  for (int rank = 0; rank < 2; rank++)
    run_ranks((test_job){.size = 4, .argument = &rank, .dying = 1U << rank, .deadline = 20},
              expect_death);
}

#ifdef PLAIT_HAVE_OPENSSL
static void a_secret_lets_in_those_that_share_it(rendezvous_kind kind) {
  setenv("PLAIT_SECRET", "open sesame", 1);
  run_ranks((test_job){.size = 3, .transport = "tcp"}, gather_and_check);
  run_failure_case((failure_case){2, "PLAIT_TLS=1", PLAIT_ERR_MISMATCH, {"rank 2", "PLAIT_TLS=1"}});
  if (kind == BY_TCP) return;
  run_failure_case(
      (failure_case){2, "PLAIT_SECRET=Open Sesame", PLAIT_ERR_AUTH, {"rank 2", "PLAIT_SECRET"}});
  run_failure_case((failure_case){1, "PLAIT_SECRET=", PLAIT_ERR_AUTH, {"rank 1", "has none"}});
}
TEST_EVERY_RENDEZVOUS(failures, a_secret_lets_in_those_that_share_it)

static void mistype_the_secret(test_rank *self) {
  setenv("PLAIT_SECRET", self->rank ? "sesame" : "barley", 1);
  if (self->rank == 0) setenv("PLAIT_TIMEOUT", "1", 1);
  ranks_meet(self->size);
  plait_peer_table peers;
  CHECK_FAILS(gather(&peers), self->rank ? PLAIT_ERR_AUTH : PLAIT_ERR_TIMEOUT,
              "another PLAIT_SECRET");
  CHECK(!strstr(plait_last_error(), "sesame") && !strstr(plait_last_error(), "barley"));
}

Test(failures, rank_0_refuses_a_wrong_secret_and_waits_on) {
  run_ranks((test_job){.size = 2}, mistype_the_secret);
}
#endif

static void speak_another_version(test_rank *self) {
  ranks_meet(self->size);
  plait_peer_table peers;
  if (self->rank < 2) {
    CHECK_FAILS(gather(&peers), PLAIT_ERR_MISMATCH, "wire version 999", "9.9.9");
    return;
  }
  plait_address address = plait_loopback;
  address.port = (uint16_t)self->port;
  int socket;
  while ((socket = connect_to(&address)) < 0) test_sleep(0.001);
  plait_handshake_message request = {.magic = "plait", .version = 999, .release = "9.9.9"};
  CHECK(write(socket, &request, sizeof request) == sizeof request);
  CHECK(read(socket, &request, sizeof request) > 0 && request.version == PLAIT_WIRE_VERSION);
}

Test(failures, another_wire_version_is_refused_by_name) {
  run_ranks((test_job){.size = 3, .deadline = 20}, speak_another_version);
}

static int occupy(int port) {
  plait_address address = plait_loopback;
  address.port = (uint16_t)port;
  int listener = plait_listen_on_ip(&address);
  cr_assert(listener >= 0);
  return listener;
}

Test(failures, a_taken_port_is_named_with_its_setting, .timeout = 20) {
  int port = free_port();
  occupy(port);
  set_variable("MASTER_PORT", "%d", port);
  setenv("MASTER_ADDR", "localhost", 1);
  setenv("RANK", "0", 1);
  setenv("WORLD_SIZE", "2", 1);
  plait_peer_table peers;
  CHECK_FAILS(gather(&peers), PLAIT_ERR_SYSTEM, getenv("MASTER_PORT"), "in use", "MASTER_PORT");
}

static void run_out_of_ports(test_rank *self) {
  if (self->rank == 1) set_variable("PLAIT_PORTS", "%d", *(const int *)self->argument);
  plait_peer_table peers;
  if (self->rank == 1)
    CHECK_FAILS(gather(&peers), PLAIT_ERR_SYSTEM, "PLAIT_PORTS", getenv("PLAIT_PORTS"));
  else
    CHECK_FAILS(gather(&peers), PLAIT_ERR_PEER_LOST, "rank 1 (", "failed during start-up");
}

static void a_rank_that_cannot_listen_tells_the_rest(rendezvous_kind kind) {
  (void)kind;
  int port = free_port();
  occupy(port);
  run_ranks((test_job){.size = 3, .transport = "tcp", .argument = &port, .deadline = 20},
            run_out_of_ports);
}
TEST_EVERY_RENDEZVOUS(failures, a_rank_that_cannot_listen_tells_the_rest)

static plait_status refuse_set(void *user, const char *key, const void *value, size_t size) {
  (void)user, (void)key, (void)value, (void)size;
  return PLAIT_ERR_SYSTEM;
}

Test(failures, a_frameworks_store_that_fails_is_blamed, .fini = rendezvous_end) {
  rendezvous_use(BY_CALLBACKS);
  plait_store store = *callback_store;
  store.set = refuse_set;
  plait_config config;
  plait_config_init(&config);
  config.rank = 0;
  config.size = 2;
  config.store = &store;
  plait_peer_table peers;
  CHECK_FAILS(gather_with(&config, &peers), PLAIT_ERR_SYSTEM, "the program's store", "set");
}

Test(failures, redis_is_named_and_its_password_is_not, .fini = rendezvous_end) {
  rendezvous_use(BY_REDIS);
  setenv("RANK", "1", 1);
  setenv("WORLD_SIZE", "2", 1);
  char *place = strdup(strrchr(plait_variable("PLAIT_STORE"), '@') + 1);
  plait_peer_table peers;
  set_variable("PLAIT_STORE", "redis://:hunter2@%s", place);
  CHECK_FAILS(gather(&peers), PLAIT_ERR_AUTH, "Redis", "PLAIT_STORE", "password");
  cr_assert_null(strstr(plait_last_error(), "hunter2"));
  set_variable("PLAIT_STORE", "redis://%s", place);
  CHECK_FAILS(gather(&peers), PLAIT_ERR_AUTH, "Redis", "NOAUTH");
  set_variable("PLAIT_STORE", "redis://127.0.0.1:%d", free_port());
  setenv("PLAIT_TIMEOUT", "0.3", 1);
  CHECK_FAILS(gather(&peers), PLAIT_ERR_TIMEOUT, "PLAIT_TIMEOUT", "Redis", "refused");
  free(place);
}
