/* The sockets and the state of each peer. Two ranks that dial each other at once keep both
 * connections. Each receives on both, but sends only on the first that it got, which keeps its
 * frames in order. */
#include "net/control_channel.h"

#include <stdlib.h>

#include "net/control_frame.h"
#include "net/loop_thread.h"
#include "socket/options.h"

/* How long closing waits for the peers' kernels to take the last frames. */
#define LONGEST_CLOSE PLAIT_SECOND

enum { LIVENESS_MILLISECONDS = 1000 };

typedef struct control_socket {
  uv_poll_t poll;
  plait_stream stream;
  struct control_socket *next;
  int32_t peer;
  bool has_received, polls_writable;
  plait_frame_reader reader;
} control_socket;

typedef struct peer_channel {
  control_socket *sockets;
  control_socket *sending_socket; /* one of those, or NULL */
  plait_frame_writer unsent;
  plait_channel_state state;
  bool dialled;
  bool is_closing;    /* the peer has said so */
  bool cannot_send;   /* the sending socket has ended, and no other may replace it */
  bool out_of_memory; /* a frame was lost, and the user has yet to be told */
  bool is_queued;
  struct peer_channel *next_queued;
} peer_channel;

struct plait_control_channel {
  plait_connection_manager *manager;
  plait_control_channel_callbacks callbacks;
  int32_t size;
  plait_owner thread; /* the loop's */
  uv_async_t wake;
  uv_timer_t liveness_timer; /* runs only while frames may be unacknowledged */
  /* Guards the queue, the peers, and every use of their streams. Only the loop's thread changes a
   * peer's state and sockets, so it may read those without the lock. */
  plait_mutex lock;
  peer_channel *queue; /* the peers with new frames, which the loop has yet to look at */
  peer_channel peers[];
};

/* ---- Sending ---- */

static void append(plait_control_channel *self, peer_channel *peer, plait_frame_header header,
                   const void *payload) {
  PLAIT_ASSERT(plait_mutex_is_held(&self->lock));
  if (peer->cannot_send || peer->state != PLAIT_CHANNEL_ALIVE) return;
  peer->out_of_memory |= !plait_frame_writer_append(&peer->unsent, header, payload);
}

/* A failure only stops the sending. The peer's last frames may still be unread, so it is left to
 * the receiving side to find that the stream has ended. */
static void send_unsent(plait_control_channel *self, peer_channel *peer) {
  PLAIT_ASSERT(plait_mutex_is_held(&self->lock));
  plait_frame_writer *unsent = &peer->unsent;
  while (peer->sending_socket && unsent->length > 0) {
    ssize_t sent = plait_stream_send(&peer->sending_socket->stream,
                                     &(struct iovec){unsent->bytes, unsent->length}, 1);
    if (sent == 0) return;
    peer->cannot_send |= sent < 0;
    plait_frame_writer_consume(unsent, sent < 0 ? unsent->length : (size_t)sent);
  }
}

static void queue_frame(plait_control_channel *self, int32_t rank, plait_frame_header header,
                        const void *payload) {
  PLAIT_ASSERT(rank >= 0 && rank < self->size);
  peer_channel *peer = &self->peers[rank];
  plait_mutex_lock(&self->lock);
  append(self, peer, header, payload);
  if (!peer->is_queued) {
    peer->is_queued = true;
    peer->next_queued = self->queue;
    self->queue = peer;
  }
  plait_mutex_unlock(&self->lock);
  uv_async_send(&self->wake);
}

void plait_control_channel_send(plait_control_channel *self, int32_t peer, uint64_t comm,
                                const void *message, size_t size) {
  PLAIT_ASSERT(size <= PLAIT_CONTROL_MESSAGE_MAX);
  queue_frame(self, peer, (plait_frame_header){(uint32_t)size, PLAIT_FRAME_MESSAGE, comm}, message);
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
  bool has_more = peer->unsent.length > 0;
  if (socket->polls_writable == has_more) return;
  socket->polls_writable = has_more;
  uv_poll_start(&socket->poll, UV_READABLE | (has_more ? UV_WRITABLE : 0), on_socket);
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
    if (status == PLAIT_OK && peer->unsent.length > 0 && !peer->sockets && !peer->dialled) {
      peer->dialled = true;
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
  plait_mutex_lock(&self->lock);
  bool first = peer->state == PLAIT_CHANNEL_ALIVE;
  if (first) peer->state = state;
  peer->unsent.length = 0;
  plait_mutex_unlock(&self->lock);
  if (first) self->callbacks.ended(self->callbacks.user, rank, state, reason);
}

static void drop_socket(plait_control_channel *self, control_socket *socket) {
  peer_channel *peer = &self->peers[socket->peer];
  plait_mutex_lock(&self->lock);
  control_socket **place = &peer->sockets;
  while (*place != socket) place = &(*place)->next;
  *place = socket->next;
  if (peer->sending_socket == socket) {
    peer->sending_socket = NULL;
    peer->cannot_send = true;
    peer->unsent.length = 0;
    /* Half a frame cannot go on elsewhere, so the peer must not wait for it on another socket. */
    for (control_socket *other = peer->sockets; other; other = other->next)
      shutdown(other->stream.descriptor, SHUT_WR);
  }
  uv_close((uv_handle_t *)&socket->poll, free_socket);
  plait_stream_close(&socket->stream);
  plait_mutex_unlock(&self->lock);
  /* A peer that never sent on this socket may have left in good order without knowing of it. */
  bool died = socket->has_received && !peer->is_closing;
  if (socket->has_received || !peer->sockets)
    end_peer(self, socket->peer, died ? PLAIT_CHANNEL_DEAD : PLAIT_CHANNEL_LEFT, NULL);
}

/* A frame sent to a silent host stops the keep-alives, and the kernel then counts the limit afresh
 * from that frame. This timer counts it from when anything last came from the host. */
static void on_liveness_timer(uv_timer_t *timer) {
  plait_control_channel *self = PLAIT_CONTAINER(timer, plait_control_channel, liveness_timer);
  plait_loop_thread_record(&self->thread);
  bool waiting = false;
  for (peer_channel *peer = self->peers; peer < self->peers + self->size; peer++) {
    control_socket *socket = peer->sending_socket;
    if (!socket) continue;
    plait_stream_state state = plait_stream_examine(&socket->stream, PLAIT_SILENCE_LIMIT);
    waiting |= state == PLAIT_STREAM_WAITING;
    if (state == PLAIT_STREAM_TIMED_OUT) drop_socket(self, socket);
  }
  if (!waiting) uv_timer_stop(timer);
}

/* False if the bytes are no frames. */
static bool handle_frames(plait_control_channel *self, control_socket *socket) {
  PLAIT_ASSERT(!plait_mutex_is_held(&self->lock));
  const plait_control_channel_callbacks *callbacks = &self->callbacks;
  for (;;) {
    plait_frame_header header;
    const void *payload;
    plait_frame_result result = plait_frame_reader_next(&socket->reader, &header, &payload);
    if (result != PLAIT_FRAME_COMPLETE) return result == PLAIT_FRAME_INCOMPLETE;
    if (header.kind == PLAIT_FRAME_CLOSING)
      self->peers[socket->peer].is_closing = true;
    else if (header.kind == PLAIT_FRAME_UNKNOWN_COMM)
      callbacks->unknown_comm(callbacks->user, socket->peer, header.comm);
    else if (!callbacks->message(callbacks->user, socket->peer, header.comm, payload, header.size))
      queue_frame(self, socket->peer,
                  (plait_frame_header){0, PLAIT_FRAME_UNKNOWN_COMM, header.comm}, NULL);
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
    plait_mutex_unlock(&self->lock);
    if (received == 0 && status == 0) return;
    if (received <= 0) break;
    socket->has_received = true;
    reader->length += (size_t)received;
    if (!handle_frames(self, socket)) break;
  }
  drop_socket(self, socket);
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
  uv_poll_start(&socket->poll, UV_READABLE, on_socket);
  plait_mutex_lock(&self->lock);
  socket->next = peer->sockets;
  peer->sockets = socket;
  /* If nothing more will be sent, the peer must not wait for it. Its own frames are still read. */
  if (peer->cannot_send || peer->state != PLAIT_CHANNEL_ALIVE)
    shutdown(stream.descriptor, SHUT_WR);
  else if (!peer->sending_socket)
    peer->sending_socket = socket;
  send_and_watch(self, peer);
  plait_mutex_unlock(&self->lock);
}

void plait_control_channel_unreachable(plait_control_channel *self, int32_t peer,
                                       plait_status status, const char *message) {
  PLAIT_ASSERT(plait_loop_thread_is_self(&self->thread));
  if (self->peers[peer].sockets) return; /* the peer's own dial has got through */
  if (status != PLAIT_ERR_PEER_LOST)
    self->callbacks.failed(self->callbacks.user, peer, status, message);
  end_peer(self, peer, PLAIT_CHANNEL_LEFT, message);
}

plait_channel_state plait_control_channel_state(plait_control_channel *self, int32_t peer) {
  PLAIT_ASSERT(plait_loop_thread_is_self(&self->thread));
  return self->peers[peer].state;
}

plait_status plait_control_channel_open(uv_loop_t *loop, plait_connection_manager *manager,
                                        int32_t size, plait_control_channel_callbacks callbacks,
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

static bool has_delivered(plait_control_channel *self, peer_channel *peer) {
  send_unsent(self, peer);
  return !peer->sending_socket ||
         (peer->unsent.length == 0 && plait_stream_delivered(&peer->sending_socket->stream));
}

static void close_sockets(peer_channel *peer) {
  for (control_socket *next; peer->sockets; peer->sockets = next) {
    next = peer->sockets->next;
    plait_stream_close(&peer->sockets->stream);
    free(peer->sockets);
  }
  peer->sending_socket = NULL;
}

void plait_control_channel_close(plait_control_channel *self) {
  if (!self) return;
  PLAIT_ASSERT(uv_is_closing((uv_handle_t *)&self->wake));
  peer_channel *end = self->peers + self->size;
  plait_mutex_lock(&self->lock);
  for (peer_channel *peer = self->peers; peer < end; peer++)
    if (peer->sending_socket)
      append(self, peer, (plait_frame_header){.kind = PLAIT_FRAME_CLOSING}, NULL);
  plait_time began = plait_now();
  for (bool open = true; open;) {
    plait_time waited = plait_now() - began;
    open = false;
    for (peer_channel *peer = self->peers; peer < end; peer++) {
      if (has_delivered(self, peer) || waited > LONGEST_CLOSE) close_sockets(peer);
      open |= peer->sockets != NULL;
    }
    struct timespec pause = plait_time_to_timespec(50 * PLAIT_MICROSECOND + waited / 4);
    if (open) nanosleep(&pause, NULL);
  }
  plait_mutex_unlock(&self->lock);
  for (peer_channel *peer = self->peers; peer < end; peer++) free(peer->unsent.bytes);
  free(self);
}
