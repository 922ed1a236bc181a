/* Fuzzes the TCP link. Each step of the input writes bytes to the peer's end of a rail, and then
 * receives. A further rail joins the link when it is first written to. */
#include <sys/socket.h>
#include <unistd.h>

#include "fuzz/fuzz.h"
#include "tcp/tcp_link.h"

enum { OWN_BUFFER = 1, LENGTH_KNOWN = 2, PADDED = 4, HANG_UP = 8, READ_AHEAD = 16, RAIL_SHIFT = 5 };

static void write_as_peer(int descriptor, fuzz_input *input, uint8_t options) {
  static char bytes[1 << 15];
  size_t size = take_byte(input);
  take_bytes(input, bytes, size);
  (void)send(descriptor, bytes, options & PADDED ? size * 128 : size, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (options & HANG_UP) shutdown(descriptor, SHUT_WR);
}

static int peer_end(plait_link *link, int ends[PLAIT_MAX_RAILS], uint32_t rail) {
  int pair[2];
  if (ends[rail]) return ends[rail];
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
  REQUIRE(plait_tcp_link_add_rail(link, (plait_stream){.descriptor = pair[0]},
                                  (plait_rail_description){.number = rail}));
  return ends[rail] = pair[1];
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  fuzz_input input = {bytes, size};
  int pair[2];
  plait_link *link;
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
  REQUIRE(plait_tcp_link_open((plait_stream){.descriptor = pair[0]}, &link) == PLAIT_OK);
  int ends[PLAIT_MAX_RAILS] = {pair[1]};
  size_t expected = 0;
  void *into = NULL;
  for (bool between_messages = true; input.size;) {
    uint8_t options = take_byte(&input);
    if (between_messages) {
      expected = options & LENGTH_KNOWN ? take_number(&input) % (PLAIT_TCP_MESSAGE_MAX + 1) : 0;
      free(into);
      into = expected && options & OWN_BUFFER ? exact_block(expected) : NULL;
    }
    between_messages = false;
    write_as_peer(peer_end(link, ends, options >> RAIL_SHIFT), &input, options);
    (void)link->transport->arm(link, POLLIN);
    plait_message message;
    size_t length = expected == 0 && options & READ_AHEAD ? PLAIT_READ_AHEAD : expected;
    if (!link->transport->receive(link, length, into, &message)) continue;
    REQUIRE(message.bytes <= PLAIT_TCP_MESSAGE_MAX);
    touch(message.header, PLAIT_HEADER_BYTES);
    if (message.data) touch(message.data, message.bytes);
    if (expected && expected != message.bytes) break;
    expected = message.bytes;
    between_messages = message.data != NULL;
    if (between_messages) link->transport->release(link);
  }
  link->transport->close(link);
  for (int rail = 0; rail < PLAIT_MAX_RAILS; rail++)
    if (ends[rail]) close(ends[rail]);
  free(into);
  return 0;
}
