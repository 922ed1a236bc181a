/* Messages over a byte stream. Each is a prefix, which holds the length and the header, followed by
 * the data. Both move in one system call where the socket allows, and long data moves directly
 * between the socket and the caller's memory. */
#include "tcp/tcp_link.h"

#include <stdlib.h>
#include <string.h>

#include "base/assert.h"
#include "base/error.h"

/* Up to this length, copying the data next to the prefix costs less than a second iovec. */
enum { COPY_THRESHOLD = 2048 };

typedef struct {
  uint64_t bytes;
  uint8_t header[PLAIT_HEADER_BYTES];
} prefix;

/* The data directly follows the prefix, and starts on a cache line. */
typedef struct {
  _Alignas(PLAIT_CACHE_LINE) char padding[PLAIT_CACHE_LINE - sizeof(prefix)];
  prefix prefix;
  char data[PLAIT_TCP_MESSAGE_MAX];
} buffer;

/* Bytes that were read from the socket before they were asked for. */
typedef struct {
  size_t first, end;
  char bytes[sizeof(prefix) + PLAIT_EAGER_LIMIT];
} read_ahead;

typedef struct {
  plait_link link;
  plait_stream stream;
  size_t sent, received;     /* bytes of the message in progress, with its prefix */
  char *destination;         /* where the incoming data goes */
  buffer outgoing, incoming; /* their pages are touched only by messages that need them */
  read_ahead ahead;
} tcp_link;

static tcp_link *as_tcp(plait_link *link) { return PLAIT_CONTAINER(link, tcp_link, link); }

/* Describes what is left of a message after `done` bytes, and returns the number of iovecs. */
static int describe_remainder(buffer *link_buffer, const char *data, size_t bytes, size_t done,
                              struct iovec parts[2]) {
  if (done >= sizeof(prefix)) {
    parts[0] =
        (struct iovec){(char *)data + (done - sizeof(prefix)), sizeof(prefix) + bytes - done};
    return 1;
  }
  bool contiguous = data == link_buffer->data || bytes == 0;
  parts[0] = (struct iovec){(char *)&link_buffer->prefix + done,
                            sizeof(prefix) - done + (contiguous ? bytes : 0)};
  parts[1] = (struct iovec){(char *)data, bytes};
  return contiguous ? 1 : 2;
}

static void record_transfer(plait_link *link, ssize_t moved, size_t *done, short direction) {
  if (moved < 0) {
    link->ended |= direction;
  } else {
    *done += (size_t)moved;
    link->bytes_moved += (uint64_t)moved;
  }
}

static void *tcp_reserve(plait_link *link, size_t bytes) {
  (void)bytes;
  return as_tcp(link)->outgoing.data;
}

static bool tcp_send(plait_link *link, const void *header, const void *data, size_t bytes) {
  tcp_link *self = as_tcp(link);
  if (link->ended & POLLOUT) return false;
  PLAIT_ASSERT(bytes <= PLAIT_TCP_MESSAGE_MAX);
  /* A message that has been sent in part is finished before another is started. */
  PLAIT_ASSERT(self->sent == 0 || self->outgoing.prefix.bytes == bytes);
  if (bytes <= COPY_THRESHOLD && data != self->outgoing.data) {
    if (bytes > 0) memcpy(self->outgoing.data, data, bytes);
    data = self->outgoing.data;
  }
  self->outgoing.prefix.bytes = bytes;
  memcpy(self->outgoing.prefix.header, header, PLAIT_HEADER_BYTES);
  struct iovec parts[2];
  int count = describe_remainder(&self->outgoing, data, bytes, self->sent, parts);
  record_transfer(link, plait_stream_send(&self->stream, parts, count), &self->sent, POLLOUT);
  if (self->sent < sizeof(prefix) + bytes) return false;
  self->sent = 0;
  return true;
}

static void read_socket(tcp_link *self, struct iovec *parts, int count, size_t *done) {
  if (!(self->link.ended & POLLIN))
    record_transfer(&self->link, plait_stream_receive(&self->stream, parts, count), done, POLLIN);
}

static void take_read_ahead(tcp_link *self, const struct iovec *parts, int count) {
  read_ahead *ahead = &self->ahead;
  for (int i = 0; i < count; i++) {
    size_t bytes = PLAIT_MIN(parts[i].iov_len, ahead->end - ahead->first);
    memcpy(parts[i].iov_base, ahead->bytes + ahead->first, bytes);
    ahead->first += bytes;
    self->received += bytes;
    self->link.bytes_moved += bytes;
  }
}

/* Continues the message in progress. Asking for no more than is expected leaves the next message in
 * the socket. */
static void read_message(tcp_link *self, size_t expected, bool may_read_ahead) {
  read_ahead *ahead = &self->ahead;
  if (self->received >= sizeof(prefix) + expected) return;
  struct iovec parts[2];
  int count =
      describe_remainder(&self->incoming, self->destination, expected, self->received, parts);
  if (may_read_ahead && ahead->first == ahead->end) {
    ahead->first = ahead->end = 0;
    read_socket(self, &(struct iovec){ahead->bytes, sizeof ahead->bytes}, 1, &ahead->end);
  }
  if (ahead->first < ahead->end)
    take_read_ahead(self, parts, count);
  else if (!may_read_ahead)
    read_socket(self, parts, count, &self->received);
}

/* Data that has been read ahead whole is used where it lies. */
static void use_read_ahead(tcp_link *self, size_t bytes) {
  read_ahead *ahead = &self->ahead;
  if (self->received != sizeof(prefix) || bytes == 0 || bytes > ahead->end - ahead->first) return;
  self->destination = ahead->bytes + ahead->first;
  ahead->first += bytes;
  self->received += bytes;
}

static bool tcp_receive(plait_link *link, size_t expected, void *into, plait_message *message) {
  tcp_link *self = as_tcp(link);
  const prefix *arrived = &self->incoming.prefix;
  bool may_read_ahead = expected == PLAIT_READ_AHEAD;
  if (may_read_ahead) expected = 0;
  if (self->received <= sizeof(prefix))
    self->destination = into && expected > COPY_THRESHOLD ? into : self->incoming.data;
  read_message(self, expected, may_read_ahead);
  if (self->received < sizeof(prefix)) return false;
  if (arrived->bytes > PLAIT_TCP_MESSAGE_MAX) {
    link->ended = POLLIN | POLLOUT;
    return false;
  }
  use_read_ahead(self, arrived->bytes);
  bool complete = self->received == sizeof(prefix) + arrived->bytes;
  *message = (plait_message){arrived->header, complete ? self->destination : NULL, arrived->bytes};
  return true;
}

static void tcp_release(plait_link *link) {
  tcp_link *self = as_tcp(link);
  PLAIT_ASSERT(self->received >= sizeof(prefix));
  self->received = 0;
}

static short tcp_arm(plait_link *link, short events) {
  (void)link;
  return events;
}

static bool tcp_delivered(plait_link *link) {
  return plait_stream_delivered(&as_tcp(link)->stream);
}

static void tcp_close(plait_link *link) {
  plait_stream_close(&as_tcp(link)->stream);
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
  self->stream = stream;
  self->sent = self->received = self->ahead.first = self->ahead.end = 0;
  *link = &self->link;
  return PLAIT_OK;
}
