/* A job with more ranks than rank 0 has descriptors starts, and fails as a small one does. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bootstrap/fixture.h"
#include "net/ip.h"
#include "support/namespaces.h"
#include "support/resources.h"

enum { RANKS = 40, LIMIT = 36, LAST = RANKS - 1 };

static void limit_rank(test_rank *self) {
  (void)self;
  limit_descriptors(LIMIT);
}

static void gather_twice(test_rank *self) {
  test_resources before = held_resources();
  gather_and_check(self);
  gather_and_check(self);
  check_resources(before);
}

Test(relays, carry_both_rounds) {
  run_ranks((test_job){.size = RANKS, .transport = "tcp", .prepare = limit_rank}, gather_twice);
}

#ifdef PLAIT_HAVE_OPENSSL
/* Every port is needed for links, so a relay must have given its own back by then. */
Test(relays, work_with_a_secret_and_with_no_port_to_spare) {
  network_create(1);
  network_enter(0);
  const char *const environment[] = {"PLAIT_SECRET=sesame", "PLAIT_TLS=1", "PLAIT_PORTS=5000-5039",
                                     NULL};
  run_ranks(
      (test_job){
          .size = RANKS, .transport = "tcp", .environment = environment, .prepare = limit_rank},
      gather_and_check);
}
#endif

/* ---- Who is what, by its sockets ---- */

typedef enum { UNPLACED, SERVER, RELAY, RELAYED } role;

static role own_role(const test_rank *self) {
  int to_server = 0, others = 0;
  for (int i = 0; i < 64; i++) {
    struct sockaddr_storage name;
    plait_address peer;
    if (getpeername(i, (struct sockaddr *)&name, &(socklen_t){sizeof name}) == 0 &&
        plait_address_from_socket((struct sockaddr *)&name, &peer))
      ++*(peer.port == self->port ? &to_server : &others);
  }
  if (self->rank == 0) return SERVER;
  if (!to_server) return others == 1 ? RELAYED : UNPLACED;
  return others > 1 ? RELAY : UNPLACED;
}

/* ---- Faults. The last rank never comes, so that the others wait. ---- */

typedef struct {
  role victim;
  enum { DIES, IS_INTERRUPTED, TIMES_OUT, STOPS } fate;
  plait_status status;
  const char *words;
} fault;

typedef struct {
  atomic_int placed, ended;
  atomic_int victim; /* its rank + 1 */
  atomic_int blamed_relay;
} progress;

/* A client that has been a relay of none or one for this long has been placed all the same. */
#define SETTLING_SECONDS 1.0

/* A client listens on a port from the server's acknowledgement on, until it has moved to a relay.
 */
static bool is_listening(void) {
  int listens = 0;
  for (int i = 0; i < 64 && !listens; i++)
    if (plait_ip_of_socket(i).port)
      (void)getsockopt(i, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
  return listens;
}

static int32_t strike_when_all_are_placed(void *user) {
  static bool placed;
  static double began;
  test_rank *self = user;
  const fault *what = self->argument;
  progress *job = self->shared;
  if (began == 0 && is_listening()) began = test_seconds();
  role mine = own_role(self);
  if (!placed && (mine != UNPLACED || (began > 0 && test_seconds() > began + SETTLING_SECONDS))) {
    placed = true;
    job->placed++;
  }
  if (job->placed < LAST || mine != what->victim ||
      !atomic_compare_exchange_strong(&job->victim, &(int){0}, self->rank + 1))
    return 0;
  if (what->fate == DIES) _exit(EXIT_SUCCESS);
  if (what->fate == STOPS) CHECK(await_count(&job->ended, LAST - 1, 30));
  return 1;
}

static void expect_fault(test_rank *self) {
  const fault *what = self->argument;
  progress *job = self->shared;
  test_resources before = held_resources();
  ranks_meet(RANKS);
  if (self->rank == LAST) return;
  plait_config config;
  plait_config_init(&config);
  if (what->fate != TIMES_OUT) config.interrupted = strike_when_all_are_placed;
  config.interrupted_user = self;
  if (what->fate == STOPS || (what->fate == TIMES_OUT && self->rank == LAST - 1))
    config.timeout = 4;
  plait_peer_table peers;
  plait_status status = gather_with(&config, &peers);
  job->ended++;
  if (self->rank != job->victim - 1) {
    char name[32];
    snprintf(name, sizeof name, "rank %d ", job->victim ? job->victim - 1 : LAST);
    bool is_behind_it = what->fate == STOPS && strstr(plait_last_error(), "this rank's relay");
    job->blamed_relay += is_behind_it;
    CHECK_FAILS(status, what->status, what->words,
                what->fate == STOPS && !is_behind_it ? "rank 39 never came" : name);
  }
  check_resources(before);
}

static const progress *run_fault(fault what) {
  running_job *job = start_ranks(
      (test_job){.size = RANKS, .prepare = limit_rank, .argument = &what}, expect_fault);
  finish_ranks(job);
  return job_shared(job);
}

Test(relays, a_death_is_named_to_all) {
  for (role victim = SERVER; victim <= RELAYED; victim++)
    run_fault((fault){victim, DIES, PLAIT_ERR_PEER_LOST, "was lost"});
}

/* The relays are slowed, so that ranks are still on their way to one when the server dies. Each
 * relay then finds both its client and the server gone. */
static int32_t die_while_ranks_move(void *user) {
  static bool is_relay;
  test_rank *self = user;
  progress *job = self->shared;
  if (self->rank == 0) {
    if (job->placed == 0) return 0;
    test_sleep(0.5 * test_slowness());
    _exit(EXIT_SUCCESS);
  }
  is_relay |= own_role(self) == RELAY;
  if (is_relay) {
    job->placed = 1;
    test_sleep(0.03);
  }
  return 0;
}

static void expect_no_blame_for_clients(test_rank *self) {
  ranks_meet(RANKS);
  if (self->rank == LAST) return;
  plait_config config;
  plait_config_init(&config);
  config.interrupted = die_while_ranks_move;
  config.interrupted_user = self;
  config.timeout = 3 * test_slowness();
  plait_peer_table peers;
  CHECK(gather_with(&config, &peers) != PLAIT_OK);
  CHECK_THAT(strstr(plait_last_error(), "rank 0 "), "the server is not named");
}

Test(relays, the_servers_death_is_not_blamed_on_a_rank_that_was_moving) {
  run_ranks((test_job){.size = RANKS, .prepare = limit_rank}, expect_no_blame_for_clients);
}

Test(relays, an_interruption_is_named_to_all) {
  for (role victim = RELAY; victim <= RELAYED; victim++)
    run_fault((fault){victim, IS_INTERRUPTED, PLAIT_ERR_ABORTED, "was interrupted"});
}

Test(relays, the_first_to_time_out_has_the_missing_named_to_all) {
  run_fault((fault){UNPLACED, TIMES_OUT, PLAIT_ERR_TIMEOUT, "of 40 ranks, rank 39 never came"});
}

Test(relays, one_that_stops_is_named_by_its_clients) {
  cr_assert_gt(run_fault((fault){RELAY, STOPS, PLAIT_ERR_TIMEOUT, "timed out"})->blamed_relay, 1);
}

static void claim_a_rank_twice(test_rank *self) {
  if (self->rank == LAST) setenv("RANK", "17", 1);
  ranks_meet(RANKS);
  /* It comes last, since a rank that comes long after a failure hears nothing of it. */
  if (self->rank == LAST) test_sleep(test_slowness());
  plait_peer_table peers;
  CHECK_FAILS(gather(&peers), PLAIT_ERR_MISMATCH, "two processes claim rank 17");
}

Test(relays, a_duplicate_is_named_to_all) {
  run_ranks((test_job){.size = RANKS, .prepare = limit_rank}, claim_a_rank_twice);
}

/* ---- On several hosts ---- */

static void place_with_few_descriptors(test_rank *self) {
  network_place(self);
  limit_descriptors(48);
}

/* The last rank comes when another has moved to a relay, which can only be on another host. */
static int32_t note_relayed(void *user) {
  test_rank *self = user;
  ((progress *)self->shared)->placed += own_role(self) == RELAYED;
  return 0;
}

static void gather_once_one_is_relayed(test_rank *self) {
  if (self->rank == self->size - 1) CHECK(await_count(&((progress *)self->shared)->placed, 1, 30));
  plait_config config;
  plait_config_init(&config);
  config.interrupted = note_relayed;
  config.interrupted_user = self;
  plait_peer_table peers;
  CHECK_OK(gather_with(&config, &peers));
  self->shared = (uint64_t *)self->shared + 8;
  check_peer_table(self, &peers);
  plait_peer_table_free(&peers);
}

Test(relays, serve_other_hosts) {
  network_create(8);
  run_ranks((test_job){.size = 9, .hosts = "aabcdefgh", .prepare = place_with_few_descriptors},
            gather_once_one_is_relayed);
}

static void gather_only(test_rank *self) {
  plait_peer_table peers;
  CHECK_OK(gather(&peers));
  for (int rank = 0; rank < self->size; rank++)
    CHECK_EQUAL(peers.entries[rank].pid, rank_pid(rank));
  plait_peer_table_free(&peers);
}

Test(relays, a_rank_that_cannot_reach_its_own_stays_with_rank_0) {
  network_create(8);
  for (int host = 1; host < 8; host++)
    network_run(host,
                "nft 'add table inet t; add chain inet t c { type filter hook input priority 0; };"
                "add rule inet t c tcp flags == syn %s'",
                host % 2 ? "drop" : "reject with tcp reset");
  run_ranks(
      (test_job){
          .size = 8, .hosts = "abcdefgh", .timeout = 8, .prepare = place_with_few_descriptors},
      gather_only);
}
