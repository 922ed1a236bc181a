/* Frames on a stream: a length, the header and the data, moved in one system call where the socket
 * allows, and straight between the socket and the caller's memory. */
#include "tcp/tcp_link.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

/* A message this short is cheaper to copy than to describe in two parts. */
enum { JOINED_BYTES = 2048 };

typedef struct {
  uint64_t bytes;
  uint8_t header[PLAIT_HEADER_BYTES];
} frame;

/* The data lies right behind the frame, and starts on a cache line. */
typedef struct {
  _Alignas(PLAIT_CACHE_LINE) char padding[PLAIT_CACHE_LINE - sizeof(frame)];
  frame frame;
  char data[PLAIT_MESSAGE_MAX];
} buffer;

typedef struct {
  plait_link link;
  plait_stream stream;
  size_t sent, received;     /* of the current messages, frames included */
  char *destination;         /* of the data that is coming in */
  buffer outgoing, incoming; /* their pages are touched only by messages that need them */
} tcp_link;

static tcp_link *as_tcp(plait_link *link) { return PLAIT_CONTAINER(link, tcp_link, link); }

/* What is left of a message after `done` bytes. Returns the number of parts. */
static int remainder_of(buffer *own, const char *data, size_t bytes, size_t done,
                        struct iovec parts[2]) {
  if (done >= sizeof(frame)) {
    parts[0] = (struct iovec){(char *)data + (done - sizeof(frame)), sizeof(frame) + bytes - done};
    return 1;
  }
  bool joined = data == own->data || bytes == 0;
  parts[0] =
      (struct iovec){(char *)&own->frame + done, sizeof(frame) - done + (joined ? bytes : 0)};
  parts[1] = (struct iovec){(char *)data, bytes};
  return joined ? 1 : 2;
}

static void account(plait_link *link, ssize_t moved, size_t *done, short direction) {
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
  if (bytes <= JOINED_BYTES && data != self->outgoing.data) {
    if (bytes > 0) memcpy(self->outgoing.data, data, bytes);
    data = self->outgoing.data;
  }
  self->outgoing.frame.bytes = bytes;
  memcpy(self->outgoing.frame.header, header, PLAIT_HEADER_BYTES);
  struct iovec parts[2];
  int count = remainder_of(&self->outgoing, data, bytes, self->sent, parts);
  account(link, plait_stream_send(&self->stream, parts, count), &self->sent, POLLOUT);
  if (self->sent < sizeof(frame) + bytes) return false;
  self->sent = 0;
  return true;
}

static bool tcp_receive(plait_link *link, size_t expected, void *into, plait_message *message) {
  tcp_link *self = as_tcp(link);
  const frame *head = &self->incoming.frame;
  if (self->received <= sizeof(frame))
    self->destination = into && expected > JOINED_BYTES ? into : self->incoming.data;
  /* Asking for no more than is expected leaves the next message in the socket. */
  if (self->received < sizeof(frame) + expected && !(link->ended & POLLIN)) {
    struct iovec parts[2];
    int count = remainder_of(&self->incoming, self->destination, expected, self->received, parts);
    account(link, plait_stream_receive(&self->stream, parts, count), &self->received, POLLIN);
  }
  if (self->received < sizeof(frame)) return false;
  if (head->bytes > PLAIT_MESSAGE_MAX) {
    link->ended = POLLIN | POLLOUT;
    return false;
  }
  bool whole = self->received == sizeof(frame) + head->bytes;
  *message = (plait_message){head->header, whole ? self->destination : NULL, head->bytes};
  return true;
}

static void tcp_release(plait_link *link) { as_tcp(link)->received = 0; }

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
  self->link = (plait_link){.transport = &transport, .waitable.descriptor = stream.descriptor};
  self->stream = stream;
  self->sent = self->received = 0;
  *link = &self->link;
  return PLAIT_OK;
}
