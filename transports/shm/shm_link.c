/* Each direction is a ring of cells, which carry headers and short data. Longer data goes in slots,
 * which pass between the two sides. A core writes fastest where it has just read, so a reply goes
 * back in the slot that its request came in, and any other message in the slot that was read last.
 */
#include "shm/shm_link.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/copy.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "memory/segment.h"
#include "shm/filler.h"
#include "shm/loans.h"

/* Each side may have QUOTA slots on their way. They can all be held by replies that it is not ready
 * for, unless there are two more of them than the chunks by which a stage lags. Beyond those it has
 * a spare one, which lets it keep the slot that it has read and give back another. */
enum {
  CELLS = 64,
  QUOTA = PLAIT_MAX_PIPELINE_LAG + 2,
  SLOTS = 2 * (QUOTA + 1),
  CELL_DATA_BYTES = 1024,
  PAGE = 4096
};

/* Where a message's data is. The first numbers are slots, from the sender's quota. */
enum {
  REPLY = SLOTS, /* and the slots again, from the receiver's */
  IN_CELL = REPLY + SLOTS,
  LENT,      /* in the sender's tensor; the cell holds a `loan` */
  DELIVERED, /* in the receiver's, where its loan asked for the reply */
  NOWHERE
};

typedef struct {
  plait_place data, reply;
} loan;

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
  _Alignas(PAGE) char slots[SLOTS / 2][PLAIT_MESSAGE_MAX]; /* for either direction */
} direction;

typedef struct {
  plait_link link;
  plait_loans loans;
  plait_filler filler;
  direction *mapping, *out, *in;
  uint32_t sent, received;
  uint32_t released;   /* of those sent, as last seen */
  uint32_t free_slots; /* a bit each */
  uint32_t spare;
  uint32_t warm_slots; /* of the free ones and the spare: those that this side read last */
  uint32_t reserved;   /* where the next message is being made */
  uint32_t held;       /* where the data of the message being received is */
  uint32_t last_loan;  /* the count of messages sent when one was last lent */
  bool has_lent;
  char *reply_place; /* that the message being received asks for, or NULL */
} shm_link;

static shm_link *as_shm(plait_link *link) { return PLAIT_CONTAINER(link, shm_link, link); }

static char *data_at(shm_link *self, cell *c, uint32_t where, size_t bytes) {
  if (where == IN_CELL) return bytes <= sizeof c->short_data ? c->short_data : c->data;
  return self->mapping[where % 2].slots[where % SLOTS / 2];
}

static void end_link(shm_link *self) {
  self->link.ended = POLLIN | POLLOUT;
  if (self->loans.unmappable)
    self->link.fault =
        "it cannot map a peer's plait_alloc memory, for want of a descriptor (ulimit -n) or of "
        "address space";
}

static void wake_peer(shm_link *self, uint32_t events) {
  if ((atomic_load(&self->in->asleep) & events) && atomic_exchange(&self->in->asleep, 0))
    plait_loans_ring(&self->loans);
}

static bool has_free_cell(shm_link *self) {
  if (self->sent - self->released < CELLS) return true;
  self->released = atomic_load(&self->out->released);
  return self->sent - self->released < CELLS;
}

static uint32_t swap_with_spare(shm_link *self, uint32_t slot) {
  uint32_t spare = self->spare;
  self->spare = slot;
  return spare;
}

static bool take_slot(shm_link *self) {
  if (!self->free_slots && atomic_load(&self->out->returned))
    self->free_slots = atomic_exchange(&self->out->returned, 0) & ((1U << SLOTS) - 1);
  if (!self->free_slots) return false;
  uint32_t slot = (uint32_t)__builtin_ctz(self->free_slots);
  self->free_slots &= ~(1U << slot);
  self->reserved = self->warm_slots >> self->spare & 1 ? swap_with_spare(self, slot) : slot;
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
  return data_at(self, &self->out->cells[self->sent % CELLS], self->reserved, bytes);
}

static void *shm_reserve_reply(plait_link *link, size_t bytes) {
  shm_link *self = as_shm(link);
  if (self->reserved != NOWHERE || !has_free_cell(self)) return NULL;
  if (self->held == LENT && self->reply_place) {
    self->reserved = DELIVERED;
    return self->reply_place;
  }
  if (self->held >= REPLY) return NULL;
  self->reserved = REPLY + self->held;
  self->held = NOWHERE;
  return shm_reserve(link, bytes);
}

static void commit(shm_link *self, const void *header, size_t bytes) {
  cell *c = &self->out->cells[self->sent % CELLS];
  c->place = (uint32_t)bytes << 8 | self->reserved;
  memcpy(c->header, header, PLAIT_HEADER_BYTES);
  self->reserved = NOWHERE;
  atomic_store(&c->stamp, ++self->sent);
  wake_peer(self, POLLIN);
}

static bool shm_send(plait_link *link, const void *header, const void *data, size_t bytes) {
  shm_link *self = as_shm(link);
  if (self->reserved != DELIVERED) {
    void *buffer = shm_reserve(link, bytes);
    if (!buffer) return false;
    uint32_t slot = self->reserved < SLOTS ? 1U << self->reserved : 0;
    if (buffer != data && (slot & ~self->warm_slots))
      plait_filler_copy(&self->filler, buffer, data, bytes);
    else if (buffer != data)
      plait_copy(buffer, data, bytes);
    self->warm_slots &= ~slot;
  }
  commit(self, header, bytes);
  return true;
}

static bool shm_lend(plait_link *link, const void *header, plait_remote_buffer data,
                     plait_remote_buffer reply, size_t bytes) {
  shm_link *self = as_shm(link);
  loan lent = {.reply.entry = PLAIT_LOAN_ENTRIES};
  if (self->reserved != NOWHERE || !has_free_cell(self) ||
      !plait_loans_offer(&self->loans, data, self->sent, self->released, &lent.data))
    return false;
  if (reply.region) plait_loans_offer(&self->loans, reply, self->sent, self->released, &lent.reply);
  memcpy(self->out->cells[self->sent % CELLS].data, &lent, sizeof lent);
  self->reserved = LENT;
  commit(self, header, bytes);
  self->last_loan = self->sent;
  self->has_lent = true;
  return true;
}

static bool shm_repaid(plait_link *link) {
  shm_link *self = as_shm(link);
  if (!self->has_lent) return true;
  self->released = atomic_load(&self->out->released);
  self->has_lent = self->sent - self->released > self->sent - self->last_loan;
  return !self->has_lent;
}

/* NULL if the cell makes no sense. */
static char *find_data(shm_link *self, cell *c, uint32_t where, size_t bytes, void *into) {
  if (where > DELIVERED || bytes > (where == IN_CELL ? CELL_DATA_BYTES : PLAIT_MESSAGE_MAX))
    return NULL;
  if (where <= IN_CELL) return data_at(self, c, where, bytes);
  if (where == DELIVERED) return into;
  loan lent;
  memcpy(&lent, c->data, sizeof lent);
  self->reply_place = plait_loans_find(&self->loans, lent.reply, bytes);
  return plait_loans_find(&self->loans, lent.data, bytes);
}

static bool shm_receive(plait_link *link, size_t expected, void *into, plait_message *message) {
  (void)expected;
  shm_link *self = as_shm(link);
  cell *c = &self->in->cells[self->received % CELLS];
  if (atomic_load(&c->stamp) != self->received + 1) return false;
  uint32_t place = *(volatile uint32_t *)&c->place, where = place & 0xff, bytes = place >> 8;
  *message = (plait_message){c->header, find_data(self, c, where, bytes, into), bytes};
  if (message->data)
    self->held = where;
  else
    end_link(self);
  return message->data != NULL;
}

static void shm_release(plait_link *link) {
  shm_link *self = as_shm(link);
  if (self->held < IN_CELL) {
    self->warm_slots |= 1U << self->held % SLOTS;
    uint32_t freed = 1U << swap_with_spare(self, self->held % SLOTS);
    if (self->held < REPLY) {
      self->warm_slots &= ~freed;
      atomic_fetch_or(&self->in->returned, freed);
    } else {
      self->free_slots |= freed;
    }
  }
  self->held = NOWHERE;
  atomic_store(&self->in->released, ++self->received);
  wake_peer(self, POLLOUT);
}

static short shm_arm(plait_link *link, short events) {
  shm_link *self = as_shm(link);
  if (!plait_loans_listen(&self->loans)) end_link(self);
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
  plait_loans_close(&self->loans);
  free(self);
}

static const plait_transport transport = {.name = "shm",
                                          .reserve = shm_reserve,
                                          .reserve_reply = shm_reserve_reply,
                                          .send = shm_send,
                                          .send_zero_copy = shm_lend,
                                          .zero_copy_acknowledged = shm_repaid,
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
  direction *directions = memory;
  uint32_t first_slot = dialled ? QUOTA + 1 : 0;
  *self = (shm_link){.link = {.transport = &transport, .waitable.descriptor = stream.descriptor},
                     .loans.stream = stream,
                     .mapping = directions,
                     .out = &directions[dialled],
                     .in = &directions[!dialled],
                     .free_slots = ((1U << QUOTA) - 1) << first_slot,
                     .spare = first_slot + QUOTA,
                     .reserved = NOWHERE,
                     .held = NOWHERE};
  *link = &self->link;
  return PLAIT_OK;
}
