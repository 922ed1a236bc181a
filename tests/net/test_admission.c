/* Strangers are dropped, and cost members nothing but a redial. */
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "net/office.h"

static bool was_dropped(int descriptor) {
  return poll(&(struct pollfd){descriptor, POLLRDHUP, 0}, 1, 0) == 1;
}

static void run_until_dropped(int descriptor, double seconds) {
  for (double end = test_seconds() + seconds; !was_dropped(descriptor); run_for(0.01))
    cr_assert_lt(test_seconds(), end);
}

OfficeTest(admission, rubbish_is_dropped_at_once_and_told_nothing) {
  open_pair(false);
  int visitor = stranger(members[1].addresses[0]);
  cr_assert_eq(send(visitor, "GET", 3, 0), 3);
  run_until_dropped(visitor, PLAIT_ARRIVAL_MILLISECONDS * 0.8e-3);
  cr_assert_leq(recv(visitor, &(char){0}, 1, 0), 0);
  expect_connection(1);
}

OfficeTest(admission, silence_is_dropped_in_time_and_then_the_loop_sleeps) {
  open_pair(false);
  int visitor = stranger(members[1].addresses[0]);
  cr_assert_eq(send(visitor, "pla", 3, 0), 3);
  expect_connection(1);
  cr_assert_not(was_dropped(visitor));
  run_until_dropped(visitor, 15);
  uv_run(&office_loop, UV_RUN_NOWAIT);
  cr_assert_eq(uv_backend_timeout(&office_loop), -1);
}

OfficeTest(admission, a_flood_holds_few_descriptors_and_keeps_no_member_out) {
  open_pair(false);
  for (uint32_t round = 0; round < 3; round++) {
    for (int i = 0; i < 3 * PLAIT_MAX_ARRIVALS; i++) stranger(members[1].addresses[0]);
    expect_connection(round);
    cr_assert_leq(desks[1].manager->arrival_count, PLAIT_MAX_ARRIVALS);
  }
}

OfficeTest(admission, a_rank_of_another_job_is_refused) {
  desks[0].peers.job[0] ^= 1;
  open_pair(false);
  desk_dial(0, 1, 1);
  expect_failure(PLAIT_ERR_PEER_LOST, "it belongs to another job", 15);
  cr_assert_eq(desks[1].connected, 0);
}

/* Drops every arrival of rank 1 that is, or is not, past its hello, for `count` redials. */
static void evict_repeatedly(bool answered, int count) {
  plait_connection_manager *listener = desks[1].manager;
  for (double end = test_seconds() + 30; count > 0; test_sleep(0.001)) {
    cr_assert_lt(test_seconds(), end, "%s", desks[0].message);
    if (!answered) uv_poll_stop(&listener->listeners[1]);
    uv_run(&office_loop, UV_RUN_NOWAIT);
    if (answered) {
      count -= listener->arrival_count;
      plait_connection_manager_drop_arrivals(listener);
      continue;
    }
    int descriptor = plait_accept(desks[1].peers.listeners[0]);
    if (descriptor < 0) continue;
    plait_handshake handshake;
    plait_handshake_accept(&handshake, &listener->credentials, descriptor, false, &(plait_party){0},
                           0);
    plait_handshake_close(&handshake);
    count--;
  }
  plait_connection_manager_listen(listener);
}

OfficeTest(admission, a_member_evicted_before_its_answer_redials_without_limit) {
  open_pair(false);
  desk_dial(0, 1, 1);
  evict_repeatedly(false, 12);
  expect_connected(1);
}

OfficeTest(admission, a_member_evicted_after_its_answer_redials_without_limit) {
  open_pair(false);
  desk_dial(0, 1, 1);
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

OfficeTest(admission, a_listener_without_descriptors_does_not_spin) {
  open_pair(false);
  struct rlimit old = leave_descriptors(1);
  desk_dial(0, 1, 1);
  int turns = run_for(0.5);
  setrlimit(RLIMIT_NOFILE, &old);
  cr_assert_lt(turns, 60);
  cr_assert_eq(desks[1].connected, 0);
  expect_connected(1);
}

OfficeTest(admission, a_parcel_that_finds_no_descriptor_is_sent_again) {
  open_pair(true);
  int passed_descriptor = memfd_create("parcel", MFD_CLOEXEC);
  struct rlimit old = leave_descriptors(2);
  cr_assert_eq(plait_connection_manager_dial(desks[0].manager, 1, (plait_connection_id){0},
                                             passed_descriptor),
               0);
  run_for(0.1);
  setrlimit(RLIMIT_NOFILE, &old);
  cr_assert(desks[0].connected == 0 && desks[1].connected == 0);
  expect_connected(1);
  cr_assert_geq(desks[1].connections[0].passed_descriptor, 0);
}

OfficeTest(admission, a_dialler_without_descriptors_says_so) {
  open_pair(false);
  struct rlimit old = leave_descriptors(0);
  desk_dial(0, 1, 1);
  expect_failure(PLAIT_ERR_SYSTEM, "raise ulimit -n", 15);
  setrlimit(RLIMIT_NOFILE, &old);
}

OfficeTest(admission, strangers_give_up_their_descriptors_to_members) {
  desk_listen(0, "127.0.0.1");
  open_pair(false);
  for (int rank = 0; rank < 2; rank++) {
    stranger(members[rank].addresses[0]);
    run_until(&desks[rank].manager->arrival_count, 1, 15);
  }
  struct rlimit old = leave_descriptors(0);
  desk_dial(0, 1, 1);
  run_until(&desks[0].connected, 1, PLAIT_ARRIVAL_MILLISECONDS * 0.8e-3);
  setrlimit(RLIMIT_NOFILE, &old);
}

#ifdef PLAIT_HAVE_OPENSSL
static void protect(const char *first_secret, const char *second_secret, bool local) {
  desks[0].settings.secret = (char *)first_secret;
  desks[1].settings.secret = (char *)second_secret;
  desks[0].settings.tls = desks[1].settings.tls = true;
  open_pair(local);
}

OfficeTest(admission, tls_encrypts_tcp_and_outlives_the_switchboard) {
  protect("sesame", "sesame", false);
  expect_connection(1);
  cr_assert(desks[0].connections[0].stream.tls && desks[1].connections[0].stream.tls);
  desk_close(0);
  desk_close(1);
  expect_connected(1);
}

OfficeTest(admission, tls_leaves_unix_sockets_plain) {
  protect("sesame", "sesame", true);
  expect_connection(1);
  cr_assert_null(desks[0].connections[0].stream.tls);
}

OfficeTest(admission, a_wrong_secret_is_named) {
  protect("sesame", "barley", false);
  desk_dial(0, 1, 1);
  expect_failure(PLAIT_ERR_AUTH, "it has another PLAIT_SECRET", 15);
  cr_assert_eq(desks[1].connected, 0);
}
#endif
