/* The sockets and the state of each peer. Two ranks that dial each other at once keep both
 * connections. Each receives on both, but sends only on one. Whenever it changes to another, it
 * sends all unacknowledged frames again, and the receiver skips those that it has had. */
#include "net/control_channel.h"

#include <stdlib.h>

#include "base/running_time.h"
#include "net/control_frame.h"
#include "net/loop_thread.h"
#include "socket/options.h"

/* How long closing waits for the peers' kernels to take the last frames. */
#define LONGEST_CLOSE PLAIT_SECOND

enum { LIVENESS_MILLISECONDS = 1000, BYTES_PER_ACKNOWLEDGEMENT = 4096 };

typedef struct control_socket {
  uv_poll_t poll;
  plait_stream stream;
  struct control_socket *next;
  int32_t peer;
  bool dialled, is_tcp, polls_writable;
  int send_error; /* the errno of a send that failed, which the kernel reports only once; or 0 */
  plait_frame_reader reader;
} control_socket;

typedef struct peer_channel {
  control_socket *sockets;          /* at most one that was dialled, and one that was accepted */
  control_socket *sending_socket;   /* one of those, or NULL */
  control_socket *receiving_socket; /* the one that brought the latest frame, or NULL */
  plait_frame_writer outgoing;
  uint64_t received, acknowledged; /* positions in the peer's frames */
  plait_channel_state state;
  bool is_dialling, was_connected;
  bool is_closing;    /* the peer has said so */
  bool out_of_memory; /* a frame was lost, and the user has yet to be told */
  bool is_queued;
  struct peer_channel *next_queued;
} peer_channel;

struct plait_control_channel {
  plait_connection_manager *manager;
  plait_control_channel_callbacks callbacks;
  int32_t size;
  plait_time keepalive;
  plait_owner thread; /* the loop's */
  uv_async_t wake;
  uv_timer_t liveness_timer; /* runs only while frames may be unacknowledged */
  /* Guards the queue, the peers, and every use of their streams. Only the loop's thread changes a
   * peer's state and sockets, so it may read those without the lock. */
  plait_mutex lock;
  bool is_closing;
  peer_channel *queue; /* the peers with new frames, which the loop has yet to look at */
  peer_channel peers[];
};

/* ---- Sending ---- */

static void append(plait_control_channel *self, peer_channel *peer, plait_frame_header header,
                   const void *payload) {
  PLAIT_ASSERT(plait_mutex_is_held(&self->lock));
  if (peer->state != PLAIT_CHANNEL_ALIVE) return;
  peer->out_of_memory |= !plait_frame_writer_append(&peer->outgoing, header, payload);
}

static bool has_unsent(const peer_channel *peer) {
  return peer->state == PLAIT_CHANNEL_ALIVE && peer->outgoing.sent < peer->outgoing.length;
}

/* A failure only stops the sending. The peer's last frames may still be unread, so it is left to
 * the receiving side to find that the stream has ended. */
static void send_unsent(plait_control_channel *self, peer_channel *peer) {
  PLAIT_ASSERT(plait_mutex_is_held(&self->lock));
  plait_frame_writer *outgoing = &peer->outgoing;
  control_socket *socket = peer->sending_socket;
  while (socket && !socket->send_error && has_unsent(peer)) {
    struct iovec rest = {outgoing->bytes + outgoing->sent, outgoing->length - outgoing->sent};
    ssize_t sent = plait_stream_send(&socket->stream, &rest, 1);
    if (sent < 0) socket->send_error = errno;
    if (sent <= 0) return;
    outgoing->sent += (size_t)sent;
  }
}

/* Has the loop send the frame, and dial if need be. */
static void queue_frame(plait_control_channel *self, peer_channel *peer, plait_frame_header header,
                        const void *payload) {
  append(self, peer, header, payload);
  if (peer->is_queued) return;
  peer->is_queued = true;
  peer->next_queued = self->queue;
  self->queue = peer;
  uv_async_send(&self->wake);
}

static void send_frame(plait_control_channel *self, int32_t rank, plait_frame_header header,
                       const void *payload) {
  PLAIT_ASSERT(rank >= 0 && rank < self->size);
  plait_mutex_lock(&self->lock);
  queue_frame(self, &self->peers[rank], header, payload);
  plait_mutex_unlock(&self->lock);
}

void plait_control_channel_send(plait_control_channel *self, int32_t peer, uint64_t comm,
                                const void *message, size_t size) {
  PLAIT_ASSERT(size <= PLAIT_CONTROL_MESSAGE_MAX);
  send_frame(
      self, peer,
      (plait_frame_header){.size = (uint32_t)size, .kind = PLAIT_FRAME_MESSAGE, .comm = comm},
      message);
}

void plait_control_channel_flush(plait_control_channel *self) {
  plait_mutex_lock(&self->lock);
  for (peer_channel *peer = self->queue; peer; peer = peer->next_queued) send_unsent(self, peer);
  plait_mutex_unlock(&self->lock);
}

static void on_socket(uv_poll_t *handle, int status, int events);
static void on_liveness_timer(uv_timer_t *timer);

/* Sends what the socket takes now, and has the loop send the rest when there is room. */
static void send_and_watch(plait_control_channel *self, peer_channel *peer) {
  PLAIT_ASSERT(plait_loop_thread_is_self(&self->thread));
  send_unsent(self, peer);
  control_socket *socket = peer->sending_socket;
  if (!socket) return;
  if (!uv_is_active((uv_handle_t *)&self->liveness_timer))
    uv_timer_start(&self->liveness_timer, on_liveness_timer, LIVENESS_MILLISECONDS,
                   LIVENESS_MILLISECONDS);
  bool has_more = has_unsent(peer);
  if (socket->polls_writable == has_more) return;
  socket->polls_writable = has_more;
  uv_poll_start(&socket->poll, UV_READABLE | (has_more ? UV_WRITABLE : 0), on_socket);
}

/* Starts to send on `socket`, which may be NULL. */
static void switch_socket(plait_control_channel *self, peer_channel *peer, control_socket *socket) {
  PLAIT_ASSERT(plait_mutex_is_held(&self->lock));
  peer->sending_socket = socket;
  peer->outgoing.sent = 0;
  send_and_watch(self, peer);
}

static void on_wake(uv_async_t *handle) {
  plait_control_channel *self = handle->data;
  plait_loop_thread_record(&self->thread);
  plait_mutex_lock(&self->lock);
  for (peer_channel *peer; (peer = self->queue);) {
    PLAIT_ASSERT(peer->is_queued);
    self->queue = peer->next_queued;
    peer->is_queued = false;
    int32_t rank = (int32_t)(peer - self->peers);
    send_and_watch(self, peer);
    plait_status status = peer->out_of_memory ? plait_fail_memory("control messages") : PLAIT_OK;
    peer->out_of_memory = false;
    if (status == PLAIT_OK && has_unsent(peer) && !peer->sockets && !peer->is_dialling) {
      peer->is_dialling = true;
      status = plait_connection_manager_dial(
          self->manager, rank, (plait_connection_id){.kind = PLAIT_CONNECTION_CONTROL}, -1);
    }
    if (status == PLAIT_OK) continue;
    plait_mutex_unlock(&self->lock);
    self->callbacks.failed(self->callbacks.user, rank, status, plait_last_error());
    plait_mutex_lock(&self->lock);
  }
  plait_mutex_unlock(&self->lock);
}

/* ---- Receiving ---- */

static void free_socket(uv_handle_t *handle) {
  free(PLAIT_CONTAINER(handle, control_socket, poll));
}

static void end_peer(plait_control_channel *self, int32_t rank, plait_channel_state state,
                     const char *reason) {
  PLAIT_ASSERT(plait_loop_thread_is_self(&self->thread) && state != PLAIT_CHANNEL_ALIVE);
  peer_channel *peer = &self->peers[rank];
  if (peer->state != PLAIT_CHANNEL_ALIVE) return;
  plait_mutex_lock(&self->lock);
  peer->state = state;
  /* Nothing more will be sent, so the peer must not wait for it. Its own frames are still read. */
  for (control_socket *socket = peer->sockets; socket; socket = socket->next)
    shutdown(socket->stream.descriptor, SHUT_WR);
  plait_mutex_unlock(&self->lock);
  self->callbacks.ended(self->callbacks.user, rank, state, reason);
}

/* A peer that never sent a frame may have left in good order without knowing of this rank. */
static plait_channel_state state_once_gone(const peer_channel *peer) {
  return peer->received > 0 && !peer->is_closing ? PLAIT_CHANNEL_DEAD : PLAIT_CHANNEL_LEFT;
}

static void close_socket(plait_control_channel *self, control_socket *socket) {
  PLAIT_ASSERT(plait_mutex_is_held(&self->lock));
  peer_channel *peer = &self->peers[socket->peer];
  control_socket **place = &peer->sockets;
  while (*place != socket) place = &(*place)->next;
  *place = socket->next;
  if (peer->sending_socket == socket) peer->sending_socket = NULL;
  if (peer->receiving_socket == socket) peer->receiving_socket = NULL;
  uv_close((uv_handle_t *)&socket->poll, free_socket);
  plait_stream_close(&socket->stream);
}

/* The socket has ended with the errno `code`. Unless that was a reset, the peer is gone; but if it
 * was sending on its other socket, its goodbye may still come there. */
static void handle_end(plait_control_channel *self, control_socket *socket, int code) {
  int32_t rank = socket->peer;
  peer_channel *peer = &self->peers[rank];
  plait_mutex_lock(&self->lock);
  bool was_reset = socket->is_tcp && plait_is_reset(socket->send_error ? socket->send_error : code);
  bool was_receiving = peer->receiving_socket == socket;
  close_socket(self, socket);
  bool is_gone = peer->is_closing || (!was_reset && (was_receiving || !peer->sockets));
  if (!is_gone && !peer->sending_socket) switch_socket(self, peer, peer->sockets);
  /* The peer may not have seen the reset. If no socket is left, this frame also starts a dial. */
  if (!is_gone && was_reset)
    queue_frame(self, peer, (plait_frame_header){.kind = PLAIT_FRAME_RESEND}, NULL);
  plait_mutex_unlock(&self->lock);
  if (is_gone) end_peer(self, rank, state_once_gone(peer), NULL);
}

/* A frame sent to a silent host stops the keep-alives, and the kernel then counts the limit afresh
 * from that frame. This timer counts it from when anything last came from the host. The
 * kernel keeps that time, and goes on probing while this process is stopped. */
static void on_liveness_timer(uv_timer_t *timer) {
  plait_control_channel *self = PLAIT_CONTAINER(timer, plait_control_channel, liveness_timer);
  plait_loop_thread_record(&self->thread);
  bool waiting = false;
  for (peer_channel *peer = self->peers; peer < self->peers + self->size; peer++) {
    control_socket *socket = peer->sending_socket;
    if (!socket) continue;
    plait_stream_state state = plait_stream_examine(&socket->stream, self->keepalive);
    waiting |= state != PLAIT_STREAM_IDLE;
    if (state == PLAIT_STREAM_TIMED_OUT) handle_end(self, socket, ETIMEDOUT);
  }
  if (!waiting) uv_timer_stop(timer);
}

/* For the frames that concern the channel itself. */
static void handle_own_frame(plait_control_channel *self, control_socket *socket,
                             const plait_frame_header *header) {
  peer_channel *peer = &self->peers[socket->peer];
  plait_mutex_lock(&self->lock);
  if (header->kind == PLAIT_FRAME_CLOSING) peer->is_closing = true;
  if (header->kind == PLAIT_FRAME_ACKNOWLEDGE)
    plait_frame_writer_acknowledge(&peer->outgoing, header->comm);
  if (header->kind == PLAIT_FRAME_RESEND && peer->sending_socket != socket) {
    /* The other socket may be whole and be used again, so it must not be left in mid-frame. */
    send_and_watch(self, peer);
    if (!has_unsent(peer)) switch_socket(self, peer, socket);
  }
  plait_mutex_unlock(&self->lock);
}

static void handle_frame(plait_control_channel *self, control_socket *socket,
                         const plait_frame_header *header, const void *payload) {
  const plait_control_channel_callbacks *callbacks = &self->callbacks;
  int32_t rank = socket->peer;
  if (header->kind == PLAIT_FRAME_UNKNOWN_COMM)
    callbacks->unknown_comm(callbacks->user, rank, header->comm);
  else if (header->kind != PLAIT_FRAME_MESSAGE)
    handle_own_frame(self, socket, header);
  else if (!callbacks->message(callbacks->user, rank, header->comm, payload, header->size))
    send_frame(self, rank,
               (plait_frame_header){.kind = PLAIT_FRAME_UNKNOWN_COMM, .comm = header->comm}, NULL);
}

/* False if the bytes are no frames, or some are missing. */
static bool handle_frames(plait_control_channel *self, control_socket *socket) {
  PLAIT_ASSERT(!plait_mutex_is_held(&self->lock));
  peer_channel *peer = &self->peers[socket->peer];
  for (;;) {
    plait_frame_header header;
    const void *payload;
    plait_frame_result result = plait_frame_reader_next(&socket->reader, &header, &payload);
    if (result != PLAIT_FRAME_COMPLETE) return result == PLAIT_FRAME_INCOMPLETE;
    if (header.position > peer->received) return false;
    if (header.position < peer->received) continue;
    peer->received += sizeof header + header.size;
    peer->receiving_socket = socket;
    handle_frame(self, socket, &header, payload);
    if (peer->received - peer->acknowledged < BYTES_PER_ACKNOWLEDGEMENT) continue;
    peer->acknowledged = peer->received;
    send_frame(self, socket->peer,
               (plait_frame_header){.kind = PLAIT_FRAME_ACKNOWLEDGE, .comm = peer->received}, NULL);
  }
}

static void on_socket(uv_poll_t *handle, int status, int events) {
  plait_control_channel *self = handle->data;
  plait_loop_thread_record(&self->thread);
  control_socket *socket = PLAIT_CONTAINER(handle, control_socket, poll);
  plait_frame_reader *reader = &socket->reader;
  for (;;) {
    struct iovec room = {reader->bytes + reader->length, sizeof reader->bytes - reader->length};
    plait_mutex_lock(&self->lock);
    if (events & UV_WRITABLE) send_and_watch(self, &self->peers[socket->peer]);
    ssize_t received = plait_stream_receive(&socket->stream, &room, 1);
    int code = errno;
    plait_mutex_unlock(&self->lock);
    if (received == 0 && status == 0) return;
    reader->length += (size_t)PLAIT_MAX(received, 0);
    if (received > 0 && handle_frames(self, socket)) continue;
    handle_end(self, socket, received < 0 ? code : EPROTO);
    return;
  }
}

/* ---- Connections ---- */

void plait_control_channel_connected(plait_control_channel *self,
                                     const plait_connection *connection) {
  PLAIT_ASSERT(plait_loop_thread_is_self(&self->thread));
  plait_stream stream = connection->stream;
  control_socket *socket = calloc(1, sizeof *socket);
  int code = socket ? uv_poll_init(self->wake.loop, &socket->poll, stream.descriptor) : UV_ENOMEM;
  if (code != 0) {
    plait_status status = socket ? PLAIT_ERR_SYSTEM : PLAIT_ERR_NO_MEMORY;
    free(socket);
    plait_stream_close(&stream);
    plait_error_set_system(-code, "cannot keep a control connection");
    self->callbacks.failed(self->callbacks.user, connection->peer, status, plait_last_error());
    return;
  }
  peer_channel *peer = &self->peers[connection->peer];
  socket->poll.data = self;
  socket->stream = stream;
  socket->peer = connection->peer;
  socket->dialled = connection->dialled;
  socket->is_tcp = connection->is_tcp;
  uv_poll_start(&socket->poll, UV_READABLE, on_socket);
  plait_mutex_lock(&self->lock);
  if (socket->dialled) peer->is_dialling = false;
  /* A peer dials again only once it has lost the connection that it dialled before. */
  for (control_socket *old = peer->sockets, *next; old; old = next) {
    next = old->next;
    if (old->dialled == socket->dialled) close_socket(self, old);
  }
  socket->next = peer->sockets;
  peer->sockets = socket;
  if (self->is_closing && !peer->was_connected)
    append(self, peer, (plait_frame_header){.kind = PLAIT_FRAME_CLOSING}, NULL);
  peer->was_connected = true;
  if (peer->state != PLAIT_CHANNEL_ALIVE)
    shutdown(stream.descriptor, SHUT_WR); /* as in end_peer */
  else if (!peer->sending_socket)
    switch_socket(self, peer, socket);
  plait_mutex_unlock(&self->lock);
}

void plait_control_channel_unreachable(plait_control_channel *self, int32_t rank,
                                       plait_status status, const char *message) {
  PLAIT_ASSERT(plait_loop_thread_is_self(&self->thread));
  peer_channel *peer = &self->peers[rank];
  plait_mutex_lock(&self->lock);
  peer->is_dialling = false;
  plait_mutex_unlock(&self->lock);
  if (peer->sockets) return; /* the peer's own dial has got through */
  bool is_lost = status == PLAIT_ERR_PEER_LOST;
  if (!is_lost) self->callbacks.failed(self->callbacks.user, rank, status, message);
  end_peer(self, rank, is_lost ? state_once_gone(peer) : PLAIT_CHANNEL_LEFT, message);
}

plait_channel_state plait_control_channel_state(plait_control_channel *self, int32_t peer) {
  PLAIT_ASSERT(plait_loop_thread_is_self(&self->thread));
  return self->peers[peer].state;
}

plait_status plait_control_channel_open(uv_loop_t *loop, plait_connection_manager *manager,
                                        int32_t size, plait_time keepalive,
                                        plait_control_channel_callbacks callbacks,
                                        plait_control_channel **channel) {
  plait_control_channel *self = calloc(1, sizeof *self + (size_t)size * sizeof(peer_channel));
  if (!self) return plait_fail_memory("the control connections");
  int code = uv_async_init(loop, &self->wake, on_wake);
  if (code != 0) {
    free(self);
    return plait_fail_system(-code, "cannot make a wake-up handle");
  }
  uv_timer_init(loop, &self->liveness_timer);
  self->wake.data = self;
  self->manager = manager;
  self->callbacks = callbacks;
  self->size = size;
  self->keepalive = keepalive;
  self->lock = (plait_mutex)PLAIT_MUTEX_INITIALIZER;
  *channel = self;
  return PLAIT_OK;
}

void plait_control_channel_stop(plait_control_channel *self) {
  PLAIT_ASSERT(plait_loop_thread_is_self(&self->thread));
  uv_close((uv_handle_t *)&self->wake, NULL);
  uv_close((uv_handle_t *)&self->liveness_timer, NULL);
  for (peer_channel *peer = self->peers; peer < self->peers + self->size; peer++)
    for (control_socket *socket = peer->sockets; socket; socket = socket->next)
      uv_close((uv_handle_t *)&socket->poll, NULL);
}

/* ---- Closing ---- */

/* A peer that is closing too has no use for the last frames. */
static bool has_delivered(plait_control_channel *self, peer_channel *peer) {
  if (!peer->was_connected || peer->is_closing || peer->state != PLAIT_CHANNEL_ALIVE) return true;
  send_unsent(self, peer);
  return peer->sending_socket && !has_unsent(peer) &&
         plait_stream_is_acknowledged(&peer->sending_socket->stream);
}

void plait_control_channel_say_goodbye(plait_control_channel *self) {
  if (!self) return;
  peer_channel *end = self->peers + self->size;
  plait_mutex_lock(&self->lock);
  self->is_closing = true;
  for (peer_channel *peer = self->peers; peer < end; peer++)
    if (peer->was_connected)
      queue_frame(self, peer, (plait_frame_header){.kind = PLAIT_FRAME_CLOSING}, NULL);
  for (plait_time began = plait_running_time();;) {
    bool delivered = true;
    for (peer_channel *peer = self->peers; peer < end; peer++)
      delivered &= has_delivered(self, peer);
    plait_mutex_unlock(&self->lock);
    plait_time waited = plait_running_time() - began;
    if (delivered || waited > LONGEST_CLOSE) return;
    struct timespec pause =
        plait_time_to_timespec(PLAIT_MIN(50 * PLAIT_MICROSECOND + waited / 4, PLAIT_LONGEST_SLEEP));
    nanosleep(&pause, NULL);
    plait_mutex_lock(&self->lock);
  }
}

void plait_control_channel_close(plait_control_channel *self) {
  if (!self) return;
  PLAIT_ASSERT(uv_is_closing((uv_handle_t *)&self->wake));
  for (peer_channel *peer = self->peers; peer < self->peers + self->size; peer++) {
    for (control_socket *next; peer->sockets; peer->sockets = next) {
      next = peer->sockets->next;
      plait_stream_close(&peer->sockets->stream);
      free(peer->sockets);
    }
    free(peer->outgoing.bytes);
  }
  free(self);
}
