/* Opens and shuts down an MPI link, with two messages over TCP in each direction.
 *
 * OPEN carries the tag that its sender receives with. An end sends nothing through MPI before it
 * has the peer's OPEN, so no MPI message goes to an end that never opened.
 *
 * SHUTDOWN carries the number of MPI messages that its sender has sent, and the other end answers
 * it at once with its own. Each end then receives exactly that many, which leaves nothing pending
 * in MPI. If the TCP connection ends between OPEN and SHUTDOWN, the peer has died. */
#include "mpi/mpi_link.h"

#include <string.h>

enum { OPEN, SHUTDOWN };

typedef struct {
  uint64_t number; /* the tag in an OPEN, and the count of messages in a SHUTDOWN */
  char unused[PLAIT_HEADER_BYTES - sizeof(uint64_t)];
} tcp_message;

/* ---- The TCP link ---- */

static bool has_tcp_message_to_send(const plait_mpi_link *self) {
  PLAIT_ASSERT(plait_mutex_is_held(&self->lock));
  return self->next_message <= (self->shutting_down ? SHUTDOWN : OPEN) &&
         !(self->tcp->ended & POLLOUT);
}

static void send_tcp_messages(plait_mpi_link *self) {
  PLAIT_ASSERT(plait_mutex_is_held(&self->lock));
  while (has_tcp_message_to_send(self)) {
    tcp_message message = {.number = self->next_message == OPEN ? (uint64_t)self->channel.tag
                                                                : self->channel.sent};
    if (!self->tcp->transport->send(self->tcp, &message, NULL, 0)) return;
    self->next_message++;
  }
}

static bool expects_tcp_message(const plait_mpi_link *self) {
  PLAIT_ASSERT(plait_mutex_is_held(&self->lock));
  return !self->channel.draining && !self->channel.abandoned;
}

static void receive_tcp_messages(plait_mpi_link *self) {
  PLAIT_ASSERT(plait_mutex_is_held(&self->lock));
  plait_link *tcp = self->tcp;
  for (plait_message message;
       expects_tcp_message(self) && tcp->transport->receive(tcp, 0, NULL, &message);) {
    tcp_message received;
    memcpy(&received, message.header, sizeof received);
    tcp->transport->release(tcp);
    if (self->has_peer_tag)
      plait_mpi_channel_drain(&self->channel, received.number);
    else
      self->channel.peer_tag = (int)received.number;
    self->has_peer_tag = true;
  }
  if (expects_tcp_message(self) && (tcp->ended & POLLIN)) {
    if (self->has_peer_tag)
      plait_mpi_channel_abandon(&self->channel);
    else
      plait_mpi_channel_drain(&self->channel, 0);
  }
  self->shutting_down |= self->channel.draining;
}

/* ---- Called by the network plugin ---- */

void plait_mpi_link_read_tcp(plait_mpi_link *self) {
  plait_mutex_lock(&self->lock);
  receive_tcp_messages(self);
  plait_mutex_unlock(&self->lock);
}

plait_mpi_link_state plait_mpi_link_progress(plait_mpi_link *self, bool shut_down) {
  plait_mpi_channel *channel = &self->channel;
  plait_mutex_lock(&self->lock);
  self->shutting_down |= shut_down || self->closed;
  if (self->shutting_down) receive_tcp_messages(self);
  if (!channel->abandoned) send_tcp_messages(self);
  plait_mpi_link_state state = {.closed = self->closed};
  state.progressed = !channel->abandoned && plait_mpi_channel_progress(channel);
  state.expects_tcp_message = expects_tcp_message(self);
  state.abandoned = channel->abandoned;
  state.finished = channel->abandoned ||
                   (plait_mpi_channel_is_drained(channel) && !has_tcp_message_to_send(self));
  state.busy = !state.finished &&
               (self->shutting_down || channel->buffered.first || has_tcp_message_to_send(self));
  plait_mutex_unlock(&self->lock);
  return state;
}

static bool has_new_fault(const plait_mpi_link *self) {
  PLAIT_ASSERT(plait_mutex_is_held(&self->lock));
  return !self->fault_reported && (self->used_after_finalize || self->channel.failed_function);
}

bool plait_mpi_link_take_fault(plait_mpi_link *self, plait_mpi_text *fault) {
  plait_mutex_lock(&self->lock);
  bool taken = has_new_fault(self);
  if (taken && self->finalized)
    *fault = (plait_mpi_text){PLAIT_MPI_FINALIZED};
  else if (taken)
    *fault = plait_mpi_describe(self->channel.failed_function, self->channel.failed_code);
  self->fault_reported |= taken;
  plait_mutex_unlock(&self->lock);
  return taken;
}

void plait_mpi_link_finalize(plait_mpi_link *self) {
  plait_mutex_lock(&self->lock);
  plait_mpi_channel_abandon(&self->channel);
  self->finalized = true;
  plait_mutex_unlock(&self->lock);
}

/* ---- Called by the work queue's driver ---- */

static plait_mpi_link *lock_link(plait_link *link) {
  plait_mpi_link *self = PLAIT_CONTAINER(link, plait_mpi_link, link);
  plait_mutex_lock(&self->lock);
  PLAIT_ASSERT(!self->closed);
  return self;
}

/* `ended` is POLLIN or POLLOUT if that direction will never work again, and otherwise 0. */
static void unlock_link(plait_mpi_link *self, short ended) {
  PLAIT_ASSERT(plait_mutex_is_held(&self->lock));
  self->link.ended = (short)(self->link.ended | ended);
  self->used_after_finalize |= ended && self->finalized;
  if (has_new_fault(self)) self->request_progress(self->user, true);
  plait_mutex_unlock(&self->lock);
}

static void *mpi_reserve(plait_link *link, size_t bytes) {
  (void)bytes;
  plait_mpi_link *self = lock_link(link);
  void *buffer = plait_mpi_channel_reserve(&self->channel);
  unlock_link(self, buffer ? 0 : POLLOUT);
  return buffer;
}

static bool mpi_send(plait_link *link, const void *header, const void *data, size_t bytes) {
  plait_mpi_link *self = lock_link(link);
  plait_mpi_channel *channel = &self->channel;
  if (!self->has_peer_tag) receive_tcp_messages(self);
  /* SHUTDOWN's count includes a send that is in flight, but no later one. */
  bool refused = self->shutting_down && !channel->sending;
  bool sent =
      !refused && self->has_peer_tag &&
      plait_mpi_channel_send(channel, header, data, bytes, self->p2p && bytes <= PLAIT_EAGER_LIMIT);
  PLAIT_ASSERT(self->p2p || !channel->buffered.first);
  if (sent && channel->buffered.first) self->request_progress(self->user, false);
  unlock_link(self, !sent && (refused || channel->abandoned) ? POLLOUT : 0);
  return sent;
}

static bool mpi_receive(plait_link *link, size_t expected, void *into, plait_message *message) {
  (void)expected, (void)into;
  plait_mpi_link *self = lock_link(link);
  bool received = plait_mpi_channel_receive(&self->channel, message);
  unlock_link(self, !received && plait_mpi_channel_is_exhausted(&self->channel) ? POLLIN : 0);
  return received;
}

static void mpi_release(plait_link *link) {
  plait_mpi_link *self = lock_link(link);
  plait_mpi_channel_release(&self->channel);
  unlock_link(self, 0);
}

static short mpi_arm(plait_link *link, short events) {
  (void)link;
  return events;
}

static bool mpi_delivered(plait_link *link) {
  return plait_mpi_link_progress(PLAIT_CONTAINER(link, plait_mpi_link, link), true).finished;
}

/* The network plugin frees the link once it has shut down. */
static void mpi_close(plait_link *link) {
  plait_mpi_link *self = lock_link(link);
  self->closed = true;
  self->request_progress(self->user, true);
  unlock_link(self, 0);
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
  self->link = (plait_link){.transport = &transport, .descriptor = -1};
  self->lock = (plait_mutex)PLAIT_MUTEX_INITIALIZER;
  return plait_mpi_channel_open(&self->channel);
}

void plait_mpi_link_free(plait_mpi_link *self) {
  plait_mpi_channel_free(&self->channel);
  self->tcp->transport->close(self->tcp);
}
