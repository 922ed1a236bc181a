/* The protocol of the shared-memory arena.
 *
 * Cells. There is a row of cells for each of the last ROWS steps, with a cell for each member. A
 * member fills in its cell, and then stores the step's number in it. Readers poll that number. A
 * reader takes a whole row, so its cells lie side by side, and likewise its short messages.
 *
 * Areas. A longer message lies in its publisher's own area, as near to the start as there is room,
 * which keeps the memory in use small. Only the publisher writes to its area, and it touches every
 * page first, so the kernel puts the area on the publisher's NUMA node.
 *
 * Releasing. Each member counts the steps that it has released. A publisher looks at those counters
 * only when it would like memory back, and reuses what all have released.
 *
 * Sleeping. A member that is about to sleep sets its bit among the waiters of the member that it
 * waits for, and then checks again. That member publishes, releases or leaves, and then reads its
 * waiters. All four accesses are sequentially consistent, so either the first sees the change, or
 * the second sends it a wake-up.
 *
 * Any member can write anything to the segment at any time. So what is read from it is read once
 * and checked: a faulty member can corrupt data, but cannot make another access other memory. No
 * member can reach another's tensors. */
#include "shm/shm_arena.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/assert.h"
#include "base/copy.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "memory/segment.h"
#include "shm/wakeup_socket.h"

enum {
  ROWS = 8,
  SHORT_BYTES = 1024,
  SLICE_BYTES = 64 * 1024,
  AREA_BYTES = 4 * PLAIT_ARENA_MESSAGE_MAX,
  PAGE = 4096,
  WAITER_WORDS = PLAIT_ARENA_MOST_MEMBERS / 64
};

/* The `released` of a member that has left. */
#define LEFT UINT64_MAX

typedef struct {
  _Alignas(PLAIT_CACHE_LINE) _Atomic uint64_t step; /* counts from 1 */
  uint8_t header[PLAIT_HEADER_BYTES];
  union {
    char data[12];
    uint32_t offset; /* in the area, if the message is too long for the row */
  };
  uint32_t bytes;
} cell;

typedef struct {
  _Alignas(PLAIT_CACHE_LINE) _Atomic uint64_t released; /* counts steps */
} counter;

typedef struct {
  _Alignas(PLAIT_CACHE_LINE) _Atomic uint32_t wakeup_address;
  _Atomic uint64_t waiters[WAITER_WORDS]; /* a bit for each member */
} sleep_state;

/* The segment is these arrays, one after the other. Each has an entry for every member. */
typedef struct {
  size_t counters, sleep_states, short_messages, areas, end; /* the cells come first */
} layout;

static layout layout_for(size_t members) {
  layout at = {.counters = ROWS * members * sizeof(cell)};
  at.sleep_states = at.counters + members * sizeof(counter);
  at.short_messages = at.sleep_states + members * sizeof(sleep_state);
  at.areas = plait_divide_up(at.short_messages + ROWS * members * SHORT_BYTES, PAGE) * PAGE;
  at.end = at.areas + members * AREA_BYTES;
  return at;
}

typedef struct shm_arena shm_arena;

enum { FOR_MESSAGE, FOR_RELEASE };

typedef struct {
  plait_link link;
  shm_arena *arena;
  int32_t member; /* or -1 */
} waiting_link;

/* What this member has published last in a row. */
typedef struct {
  uint64_t step;
  size_t first, end; /* of the area; equal if it took none */
} publication;

/* One member's end, in private memory. */
struct shm_arena {
  plait_arena arena;
  int32_t members, member;
  cell *cells;
  counter *counters;
  sleep_state *sleep_states;
  char *short_messages, *areas;
  uint64_t published, released; /* count steps */
  uint64_t released_by_all;     /* as far as this end has looked */
  int32_t slowest;              /* the member that had released only that many */
  publication rows[ROWS];
  size_t reserved_bytes;
  int socket;
  waiting_link links[2];
};

static shm_arena *as_shm(plait_arena *arena) { return PLAIT_CONTAINER(arena, shm_arena, arena); }

static size_t index_of(const shm_arena *self, uint64_t step, int32_t member) {
  return step % ROWS * (size_t)self->members + (size_t)member;
}

static char *data_of(const shm_arena *self, uint64_t step, int32_t member, size_t bytes,
                     size_t offset) {
  size_t index = index_of(self, step, member);
  if (bytes <= sizeof self->cells->data) return self->cells[index].data;
  if (bytes <= SHORT_BYTES) return self->short_messages + index * SHORT_BYTES;
  return self->areas + (size_t)member * AREA_BYTES + offset;
}

static void wake_waiters(shm_arena *self) {
  _Atomic uint64_t *waiters = self->sleep_states[self->member].waiters;
  for (int32_t word = 0; word * 64 < self->members; word++) {
    if (!atomic_load(&waiters[word])) continue;
    for (uint64_t bits = atomic_exchange(&waiters[word], 0); bits; bits &= bits - 1) {
      int32_t member = word * 64 + __builtin_ctzll(bits);
      if (member < self->members)
        plait_wakeup_socket_send(self->socket, self->sleep_states[member].wakeup_address);
    }
  }
}

/* ---- Publishing ---- */

static void look_at_readers(shm_arena *self) {
  self->released_by_all = LEFT;
  for (int32_t member = 0; member < self->members; member++) {
    uint64_t released = atomic_load(&self->counters[member].released);
    if (released >= self->released_by_all) continue;
    self->released_by_all = released;
    self->slowest = member;
  }
  self->released_by_all = PLAIT_MIN(self->released_by_all, self->released);
}

static bool is_in_use(const shm_arena *self, const publication *old) {
  return old->step > self->released_by_all;
}

/* Slices have the start of the area to themselves. Among whole chunks they would shift those from
 * step to step, until every reader had mapped every page. */
static size_t lowest_place(size_t bytes) {
  return bytes <= SLICE_BYTES ? 0 : (size_t)ROWS * SLICE_BYTES;
}

/* The lowest offset from which that many bytes are free, which may be past the area. */
static size_t first_fit(const shm_arena *self, size_t bytes) {
  size_t first = lowest_place(bytes);
  for (const publication *old = self->rows; old < self->rows + ROWS;) {
    if (is_in_use(self, old) && old->first < first + bytes && first < old->end) {
      first = old->end;
      old = self->rows;
    } else {
      old++;
    }
  }
  return first;
}

static char *arena_reserve(plait_arena *arena, size_t bytes) {
  shm_arena *self = as_shm(arena);
  PLAIT_ASSERT(bytes <= PLAIT_ARENA_MESSAGE_MAX);
  uint64_t step = self->published + 1;
  publication *row = &self->rows[step % ROWS];
  size_t taken = bytes <= SHORT_BYTES ? 0 : plait_divide_up(bytes, PAGE) * PAGE;
  size_t first = first_fit(self, taken);
  if (is_in_use(self, row) || first > lowest_place(taken)) {
    look_at_readers(self);
    first = first_fit(self, taken);
    if (is_in_use(self, row) || first + taken > AREA_BYTES) return NULL;
  }
  *row = (publication){step, first, first + taken};
  self->reserved_bytes = bytes;
  return data_of(self, step, self->member, bytes, first);
}

static void arena_write(plait_arena *arena, char *to, const void *from, size_t bytes) {
  (void)arena;
  plait_copy(to, from, bytes);
}

static void arena_publish(plait_arena *arena, const void *header) {
  shm_arena *self = as_shm(arena);
  uint64_t step = ++self->published;
  PLAIT_ASSERT(self->rows[step % ROWS].step == step);
  cell *own = &self->cells[index_of(self, step, self->member)];
  memcpy(own->header, header, PLAIT_HEADER_BYTES);
  own->bytes = (uint32_t)self->reserved_bytes;
  if (self->reserved_bytes > SHORT_BYTES) own->offset = (uint32_t)self->rows[step % ROWS].first;
  atomic_store(&own->step, step);
  self->links[FOR_RELEASE].member = -1;
  wake_waiters(self);
}

static void arena_skip(plait_arena *arena) { as_shm(arena)->published++; }

static int32_t arena_slowest_reader(plait_arena *arena) { return as_shm(arena)->slowest; }

/* ---- Reading ---- */

static bool arena_read(plait_arena *arena, int32_t member, size_t offset, size_t wanted, void *into,
                       plait_message *message) {
  (void)into;
  shm_arena *self = as_shm(arena);
  uint64_t step = self->released + 1;
  cell *theirs = &self->cells[index_of(self, step, member)];
  if (atomic_load(&theirs->step) != step) return false;
  size_t bytes = *(volatile uint32_t *)&theirs->bytes;
  size_t first = bytes > SHORT_BYTES ? *(volatile uint32_t *)&theirs->offset : 0;
  if (first + bytes > AREA_BYTES) first = bytes = 0;
  offset = PLAIT_MIN(offset, bytes);
  *message = (plait_message){theirs->header, data_of(self, step, member, bytes, first) + offset,
                             PLAIT_MIN(wanted, bytes - offset)};
  return true;
}

static void arena_release(plait_arena *arena) {
  shm_arena *self = as_shm(arena);
  atomic_store(&self->counters[self->member].released, ++self->released);
  self->links[FOR_MESSAGE].member = -1;
  wake_waiters(self);
}

/* ---- Waiting, opening and closing ---- */

/* The two links share the socket. Emptying it for one may swallow the wake-up that has cleared this
 * member's bit for the other, so both bits are set each time. */
static short link_arm(plait_link *link, short events) {
  shm_arena *self = PLAIT_CONTAINER(link, waiting_link, link)->arena;
  plait_wakeup_socket_drain(self->socket);
  for (waiting_link *each = self->links; each < self->links + 2; each++)
    if (each->member >= 0)
      atomic_fetch_or(&self->sleep_states[each->member].waiters[self->member / 64],
                      UINT64_C(1) << self->member % 64);
  int32_t awaited = PLAIT_CONTAINER(link, waiting_link, link)->member;
  if (atomic_load(&self->counters[awaited].released) == LEFT) link->ended = events;
  return POLLIN;
}

static plait_link *arena_link_to_wait_on(plait_arena *arena, int32_t member, short event) {
  waiting_link *chosen = &as_shm(arena)->links[event == POLLOUT ? FOR_RELEASE : FOR_MESSAGE];
  chosen->member = member;
  chosen->link.ended = 0;
  return &chosen->link;
}

static void free_end(shm_arena *self) {
  if (self->cells) munmap(self->cells, layout_for((size_t)self->members).end);
  plait_close(self->socket);
  free(self);
}

static void arena_close(plait_arena *arena) {
  shm_arena *self = as_shm(arena);
  atomic_store(&self->counters[self->member].released, LEFT);
  wake_waiters(self);
  free_end(self);
}

static const plait_transport link_transport = {.name = "arena", .arm = link_arm};

static const plait_arena_transport transport = {.reserve = arena_reserve,
                                                .write = arena_write,
                                                .publish = arena_publish,
                                                .skip = arena_skip,
                                                .read = arena_read,
                                                .release = arena_release,
                                                .slowest_reader = arena_slowest_reader,
                                                .link_to_wait_on = arena_link_to_wait_on,
                                                .close = arena_close};

plait_status plait_shm_arena_prepare(int32_t members, int *segment) {
  return plait_segment_create(layout_for((size_t)members).end, segment);
}

plait_status plait_shm_arena_open(int segment, int32_t members, int32_t member,
                                  plait_arena **arena) {
  PLAIT_ASSERT(member >= 0 && member < members && members <= PLAIT_ARENA_MOST_MEMBERS);
  shm_arena *self = malloc(sizeof *self);
  if (!self) return plait_fail_memory("an arena");
  *self = (shm_arena){.arena.transport = &transport, .members = members, .member = member};
  layout at = layout_for((size_t)members);
  uint32_t address = 0;
  void *memory = NULL;
  plait_status status = plait_wakeup_socket_open(&self->socket, &address);
  if (status == PLAIT_OK) status = plait_segment_map(segment, at.end, &memory);
  if (status != PLAIT_OK) {
    free_end(self);
    return status;
  }
  self->cells = memory;
  self->counters = (counter *)((char *)memory + at.counters);
  self->sleep_states = (sleep_state *)((char *)memory + at.sleep_states);
  self->short_messages = (char *)memory + at.short_messages;
  self->areas = (char *)memory + at.areas;
  self->sleep_states[member].wakeup_address = address;
  for (int i = 0; i < 2; i++)
    self->links[i] =
        (waiting_link){{.transport = &link_transport, .descriptor = self->socket}, self, -1};
  *arena = &self->arena;
  return PLAIT_OK;
}
