/* What links do for send and receive: shared memory's overflow queue, and reading ahead on TCP. */
#include <criterion/criterion.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "p2p/packet.h"
#include "shm/shm_link.h"
#include "tcp/tcp_link.h"

TestSuite(p2p_links, .timeout = 60);

typedef struct {
  plait_link *sender, *receiver;
  uint64_t sent, received, random;
  uint64_t held; /* the credits that the messages in the link have taken */
} link_pair;

static link_pair open_pair(bool shm, int32_t local_ranks) {
  int sockets[2], segment = -1;
  plait_link *links[2];
  cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
  if (shm) cr_assert_eq(plait_shm_link_prepare(&segment), PLAIT_OK);
  for (int side = 0; side < 2; side++) {
    plait_stream stream = {.descriptor = sockets[side]};
    cr_assert_eq(
        shm ? plait_shm_link_open(stream, side ? segment : dup(segment), side, &links[side])
            : plait_tcp_link_open(stream, &links[side]),
        PLAIT_OK);
    if (shm) plait_shm_link_use_for_p2p(links[side], local_ranks);
  }
  return (link_pair){.sender = links[0], .receiver = links[1], .random = 1};
}

static void close_pair(const link_pair *pair) {
  pair->sender->transport->close(pair->sender);
  pair->receiver->transport->close(pair->receiver);
}

static uint64_t random_below(link_pair *pair, uint64_t bound) {
  pair->random = plait_hash(pair->random, 1);
  return (pair->random >> 16) % bound;
}

/* Message `number` has these bytes, and its number and length in its header. */
static const char *data_of(uint64_t number) {
  static char pattern[PLAIT_EAGER_LIMIT + 251];
  for (size_t i = 1; !pattern[sizeof pattern - 1] && i < sizeof pattern; i++)
    pattern[i] = (char)(plait_hash(0, i) | 1);
  return pattern + number % 251;
}

static bool try_send(link_pair *pair, size_t bytes) {
  plait_link *link = pair->sender;
  plait_packet header = {.id = pair->sent, .count = bytes};
  const char *data = data_of(pair->sent);
  if (!link->transport->send(link, &header, data, bytes) &&
      !(plait_packet_reserve_overflow(link, PLAIT_PACKET_EAGER, bytes) &&
        link->transport->send(link, &header, data, bytes)))
    return false;
  pair->sent++;
  pair->held += plait_eager_cost(bytes);
  return true;
}

static bool try_receive(link_pair *pair) {
  static char own[PLAIT_EAGER_LIMIT];
  plait_link *link = pair->receiver;
  plait_message message;
  size_t unknown = random_below(pair, 4) ? PLAIT_READ_AHEAD : 0;
  if (!link->transport->receive(link, unknown, NULL, &message)) return false;
  if (!message.data) cr_assert(link->transport->receive(link, message.bytes, own, &message));
  if (!message.data) return false;
  const plait_packet *header = message.header;
  if (header->id != pair->received || header->count != message.bytes ||
      memcmp(message.data, data_of(pair->received), message.bytes) != 0)
    cr_assert_fail("message %lu is wrong", (unsigned long)pair->received);
  link->transport->release(link);
  pair->received++;
  pair->held -= plait_eager_cost(message.bytes);
  return true;
}

static size_t random_length(link_pair *pair) {
  return random_below(pair, (UINT64_C(1) << random_below(pair, 17)) + 1);
}

/* The receiver mostly stays behind, so the queue wraps round without ever being empty. */
static void expect_room_for_all_credits(int32_t local_ranks) {
  link_pair pair = open_pair(true, local_ranks);
  for (int step = 0; step < 20000; step++) {
    size_t bytes = random_length(&pair);
    uint64_t most = step % 2000 == 0 ? plait_eager_cost(bytes) : PLAIT_CREDITS;
    while (pair.held + plait_eager_cost(bytes) > most)
      if (!try_receive(&pair)) cr_assert_fail("message %lu is lost", (unsigned long)pair.received);
    if (!try_send(&pair, bytes)) cr_assert_fail("no room with %lu held", (unsigned long)pair.held);
  }
  close_pair(&pair);
}

Test(p2p_links, shared_memory_takes_in_order_all_that_credits_allow) {
  expect_room_for_all_credits(2);
  expect_room_for_all_credits(64);
}

Test(p2p_links, shared_memory_that_is_full_loses_nothing) {
  link_pair pair = open_pair(true, 2);
  for (int round = 0; round < 200; round++) {
    while (try_send(&pair, random_length(&pair))) continue;
    cr_assert_gt(pair.held, PLAIT_CREDITS);
    for (uint64_t i = random_below(&pair, 100); i > 0; i--) try_receive(&pair);
  }
  while (try_receive(&pair)) continue;
  cr_assert_eq(pair.received, pair.sent);
  close_pair(&pair);
}

Test(p2p_links, tcp_that_reads_ahead_keeps_messages_apart) {
  link_pair pair = open_pair(false, 0);
  for (int step = 0; step < 20000; step++) {
    for (size_t bytes = random_length(&pair); !try_send(&pair, bytes);) try_receive(&pair);
    if (random_below(&pair, 4) == 0) try_receive(&pair);
  }
  while (pair.received < pair.sent) try_receive(&pair);
  cr_assert_eq(pair.held, 0);
  close_pair(&pair);
}
