/* Newcomers that are not admitted, and who may come from where. */
#include <criterion/criterion.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "bootstrap/join/newcomer.h"
#include "grow/fixture.h"
#include "net/ip.h"
#include "support/namespaces.h"
#include "support/resources.h"

/* Ranks 0 and 1 are the job. Rank 2 runs the job's argument, and is never admitted. */
static void stay_two(test_rank *self) {
  atomic_int *stage = self->shared;
  if (self->rank == 2) {
    CHECK(await_count(stage, 2, 50));
    (*(const test_rank_fn *)self->argument)(self);
    ++*stage;
    return;
  }
  plait_comm *comm = create_of(2), *grown;
  CHECK_OK(plait_comm_grow(comm, 0, &grown));
  ++*stage;
  admit_nobody_until(comm, stage, 3);
  check_every_kind(comm, 1);
  CHECK_OK(plait_comm_destroy(comm));
}

static void run_refused(test_job job, test_rank_fn newcomer) {
  job.size = 3;
  job.argument = &newcomer;
  run_ranks(job, stay_two);
}

#define CHECK_TURNED_AWAY(status, ...) \
  CHECK_FAILS(try_to_join(&(plait_comm *){NULL}), status, __VA_ARGS__)

#ifdef PLAIT_HAVE_OPENSSL
static const char *const with_secret[] = {"PLAIT_SECRET=sesame", NULL};

static void try_other_settings(test_rank *self) {
  (void)self;
  set_variable("PLAIT_TRANSPORT", "tcp");
  CHECK_TURNED_AWAY(PLAIT_ERR_MISMATCH, "the job has PLAIT_TRANSPORT=auto");
  unsetenv("PLAIT_TRANSPORT");
  set_variable("PLAIT_TLS", "1");
  CHECK_TURNED_AWAY(PLAIT_ERR_AUTH, "the job has PLAIT_TLS=0");
  unsetenv("PLAIT_TLS");
  set_variable("PLAIT_SECRET", "barley");
  CHECK_TURNED_AWAY(PLAIT_ERR_AUTH, "another PLAIT_SECRET");
  unsetenv("PLAIT_SECRET");
  CHECK_TURNED_AWAY(PLAIT_ERR_AUTH, "no PLAIT_SECRET");
}

static void other_settings(rendezvous_kind kind) {
  (void)kind;
  run_refused((test_job){.environment = with_secret}, try_other_settings);
}
TEST_EVERY_RENDEZVOUS(refusals, other_settings)
#endif

/* The newcomer's store is a copy of the job's. */
static void try_other_stores(test_rank *self) {
  (void)self;
  const char *url = getenv("PLAIT_STORE");
  CHECK(url);
  const char *original = url + strlen("file://");
  char copy[128], command[400];
  snprintf(copy, sizeof copy, "%s/copy", original);
  snprintf(command, sizeof command, "mkdir '%s' && cp '%s/plait.grow' '%s'", copy, original, copy);
  CHECK(system(command) == 0);
  set_variable("PLAIT_STORE", "file://%s", copy);
  CHECK_TURNED_AWAY(PLAIT_ERR_AUTH, "another job's PLAIT_STORE");

  plait_store_client store;
  plait_rank_info announced;
  CHECK_OK(plait_directory_store_open(copy, &store));
  CHECK_OK(store.calls.get(copy, "plait.grow", 0, &announced, sizeof announced, &(size_t){0}));
  announced.nonce[0]++;
  CHECK_OK(store.calls.set(copy, "plait.grow", &announced, sizeof announced));
  set_variable("PLAIT_TIMEOUT", "0.3");
  CHECK_TURNED_AWAY(PLAIT_ERR_TIMEOUT, "nobody admitted", "the store names rank 0");
  announced.version++;
  CHECK_OK(store.calls.set(copy, "plait.grow", &announced, sizeof announced));
  CHECK_TURNED_AWAY(PLAIT_ERR_MISMATCH, "wire version");
}

Test(refusals, another_jobs_store_or_version, .fini = rendezvous_end) {
  rendezvous_use(BY_DIRECTORY);
  run_refused((test_job){0}, try_other_stores);
}

static void try_as_another_user(test_rank *self) {
  (void)self;
  CHECK(seteuid(NOBODY) == 0);
  CHECK_TURNED_AWAY(PLAIT_ERR_AUTH, "another user");
  CHECK(seteuid(0) == 0);
}

Test(refusals, another_user_without_a_secret) {
  need_another_user();
  run_refused((test_job){0}, try_as_another_user);
}

/* Rank 0 is no job. It holds the job's port, and answers as a job without a secret would. */
static void meet_another_program(test_rank *self) {
  if (self->rank == 1) {
    CHECK_TURNED_AWAY(PLAIT_ERR_AUTH, "joining through", "needs a PLAIT_SECRET");
    return;
  }
  struct sockaddr_in place = {.sin_family = AF_INET, .sin_port = htons((uint16_t)self->port)};
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  CHECK(bind(listener, (struct sockaddr *)&place, sizeof place) == 0 && listen(listener, 1) == 0);
  plait_credentials credentials = {0};
  plait_handshake handshake;
  plait_handshake_accept(&handshake, &credentials, accept(listener, NULL, NULL), false,
                         &(plait_identity){.job = "plait.grow"}, 1);
  plait_handshake_result result;
  while ((result = plait_handshake_step(&handshake)) < PLAIT_HANDSHAKE_DONE) test_sleep(0.001);
  CHECK_EQUAL(result, PLAIT_HANDSHAKE_DONE);
  plait_handshake_close(&handshake);
  close(listener);
}

Test(refusals, a_newcomer_without_a_secret_does_not_trust_a_port) {
  network_create(2);
  run_ranks((test_job){.size = 2, .hosts = "ab", .prepare = network_place}, meet_another_program);
}

static void never_grow(test_rank *self) {
  if (self->rank < 2) self->comm = create_of(2);
  ranks_meet(3);
  set_variable("PLAIT_TIMEOUT", "0.3");
  if (self->rank == 2) CHECK_TURNED_AWAY(PLAIT_ERR_TIMEOUT, "nobody admitted", "plait_comm_grow");
  ranks_meet(3);
  CHECK_OK(plait_comm_destroy(self->comm));
}

static void a_job_that_never_grows(rendezvous_kind kind) {
  (void)kind;
  run_ranks((test_job){.size = 3}, never_grow);
}
TEST_EVERY_RENDEZVOUS(refusals, a_job_that_never_grows)

/* ---- Newcomers that go no further than to be invited ---- */

static void stall_and_come_again(test_rank *self) {
  plait_comm *comm;
  if (self->rank < 2) {
    comm = create_of(2);
    CHECK_OK(plait_comm_set_timeout(comm, 4));
    grow_to(&comm, 3);
  } else {
    plait_settings settings;
    plait_newcomer newcomer;
    plait_invitation invitation;
    CHECK_OK(plait_settings_read(NULL, &settings));
    CHECK_OK(plait_newcomer_open(&newcomer, &settings));
    CHECK_OK(plait_newcomer_await_invitation(&newcomer, &invitation));
    CHECK(invitation.rank == 2 && invitation.size == 3);
    comm = join();
    plait_newcomer_close(&newcomer);
    plait_settings_free(&settings);
  }
  check_every_kind(comm, 2);
  CHECK_OK(plait_comm_destroy(comm));
}

Test(refusals, a_newcomer_that_stalls_is_dropped) {
  run_ranks((test_job){.size = 3}, stall_and_come_again);
}

enum { FLOOD = 300 };

/* Every third connection says nothing, and the others ask to join. */
static void open_connections(int port, int *sockets) {
  plait_credentials credentials = {.secret = "sesame"};
  plait_address address = plait_loopback;
  address.port = (uint16_t)port;
  for (int i = 0; i < FLOOD; i++) {
    CHECK((sockets[i] = connect_to(&address)) >= 0);
    plait_handshake handshake;
    plait_handshake_dial(&handshake, &credentials, sockets[i], false,
                         &(plait_identity){.job = "plait.grow"}, 0, -1);
    for (double end = test_seconds() + (i < 100 ? 0.02 : 0); i % 3;) {
      if (plait_handshake_step(&handshake) >= PLAIT_HANDSHAKE_DONE || test_seconds() > end) break;
      poll(&(struct pollfd){.fd = sockets[i], .events = POLLIN}, 1, 1);
    }
  }
}

static void flood(test_rank *self) {
  plait_comm *comm = NULL, *grown;
  int sockets[FLOOD];
  if (self->rank == 0) CHECK_OK(plait_comm_grow(comm = create_of(1), 0, &grown));
  int descriptors = held_resources().descriptors;
  ranks_meet(2);
  if (self->rank == 1) open_connections(self->port, sockets);
  ranks_meet(2);
  CHECK(self->rank == 1 || held_resources().descriptors <= descriptors + PLAIT_MOST_NEWCOMERS);
  ranks_meet(2);
  for (int i = 0; self->rank == 1 && i < FLOOD; i++) close(sockets[i]);
  if (self->rank == 1) comm = join();
  grow_to(&comm, 2);
  CHECK_OK(plait_comm_destroy(comm));
}

Test(refusals, a_flood_holds_bounded_descriptors) {
#ifndef PLAIT_HAVE_OPENSSL
  cr_skip_test("without OpenSSL a job does not listen at its address");
#endif
  run_ranks((test_job){.size = 2, .environment = (const char *[]){"PLAIT_SECRET=sesame", NULL}},
            flood);
}

/* ---- From another host ---- */

static bool listens_on_network(void) {
  return system("cat /proc/self/net/tcp /proc/self/net/tcp6 2>&1 | grep -q ' 0A '") == 0;
}

static void grow_onto_another_host(test_rank *self) {
  if (self->rank < 2) self->comm = create_of(2);
  ranks_meet(3);
  CHECK(!listens_on_network());
  ranks_meet(3);
  if (self->rank == 2) self->comm = join();
  grow_to(&self->comm, 3);
  CHECK(strcmp(peer_of(self->comm, self->rank == 2 ? 0 : 2).transport, "tcp") == 0);
  check_every_kind(self->comm, 3);
  CHECK_OK(plait_comm_destroy(self->comm));
}

static void another_host(rendezvous_kind kind, const char *const *environment) {
  network_create(2);
  rendezvous_use(kind);
  run_ranks(
      (test_job){.size = 3, .hosts = "aab", .prepare = network_place, .environment = environment},
      grow_onto_another_host);
}

Test(hosts, a_directory_needs_no_secret, .fini = rendezvous_end) {
  another_host(BY_DIRECTORY, NULL);
}
#ifdef PLAIT_HAVE_OPENSSL
Test(hosts, an_address_with_a_secret) { another_host(BY_TCP, with_secret); }
Test(hosts, a_frameworks_store_with_a_secret) { another_host(BY_CALLBACKS, with_secret); }
#endif

static void try_from_another_host(test_rank *self) {
  (void)self;
  set_variable("PLAIT_TIMEOUT", "0.3");
  CHECK_TURNED_AWAY(callback_store ? PLAIT_ERR_AUTH : PLAIT_ERR_TIMEOUT, "PLAIT_SECRET");
  network_enter(0);
  CHECK(!listens_on_network());
}

static void another_host_without_a_secret(rendezvous_kind kind) {
  (void)kind;
  network_create(2);
  run_refused((test_job){.hosts = "aab", .prepare = network_place}, try_from_another_host);
}
TEST_RENDEZVOUS(hosts, another_host_without_a_secret, BY_TCP, by_tcp)
TEST_RENDEZVOUS(hosts, another_host_without_a_secret, BY_CALLBACKS, by_callbacks)
