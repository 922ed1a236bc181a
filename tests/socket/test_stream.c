/* A stream keeps one contract, whether or not it is encrypted. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "socket/pair.h"
#include "support/ranks.h"

static plait_stream sender = {.descriptor = -1}, receiver = {.descriptor = -1};

static void leave(void) {
  plait_stream_close(&sender);
  plait_stream_close(&receiver);
  pair_leave();
}

TestSuite(stream, .init = pair_prepare, .fini = leave, .timeout = 60);

static void open_streams(bool tls) {
  (void)signal(SIGPIPE, SIG_DFL);
  if (tls) pair_protect(true);
  shake_hands();
  cr_assert_eq(dialler.result, PLAIT_HANDSHAKE_DONE, "%s", dialler.message);
  sender = plait_handshake_take(&dialler.handshake, NULL);
  receiver = plait_handshake_take(&listener.handshake, NULL);
  cr_assert_eq(sender.tls != NULL, tls);
}

#define PLAIN_AND_TLS(name)                      \
  static void name(bool tls);                    \
  Test(stream, name##_plain) { name(false); }    \
  Test(stream, name##_under_tls) { name(true); } \
  static void name(bool tls)

static uint8_t byte_at(size_t position) { return (uint8_t)(plait_hash(1, position) >> 8); }

static size_t random_size(unsigned *seed) { return 1 + rand_r(seed) % (1 << rand_r(seed) % 17); }

/* Three parts, of which any may be empty. */
static void split(struct iovec parts[3], uint8_t *bytes, size_t size, unsigned *seed) {
  size_t first = rand_r(seed) % (size + 1), second = rand_r(seed) % (size - first + 1);
  parts[0] = (struct iovec){bytes, first};
  parts[1] = (struct iovec){bytes + first, second};
  parts[2] = (struct iovec){bytes + first + second, size - first - second};
}

/* Sends until the kernel is full. What it was then offered is in `*offered`. */
static void fill(size_t *sent, size_t *offered, unsigned *seed) {
  for (;;) {
    size_t size = *offered + random_size(seed);
    uint8_t *bytes = malloc(size);
    cr_assert(bytes);
    for (size_t i = 0; i < size; i++) bytes[i] = byte_at(*sent + i);
    struct iovec parts[3];
    split(parts, bytes, size, seed);
    ssize_t result = plait_stream_send(&sender, parts, 3);
    free(bytes);
    if (result < 0) cr_assert_fail("%s", strerror(errno));
    *offered = result ? 0 : size;
    if (result == 0) return;
    *sent += (size_t)result;
  }
}

/* It polls whenever a receive gives 0, and so would hang if bytes were hidden anywhere. */
static void drain(size_t *received, size_t sent, unsigned *seed) {
  static uint8_t bytes[1 << 17];
  while (*received < sent) {
    struct iovec parts[3];
    split(parts, bytes, random_size(seed), seed);
    ssize_t result = plait_stream_receive(&receiver, parts, 3);
    if (result < 0) cr_assert_fail("%s", strerror(errno));
    if (result == 0) await_socket(receiver.descriptor, POLLIN);
    for (ssize_t i = 0; i < result; i++)
      if (bytes[i] != byte_at((*received)++)) cr_assert_fail("byte %zu is wrong", *received - 1);
  }
}

static void shrink_send_buffer(void) {
  cr_assert_eq(setsockopt(sender.descriptor, SOL_SOCKET, SO_SNDBUF, &(int){65536}, sizeof(int)), 0);
}

PLAIN_AND_TLS(what_was_counted_arrives_without_another_send) {
  open_streams(tls);
  shrink_send_buffer();
  unsigned seed = 1;
  size_t sent = 0, received = 0, offered = 0;
  for (int round = 0; round < 20; round++) {
    fill(&sent, &offered, &seed);
    drain(&received, sent, &seed);
  }
  cr_assert_eq(received, sent);
}

PLAIN_AND_TLS(an_orderly_end_comes_after_the_data_and_raises_no_signal) {
  open_streams(tls);
  char bytes[8] = "last";
  struct iovec part = {bytes, 4};
  cr_assert_eq(plait_stream_receive(&receiver, &part, 1), 0);
  cr_assert_eq(plait_stream_send(&sender, &part, 1), 4);
  plait_stream_close(&sender);
  await_socket(receiver.descriptor, POLLRDHUP);
  part.iov_len = sizeof bytes;
  cr_assert_eq(plait_stream_receive(&receiver, &part, 1), 4);
  errno = EINVAL;
  cr_assert(plait_stream_receive(&receiver, &part, 1) == -1 && errno == 0);
  while (plait_stream_send(&receiver, &part, 1) >= 0) test_sleep(0.001);
  cr_assert_eq(plait_stream_send(&receiver, (struct iovec[]){part, part}, 2), -1);
}

PLAIN_AND_TLS(closing_once_delivered_loses_nothing) {
  open_streams(tls);
  shrink_send_buffer();
  unsigned seed = 2;
  size_t sent = 0, received = 0, offered = 0;
  cr_assert_eq(plait_stream_send(&receiver, &(struct iovec){"unread", 6}, 1), 6);
  fill(&sent, &offered, &seed);
  cr_assert_not(plait_stream_delivered(&sender));
  while (!plait_stream_delivered(&sender)) drain(&received, PLAIT_MIN(received + 1, sent), &seed);
  plait_stream_close(&sender);
  drain(&received, sent, &seed);
}

Test(stream, nothing_more_is_delivered_to_a_peer_that_has_gone) {
  open_streams(false);
  shrink_send_buffer();
  fill(&(size_t){0}, &(size_t){0}, &(unsigned){3});
  plait_stream_close(&receiver);
  await_socket(sender.descriptor, 0);
  cr_assert(plait_stream_delivered(&sender));
}

Test(stream, tls_rejects_bytes_that_were_slipped_in) {
  open_streams(true);
  char forged[5 + 32] = {23, 3, 3, 0, 32};
  cr_assert_eq(send(sender.descriptor, forged, sizeof forged, 0), sizeof forged);
  await_socket(receiver.descriptor, POLLIN);
  cr_assert_eq(plait_stream_receive(&receiver, &(struct iovec){forged, 1}, 1), -1);
  cr_assert_eq(errno, EPROTO);
}

Test(stream, tls_carries_on_when_it_changes_its_key) {
  open_streams(true);
  unsigned seed = 4;
  size_t received = 0;
  for (size_t sent = 0; sent < 70000;) {
    uint8_t byte = byte_at(sent);
    ssize_t result = plait_stream_send(&sender, &(struct iovec){&byte, 1}, 1);
    if (result < 0) cr_assert_fail("%s", strerror(errno));
    sent += (size_t)result;
    if (result == 0 || sent % 1000 == 0) drain(&received, sent, &seed);
  }
  cr_assert_eq(received, 70000);
}
