/* The shared-memory protocol.
 *
 * Cells. Each direction has a FIFO of cells, with one writer and one reader, and every message
 * takes one cell. The sender fills in the cell and then stores the message's sequence number in it.
 * The receiver polls that number in its next cell. When it has finished with the message it
 * advances the `released` counter, which tells the sender that the cell is free. Data of up to
 * CELL_DATA_BYTES travels in the cell itself.
 *
 * Slots. Longer data travels in a slot, which the cell names. Slots belong to no direction: each is
 * owned by one end at a time, and sending it makes the receiver its owner. That is because a core
 * writes fastest to memory that it has just read. So a receiver keeps the slot that it has read, as
 * its spare, to use for its next send, and gives up its previous spare instead. It does so by
 * setting that slot's bit in `returned`, where the sender collects it. Thus each end always has one
 * spare, and SLOT_QUOTA further slots that are either free or in flight.
 *
 * Replies. A receiver may overwrite a slot with its reply, and send the same slot back. It stays in
 * the quota of the end that first sent it, which frees a slot when it releases the reply.
 *
 * Zero-copy sends. If the data lies in memory from plait_alloc, the cell may carry only its
 * address, which the receiver resolves in the registration cache. Releasing the message
 * acknowledges it. The cell may also name a buffer of the sender's, to which the receiver writes
 * its reply directly.
 *
 * Send and receive. A link for these has an overflow queue as well (overflow.h). It uses fewer
 * cells, and on a host with many ranks shorter fragments, so that all of a rank's links together
 * touch only a few MiB.
 *
 * Sleeping. An end that is about to sleep stores the events that it waits for in `wake_events`, and
 * then checks the FIFO again. Its peer changes the FIFO, and then reads `wake_events`. All four
 * accesses are sequentially consistent, so either the first end sees the change, or the second sees
 * the events and sends a wake-up over the socket.
 *
 * The peer can write anything to the segment at any time. So what is read from it is read once and
 * checked: a faulty peer can corrupt data, but cannot make this end access other memory. */
#include "shm/shm_link.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/assert.h"
#include "base/copy.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "memory/segment.h"
#include "shm/adaptive_copy.h"
#include "shm/notification.h"
#include "shm/overflow.h"
#include "shm/registration_cache.h"

enum {
  CELLS = 64,
  P2P_CELLS = 16,
  /* A reply keeps its slot until the pipeline is ready for it. With fewer slots than this, such
   * replies could take up the whole quota, and their receiver could not send the next chunk. */
  SLOT_QUOTA = PLAIT_MAX_PIPELINE_LAG + 2,
  SLOTS = 2 * (SLOT_QUOTA + 1),
  CELL_DATA_BYTES = 1024,
  PAGE = 4096
};

enum {
  FRAGMENT_BYTES_FOR_ALL_PEERS = 1024 * 1024,
  LONGEST_FRAGMENT = 128 * 1024,
  SHORTEST_FRAGMENT = 4 * 1024
};

/* The location of a message's data. A number below SLOTS is that slot, from the sender's quota. */
enum {
  FIRST_REPLY_SLOT = SLOTS, /* plus the number of a slot from the receiver's quota */
  IN_CELL = FIRST_REPLY_SLOT + SLOTS,
  IN_SENDER_BUFFER, /* a zero-copy send; the cell's data is a zero_copy_addresses */
  IN_REPLY_BUFFER,  /* the buffer that the receiver named in its own zero-copy send */
  NOWHERE
};

typedef struct {
  plait_remote_address data, reply;
} zero_copy_addresses;

/* The sequence number, the header and the shortest data share one cache line. */
typedef struct {
  _Alignas(PLAIT_CACHE_LINE) _Atomic uint32_t sequence; /* counts messages from 1 */
  uint32_t size_and_location;                           /* bytes << 8 | location */
  uint8_t header[PLAIT_HEADER_BYTES];
  char short_data[PLAIT_CACHE_LINE - 8 - PLAIT_HEADER_BYTES];
  char data[CELL_DATA_BYTES];
} fifo_cell;

/* The segment is two of these. What different ends write lies two cache lines apart, because
 * processors fetch lines in pairs. */
typedef struct {
  _Alignas(2 * PLAIT_CACHE_LINE) _Atomic uint32_t released;    /* counts messages */
  _Atomic uint32_t returned;                                   /* a bit for each slot */
  _Alignas(2 * PLAIT_CACHE_LINE) _Atomic uint32_t wake_events; /* of this direction's sender */
  _Alignas(2 * PLAIT_CACHE_LINE) fifo_cell cells[CELLS];
  _Alignas(PAGE) char slots[SLOTS / 2][PLAIT_MESSAGE_MAX]; /* used in either direction */
  plait_overflow overflow;
} direction;

/* One end of a link, in private memory. */
typedef struct {
  plait_link link;
  plait_stream socket;
  plait_registration_cache registrations;
  plait_copy_timings copy_timings;
  direction *mapping, *out, *in;
  plait_overflow_writer overflow_out;
  plait_overflow_reader overflow_in;
  uint32_t cell_mask;      /* one less than the number of cells in use */
  uint32_t sent, received; /* count messages, and wrap around */
  uint32_t released;       /* the last value that was read from out->released */
  uint32_t free_slots;     /* a bit for each slot */
  uint32_t spare;          /* the number of a slot */
  uint32_t recently_read; /* a bit for each free or spare slot that this end was the last to read */
  uint32_t reserved;      /* the location in which the next message is being built */
  uint32_t held;          /* the location of the held message's data */
  char *reply_buffer;     /* the one that the held zero-copy message names, or NULL */

  /* These serve the assertions, and are kept up only while those are on. */
  bool holds_message;
  bool peer_duplicated_slot; /* the peer has handed over a slot that this end owned already */
} shm_link;

static shm_link *as_shm(plait_link *link) { return PLAIT_CONTAINER(link, shm_link, link); }

/* ---- Who owns a slot ---- */

static inline uint32_t slot_bit(uint32_t location) {
  return location < IN_CELL ? 1U << location % SLOTS : 0;
}

static inline uint32_t owned_slots(const shm_link *self) {
  return self->free_slots | slot_bit(self->spare) | slot_bit(self->reserved) | slot_bit(self->held);
}

/* No slot is more than one of free, spare, reserved and held, unless the peer has caused that. Sets
 * of bits are disjoint exactly if their sum is their union. */
static inline bool slots_are_distinct(const shm_link *self) {
  uint32_t sum =
      self->free_slots + slot_bit(self->spare) + slot_bit(self->reserved) + slot_bit(self->held);
  return self->peer_duplicated_slot || sum == owned_slots(self);
}

#ifdef PLAIT_ASSERTS_ON
static void note_slots_from_peer(shm_link *self, uint32_t slots) {
  self->peer_duplicated_slot |= (slots & owned_slots(self)) != 0;
}
static void note_holding(shm_link *self, bool holds) { self->holds_message = holds; }
#else
static void note_slots_from_peer(shm_link *self, uint32_t slots) { (void)self, (void)slots; }
static void note_holding(shm_link *self, bool holds) { (void)self, (void)holds; }
#endif

/* ---- Sending ---- */

static char *data_at(shm_link *self, fifo_cell *cell, uint32_t location, size_t bytes) {
  if (location == IN_CELL) return bytes <= sizeof cell->short_data ? cell->short_data : cell->data;
  return self->mapping[location % 2].slots[location % SLOTS / 2];
}

static void end_link(shm_link *self) {
  self->link.ended = POLLIN | POLLOUT;
  if (self->registrations.mapping_failed)
    self->link.fault =
        "it cannot map a peer's plait_alloc memory, for want of a descriptor (ulimit -n) or of "
        "address space";
}

static void wake_peer(shm_link *self, uint32_t events) {
  if ((atomic_load(&self->in->wake_events) & events) && atomic_exchange(&self->in->wake_events, 0))
    plait_shm_send_wakeup(&self->socket);
}

static bool has_free_cell(shm_link *self) {
  if (self->sent - self->released <= self->cell_mask) return true;
  self->released = atomic_load(&self->out->released);
  return self->sent - self->released <= self->cell_mask;
}

static uint32_t swap_with_spare(shm_link *self, uint32_t slot) {
  uint32_t spare = self->spare;
  self->spare = slot;
  return spare;
}

/* Uses up one slot of the quota. The slot that is reserved is the spare, if that is in the cache.
 */
static bool reserve_slot(shm_link *self) {
  PLAIT_ASSERT(self->reserved == NOWHERE);
  if (!self->free_slots && atomic_load(&self->out->returned)) {
    uint32_t returned = atomic_exchange(&self->out->returned, 0) & ((1U << SLOTS) - 1);
    note_slots_from_peer(self, returned);
    self->free_slots = returned;
  }
  if (!self->free_slots) return false;
  uint32_t slot = (uint32_t)__builtin_ctz(self->free_slots);
  self->free_slots &= ~(1U << slot);
  self->reserved = self->recently_read >> self->spare & 1 ? swap_with_spare(self, slot) : slot;
  PLAIT_ASSERT(slots_are_distinct(self));
  return true;
}

static void *shm_reserve(plait_link *link, size_t bytes) {
  shm_link *self = as_shm(link);
  PLAIT_ASSERT(bytes <= PLAIT_MESSAGE_MAX);
  if (self->reserved == NOWHERE) {
    if (!has_free_cell(self)) return NULL;
    if (bytes <= CELL_DATA_BYTES)
      self->reserved = IN_CELL;
    else if (!reserve_slot(self))
      return NULL;
  }
  PLAIT_ASSERT(self->reserved < IN_CELL || (self->reserved == IN_CELL && bytes <= CELL_DATA_BYTES));
  return data_at(self, &self->out->cells[self->sent & self->cell_mask], self->reserved, bytes);
}

static void *shm_reserve_reply(plait_link *link, size_t bytes) {
  shm_link *self = as_shm(link);
  if (self->reserved != NOWHERE || !has_free_cell(self)) return NULL;
  if (self->held == IN_SENDER_BUFFER && self->reply_buffer) {
    self->reserved = IN_REPLY_BUFFER;
    return self->reply_buffer;
  }
  if (self->held >= FIRST_REPLY_SLOT) return NULL;
  PLAIT_ASSERT(self->holds_message);
  self->reserved = FIRST_REPLY_SLOT + self->held;
  self->held = NOWHERE;
  PLAIT_ASSERT(slots_are_distinct(self));
  return shm_reserve(link, bytes);
}

static void publish(shm_link *self, const void *header, size_t bytes) {
  PLAIT_ASSERT(self->reserved != NOWHERE && bytes <= PLAIT_MESSAGE_MAX);
  PLAIT_ASSERT(slots_are_distinct(self));
  fifo_cell *cell = &self->out->cells[self->sent & self->cell_mask];
  cell->size_and_location = (uint32_t)bytes << 8 | self->reserved;
  memcpy(cell->header, header, PLAIT_HEADER_BYTES);
  self->reserved = NOWHERE;
  atomic_store(&cell->sequence, ++self->sent);
  wake_peer(self, POLLIN);
}

static bool shm_send(plait_link *link, const void *header, const void *data, size_t bytes) {
  shm_link *self = as_shm(link);
  if (self->reserved != IN_REPLY_BUFFER) {
    void *buffer = shm_reserve(link, bytes);
    if (!buffer) return false;
    uint32_t slot = self->reserved < SLOTS ? 1U << self->reserved : 0;
    if (buffer != data && (slot & ~self->recently_read))
      plait_adaptive_copy(&self->copy_timings, buffer, data, bytes);
    else if (buffer != data)
      plait_copy(buffer, data, bytes);
    self->recently_read &= ~slot;
  }
  publish(self, header, bytes);
  return true;
}

static bool shm_send_zero_copy(plait_link *link, const void *header, plait_remote_buffer data,
                               plait_remote_buffer reply, size_t bytes, uint32_t *number) {
  shm_link *self = as_shm(link);
  zero_copy_addresses addresses = {.reply.entry = PLAIT_REGISTRATION_ENTRIES};
  if (self->reserved != NOWHERE || !has_free_cell(self) ||
      !plait_registration_cache_export(&self->registrations, data, self->sent, self->released,
                                       &addresses.data))
    return false;
  if (reply.region)
    plait_registration_cache_export(&self->registrations, reply, self->sent, self->released,
                                    &addresses.reply);
  memcpy(self->out->cells[self->sent & self->cell_mask].data, &addresses, sizeof addresses);
  self->reserved = IN_SENDER_BUFFER;
  publish(self, header, bytes);
  *number = self->sent;
  return true;
}

static bool shm_zero_copy_acknowledged(plait_link *link, uint32_t number) {
  shm_link *self = as_shm(link);
  if (self->sent - self->released > self->sent - number)
    self->released = atomic_load(&self->out->released);
  return self->sent - self->released <= self->sent - number;
}

/* ---- Receiving ---- */

/* Returns NULL if the cell is invalid. */
static char *find_data(shm_link *self, fifo_cell *cell, uint32_t location, size_t bytes,
                       void *into) {
  if (location > IN_REPLY_BUFFER ||
      bytes > (location == IN_CELL ? CELL_DATA_BYTES : PLAIT_MESSAGE_MAX))
    return NULL;
  if (location <= IN_CELL) return data_at(self, cell, location, bytes);
  if (location == IN_REPLY_BUFFER) return into;
  zero_copy_addresses addresses;
  memcpy(&addresses, cell->data, sizeof addresses);
  self->reply_buffer =
      plait_registration_cache_resolve(&self->registrations, addresses.reply, bytes);
  return plait_registration_cache_resolve(&self->registrations, addresses.data, bytes);
}

static bool shm_receive(plait_link *link, size_t expected, void *into, plait_message *message) {
  (void)expected;
  shm_link *self = as_shm(link);
  /* A held message whose slot was taken for the reply cannot be received again. */
  PLAIT_ASSERT(self->holds_message == (self->held != NOWHERE));
  fifo_cell *cell = &self->in->cells[self->received & self->cell_mask];
  if (atomic_load(&cell->sequence) != self->received + 1) return false;
  uint32_t packed = *(volatile uint32_t *)&cell->size_and_location, location = packed & 0xff,
           bytes = packed >> 8;
  *message = (plait_message){cell->header, find_data(self, cell, location, bytes, into), bytes};
  if (!message->data) {
    end_link(self);
    return false;
  }
  if (location != self->held) note_slots_from_peer(self, slot_bit(location));
  note_holding(self, true);
  self->held = location;
  return true;
}

static void shm_release(plait_link *link) {
  shm_link *self = as_shm(link);
  PLAIT_ASSERT(self->holds_message);
  note_holding(self, false);
  if (self->held < IN_CELL) {
    self->recently_read |= 1U << self->held % SLOTS;
    uint32_t freed = 1U << swap_with_spare(self, self->held % SLOTS);
    if (self->held < FIRST_REPLY_SLOT) {
      self->recently_read &= ~freed;
      PLAIT_ASSERT(self->peer_duplicated_slot || !(freed & owned_slots(self)));
      atomic_fetch_or(&self->in->returned, freed);
    } else {
      self->free_slots |= freed;
    }
  }
  self->held = NOWHERE;
  PLAIT_ASSERT(slots_are_distinct(self));
  atomic_store(&self->in->released, ++self->received);
  wake_peer(self, POLLOUT);
}

/* ---- With the overflow queue ---- */

static void *p2p_reserve_overflow(plait_link *link, size_t bytes) {
  PLAIT_ASSERT(as_shm(link)->reserved == NOWHERE);
  return plait_overflow_reserve(&as_shm(link)->overflow_out, bytes);
}

/* A message that is longer than a fragment would leave more pages touched in every slot. */
static bool goes_to_overflow(const shm_link *self, size_t bytes) {
  return self->overflow_out.reserved || bytes > self->link.fragment_bytes;
}

static void *p2p_reserve(plait_link *link, size_t bytes) {
  return (goes_to_overflow(as_shm(link), bytes) ? p2p_reserve_overflow : shm_reserve)(link, bytes);
}

static bool p2p_send(plait_link *link, const void *header, const void *data, size_t bytes) {
  shm_link *self = as_shm(link);
  if (!goes_to_overflow(self, bytes)) return shm_send(link, header, data, bytes);
  void *buffer = p2p_reserve_overflow(link, bytes);
  if (!buffer) return false;
  if (buffer != data) plait_copy(buffer, data, bytes);
  plait_overflow_write(&self->overflow_out, header, bytes, self->sent);
  wake_peer(self, POLLIN);
  return true;
}

/* The cell is looked at first. If it is there, so is any record that was written before it. */
static bool p2p_receive(plait_link *link, size_t expected, void *into, plait_message *message) {
  shm_link *self = as_shm(link);
  bool has_cell = shm_receive(link, expected, into, message);
  if (plait_overflow_is_empty(&self->overflow_in) ||
      !plait_overflow_read(&self->overflow_in, self->received, message))
    return has_cell;
  if (!message->data) end_link(self);
  return message->data != NULL;
}

static void p2p_release(plait_link *link) {
  shm_link *self = as_shm(link);
  if (self->overflow_in.held_bytes == 0) {
    shm_release(link);
    return;
  }
  plait_overflow_release(&self->overflow_in);
  wake_peer(self, POLLOUT);
}

/* ---- Waiting, opening and closing ---- */

static short shm_arm(plait_link *link, short events) {
  shm_link *self = as_shm(link);
  if (!plait_registration_cache_drain_socket(&self->registrations)) end_link(self);
  atomic_store(&self->out->wake_events, (uint32_t)events);
  return POLLIN;
}

/* What was sent stays in the peer's own mapping of the segment. */
static bool shm_delivered(plait_link *link) {
  (void)link;
  return true;
}

static void shm_close(plait_link *link) {
  shm_link *self = as_shm(link);
  munmap(self->mapping, 2 * sizeof(direction));
  plait_registration_cache_free(&self->registrations);
  plait_stream_close(&self->socket);
  free(self);
}

static const plait_transport transport = {.name = "shm",
                                          .reserve = shm_reserve,
                                          .reserve_reply = shm_reserve_reply,
                                          .send = shm_send,
                                          .send_zero_copy = shm_send_zero_copy,
                                          .zero_copy_acknowledged = shm_zero_copy_acknowledged,
                                          .receive = shm_receive,
                                          .release = shm_release,
                                          .arm = shm_arm,
                                          .delivered = shm_delivered,
                                          .close = shm_close};

static const plait_transport p2p_transport = {.name = "shm",
                                              .reserve = p2p_reserve,
                                              .reserve_overflow = p2p_reserve_overflow,
                                              .send = p2p_send,
                                              .receive = p2p_receive,
                                              .release = p2p_release,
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
  uint32_t first_slot = dialled ? SLOT_QUOTA + 1 : 0;
  *self = (shm_link){.link = {.transport = &transport, .descriptor = stream.descriptor},
                     .socket = stream,
                     .registrations.socket = &self->socket,
                     .mapping = directions,
                     .out = &directions[dialled],
                     .in = &directions[!dialled],
                     .free_slots = ((1U << SLOT_QUOTA) - 1) << first_slot,
                     .spare = first_slot + SLOT_QUOTA,
                     .overflow_out.queue = &directions[dialled].overflow,
                     .overflow_in.queue = &directions[!dialled].overflow,
                     .cell_mask = CELLS - 1,
                     .reserved = NOWHERE,
                     .held = NOWHERE};
  PLAIT_ASSERT(slots_are_distinct(self));
  *link = &self->link;
  return PLAIT_OK;
}

void plait_shm_link_use_for_p2p(plait_link *link, int32_t local_ranks) {
  shm_link *self = as_shm(link);
  PLAIT_ASSERT(self->sent == 0 && self->received == 0);
  size_t bytes = LONGEST_FRAGMENT;
  while (bytes > SHORTEST_FRAGMENT && bytes * (size_t)local_ranks > FRAGMENT_BYTES_FOR_ALL_PEERS)
    bytes /= 2;
  link->transport = &p2p_transport;
  link->fragment_bytes = bytes;
  self->cell_mask = P2P_CELLS - 1;
}
