/* One buffer, which is both ends of the link. */
#include "p2p/self_link.h"

#include <stdlib.h>
#include <string.h>

#include "base/copy.h"

typedef struct {
  plait_link link;
  bool full;
  size_t bytes;
  char header[PLAIT_HEADER_BYTES], data[PLAIT_MESSAGE_MAX];
} self_link;

static self_link *as_self(plait_link *link) { return PLAIT_CONTAINER(link, self_link, link); }

static void *self_reserve(plait_link *link, size_t bytes) {
  (void)bytes;
  return as_self(link)->full ? NULL : as_self(link)->data;
}

static bool self_send(plait_link *link, const void *header, const void *data, size_t bytes) {
  self_link *self = as_self(link);
  if (self->full) return false;
  memcpy(self->header, header, sizeof self->header);
  if (bytes > 0 && data != self->data) plait_copy(self->data, data, bytes);
  self->bytes = bytes;
  self->full = true;
  return true;
}

static bool self_receive(plait_link *link, size_t expected, void *into, plait_message *message) {
  (void)expected, (void)into;
  self_link *self = as_self(link);
  *message = (plait_message){self->header, self->data, self->bytes};
  return self->full;
}

static void self_release(plait_link *link) { as_self(link)->full = false; }

static void self_close(plait_link *link) { free(as_self(link)); }

plait_link *plait_self_link_open(void) {
  static const plait_transport transport = {.name = "self",
                                            .reserve = self_reserve,
                                            .send = self_send,
                                            .receive = self_receive,
                                            .release = self_release,
                                            .close = self_close};
  self_link *self = malloc(sizeof *self);
  if (!self) return NULL;
  self->link = (plait_link){.transport = &transport, .descriptor = -1};
  self->full = false;
  self->bytes = 0;
  return &self->link;
}
