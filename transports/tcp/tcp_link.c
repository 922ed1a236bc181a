/* Messages over byte streams. Each is a prefix, which holds the length and the header, followed by
 * the data. Both move in one system call where the socket allows, and long data moves directly
 * between the socket and the caller's memory.
 *
 * On a link with several rails, each direction has a main rail, which carries the prefixes and so
 * keeps the messages in order. A long message is striped: the main rail has the start of its data,
 * and the other rails have the parts that the prefix lists, in the order of their numbers and with
 * nothing around them. */
#include "tcp/tcp_link.h"

#include <stdlib.h>
#include <string.h>

#include "base/assert.h"
#include "base/error.h"

enum {
  /* Up to this length, copying the data next to the prefix costs less than a second iovec. */
  COPY_THRESHOLD = 2048,
  PART_UNIT = 256,
};
_Static_assert(PLAIT_TCP_MESSAGE_MAX / PART_UNIT <= UINT16_MAX, "a prefix can hold any part");

typedef struct {
  uint32_t bytes;
  uint32_t next_main_rail;         /* on which the next prefix comes */
  uint16_t parts[PLAIT_MAX_RAILS]; /* in PART_UNITs, and 0 for the main rail */
  uint8_t header[PLAIT_HEADER_BYTES];
} prefix;
_Static_assert(sizeof(prefix) == PLAIT_CACHE_LINE, "the data directly follows, on a cache line");

/* One direction of a link, and its message in progress. */
typedef struct {
  unsigned main_rail;
  unsigned unfinished;           /* the other rails that have more of the message to move */
  size_t main_bytes;             /* of the data */
  size_t moved[PLAIT_MAX_RAILS]; /* on the main rail, with the prefix */
  _Alignas(PLAIT_CACHE_LINE) prefix prefix;
  char data[PLAIT_TCP_MESSAGE_MAX]; /* its pages are touched only by messages that need them */
} direction;

/* Bytes that were read from a rail before they were asked for. */
typedef struct {
  size_t first, end, rail;
  char bytes[sizeof(prefix) + PLAIT_EAGER_LIMIT];
} read_ahead;

typedef struct {
  plait_link link;
  bool is_sending;   /* `outgoing` has a message */
  bool is_reading;   /* some of the incoming data has been asked for */
  char *destination; /* where that goes */
  plait_rails rails;
  direction outgoing, incoming;
  read_ahead ahead;
} tcp_link;

static tcp_link *as_tcp(plait_link *link) { return PLAIT_CONTAINER(link, tcp_link, link); }

/* ---- Either direction ---- */

static size_t part_bytes(const prefix *of, unsigned rail) {
  return (size_t)of->parts[rail] * PART_UNIT;
}

/* Takes the message's layout from its prefix. False if the parts are more than the message. */
static bool lay_out(direction *message) {
  size_t striped = 0;
  message->unfinished = 0;
  for (unsigned rail = 0; rail < PLAIT_MAX_RAILS; rail++) {
    if (!message->prefix.parts[rail]) continue;
    striped += part_bytes(&message->prefix, rail);
    message->unfinished |= 1U << rail;
    if (rail != message->main_rail) message->moved[rail] = 0;
  }
  message->main_bytes = message->prefix.bytes - striped;
  return striped <= message->prefix.bytes;
}

static bool has_moved_prefix(const direction *message) {
  return message->moved[message->main_rail] >= sizeof(prefix);
}

/* The rails that have more of the message to move. */
static unsigned awaited_rails(const direction *message) {
  bool main_is_done = message->moved[message->main_rail] == sizeof(prefix) + message->main_bytes;
  return message->unfinished | (unsigned)!main_is_done << message->main_rail;
}

static void end_message(direction *message) {
  message->main_rail = message->prefix.next_main_rail;
  message->moved[message->main_rail] = 0;
}

/* Describes what is left of the prefix and of `bytes` behind it, and returns the number of iovecs.
 */
static int describe_main_part(direction *message, const char *data, size_t bytes,
                              struct iovec parts[2]) {
  size_t done = message->moved[message->main_rail];
  if (done >= sizeof(prefix)) {
    parts[0] =
        (struct iovec){(char *)data + (done - sizeof(prefix)), sizeof(prefix) + bytes - done};
    return 1;
  }
  bool contiguous = data == message->data || bytes == 0;
  parts[0] = (struct iovec){(char *)&message->prefix + done,
                            sizeof(prefix) - done + (contiguous ? bytes : 0)};
  parts[1] = (struct iovec){(char *)data, bytes};
  return contiguous ? 1 : 2;
}

static struct iovec describe_other_part(const direction *message, const char *data, unsigned rail) {
  data += message->main_bytes + message->moved[rail];
  for (unsigned before = 0; before < rail; before++) data += part_bytes(&message->prefix, before);
  return (struct iovec){(char *)data, part_bytes(&message->prefix, rail) - message->moved[rail]};
}

/* True if another rail than the main one has moved all of its part. */
static bool finish_part(direction *message, unsigned rail) {
  if (message->moved[rail] < part_bytes(&message->prefix, rail)) return false;
  message->unfinished &= ~(1U << rail);
  return true;
}

static void record_transfer(plait_link *link, ssize_t moved, size_t *done, short event) {
  if (moved < 0) {
    link->ended |= event;
  } else {
    *done += (size_t)moved;
    link->bytes_moved += (uint64_t)moved;
  }
}

/* ---- Sending ---- */

static void *tcp_reserve(plait_link *link, size_t bytes) {
  (void)bytes;
  return as_tcp(link)->outgoing.data;
}

static void stripe(tcp_link *self) {
  plait_rails *rails = &self->rails;
  direction *message = &self->outgoing;
  self->link.bytes_moved += (uint64_t)plait_rails_hear(rails, rails->unheard);
  size_t parts[PLAIT_MAX_RAILS];
  plait_rails_divide(rails, message->prefix.bytes, parts);
  parts[message->main_rail] = 0;
  for (unsigned rail = 0; rail < PLAIT_MAX_RAILS; rail++)
    message->prefix.parts[rail] = (uint16_t)(parts[rail] / PART_UNIT);
  message->prefix.next_main_rail = rails->best;
  (void)lay_out(message);
  rails->written |= message->unfinished | 1U << message->main_rail;
}

static void write_rail(tcp_link *self, unsigned rail, const struct iovec *parts, int count) {
  record_transfer(&self->link, plait_stream_send(&self->rails.streams[rail], parts, count),
                  &self->outgoing.moved[rail], POLLOUT);
}

static bool tcp_send(plait_link *link, const void *header, const void *data, size_t bytes) {
  tcp_link *self = as_tcp(link);
  direction *message = &self->outgoing;
  if (link->ended & POLLOUT) return false;
  PLAIT_ASSERT(bytes <= PLAIT_TCP_MESSAGE_MAX);
  /* A message that has been begun is finished before another is started. */
  PLAIT_ASSERT(!self->is_sending || message->prefix.bytes == bytes);
  if (bytes <= COPY_THRESHOLD && data != message->data) {
    if (bytes > 0) memcpy(message->data, data, bytes);
    data = message->data;
  }
  memcpy(message->prefix.header, header, PLAIT_HEADER_BYTES);
  if (!self->is_sending) {
    message->main_bytes = message->prefix.bytes = (uint32_t)bytes;
    if (plait_rails_are_several(&self->rails)) stripe(self);
  }
  struct iovec parts[2];
  if (awaited_rails(message) >> message->main_rail & 1)
    write_rail(self, message->main_rail, parts,
               describe_main_part(message, data, message->main_bytes, parts));
  PLAIT_FOR_EACH_RAIL (rail, message->unfinished) {
    parts[0] = describe_other_part(message, data, rail);
    write_rail(self, rail, parts, 1);
    (void)finish_part(message, rail);
  }
  self->is_sending = awaited_rails(message) != 0;
  if (!self->is_sending) end_message(message);
  return !self->is_sending;
}

/* ---- Receiving ---- */

static void read_socket(tcp_link *self, unsigned rail, const struct iovec *parts, int count,
                        size_t *done) {
  plait_rails *rails = &self->rails;
  if (self->link.ended & POLLIN) return;
  if (rails->unheard >> rail & 1) (void)plait_rails_hear(rails, 1U << rail);
  if (rails->unheard >> rail & 1) return;
  record_transfer(&self->link, plait_stream_receive(&rails->streams[rail], parts, count), done,
                  POLLIN);
}

static size_t bytes_read_ahead(const tcp_link *self, unsigned rail) {
  return self->ahead.rail == rail ? self->ahead.end - self->ahead.first : 0;
}

static void read_rail(tcp_link *self, unsigned rail, const struct iovec *parts, int count) {
  read_ahead *ahead = &self->ahead;
  if (!bytes_read_ahead(self, rail)) {
    read_socket(self, rail, parts, count, &self->incoming.moved[rail]);
    return;
  }
  for (int i = 0; i < count; i++) {
    size_t bytes = PLAIT_MIN(parts[i].iov_len, ahead->end - ahead->first);
    memcpy(parts[i].iov_base, ahead->bytes + ahead->first, bytes);
    ahead->first += bytes;
    record_transfer(&self->link, (ssize_t)bytes, &self->incoming.moved[rail], POLLIN);
  }
}

/* Continues the prefix and `bytes` behind it. Asking for no more than that leaves the next message
 * in the socket. */
static void read_main_part(tcp_link *self, size_t bytes, bool may_read_ahead) {
  direction *message = &self->incoming;
  read_ahead *ahead = &self->ahead;
  if (message->moved[message->main_rail] >= sizeof(prefix) + bytes) return;
  if (may_read_ahead && ahead->first == ahead->end) {
    ahead->first = ahead->end = 0;
    ahead->rail = message->main_rail;
    read_socket(self, message->main_rail, &(struct iovec){ahead->bytes, sizeof ahead->bytes}, 1,
                &ahead->end);
    if (ahead->end == 0) return;
  }
  struct iovec parts[2];
  read_rail(self, message->main_rail, parts,
            describe_main_part(message, self->destination, bytes, parts));
}

static bool accept_prefix(tcp_link *self) {
  direction *message = &self->incoming;
  const prefix *arrived = &message->prefix;
  unsigned adopted = self->rails.adopted, others = adopted & ~(1U << message->main_rail);
  return arrived->bytes <= PLAIT_TCP_MESSAGE_MAX && lay_out(message) &&
         !(message->unfinished & ~(arrived->bytes < PLAIT_SHORTEST_STRIPED ? 0 : others)) &&
         arrived->next_main_rail < PLAIT_MAX_RAILS && adopted >> arrived->next_main_rail & 1;
}

/* Data that has been read ahead whole is used where it lies. */
static void use_read_ahead(tcp_link *self) {
  direction *message = &self->incoming;
  size_t bytes = message->prefix.bytes, *moved = &message->moved[message->main_rail];
  if (*moved != sizeof(prefix) || bytes == 0 || message->main_bytes < bytes ||
      bytes > bytes_read_ahead(self, message->main_rail))
    return;
  self->destination = self->ahead.bytes + self->ahead.first;
  self->ahead.first += bytes;
  *moved += bytes;
}

static void read_data(tcp_link *self) {
  direction *message = &self->incoming;
  unsigned awaited = awaited_rails(message);
  self->is_reading = true;
  read_main_part(self, message->main_bytes, false);
  PLAIT_FOR_EACH_RAIL (rail, message->unfinished) {
    struct iovec part = describe_other_part(message, self->destination, rail);
    read_rail(self, rail, &part, 1);
    (void)finish_part(message, rail);
  }
  if (self->rails.adopted > 1 && message->prefix.bytes >= PLAIT_SHORTEST_STRIPED)
    plait_rails_acknowledge(&self->rails, awaited & ~awaited_rails(message),
                            awaited_rails(message));
}

static bool tcp_receive(plait_link *link, size_t expected, void *into, plait_message *received) {
  tcp_link *self = as_tcp(link);
  direction *message = &self->incoming;
  bool may_read_ahead = expected == PLAIT_READ_AHEAD;
  if (may_read_ahead) expected = 0;
  /* Then only the prefix says how much of the data is on the main rail. */
  bool may_be_striped = plait_rails_are_several(&self->rails) && expected >= PLAIT_SHORTEST_STRIPED;
  if (!self->is_reading && message->moved[message->main_rail] <= sizeof(prefix))
    self->destination = into && expected > COPY_THRESHOLD ? into : message->data;
  bool had_prefix = has_moved_prefix(message);
  if (!had_prefix) {
    read_main_part(self, may_be_striped ? 0 : expected, may_read_ahead);
    if (!has_moved_prefix(message)) {
      if (may_be_striped) plait_rails_acknowledge(&self->rails, 0, 1U << message->main_rail);
      return false;
    }
    if (!accept_prefix(self)) {
      link->ended = POLLIN | POLLOUT;
      message->moved[message->main_rail] = self->ahead.first = self->ahead.end = 0;
      return false;
    }
  }
  if ((had_prefix || may_be_striped) && expected == message->prefix.bytes) read_data(self);
  use_read_ahead(self);
  *received =
      (plait_message){message->prefix.header, awaited_rails(message) ? NULL : self->destination,
                      message->prefix.bytes};
  return true;
}

static void tcp_release(plait_link *link) {
  tcp_link *self = as_tcp(link);
  PLAIT_ASSERT(has_moved_prefix(&self->incoming));
  self->is_reading = false;
  end_message(&self->incoming);
}

/* ---- Waiting and closing ---- */

static void add_event(const direction *message, short event, short events[PLAIT_MAX_RAILS]) {
  unsigned awaited = awaited_rails(message);
  PLAIT_FOR_EACH_RAIL (rail, awaited ? awaited : 1U << message->prefix.next_main_rail)
    events[rail] = (short)(events[rail] | event);
}

static short tcp_arm(plait_link *link, short events) {
  tcp_link *self = as_tcp(link);
  if (!plait_rails_are_several(&self->rails)) return events;
  short of_rails[PLAIT_MAX_RAILS] = {0};
  add_event(&self->outgoing, events & POLLOUT, of_rails);
  add_event(&self->incoming, events & POLLIN, of_rails);
  struct pollfd polled = plait_rails_arm(&self->rails, of_rails);
  link->descriptor = polled.fd;
  return polled.events;
}

static bool tcp_delivered(plait_link *link) { return plait_rails_delivered(&as_tcp(link)->rails); }

static void tcp_close(plait_link *link) {
  plait_rails_close(&as_tcp(link)->rails);
  free(as_tcp(link));
}

static const plait_transport transport = {.name = "tcp",
                                          .reserve = tcp_reserve,
                                          .send = tcp_send,
                                          .receive = tcp_receive,
                                          .release = tcp_release,
                                          .arm = tcp_arm,
                                          .delivered = tcp_delivered,
                                          .close = tcp_close};

plait_status plait_tcp_link_open(plait_stream stream, plait_link **link) {
  tcp_link *self = aligned_alloc(_Alignof(tcp_link), sizeof *self);
  if (!self) {
    plait_stream_close(&stream);
    return plait_fail_memory("a TCP link");
  }
  self->link = (plait_link){.transport = &transport,
                            .descriptor = stream.descriptor,
                            .fragment_bytes = PLAIT_TCP_MESSAGE_MAX};
  self->is_sending = self->is_reading = false;
  plait_rails_init(&self->rails, stream);
  memset(&self->outgoing, 0, offsetof(direction, data));
  memset(&self->incoming, 0, offsetof(direction, data));
  memset(&self->ahead, 0, offsetof(read_ahead, bytes));
  *link = &self->link;
  return PLAIT_OK;
}

bool plait_tcp_link_add_rail(plait_link *link, plait_stream stream,
                             plait_rail_description description) {
  return link->transport == &transport &&
         plait_rails_offer(&as_tcp(link)->rails, stream, description);
}
