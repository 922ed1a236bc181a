/* Each direction is a ring of cells, which carry headers and short data, and a few slots for longer
 * data. A reply goes back in the slot that its request came in. */
#include "shm/shm_link.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/copy.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "shm/segment.h"

/* A rank's slots can all be held by replies that it is not ready for, unless there are two more of
 * them than the chunks by which a stage lags. */
enum { CELLS = 64, SLOTS = 4, CELL_DATA_BYTES = 1024, PAGE = 4096 };

/* Where a message's data is: in its cell, or in slot `where` of the sender, or of the receiver. */
enum { IN_CELL = 2 * SLOTS, NOWHERE };

typedef struct {
  /* The count of messages sent, stored last. It shares a cache line with the shortest data. */
  _Alignas(PLAIT_CACHE_LINE) _Atomic uint32_t stamp;
  uint32_t place; /* bytes << 8 | where */
  uint8_t header[PLAIT_HEADER_BYTES];
  char short_data[PLAIT_CACHE_LINE - 8 - PLAIT_HEADER_BYTES];
  char data[CELL_DATA_BYTES];
} cell;

/* Words stand two cache lines apart, as processors fetch lines in pairs. */
typedef struct {
  _Alignas(2 * PLAIT_CACHE_LINE) _Atomic uint32_t released; /* messages, by the receiver */
  _Atomic uint32_t returned;                                /* a bit for each slot */
  /* What the sender of this direction sleeps for. Each side writes its own word and then reads the
   * other's, in sequentially consistent order, so one of them sees the other. */
  _Alignas(2 * PLAIT_CACHE_LINE) _Atomic uint32_t asleep;
  _Alignas(2 * PLAIT_CACHE_LINE) cell cells[CELLS];
  _Alignas(PAGE) char slots[SLOTS][PLAIT_MESSAGE_MAX];
} direction;

typedef struct {
  plait_link link;
  plait_stream stream;
  direction *mapping, *out, *in;
  uint32_t sent, received;
  uint32_t released;   /* of those sent, as last seen */
  uint32_t free_slots; /* a bit each */
  uint32_t warm_slot;  /* the one that this core touched last */
  uint32_t reserved;   /* where the next message is being made */
  uint32_t held;       /* where the data of the message being received is */
} shm_link;

static shm_link *as_shm(plait_link *link) { return PLAIT_CONTAINER(link, shm_link, link); }

/* `where` is as the sender on `own` counts. */
static char *data_at(direction *own, direction *other, cell *c, uint32_t where, size_t bytes) {
  if (where == IN_CELL) return bytes <= sizeof c->short_data ? c->short_data : c->data;
  return where < SLOTS ? own->slots[where] : other->slots[where - SLOTS];
}

static void wake_peer(shm_link *self, uint32_t events) {
  if (!(atomic_load(&self->in->asleep) & events) || !atomic_exchange(&self->in->asleep, 0)) return;
  char bell = 0;
  /* A full socket wakes the peer as well, and a closed one is noticed by whoever waits. */
  (void)plait_stream_send(&self->stream, &(struct iovec){&bell, 1}, 1);
}

static bool has_free_cell(shm_link *self) {
  if (self->sent - self->released < CELLS) return true;
  self->released = atomic_load(&self->out->released);
  return self->sent - self->released < CELLS;
}

static bool take_slot(shm_link *self) {
  if (!self->free_slots && atomic_load(&self->out->returned))
    self->free_slots = atomic_exchange(&self->out->returned, 0) & ((1U << SLOTS) - 1);
  if (!self->free_slots) return false;
  bool warm = self->free_slots >> self->warm_slot & 1;
  self->reserved = warm ? self->warm_slot : (uint32_t)__builtin_ctz(self->free_slots);
  self->free_slots &= ~(1U << self->reserved);
  return true;
}

static void *shm_reserve(plait_link *link, size_t bytes) {
  shm_link *self = as_shm(link);
  if (self->reserved == NOWHERE) {
    if (!has_free_cell(self)) return NULL;
    if (bytes <= CELL_DATA_BYTES)
      self->reserved = IN_CELL;
    else if (!take_slot(self))
      return NULL;
  }
  return data_at(self->out, self->in, &self->out->cells[self->sent % CELLS], self->reserved, bytes);
}

static void *shm_reserve_reply(plait_link *link, size_t bytes) {
  shm_link *self = as_shm(link);
  if (self->held >= SLOTS || self->reserved != NOWHERE || !has_free_cell(self)) return NULL;
  self->reserved = SLOTS + self->held;
  self->held = NOWHERE;
  return shm_reserve(link, bytes);
}

static bool shm_send(plait_link *link, const void *header, const void *data, size_t bytes) {
  shm_link *self = as_shm(link);
  void *buffer = shm_reserve(link, bytes);
  if (!buffer) return false;
  if (buffer != data && bytes > 0) plait_copy(buffer, data, bytes);
  cell *c = &self->out->cells[self->sent % CELLS];
  c->place = (uint32_t)bytes << 8 | self->reserved;
  memcpy(c->header, header, PLAIT_HEADER_BYTES);
  self->reserved = NOWHERE;
  atomic_store(&c->stamp, ++self->sent);
  wake_peer(self, POLLIN);
  return true;
}

static bool shm_receive(plait_link *link, size_t expected, void *into, plait_message *message) {
  (void)expected, (void)into;
  shm_link *self = as_shm(link);
  cell *c = &self->in->cells[self->received % CELLS];
  if (atomic_load(&c->stamp) != self->received + 1) return false;
  uint32_t place = *(volatile uint32_t *)&c->place, where = place & 0xff, bytes = place >> 8;
  if (where > IN_CELL || bytes > (where == IN_CELL ? CELL_DATA_BYTES : PLAIT_MESSAGE_MAX)) {
    link->ended = POLLIN | POLLOUT;
    return false;
  }
  self->held = where;
  *message = (plait_message){c->header, data_at(self->in, self->out, c, where, bytes), bytes};
  return true;
}

static void shm_release(plait_link *link) {
  shm_link *self = as_shm(link);
  if (self->held < SLOTS) {
    atomic_fetch_or(&self->in->returned, 1U << self->held);
  } else if (self->held < IN_CELL) {
    self->warm_slot = self->held - SLOTS;
    self->free_slots |= 1U << self->warm_slot;
  }
  self->held = NOWHERE;
  atomic_store(&self->in->released, ++self->received);
  wake_peer(self, POLLOUT);
}

static short shm_arm(plait_link *link, short events) {
  shm_link *self = as_shm(link);
  char bells[64];
  if (plait_stream_receive(&self->stream, &(struct iovec){bells, sizeof bells}, 1) < 0)
    link->ended = POLLIN | POLLOUT;
  atomic_store(&self->out->asleep, (uint32_t)events);
  return POLLIN;
}

static bool shm_delivered(plait_link *link) {
  (void)link;
  return true;
}

static void shm_close(plait_link *link) {
  shm_link *self = as_shm(link);
  munmap(self->mapping, 2 * sizeof(direction));
  plait_stream_close(&self->stream);
  free(self);
}

static const plait_transport transport = {.name = "shm",
                                          .reserve = shm_reserve,
                                          .reserve_reply = shm_reserve_reply,
                                          .send = shm_send,
                                          .receive = shm_receive,
                                          .release = shm_release,
                                          .arm = shm_arm,
                                          .delivered = shm_delivered,
                                          .close = shm_close};

plait_status plait_shm_link_prepare(int *segment) {
  return plait_segment_create(2 * sizeof(direction), segment);
}

plait_status plait_shm_link_open(plait_stream stream, int segment, bool dialled,
                                 plait_link **link) {
  void *memory = NULL;
  shm_link *self = malloc(sizeof *self);
  plait_status status = self ? plait_segment_map(segment, 2 * sizeof(direction), &memory)
                             : plait_fail_memory("a shared-memory link");
  plait_close(segment);
  if (status != PLAIT_OK) {
    plait_stream_close(&stream);
    free(self);
    return status;
  }
  /* A forked child has no use for it, and would keep it from being freed. */
  (void)madvise(memory, 2 * sizeof(direction), MADV_DONTFORK);
  direction *directions = memory;
  *self = (shm_link){.link = {.transport = &transport, .waitable.descriptor = stream.descriptor},
                     .stream = stream,
                     .mapping = directions,
                     .out = &directions[dialled],
                     .in = &directions[!dialled],
                     .free_slots = (1U << SLOTS) - 1,
                     .reserved = NOWHERE,
                     .held = NOWHERE};
  *link = &self->link;
  return PLAIT_OK;
}
