/* The two ends greet each other over TCP with the tags that they receive with, so nothing is sent
 * to an end that never opened. A farewell says how many messages were sent, and is answered at once
 * by one of the other end's. Each end then takes exactly that many out of MPI, which is left with
 * nothing pending. A connection that ends between the two notes is the peer's death. */
#include "mpi/mpi_link.h"

#include <string.h>

enum { GREETING, FAREWELL };

typedef struct {
  uint64_t number; /* the tag, or the count */
  char unused[PLAIT_HEADER_BYTES - sizeof(uint64_t)];
} note;

/* ---- The side link ---- */

static bool has_note_due(const plait_mpi_link *self) {
  return self->notes_said <= (self->parting ? FAREWELL : GREETING) &&
         !(self->side->ended & POLLOUT);
}

static void speak(plait_mpi_link *self) {
  while (has_note_due(self)) {
    note due = {.number = self->notes_said == GREETING ? (uint64_t)self->channel.tag
                                                       : self->channel.sent};
    if (!self->side->transport->send(self->side, &due, NULL, 0)) return;
    self->notes_said++;
  }
}

static bool listens(const plait_mpi_link *self) {
  return !self->channel.limited && !self->channel.severed;
}

static void hear(plait_mpi_link *self) {
  plait_link *side = self->side;
  for (plait_message message; listens(self) && side->transport->receive(side, 0, NULL, &message);) {
    note heard;
    memcpy(&heard, message.header, sizeof heard);
    side->transport->release(side);
    if (self->greeted)
      plait_mpi_channel_limit(&self->channel, heard.number);
    else
      self->channel.peer_tag = (int)heard.number;
    self->greeted = true;
  }
  if (listens(self) && (side->ended & POLLIN)) {
    if (self->greeted)
      plait_mpi_channel_sever(&self->channel);
    else
      plait_mpi_channel_limit(&self->channel, 0);
  }
  self->parting |= self->channel.limited;
}

/* ---- For the carrier ---- */

void plait_mpi_link_listen(plait_mpi_link *self) {
  pthread_mutex_lock(&self->lock);
  hear(self);
  pthread_mutex_unlock(&self->lock);
}

plait_mpi_standing plait_mpi_link_tend(plait_mpi_link *self, bool part) {
  plait_mpi_channel *channel = &self->channel;
  pthread_mutex_lock(&self->lock);
  self->parting |= part || self->closed;
  if (self->parting) hear(self);
  if (!channel->severed) speak(self);
  plait_mpi_standing standing = {.closed = self->closed};
  standing.moved = !channel->severed && plait_mpi_channel_advance(channel);
  standing.listens = listens(self);
  standing.severed = channel->severed;
  standing.over = channel->severed || (plait_mpi_channel_is_quiet(channel) && !has_note_due(self));
  standing.busy = !standing.over && (self->parting || channel->left.first || has_note_due(self));
  pthread_mutex_unlock(&self->lock);
  return standing;
}

static bool has_new_fault(const plait_mpi_link *self) {
  return !self->reported && (self->used_too_late || self->channel.failed_function);
}

bool plait_mpi_link_take_fault(plait_mpi_link *self, plait_mpi_text *fault) {
  pthread_mutex_lock(&self->lock);
  bool taken = has_new_fault(self);
  if (taken && self->finalized)
    *fault = (plait_mpi_text){PLAIT_MPI_FINALIZED};
  else if (taken)
    *fault = plait_mpi_describe(self->channel.failed_function, self->channel.failed_code);
  self->reported |= taken;
  pthread_mutex_unlock(&self->lock);
  return taken;
}

void plait_mpi_link_finalize(plait_mpi_link *self) {
  pthread_mutex_lock(&self->lock);
  plait_mpi_channel_sever(&self->channel);
  self->finalized = true;
  pthread_mutex_unlock(&self->lock);
}

/* ---- For the lane's driver ---- */

static plait_mpi_link *enter(plait_link *link) {
  plait_mpi_link *self = PLAIT_CONTAINER(link, plait_mpi_link, link);
  pthread_mutex_lock(&self->lock);
  return self;
}

/* `ended` is the direction that was found to be of no more use, or 0. */
static void leave(plait_mpi_link *self, short ended) {
  self->link.ended = (short)(self->link.ended | ended);
  self->used_too_late |= ended && self->finalized;
  if (has_new_fault(self)) self->alert(self->user, true);
  pthread_mutex_unlock(&self->lock);
}

static void *mpi_reserve(plait_link *link, size_t bytes) {
  (void)bytes;
  plait_mpi_link *self = enter(link);
  void *buffer = plait_mpi_channel_reserve(&self->channel);
  leave(self, buffer ? 0 : POLLOUT);
  return buffer;
}

static bool mpi_send(plait_link *link, const void *header, const void *data, size_t bytes) {
  plait_mpi_link *self = enter(link);
  plait_mpi_channel *channel = &self->channel;
  if (!self->greeted) hear(self);
  /* The farewell has counted a send that is under way, and no later one. */
  bool refused = self->parting && !channel->sending;
  bool sent = !refused && self->greeted &&
              plait_mpi_channel_send(channel, header, data, bytes,
                                     self->mail && bytes <= PLAIT_EAGER_LIMIT);
  if (sent && channel->left.first) self->alert(self->user, false);
  leave(self, !sent && (refused || channel->severed) ? POLLOUT : 0);
  return sent;
}

static bool mpi_receive(plait_link *link, size_t expected, void *into, plait_message *message) {
  (void)expected, (void)into;
  plait_mpi_link *self = enter(link);
  bool came = plait_mpi_channel_receive(&self->channel, message);
  leave(self, !came && plait_mpi_channel_is_exhausted(&self->channel) ? POLLIN : 0);
  return came;
}

static void mpi_release(plait_link *link) {
  plait_mpi_link *self = enter(link);
  plait_mpi_channel_release(&self->channel);
  leave(self, 0);
}

static short mpi_arm(plait_link *link, short events) {
  (void)link;
  return events;
}

static bool mpi_delivered(plait_link *link) {
  return plait_mpi_link_tend(PLAIT_CONTAINER(link, plait_mpi_link, link), true).over;
}

/* The carrier frees it. */
static void mpi_close(plait_link *link) {
  plait_mpi_link *self = enter(link);
  self->closed = true;
  self->alert(self->user, true);
  leave(self, 0);
}

static const plait_transport transport = {.name = "mpi",
                                          .reserve = mpi_reserve,
                                          .send = mpi_send,
                                          .receive = mpi_receive,
                                          .release = mpi_release,
                                          .arm = mpi_arm,
                                          .delivered = mpi_delivered,
                                          .close = mpi_close};

plait_status plait_mpi_link_open(plait_mpi_link *self) {
  self->link = (plait_link){.transport = &transport, .waitable.descriptor = -1};
  pthread_mutex_init(&self->lock, NULL);
  return plait_mpi_channel_open(&self->channel);
}

void plait_mpi_link_free(plait_mpi_link *self) {
  plait_mpi_channel_free(&self->channel);
  self->side->transport->close(self->side);
}
