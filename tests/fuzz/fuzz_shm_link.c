/* Fuzzes the shared-memory link. Two real ends exchange messages while the fuzzer overwrites any
 * part of their segment, and neither end may access memory outside it. */
#include <sys/socket.h>
#include <unistd.h>

#include "fuzz/fuzz.h"
#include "fuzz/wrap.h"
#include "shm/shm_link.h"

enum { CORRUPT, SEND, RECEIVE, REPLY, SLEEP, ACTIONS };
/* In the first step: the link is for send and receive, and so has an overflow queue. */
enum { FOR_P2P = 128 };

static struct {
  char *start[2];
  size_t bytes;
  int count;
} mappings;

WRAP(plait_status, plait_segment_map, (int descriptor, size_t bytes, void **memory)) {
  plait_status status = real_plait_segment_map(descriptor, bytes, memory);
  mappings.start[mappings.count++] = *memory;
  mappings.bytes = bytes;
  return status;
}

static void require_inside(int side, const void *start, size_t bytes) {
  size_t offset = (uintptr_t)start - (uintptr_t)mappings.start[side];
  REQUIRE(offset <= mappings.bytes && bytes <= mappings.bytes - offset);
}

static void send_from(plait_link *link, int side, void *buffer, size_t bytes) {
  static const uint64_t header[PLAIT_HEADER_BYTES / 8];
  if (!buffer) return;
  require_inside(side, buffer, bytes);
  REQUIRE(link->transport->send(link, header, buffer, bytes));
}

static void act(plait_link *link, int side, int action, fuzz_input *input) {
  const plait_transport *transport = link->transport;
  plait_message message;
  if (action == CORRUPT) {
    uint32_t position = take_number(input);
    size_t half = mappings.bytes / 2;
    take_bytes(input, mappings.start[0] + side * half + position % (half / 4) * 4, 4);
  } else if (action == SEND) {
    size_t bytes = take_number(input) % (PLAIT_MESSAGE_MAX + 1);
    void *buffer = transport->reserve(link, bytes);
    if (!buffer && transport->reserve_overflow) buffer = transport->reserve_overflow(link, bytes);
    send_from(link, side, buffer, bytes);
  } else if (action == SLEEP) {
    transport->arm(link, POLLIN | POLLOUT);
  } else if (transport->receive(link, 0, NULL, &message)) {
    REQUIRE(message.bytes <= PLAIT_MESSAGE_MAX);
    require_inside(side, message.header, PLAIT_HEADER_BYTES);
    require_inside(side, message.data, message.bytes);
    if (action == REPLY && transport->reserve_reply)
      send_from(link, side, transport->reserve_reply(link, message.bytes), message.bytes);
    transport->release(link);
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  fuzz_input input = {bytes, size};
  int pair[2], segment;
  plait_link *links[2];
  mappings.count = 0;
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
  REQUIRE(plait_shm_link_prepare(&segment) == PLAIT_OK);
  for (int side = 0; side < 2; side++)
    REQUIRE(plait_shm_link_open((plait_stream){.descriptor = pair[side]},
                                side ? segment : dup(segment), side, &links[side]) == PLAIT_OK);
  for (int side = 0; side < 2 && size > 0 && (bytes[0] & FOR_P2P); side++)
    plait_shm_link_use_for_p2p(links[side], 64);
  while (input.size) {
    uint8_t step = take_byte(&input);
    act(links[step & 1], step & 1, step / 2 % ACTIONS, &input);
  }
  for (int side = 0; side < 2; side++) links[side]->transport->close(links[side]);
  return 0;
}
