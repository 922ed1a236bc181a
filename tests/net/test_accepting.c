/* Connections from outside the job are dropped, and cost its ranks nothing but a redial. */
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "net/fixture.h"

static bool was_dropped(int descriptor) {
  return poll(&(struct pollfd){descriptor, POLLRDHUP, 0}, 1, 0) == 1;
}

static void run_until_dropped(int descriptor, double seconds) {
  for (double end = test_seconds() + seconds; !was_dropped(descriptor); run_for(0.01))
    cr_assert_lt(test_seconds(), end);
}

FixtureTest(accepting, another_protocol_is_dropped_at_once_and_told_nothing) {
  open_pair(false);
  int foreign = connect_foreign(entries[1].addresses[0]);
  cr_assert_eq(send(foreign, "GET", 3, 0), 3);
  run_until_dropped(foreign, 0.8 * plait_time_to_seconds(PLAIT_MAX_PENDING_TIME));
  cr_assert_leq(recv(foreign, &(char){0}, 1, 0), 0);
  expect_connection(1);
}

FixtureTest(accepting, silence_is_dropped_in_time_and_then_the_loop_sleeps) {
  open_pair(false);
  int foreign = connect_foreign(entries[1].addresses[0]);
  cr_assert_eq(send(foreign, "pla", 3, 0), 3);
  expect_connection(1);
  cr_assert_not(was_dropped(foreign));
  run_until_dropped(foreign, 15);
  uv_run(&fixture_loop, UV_RUN_NOWAIT);
  cr_assert_eq(uv_backend_timeout(&fixture_loop), -1);
}

FixtureTest(accepting, a_flood_holds_few_descriptors_and_keeps_no_rank_out) {
  open_pair(false);
  for (uint32_t round = 0; round < 3; round++) {
    for (int i = 0; i < 3 * PLAIT_MAX_PENDING_CONNECTIONS; i++)
      connect_foreign(entries[1].addresses[0]);
    expect_connection(round);
    cr_assert_leq(acceptor_of(1)->pending_count, PLAIT_MAX_PENDING_CONNECTIONS);
  }
}

FixtureTest(accepting, a_rank_of_another_job_is_refused) {
  ranks[0].peers.job[0] ^= 1;
  open_pair(false);
  rank_dial(0, 1, 1);
  expect_failure(PLAIT_ERR_PEER_LOST, "it belongs to another job", 15);
  cr_assert_eq(ranks[1].connected, 0);
}

/* Drops `count` pending connections of rank 1, before or after it has answered their requests. */
static void evict_repeatedly(bool answered, int count) {
  plait_acceptor *acceptor = acceptor_of(1);
  plait_watch *listener = acceptor->listeners[1].watch;
  for (double end = test_seconds() + 30; count > 0; test_sleep(0.001)) {
    cr_assert_lt(test_seconds(), end, "%s", ranks[0].message);
    if (!answered) plait_watch_set_events(listener, 0);
    uv_run(&fixture_loop, UV_RUN_NOWAIT);
    if (answered) {
      count -= acceptor->pending_count;
      plait_acceptor_drop_all(acceptor, "the test evicts it");
      continue;
    }
    int descriptor = plait_accept(ranks[1].peers.listeners[0]);
    if (descriptor < 0) continue;
    plait_handshake handshake;
    plait_handshake_accept(&handshake, acceptor->options.credentials, descriptor, false,
                           &(plait_identity){0}, 0);
    plait_handshake_close(&handshake);
    count--;
  }
  plait_watch_set_events(listener, POLLIN);
}

FixtureTest(accepting, a_rank_evicted_before_its_answer_redials_without_limit) {
  open_pair(false);
  rank_dial(0, 1, 1);
  evict_repeatedly(false, 12);
  expect_connected(1);
}

FixtureTest(accepting, a_rank_evicted_after_its_answer_redials_without_limit) {
  open_pair(false);
  rank_dial(0, 1, 1);
  evict_repeatedly(true, 12);
  expect_connected(1);
}

/* Lowers the limit to leave exactly `spare` descriptors, and gives the old one. */
static struct rlimit leave_descriptors(int spare) {
  struct rlimit old;
  cr_assert_eq(getrlimit(RLIMIT_NOFILE, &old), 0);
  int limit = 0;
  for (; spare > 0 || fcntl(limit, F_GETFD) >= 0; limit++) spare -= fcntl(limit, F_GETFD) < 0;
  cr_assert_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)limit, old.rlim_max}), 0);
  return old;
}

FixtureTest(accepting, a_listener_without_descriptors_says_so_and_does_not_spin) {
  open_pair(false);
  struct rlimit old = leave_descriptors(1);
  rank_dial(0, 1, 1);
  int turns = run_for(0.5);
  run_until(&ranks[1].is_short, 1, 15);
  setrlimit(RLIMIT_NOFILE, &old);
  cr_assert_lt(turns, 60);
  CHECK_CONTAINS(ranks[1].message, "ulimit -n");
  cr_assert_eq(ranks[1].connected, 0);
  expect_connected(1);
}

FixtureTest(accepting, a_passed_descriptor_that_finds_no_room_is_sent_again) {
  open_pair(true);
  int passed_descriptor = memfd_create("passed", MFD_CLOEXEC);
  struct rlimit old = leave_descriptors(2);
  cr_assert_eq(plait_connection_manager_dial(ranks[0].manager, 1, (plait_connection_id){0},
                                             passed_descriptor),
               0);
  run_for(0.1);
  setrlimit(RLIMIT_NOFILE, &old);
  cr_assert(ranks[0].connected == 0 && ranks[1].connected == 0);
  expect_connected(1);
  cr_assert_geq(ranks[1].connections[0].passed_descriptor, 0);
}

FixtureTest(accepting, a_dialler_without_descriptors_says_so) {
  open_pair(false);
  struct rlimit old = leave_descriptors(0);
  rank_dial(0, 1, 1);
  expect_failure(PLAIT_ERR_SYSTEM, "raise ulimit -n", 15);
  setrlimit(RLIMIT_NOFILE, &old);
}

FixtureTest(accepting, foreign_connections_give_up_their_descriptors_to_ranks) {
  rank_listen(0, "127.0.0.1");
  open_pair(false);
  for (int rank = 0; rank < 2; rank++) {
    connect_foreign(entries[rank].addresses[0]);
    run_until(&acceptor_of(rank)->pending_count, 1, 15);
  }
  struct rlimit old = leave_descriptors(0);
  rank_dial(0, 1, 1);
  run_until(&ranks[0].connected, 1, 0.8 * plait_time_to_seconds(PLAIT_MAX_PENDING_TIME));
  setrlimit(RLIMIT_NOFILE, &old);
}

#ifdef PLAIT_HAVE_OPENSSL
static void protect(const char *first_secret, const char *second_secret, bool local) {
  ranks[0].settings.secret = (char *)first_secret;
  ranks[1].settings.secret = (char *)second_secret;
  ranks[0].settings.tls = ranks[1].settings.tls = true;
  open_pair(local);
}

FixtureTest(accepting, tls_encrypts_tcp_and_outlives_the_manager) {
  protect("sesame", "sesame", false);
  expect_connection(1);
  cr_assert(ranks[0].connections[0].stream.tls && ranks[1].connections[0].stream.tls);
  rank_close(0);
  rank_close(1);
  expect_connected(1);
}

FixtureTest(accepting, tls_leaves_unix_sockets_plain) {
  protect("sesame", "sesame", true);
  expect_connection(1);
  cr_assert_null(ranks[0].connections[0].stream.tls);
}

FixtureTest(accepting, a_wrong_secret_is_named) {
  protect("sesame", "barley", false);
  rank_dial(0, 1, 1);
  expect_failure(PLAIT_ERR_AUTH, "it has another PLAIT_SECRET", 15);
  cr_assert_eq(ranks[1].connected, 0);
}
#endif
