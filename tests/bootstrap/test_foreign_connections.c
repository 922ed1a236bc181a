/* What else connects to rank 0's rendezvous neither stalls nor fails the job. */
#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "bootstrap/fixture.h"
#include "net/ip.h"
#include "socket/handshake.h"

enum { FLOOD = 300 };

static int connect_to_rank_0(const test_rank *self) {
  plait_address address = plait_loopback;
  address.port = (uint16_t)self->port;
  int socket;
  while ((socket = connect_to(&address)) < 0) test_sleep(0.001);
  return socket;
}

static void connect_and_send(const test_rank *self, const void *bytes, size_t size) {
  send(connect_to_rank_0(self), bytes, size, MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* Without a secret anybody can get this far. */
static void handshake_and_send(const test_rank *self, const void *bytes, size_t size) {
  plait_handshake handshake;
  plait_handshake_dial(&handshake, &(plait_credentials){0}, connect_to_rank_0(self), false,
                       &(plait_identity){.rank = 1}, 0, -1);
  while (plait_handshake_step(&handshake) < PLAIT_HANDSHAKE_DONE) test_sleep(0.001);
  CHECK(handshake.identified);
  send(handshake.stream.descriptor, bytes, size, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void start_after_foreign_connections(test_rank *self) {
  if (self->rank == 0 && self->argument) CHECK(setrlimit(RLIMIT_NOFILE, self->argument) == 0);
  if (self->rank == 1) {
    static const char request[] = "GET /healthz HTTP/1.1\r\n\r\n";
    uint8_t noise[4 * PLAIT_KIB];
    for (size_t i = 0; i < sizeof noise; i++) noise[i] = (uint8_t)plait_hash(7, i);
    close(connect_to_rank_0(self));
    connect_and_send(self, request, strlen(request));
    connect_and_send(self, noise, sizeof noise);
    connect_and_send(self, "pla", 3);
    handshake_and_send(self, noise, sizeof noise);
    handshake_and_send(self, noise, 5);
    for (int i = 0; i < FLOOD; i++) connect_to_rank_0(self);
  }
  gather_and_check(self);
}

/* The deadline is below the time for which rank 0 keeps a silent connection. */
Test(foreign_connections, other_protocols_and_silence_are_dropped) {
  run_ranks((test_job){.size = 3, .transport = "tcp", .deadline = 9},
            start_after_foreign_connections);
}

Test(foreign_connections, they_cannot_use_up_rank_0s_descriptors) {
  run_ranks((test_job){.size = 3, .argument = &(struct rlimit){40, 40}, .deadline = 9},
            start_after_foreign_connections);
}

static void wait_until_the_first_is_dropped(test_rank *self) {
  if (self->rank == 1) {
    int first = connect_to_rank_0(self);
    for (int i = 0; i < FLOOD; i++) connect_to_rank_0(self);
    char answer[256];
    while (read(first, answer, sizeof answer) > 0) {
    }
  }
  gather_and_check(self);
}

Test(foreign_connections, the_oldest_is_dropped_when_there_are_too_many) {
  run_ranks((test_job){.size = 2, .deadline = 9}, wait_until_the_first_is_dropped);
}

#ifdef PLAIT_HAVE_OPENSSL
static void start_after_another_job(test_rank *self) {
  if (self->rank == 1) {
    plait_peer_table peers;
    setenv("PLAIT_SECRET", "theirs", 1);
    CHECK_FAILS(gather(&peers), PLAIT_ERR_AUTH, "PLAIT_SECRET");
    unsetenv("PLAIT_SECRET");
    CHECK_FAILS(gather(&peers), PLAIT_ERR_AUTH, "PLAIT_SECRET");
    plait_handshake_message request = {.magic = "plait", .version = 999};
    connect_and_send(self, &request, sizeof request);
  }
  setenv("PLAIT_SECRET", "ours", 1);
  gather_and_check(self);
}

Test(foreign_connections, a_secret_keeps_other_jobs_out) {
  run_ranks((test_job){.size = 2}, start_after_another_job);
}
#endif
