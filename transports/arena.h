/* The interface between plait and an arena: memory that the ranks of one host share within a
 * communicator. A rank publishes a message there once, and any number of them read parts of it.
 *
 * The members, which are those ranks in their order, all pass through the same sequence of steps.
 * In each step a member publishes at most one message, and reads from any of that step's messages.
 * It does the two at its own pace, and ends each step twice: with `publish` or `skip`, and with
 * `release`. A message keeps its memory until every member has released its step or has left.
 *
 * As with a link, no function blocks, one thread uses an arena at a time, and how one is opened is
 * no part of the interface. */
#ifndef PLAIT_TRANSPORTS_ARENA_H
#define PLAIT_TRANSPORTS_ARENA_H

#include "link.h"

enum {
  PLAIT_ARENA_MESSAGE_MAX = 1024 * 1024, /* bytes of data, without the header */
  PLAIT_ARENA_MOST_MEMBERS = 4096
};

typedef struct plait_arena plait_arena;

typedef struct {
  /* Returns the memory of the next step's message, or NULL while there is no room for it. */
  char *(*reserve)(plait_arena *arena, size_t bytes);
  /* Copies into that memory. A caller that must pack its data may write there by itself. */
  void (*write)(plait_arena *arena, char *to, const void *from, size_t bytes);
  /* Publishes the reserved message, with a header of PLAIT_HEADER_BYTES. */
  void (*publish)(plait_arena *arena, const void *header);
  /* Publishes nothing in the next step. */
  void (*skip)(plait_arena *arena);

  /* Returns true, and fills in `message`, once `member` has published in the first step that this
   * end has not released. Its data and its length are those of the `bytes` from `offset` on, or of
   * as many as there are. `into` is a hint, as for a link's `receive`. */
  bool (*read)(plait_arena *arena, int32_t member, size_t offset, size_t bytes, void *into,
               plait_message *message);
  void (*release)(plait_arena *arena);

  /* A member that had yet to release what was in the way when `reserve` last failed. */
  int32_t (*slowest_reader)(plait_arena *arena);
  /* Returns a link that is good only for sleeping on, until `member` publishes (for POLLIN) or
   * releases (for POLLOUT). It ends if that member has left. There is one for each direction. */
  plait_link *(*link_to_wait_on)(plait_arena *arena, int32_t member, short event);

  /* Leaves the arena, and frees this end. What it has published stays readable. */
  void (*close)(plait_arena *arena);
} plait_arena_transport;

struct plait_arena {
  const plait_arena_transport *transport;
};

#endif
