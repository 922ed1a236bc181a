/* A communicator's data links. Two ranks have up to two: one for collectives, and one for send and
 * receive. A link is opened when it is first used, and so is the arena of the host's ranks. */
#ifndef PLAIT_PROGRESS_LINK_TABLE_H
#define PLAIT_PROGRESS_LINK_TABLE_H

#include <plait/plait.h>
#include <stdatomic.h>

#include "arena.h"
#include "base/assert.h"

typedef enum { PLAIT_COLLECTIVE_LINK, PLAIT_P2P_LINK, PLAIT_LINK_KINDS } plait_link_kind;

/* Of two ranks, the higher dials, so that they never open two links of a kind. Both know that a
 * collective needs a link. But a rank cannot know who will send to it, so a sender that is the
 * lower rank asks the higher one to dial. This function does either, and any thread may call it. */
typedef void (*plait_connect_fn)(void *user, plait_link_kind kind, int32_t peer);

typedef struct {
  _Atomic(plait_link *) link;
  _Atomic bool connecting;
} plait_link_entry;

typedef struct {
  int32_t rank, size;
  plait_link_entry *entries; /* by kind, and then by rank */
  _Atomic int32_t p2p_links; /* how many are open */
  plait_connect_fn connect;
  void *user;

  /* The host's first rank creates the arena, and each other gets it from its parent. */
  void (*create_arena)(void *user);
  int32_t arena_parent;        /* a rank, or -1 */
  _Atomic int32_t arena_child; /* the last rank that this one has begun to pass it to, or -1 */
  plait_arena *arena;
  _Atomic bool arena_is_open; /* only from then on may the driver use `arena` */
  bool arena_is_wanted;       /* the driver's */
} plait_link_table;

plait_status plait_link_table_init(plait_link_table *table, int32_t rank, int32_t size,
                                   plait_connect_fn connect, void *user);
/* Closes the arena, and the links that are left. */
void plait_link_table_free(plait_link_table *table);

/* From any thread. Takes the link, and closes it if the table has one already. */
void plait_link_table_insert(plait_link_table *table, plait_link_kind kind, int32_t peer,
                             plait_link *link);
/* Closes the arena, and the links that have delivered all that was sent. True if none is left. */
bool plait_link_table_close_delivered(plait_link_table *table);

static inline bool plait_link_table_dials(const plait_link_table *table, int32_t peer) {
  return table->rank > peer;
}

static inline plait_link_entry *plait_link_table_entry(const plait_link_table *table,
                                                       plait_link_kind kind, int32_t peer) {
  PLAIT_ASSERT(peer >= 0 && peer < table->size);
  return &table->entries[(size_t)kind * (size_t)table->size + (size_t)peer];
}

/* NULL unless the link is open. */
static inline plait_link *plait_link_table_find(const plait_link_table *table, plait_link_kind kind,
                                                int32_t peer) {
  return atomic_load(&plait_link_table_entry(table, kind, peer)->link);
}

/* Begins to open the link, unless that has begun or is for the peer to do. */
void plait_link_table_connect(plait_link_table *table, plait_link_kind kind, int32_t peer);

/* As plait_link_table_find, but a link that is missing is opened for a later try. */
static inline plait_link *plait_link_table_find_or_connect(plait_link_table *table,
                                                           plait_link_kind kind, int32_t peer) {
  plait_link *link = plait_link_table_find(table, kind, peer);
  if (!link) plait_link_table_connect(table, kind, peer);
  return link;
}

/* The same, for the arena. */
static inline plait_arena *plait_link_table_find_or_open_arena(plait_link_table *table) {
  if (table->arena_is_open) return table->arena;
  if (!table->arena_is_wanted && table->arena_parent < 0) table->create_arena(table->user);
  table->arena_is_wanted = true;
  return NULL;
}

#endif
