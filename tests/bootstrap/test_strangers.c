/* What else connects to rank 0's rendezvous neither stalls nor fails the job. */
#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "bootstrap/gather.h"
#include "bootstrap/ip.h"
#include "socket/handshake.h"

enum { CROWD = 300 };

static int knock(const test_rank *self) {
  plait_address address = plait_loopback;
  address.port = (uint16_t)self->port;
  int socket;
  while ((socket = connect_to(&address)) < 0) test_sleep(0.001);
  return socket;
}

static void knock_and_say(const test_rank *self, const void *bytes, size_t size) {
  send(knock(self), bytes, size, MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* Without a secret anybody can get this far. */
static void shake_hands_and_say(const test_rank *self, const void *bytes, size_t size) {
  plait_handshake handshake;
  plait_handshake_dial(&handshake, &(plait_credentials){0}, knock(self), false,
                       &(plait_party){.rank = 1}, 0, -1);
  while (plait_handshake_step(&handshake) < PLAIT_HANDSHAKE_DONE) test_sleep(0.001);
  CHECK(handshake.known);
  send(handshake.stream.descriptor, bytes, size, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void come_after_strangers(test_rank *self) {
  if (self->rank == 0 && self->argument) CHECK(setrlimit(RLIMIT_NOFILE, self->argument) == 0);
  if (self->rank == 1) {
    static const char request[] = "GET /healthz HTTP/1.1\r\n\r\n";
    uint8_t noise[4 * PLAIT_KIB];
    for (size_t i = 0; i < sizeof noise; i++) noise[i] = (uint8_t)plait_hash(7, i);
    close(knock(self));
    knock_and_say(self, request, strlen(request));
    knock_and_say(self, noise, sizeof noise);
    knock_and_say(self, "pla", 3);
    shake_hands_and_say(self, noise, sizeof noise);
    shake_hands_and_say(self, noise, 5);
    for (int i = 0; i < CROWD; i++) knock(self);
  }
  gather_and_check(self);
}

/* The deadline is below the time for which rank 0 bears with a silent stranger. */
Test(strangers, rubbish_and_silence_are_dropped) {
  run_ranks((test_job){.size = 3, .transport = "tcp", .deadline = 9}, come_after_strangers);
}

Test(strangers, they_cannot_use_up_rank_0s_descriptors) {
  run_ranks((test_job){.size = 3, .argument = &(struct rlimit){40, 40}, .deadline = 9},
            come_after_strangers);
}

static void outwait_the_first_stranger(test_rank *self) {
  if (self->rank == 1) {
    int first = knock(self);
    for (int i = 0; i < CROWD; i++) knock(self);
    char answer[256];
    while (read(first, answer, sizeof answer) > 0) {
    }
  }
  gather_and_check(self);
}

Test(strangers, the_oldest_is_dropped_when_there_are_too_many) {
  run_ranks((test_job){.size = 2, .deadline = 9}, outwait_the_first_stranger);
}

#ifdef PLAIT_HAVE_OPENSSL
static void come_after_another_job(test_rank *self) {
  if (self->rank == 1) {
    plait_peer_table roster;
    setenv("PLAIT_SECRET", "theirs", 1);
    CHECK_FAILS(gather(&roster), PLAIT_ERR_AUTH, "PLAIT_SECRET");
    unsetenv("PLAIT_SECRET");
    CHECK_FAILS(gather(&roster), PLAIT_ERR_AUTH, "PLAIT_SECRET");
    plait_greeting hello = {.magic = "plait", .version = 999};
    knock_and_say(self, &hello, sizeof hello);
  }
  setenv("PLAIT_SECRET", "ours", 1);
  gather_and_check(self);
}

Test(strangers, a_secret_keeps_other_jobs_out) {
  run_ranks((test_job){.size = 2}, come_after_another_job);
}
#endif
