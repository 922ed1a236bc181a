/* Whole jobs that face foreign connections and eavesdroppers. */
#include <linux/if_ether.h>
#include <net/if.h>
#include <netpacket/packet.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "net/fixture.h"
#include "support/communicator.h"
#include "support/namespaces.h"

TestSuite(jobs, .timeout = 120);

static void sum_in_place(plait_comm *comm, int64_t *values, int64_t count) {
  DLTensor tensor = {
      .data = values, .device = {kDLCPU, 0}, .ndim = 1, .dtype = {kDLInt, 64, 1}, .shape = &count};
  CHECK_OK(plait_allreduce(comm, &tensor, &tensor, plait_reduction_find("sum"), NULL));
}

/* ---- Foreign connections ---- */

/* Connects to this process's own listeners, as a scanner, a health check and a flood would. */
static void flood_own_listeners(void) {
  static const char request[] = "GET /healthz HTTP/1.1\r\n\r\n";
  int found = 0;
  for (int listener = 0; listener < 64; listener++) {
    int listening = 0;
    struct sockaddr_storage name = {0};
    socklen_t size = sizeof name, flag_size = sizeof listening;
    if (getsockopt(listener, SOL_SOCKET, SO_ACCEPTCONN, &listening, &flag_size) != 0 || !listening)
      continue;
    CHECK(getsockname(listener, (struct sockaddr *)&name, &size) == 0);
    found++;
    for (int i = 0; i < 3 * PLAIT_MAX_PENDING_CONNECTIONS; i++) {
      int foreign = socket(name.ss_family, SOCK_STREAM, 0);
      CHECK(connect(foreign, (struct sockaddr *)&name, size) == 0);
      if (i % 4 == 0) send(foreign, request, sizeof request, MSG_NOSIGNAL);
      if (i % 4 == 1) close(foreign);
    }
  }
  CHECK(found > 0);
}

static void work_among_foreign_connections(test_rank *self) {
  plait_comm *comm;
  CHECK_OK(plait_comm_create(NULL, &comm));
  flood_own_listeners();
  ranks_meet(self->size);
  int64_t value = self->rank;
  sum_in_place(comm, &value, 1);
  CHECK_EQUAL(value, 0 + 1 + 2);
  CHECK_OK(plait_comm_destroy(comm));
}

/* In a namespace, where every address that a rank may listen on is the test's own. */
Test(jobs, foreign_connections_neither_stall_nor_fail_a_job) {
  network_create(2);
  run_ranks((test_job){.size = 3, .hosts = "aab", .prepare = network_place},
            work_among_foreign_connections);
}

/* ---- Protection ---- */

#ifdef PLAIT_HAVE_OPENSSL

static const char secret[] = "PLAIT_SECRET=open sesame";
static const char marker[] = "weights!";

static void exchange_markers(test_rank *self) {
  int64_t values[1024] = {0}, expected;
  memcpy(&expected, marker, sizeof expected);
  for (size_t i = 0; i < PLAIT_LENGTH(values) && self->rank == 0; i++) values[i] = expected;
  sum_in_place(self->comm, values, PLAIT_LENGTH(values));
  for (size_t i = 0; i < PLAIT_LENGTH(values); i++) CHECK_EQUAL(values[i], expected);
}

/* Runs a job on two hosts, and says whether the first host's link carried the marker. */
static bool marker_is_captured(const char *tls) {
  network_create(2);
  network_enter(0);
  int tap = socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK, 0);
  struct sockaddr_ll interface = {.sll_family = AF_PACKET,
                                  .sll_protocol = htons(ETH_P_ALL),
                                  .sll_ifindex = (int)if_nametoindex("eth0")};
  if (tap < 0) cr_skip_test("cannot capture packets: %s", strerror(errno));
  cr_assert_eq(bind(tap, (struct sockaddr *)&interface, sizeof interface), 0);
  run_communicator((test_job){.size = 2,
                              .hosts = "ab",
                              .prepare = network_place,
                              .environment = (const char *const[]){secret, tls, NULL}},
                   exchange_markers);
  static char packet[1 << 17];
  bool captured = false;
  size_t total = 0;
  for (ssize_t size; (size = recv(tap, packet, sizeof packet, 0)) > 0; total += (size_t)size) {
    captured |= memmem(packet, (size_t)size, marker, strlen(marker)) != NULL;
    cr_assert_null(memmem(packet, (size_t)size, "sesame", strlen("sesame")));
  }
  cr_assert_geq(total, 2 * 1024 * sizeof(int64_t), "the capture missed the tensors");
  return captured;
}

Test(jobs, a_capture_of_a_plain_job_shows_its_tensors) {
  cr_assert(marker_is_captured("PLAIT_TLS=0"));
}

Test(jobs, a_capture_of_a_tls_job_shows_no_tensor_bytes) {
  cr_assert_not(marker_is_captured("PLAIT_TLS=1"));
}

static void sum_many_sizes(test_rank *self) {
  enum { MOST = 1 << 19 };
  static int64_t values[MOST];
  for (int64_t count = 1; count < MOST; count = 3 * count + 1) {
    for (int64_t i = 0; i < count; i++) values[i] = i + self->rank;
    sum_in_place(self->comm, values, count);
    for (int64_t i = 0; i < count; i++) CHECK_EQUAL(values[i], 3 * i + 3);
  }
}

Test(jobs, tls_carries_tensors_of_any_size) {
  run_communicator((test_job){.size = 3,
                              .transport = "tcp",
                              .environment = (const char *const[]){secret, "PLAIT_TLS=1", NULL}},
                   sum_many_sizes);
}

/* The third process claims rank 1, and is turned away before the real one comes. */
static void start_after_a_wrong_secret(test_rank *self) {
  atomic_int *refused = self->shared;
  plait_config config;
  plait_config_init(&config);
  config.size = 2;
  config.rank = PLAIT_MIN(self->rank, 1);
  config.secret = self->rank == 2 ? "open barley" : "open sesame";
  plait_comm *comm;
  if (self->rank == 2) {
    CHECK_FAILS(plait_comm_create(&config, &comm), PLAIT_ERR_AUTH, "PLAIT_SECRET");
    atomic_store(refused, 1);
    return;
  }
  CHECK(self->rank == 0 || await_count(refused, 1, 30));
  CHECK_OK(plait_comm_create(&config, &comm));
  CHECK_OK(plait_barrier(comm, NULL));
  CHECK_OK(plait_comm_destroy(comm));
}

Test(jobs, a_wrong_secret_neither_joins_nor_harms_a_job) {
  run_ranks((test_job){.size = 3}, start_after_a_wrong_secret);
}

#else

static void expect_refusal(test_rank *self) {
  plait_comm *comm;
  CHECK_FAILS(plait_comm_create(NULL, &comm), PLAIT_ERR_UNSUPPORTED, self->argument, "OpenSSL");
}

Test(jobs, a_build_without_openssl_refuses_a_secret_and_tls) {
  const char *const settings[] = {"PLAIT_TLS=1", "PLAIT_SECRET=open sesame", NULL};
  for (int size = 1; size <= 2; size++) {
    run_ranks((test_job){.size = size, .environment = settings, .argument = "PLAIT_"},
              expect_refusal);
    run_ranks((test_job){.size = size, .environment = settings + 1, .argument = "PLAIT_SECRET"},
              expect_refusal);
  }
}

#endif
