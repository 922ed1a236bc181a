/* Who gets through the handshake, and what the others are told. */
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "socket/pair.h"
#include "support/ranks.h"

TestSuite(handshake, .init = pair_prepare, .fini = pair_leave, .timeout = 60);

static void expect_accepted(void) {
  cr_assert_eq(dialler.result, PLAIT_HANDSHAKE_DONE, "%s", dialler.message);
  cr_assert_eq(listener.result, PLAIT_HANDSHAKE_DONE, "%s", listener.message);
  cr_assert_arr_eq(&dialler.handshake.peer, &listener.identity, sizeof(plait_identity));
  cr_assert_arr_eq(&listener.handshake.peer, &dialler.identity, sizeof(plait_identity));
}

static void expect_both_refuse(plait_status status, const char *words) {
  shake_hands();
  expect_refusal(&dialler, status, words);
  expect_refusal(&listener, status, words);
}

Test(handshake, ranks_of_one_job_identify_each_other) {
  shake_hands();
  expect_accepted();
}

Test(handshake, another_job_is_refused_and_learns_nothing) {
  dialler.identity.job[15] ^= 1;
  expect_both_refuse(PLAIT_ERR_PEER_LOST, "another job");
  cr_assert_arr_eq(&dialler.handshake.answer.from, &(plait_identity){0}, sizeof(plait_identity));
}

Test(handshake, the_wrong_listener_is_refused) {
  listener.identity.rank = 0;
  expect_both_refuse(PLAIT_ERR_PEER_LOST, "not the expected rank");
}

Test(handshake, a_rank_outside_the_job_is_refused) {
  for (dialler.identity.rank = -1; dialler.identity.rank <= 2; dialler.identity.rank += 3)
    expect_both_refuse(PLAIT_ERR_PEER_LOST, "not the expected rank");
}

Test(handshake, a_wrong_secret_is_refused_and_gets_no_proof) {
  pair_protect(false);
  dialler.credentials.secret = "open barley";
  expect_both_refuse(PLAIT_ERR_AUTH, "another PLAIT_SECRET");
  cr_assert_arr_eq(dialler.handshake.answer.proof, (uint8_t[PLAIT_KEY_BYTES]){0}, PLAIT_KEY_BYTES);
}

Test(handshake, neither_end_settles_for_less_protection) {
  pair_protect(false);
  const plait_credentials levels[] = {{NULL, false, NULL}, {"s", false, NULL}, {"s", true, NULL}};
  const char *const words[] = {"it has no PLAIT_SECRET", "it has PLAIT_SECRET without PLAIT_TLS",
                               "it has PLAIT_SECRET with PLAIT_TLS"};
  for (int first = 0; first < 3; first++) {
    for (int second = 0; second < 3; second++) {
      if (first == second) continue;
      dialler.credentials = levels[first];
      listener.credentials = levels[second];
      shake_hands();
      expect_refusal(&dialler, PLAIT_ERR_AUTH, words[second]);
      expect_refusal(&listener, PLAIT_ERR_AUTH, words[first]);
    }
  }
}

/* Starts one end against a socket of the test's, which is returned. */
static int start_against_raw_socket(end *self) {
  int descriptors[2];
  connect_sockets(descriptors);
  if (self == &dialler)
    begin_dialling(descriptors[0], false, -1);
  else
    begin_listening(descriptors[0], false);
  return descriptors[1];
}

static void send_raw(int descriptor, const void *bytes, size_t size) {
  cr_assert_eq(send(descriptor, bytes, size, MSG_NOSIGNAL), (ssize_t)size);
}

Test(handshake, another_version_is_refused_by_name_however_short_its_message) {
  plait_handshake_message future = {"plait", PLAIT_WIRE_VERSION + 1, .release = "9.8.7\nforged"};
  char words[128];
  (void)snprintf(words, sizeof words,
                 "it runs plait 9.8.7 with wire version %d, but this rank runs plait %s with wire "
                 "version %d",
                 PLAIT_WIRE_VERSION + 1, PLAIT_VERSION, PLAIT_WIRE_VERSION);
  end *ends[] = {&dialler, &listener};
  for (int i = 0; i < 2; i++) {
    int other = start_against_raw_socket(ends[i]);
    send_raw(other, &future, offsetof(plait_handshake_message, kind));
    finish(ends[i]);
    expect_refusal(ends[i], PLAIT_ERR_AUTH, words);
    plait_handshake_message heard;
    await_socket(other, POLLIN);
    cr_assert_eq(recv(other, &heard, sizeof heard, 0), sizeof heard);
    cr_assert_eq(heard.version, PLAIT_WIRE_VERSION);
    cr_assert_str_eq(heard.release, PLAIT_VERSION);
    plait_close(other);
  }
}

Test(handshake, an_echo_is_not_a_peer) {
  pair_protect(false);
  dialler.identity.rank = 1;
  int other = start_against_raw_socket(&dialler);
  step(&dialler);
  send_raw(other, &dialler.handshake.request, sizeof(plait_handshake_message));
  finish(&dialler);
  expect_refusal(&dialler, PLAIT_ERR_PEER_LOST, "does not speak");
}

typedef struct {
  uint8_t bytes[2048];
  size_t size;
} recording;

/* Carries a handshake a byte at a time, recording each direction, and flips a bit of the byte at
 * `damaged` among all that pass. False if the handshake was shorter than that. */
static bool relay(recording said[2], size_t damaged) {
  int sockets[2] = {start_against_raw_socket(&dialler), start_against_raw_socket(&listener)};
  size_t passed = 0;
  said[0].size = said[1].size = 0;
  for (double deadline = test_seconds() + 10;;) {
    bool dialled = step(&dialler), listened = step(&listener);
    if ((dialled && listened) || dialler.result > PLAIT_HANDSHAKE_DONE ||
        listener.result > PLAIT_HANDSHAKE_DONE)
      break;
    cr_assert_lt(test_seconds(), deadline, "damage at byte %zu hangs it", damaged);
    for (int from = 0; from < 2; from++) {
      uint8_t *next = said[from].bytes + said[from].size;
      ssize_t size = recv(sockets[from], next, damaged == SIZE_MAX ? 1 : 512, 0);
      if (size <= 0) continue;
      if (damaged - passed < (size_t)size) next[damaged - passed] ^= 0x10;
      send_raw(sockets[1 - from], next, (size_t)size);
      said[from].size += (size_t)size;
      passed += (size_t)size;
    }
  }
  plait_close(sockets[0]);
  plait_close(sockets[1]);
  return damaged < passed;
}

Test(handshake, it_may_come_a_byte_at_a_time_and_never_holds_the_secret) {
  for (int tls = 0; tls < 2; tls++) {
    pair_protect(tls);
    recording said[2];
    relay(said, SIZE_MAX);
    expect_accepted();
    for (int i = 0; i < 2; i++) cr_assert_null(memmem(said[i].bytes, said[i].size, "sesame", 6));
  }
}

Test(handshake, with_a_secret_no_byte_can_be_changed) {
  pair_protect(false);
  recording said[2];
  size_t damaged = 0;
  for (; relay(said, damaged); damaged++)
    cr_assert_neq(dialler.result, PLAIT_HANDSHAKE_DONE, "byte %zu", damaged);
  cr_assert_gt(damaged, 2 * sizeof(plait_handshake_message));
  expect_accepted();
}

Test(handshake, a_recording_convinces_neither_end) {
  pair_protect(false);
  recording said[2];
  relay(said, SIZE_MAX);
  send_raw(start_against_raw_socket(&listener), said[0].bytes, said[0].size);
  finish(&listener);
  expect_refusal(&listener, PLAIT_ERR_AUTH, "PLAIT_SECRET");
  send_raw(start_against_raw_socket(&dialler), said[1].bytes, said[1].size);
  finish(&dialler);
  expect_refusal(&dialler, PLAIT_ERR_AUTH, "PLAIT_SECRET");
}

Test(handshake, a_listeners_own_proof_does_not_confirm_a_replayed_request) {
  pair_protect(false);
  shake_hands();
  int other = start_against_raw_socket(&listener);
  send_raw(other, &dialler.handshake.request, sizeof(plait_handshake_message));
  await_socket(listener.handshake.stream.descriptor, POLLIN);
  step(&listener);
  send_raw(other, listener.handshake.answer.proof, PLAIT_KEY_BYTES);
  send_raw(other, "", 1);
  finish(&listener);
  expect_refusal(&listener, PLAIT_ERR_AUTH, "PLAIT_SECRET");
}

/* The kernel notes who made a pair of sockets, so both ends then see the user nobody. */
Test(handshake, another_user_is_refused_before_anything_is_sent_or_handed_over) {
  need_another_user();
  cr_assert(seteuid(NOBODY) == 0);
  int first[2], second[2];
  cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, first), 0);
  cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, second), 0);
  cr_assert_eq(seteuid(0), 0);

  begin_dialling(first[0], true, STDERR_FILENO);
  finish(&dialler);
  expect_refusal(&dialler, PLAIT_ERR_AUTH, "another user");
  cr_assert_eq(recv(first[1], &(char){0}, 1, 0), 0);

  begin_listening(second[0], true);
  finish(&listener);
  expect_refusal(&listener, PLAIT_ERR_AUTH, "another user");
}

/* Test case 2 of RFC 4231. */
Test(handshake, a_proof_is_hmac_sha_256) {
  pair_protect(false);
  const char text[] = "what do ya want for nothing?";
  uint8_t proof[PLAIT_KEY_BYTES];
  cr_assert_eq(
      plait_credentials_prove(&(plait_credentials){.secret = "Jefe"}, text, strlen(text), proof),
      0);
  cr_assert_arr_eq(proof,
                   "\x5b\xdc\xc1\x46\xbf\x60\x75\x4e\x6a\x04\x24\x26\x08\x95\x75\xc7"
                   "\x5a\x00\x3f\x08\x9d\x27\x39\x83\x9d\xec\x58\xb9\x64\xec\x38\x43",
                   sizeof proof);
}
