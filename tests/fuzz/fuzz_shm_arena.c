/* Fuzzes the shared-memory arena. Three real members publish and read while the fuzzer overwrites
 * any part of their segment, and none may access memory outside it. */
#include <unistd.h>

#include "fuzz/fuzz.h"
#include "fuzz/wrap.h"
#include "shm/shm_arena.h"

enum { MEMBERS = 3, BOOKKEEPING_BYTES = 4096 };
enum { CORRUPT, PUBLISH, SKIP, READ, RELEASE, SLEEP, ACTIONS };

static struct {
  char *start[MEMBERS];
  size_t bytes;
  int count;
} mappings;

WRAP(plait_status, plait_segment_map, (int descriptor, size_t bytes, void **memory)) {
  plait_status status = real_plait_segment_map(descriptor, bytes, memory);
  mappings.start[mappings.count++] = *memory;
  mappings.bytes = bytes;
  return status;
}

/* A corrupted address would be that of some other program's socket. */
WRAP(bool, plait_os_socket_send_to_numbered, (int socket, uint32_t number)) {
  (void)socket, (void)number;
  return true;
}

static void require_inside(int member, const void *start, size_t bytes) {
  size_t offset = (uintptr_t)start - (uintptr_t)mappings.start[member];
  REQUIRE(offset <= mappings.bytes && bytes <= mappings.bytes - offset);
}

static size_t take_length(fuzz_input *input) {
  uint32_t number = take_number(input);
  return (number >> number % 32) % (PLAIT_ARENA_MESSAGE_MAX + 1);
}

static void publish(plait_arena *arena, int member, size_t bytes) {
  static const uint64_t header[PLAIT_HEADER_BYTES / 8];
  char *memory = arena->transport->reserve(arena, bytes);
  if (!memory) {
    int32_t slowest = arena->transport->slowest_reader(arena);
    REQUIRE(slowest >= 0 && slowest < MEMBERS);
    return;
  }
  require_inside(member, memory, bytes);
  arena->transport->publish(arena, header);
}

static void read_from(plait_arena *arena, int member, fuzz_input *input) {
  int32_t publisher = take_byte(input) % MEMBERS;
  size_t offset = take_length(input), bytes = take_length(input);
  plait_message message;
  if (!arena->transport->read(arena, publisher, offset, bytes, NULL, &message)) return;
  REQUIRE(message.bytes <= bytes);
  require_inside(member, message.header, PLAIT_HEADER_BYTES);
  require_inside(member, message.data, message.bytes);
}

static void act(plait_arena *arena, int member, int action, fuzz_input *input) {
  if (action == CORRUPT)
    take_bytes(input, mappings.start[0] + take_number(input) % (BOOKKEEPING_BYTES / 4) * 4, 4);
  if (action == PUBLISH) publish(arena, member, take_length(input));
  if (action == SKIP) arena->transport->skip(arena);
  if (action == READ) read_from(arena, member, input);
  if (action == RELEASE) arena->transport->release(arena);
  if (action == SLEEP) {
    plait_link *link = arena->transport->link_to_wait_on(arena, take_byte(input) % MEMBERS, POLLIN);
    link->transport->arm(link, POLLIN);
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  fuzz_input input = {bytes, size};
  int segment;
  plait_arena *arenas[MEMBERS];
  mappings.count = 0;
  REQUIRE(plait_shm_arena_prepare(MEMBERS, &segment) == PLAIT_OK);
  for (int member = 0; member < MEMBERS; member++)
    REQUIRE(plait_shm_arena_open(segment, MEMBERS, member, &arenas[member]) == PLAIT_OK);
  close(segment);
  while (input.size) {
    uint8_t step = take_byte(&input);
    act(arenas[step % MEMBERS], step % MEMBERS, step / MEMBERS % ACTIONS, &input);
  }
  for (int member = 0; member < MEMBERS; member++) arenas[member]->transport->close(arenas[member]);
  return 0;
}
