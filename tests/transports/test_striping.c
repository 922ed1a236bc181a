/* A TCP link with several rails, which are Unix sockets here. One thread plays both ends. */
#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "support/tensors.h"
#include "tcp/tcp_link.h"

TestSuite(striping, .timeout = 60);

enum { OFFSETS = 251 };

typedef struct {
  plait_link *sender, *receiver;
  int sockets[PLAIT_MAX_RAILS][2];
  uint64_t sent, received, seed, random;
  size_t expected; /* of the message that is being received */
  char pattern[PLAIT_TCP_MESSAGE_MAX + OFFSETS], into[PLAIT_TCP_MESSAGE_MAX];
} link_pair;

static plait_stream stream_of(link_pair *pair, int rail, int side) {
  if (!pair->sockets[rail][0])
    cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, pair->sockets[rail]), 0);
  return (plait_stream){.descriptor = pair->sockets[rail][side]};
}

static link_pair *open_pair(uint64_t seed) {
  link_pair *pair = calloc(1, sizeof *pair);
  cr_assert(pair);
  pair->seed = pair->random = seed;
  for (size_t i = 0; i < sizeof pair->pattern; i++) pair->pattern[i] = (char)plait_hash(seed, i);
  cr_assert_eq(plait_tcp_link_open(stream_of(pair, 0, 0), &pair->sender), PLAIT_OK);
  cr_assert_eq(plait_tcp_link_open(stream_of(pair, 0, 1), &pair->receiver), PLAIT_OK);
  return pair;
}

static void add_rail(link_pair *pair, int rail, int side, uint32_t rate) {
  cr_assert(plait_tcp_link_add_rail(side ? pair->receiver : pair->sender,
                                    stream_of(pair, rail, side),
                                    (plait_rail_description){(uint32_t)rail, rate, 1000}));
}

static void close_pair(link_pair *pair) {
  pair->sender->transport->close(pair->sender);
  pair->receiver->transport->close(pair->receiver);
  free(pair);
}

static size_t length_of(const link_pair *pair, uint64_t number) {
  uint64_t hash = plait_hash(pair->seed, number);
  return (hash >> 8) % (PLAIT_TCP_MESSAGE_MAX + 1) >> hash % 12;
}

static void try_send(link_pair *pair) {
  uint64_t header[PLAIT_HEADER_BYTES / 8] = {pair->sent};
  pair->sent += pair->sender->transport->send(
      pair->sender, header, pair->pattern + pair->sent % OFFSETS, length_of(pair, pair->sent));
}

/* As a collective does, which knows the length, or as send and receive do, which learn it. */
static void try_receive(link_pair *pair) {
  size_t bytes = length_of(pair, pair->received);
  uint64_t manner = plait_hash(~pair->seed, pair->received) % 6;
  size_t expected = manner % 3 == 0 ? bytes : manner % 3 == 1 ? 0 : PLAIT_READ_AHEAD;
  if (pair->expected) expected = pair->expected;
  plait_link *link = pair->receiver;
  plait_message message;
  if (!link->transport->receive(link, expected, manner < 3 ? pair->into : NULL, &message)) return;
  uint64_t number;
  memcpy(&number, message.header, sizeof number);
  if (number != pair->received || message.bytes != bytes) cr_assert_fail("a wrong header");
  pair->expected = message.data ? 0 : bytes;
  if (!message.data) return;
  if (memcmp(message.data, pair->pattern + number % OFFSETS, bytes) != 0)
    cr_assert_fail("message %d has wrong data", (int)number);
  link->transport->release(link);
  pair->received++;
}

/* Each rail is faster than the last, so the main rail changes again and again. */
Test(striping, messages_stay_whole_and_in_order_while_rails_join) {
  for (uint64_t seed = 0; seed < 12; seed++) {
    link_pair *pair = open_pair(seed);
    int added[2] = {1, 1};
    while (pair->received < 200) {
      int side = (int)test_random_below(&pair->random, 2);
      if (added[side] < PLAIT_MAX_RAILS && pair->received >= 20 * (uint64_t)added[side]) {
        add_rail(pair, added[side], side, 1000 << 3 * added[side] / 2);
        added[side]++;
      }
      for (int64_t tries = test_random_below(&pair->random, 8); tries > 0; tries--)
        (side ? try_receive : try_send)(pair);
      if (pair->sender->ended | pair->receiver->ended) cr_assert_fail("the link has ended");
    }
    close_pair(pair);
  }
}

static bool would_wake(plait_link *link, short events) {
  short polled = link->transport->arm(link, events);
  cr_assert_geq(link->descriptor, 0);
  return poll(&(struct pollfd){link->descriptor, polled, 0}, 1, 0) == 1;
}

/* Leaves a message half sent, with both rails full. */
static link_pair *fill_two_rails(const void *header) {
  link_pair *pair = open_pair(0);
  for (int side = 0; side < 2; side++) add_rail(pair, 1, side, 1000);
  cr_assert(!would_wake(pair->receiver, POLLIN));
  for (int i = 0; i < 2; i++)
    cr_assert(
        !pair->sender->transport->send(pair->sender, header, pair->pattern, sizeof pair->into));
  return pair;
}

static void receive_what_has_come(link_pair *pair) {
  plait_message message;
  for (int i = 0; i < 2; i++)
    cr_assert(pair->receiver->transport->receive(pair->receiver, sizeof pair->into, pair->into,
                                                 &message) &&
              !message.data);
}

Test(striping, a_sleeper_is_woken_by_each_rail_and_by_nothing_else) {
  for (int rail = 0; rail < 2; rail++) {
    link_pair *pair = fill_two_rails(&(char[PLAIT_HEADER_BYTES]){0});
    cr_assert(!would_wake(pair->sender, POLLOUT));
    receive_what_has_come(pair);
    cr_assert(would_wake(pair->sender, POLLOUT));
    cr_assert(!would_wake(pair->receiver, POLLIN));
    cr_assert_eq(write(pair->sockets[rail][0], "x", 1), 1);
    cr_assert(would_wake(pair->receiver, POLLIN));
    close_pair(pair);
  }
}

Test(striping, the_end_of_a_rail_that_has_a_part_ends_the_link) {
  const char header[PLAIT_HEADER_BYTES] = {0};
  for (int rail = 0; rail < 2; rail++) {
    link_pair *pair = fill_two_rails(header);
    cr_assert_eq(shutdown(pair->sockets[rail][0], SHUT_RDWR), 0);
    cr_assert(
        !pair->sender->transport->send(pair->sender, header, pair->pattern, sizeof pair->into));
    receive_what_has_come(pair);
    cr_assert(pair->sender->ended & POLLOUT && pair->receiver->ended & POLLIN);
    close_pair(pair);
  }
}

Test(striping, a_rail_that_one_end_drops_is_never_used) {
  link_pair *pair = open_pair(0);
  add_rail(pair, 1, 0, 1000000);
  for (uint64_t end = 20; end <= 40; end += 20) {
    while (pair->received < end && !pair->receiver->ended) try_send(pair), try_receive(pair);
    if (end == 20) close(pair->sockets[1][1]);
  }
  cr_assert_eq(pair->sender->ended | pair->receiver->ended, 0);
  close_pair(pair);
}
