/* Frames on the control connections. Two ranks that dial each other at once keep both connections,
 * and each speaks only on the first that it got, which keeps its frames in order. */
#include "net/control_channel.h"

#include <stdlib.h>
#include <string.h>

#include "control/monitor.h"
#include "socket/options.h"

#define LONGEST_GOODBYE PLAIT_SECOND

enum { VIGIL_MILLISECONDS = 1000 };
enum { FRAME_NOTICE, FRAME_FORGOTTEN, FRAME_GOODBYE };

typedef struct {
  uint32_t size; /* of what follows */
  uint32_t kind;
  uint64_t comm;
} frame;

typedef struct line {
  uv_poll_t poll;
  plait_stream stream;
  struct line *next;
  int32_t peer;
  bool heard, awaits_room;
  size_t filled;
  char bytes[4 * PLAIT_CONTROL_MESSAGE_MAX];
} line;

typedef struct wire {
  line *lines, *voice; /* all of them, and the one that this rank speaks on */
  char *outbox;
  size_t length, capacity;
  plait_channel_state state;
  bool dialled, said_goodbye, mute, overflowed;
  bool listed; /* among those that the loop has to look at */
  struct wire *next_listed;
} wire;

struct plait_control_channel {
  plait_connection_manager *manager;
  plait_control_channel_callbacks callbacks;
  int32_t size;
  uv_async_t wake;
  uv_timer_t vigil;     /* runs only while frames may be unacknowledged */
  pthread_mutex_t lock; /* over the wires and their streams */
  wire *listed;
  wire wires[];
};

/* ---- Sending ---- */

static void list(plait_control_channel *self, wire *w) {
  if (w->listed) return;
  w->listed = true;
  w->next_listed = self->listed;
  self->listed = w;
}

static void append(wire *w, frame head, const void *bytes) {
  if (w->mute || w->state != PLAIT_CHANNEL_ALIVE) return;
  size_t length = w->length + sizeof head + head.size;
  if (length > w->capacity) {
    char *larger = realloc(w->outbox, 2 * length);
    w->overflowed |= !larger;
    if (!larger) return;
    w->outbox = larger;
    w->capacity = 2 * length;
  }
  memcpy(w->outbox + w->length, &head, sizeof head);
  if (bytes) memcpy(w->outbox + w->length + sizeof head, bytes, head.size);
  w->length = length;
}

/* Whether a stream has ended is for its reader to find, after the peer's last words. */
static void write_out(wire *w) {
  while (w->voice && w->length > 0) {
    ssize_t sent = plait_stream_send(&w->voice->stream, &(struct iovec){w->outbox, w->length}, 1);
    if (sent == 0) return;
    w->mute |= sent < 0;
    w->length = sent < 0 ? 0 : w->length - (size_t)sent;
    if (w->length > 0) memmove(w->outbox, w->outbox + sent, w->length);
  }
}

static void post(plait_control_channel *self, int32_t peer, frame head, const void *bytes) {
  pthread_mutex_lock(&self->lock);
  append(&self->wires[peer], head, bytes);
  list(self, &self->wires[peer]);
  pthread_mutex_unlock(&self->lock);
  uv_async_send(&self->wake);
}

void plait_control_channel_send(plait_control_channel *self, int32_t peer, uint64_t comm,
                                const void *notice, size_t size) {
  post(self, peer, (frame){(uint32_t)size, FRAME_NOTICE, comm}, notice);
}

void plait_control_channel_flush(plait_control_channel *self) {
  pthread_mutex_lock(&self->lock);
  for (wire *w = self->listed; w; w = w->next_listed) write_out(w);
  pthread_mutex_unlock(&self->lock);
}

static void on_ready(uv_poll_t *handle, int status, int events);
static void on_vigil(uv_timer_t *timer);

static void write_and_watch(plait_control_channel *self, wire *w) {
  write_out(w);
  if (w->voice && !uv_is_active((uv_handle_t *)&self->vigil))
    uv_timer_start(&self->vigil, on_vigil, VIGIL_MILLISECONDS, VIGIL_MILLISECONDS);
  if (!w->voice || w->voice->awaits_room == (w->length > 0)) return;
  w->voice->awaits_room = w->length > 0;
  uv_poll_start(&w->voice->poll, UV_READABLE | (w->length > 0 ? UV_WRITABLE : 0), on_ready);
}

static void on_wake(uv_async_t *handle) {
  plait_control_channel *self = handle->data;
  pthread_mutex_lock(&self->lock);
  for (wire *w; (w = self->listed);) {
    self->listed = w->next_listed;
    w->listed = false;
    int32_t peer = (int32_t)(w - self->wires);
    write_and_watch(self, w);
    plait_status status = w->overflowed ? plait_fail_memory("control messages") : PLAIT_OK;
    w->overflowed = false;
    if (status == PLAIT_OK && w->length > 0 && !w->lines && !w->dialled) {
      w->dialled = true;
      status = plait_connection_manager_dial(self->manager, peer, (plait_connection_id){0}, -1);
    }
    if (status == PLAIT_OK) continue;
    pthread_mutex_unlock(&self->lock);
    self->callbacks.failed(self->callbacks.user, peer, status, plait_last_error());
    pthread_mutex_lock(&self->lock);
  }
  pthread_mutex_unlock(&self->lock);
}

/* ---- Receiving ---- */

static void on_line_closed(uv_handle_t *handle) { free(PLAIT_CONTAINER(handle, line, poll)); }

static void end_wire(plait_control_channel *self, int32_t peer, plait_channel_state state,
                     const char *reason) {
  wire *w = &self->wires[peer];
  pthread_mutex_lock(&self->lock);
  bool first = w->state == PLAIT_CHANNEL_ALIVE;
  if (first) w->state = state;
  w->length = 0;
  pthread_mutex_unlock(&self->lock);
  if (first) self->callbacks.ended(self->callbacks.user, peer, state, reason);
}

/* A peer that never spoke may have left without knowing of this connection. */
static void drop_line(plait_control_channel *self, line *l) {
  wire *w = &self->wires[l->peer];
  pthread_mutex_lock(&self->lock);
  line **place = &w->lines;
  while (*place != l) place = &(*place)->next;
  *place = l->next;
  if (w->voice == l) {
    w->voice = NULL;
    w->mute = true;
    w->length = 0;
    /* Half a frame cannot go on elsewhere, so the peer must not wait for it on another line. */
    for (line *other = w->lines; other; other = other->next)
      shutdown(other->stream.descriptor, SHUT_WR);
  }
  uv_close((uv_handle_t *)&l->poll, on_line_closed);
  plait_stream_close(&l->stream);
  pthread_mutex_unlock(&self->lock);
  if (l->heard || !w->lines)
    end_wire(self, l->peer, l->heard && !w->said_goodbye ? PLAIT_CHANNEL_DEAD : PLAIT_CHANNEL_LEFT,
             NULL);
}

/* A frame sent to a silent host stops the keep-alives, and the kernel then counts the limit afresh
 * from that frame. This counts it from when the host was last heard. */
static void on_vigil(uv_timer_t *timer) {
  plait_control_channel *self = PLAIT_CONTAINER(timer, plait_control_channel, vigil);
  bool waits = false;
  for (wire *w = self->wires; w < self->wires + self->size; w++) {
    if (!w->voice) continue;
    plait_stream_state state = plait_stream_examine(&w->voice->stream, PLAIT_SILENCE_LIMIT);
    waits |= state == PLAIT_STREAM_WAITING;
    if (state == PLAIT_STREAM_FORSAKEN) drop_line(self, w->voice);
  }
  if (!waits) uv_timer_stop(timer);
}

/* False for bytes that are no frames. */
static bool dispatch(plait_control_channel *self, line *l) {
  const plait_control_channel_callbacks *callbacks = &self->callbacks;
  size_t at = 0;
  for (frame head; l->filled - at >= sizeof head; at += sizeof head + head.size) {
    memcpy(&head, l->bytes + at, sizeof head);
    if (head.size > PLAIT_CONTROL_MESSAGE_MAX || head.kind > FRAME_GOODBYE) return false;
    if (l->filled - at - sizeof head < head.size) break;
    if (head.kind == FRAME_GOODBYE)
      self->wires[l->peer].said_goodbye = true;
    else if (head.kind == FRAME_FORGOTTEN)
      callbacks->forgotten(callbacks->user, l->peer, head.comm);
    else if (!callbacks->notice(callbacks->user, l->peer, head.comm, l->bytes + at + sizeof head,
                                head.size))
      post(self, l->peer, (frame){0, FRAME_FORGOTTEN, head.comm}, NULL);
  }
  l->filled -= at;
  memmove(l->bytes, l->bytes + at, l->filled);
  return true;
}

static void on_ready(uv_poll_t *handle, int status, int events) {
  plait_control_channel *self = handle->data;
  line *l = PLAIT_CONTAINER(handle, line, poll);
  for (;;) {
    pthread_mutex_lock(&self->lock);
    if (events & UV_WRITABLE) write_and_watch(self, &self->wires[l->peer]);
    ssize_t got = plait_stream_receive(
        &l->stream, &(struct iovec){l->bytes + l->filled, sizeof l->bytes - l->filled}, 1);
    pthread_mutex_unlock(&self->lock);
    if (got == 0 && status == 0) return;
    if (got <= 0) break;
    l->heard = true;
    l->filled += (size_t)got;
    if (!dispatch(self, l)) break;
  }
  drop_line(self, l);
}

/* ---- Connections ---- */

void plait_control_channel_connected(plait_control_channel *self,
                                     const plait_connection *connection) {
  plait_stream stream = connection->stream;
  line *l = calloc(1, sizeof *l);
  int code = l ? uv_poll_init(self->wake.loop, &l->poll, stream.descriptor) : UV_ENOMEM;
  if (code != 0) {
    free(l);
    plait_stream_close(&stream);
    plait_error_set_system(-code, "cannot keep a control connection");
    self->callbacks.failed(self->callbacks.user, connection->peer,
                           l ? PLAIT_ERR_SYSTEM : PLAIT_ERR_NO_MEMORY, plait_last_error());
    return;
  }
  wire *w = &self->wires[connection->peer];
  l->poll.data = self;
  l->stream = stream;
  l->peer = connection->peer;
  uv_poll_start(&l->poll, UV_READABLE, on_ready);
  pthread_mutex_lock(&self->lock);
  l->next = w->lines;
  w->lines = l;
  /* A peer that will be told nothing more must not wait for it, but may have last words. */
  if (w->mute || w->state != PLAIT_CHANNEL_ALIVE)
    shutdown(stream.descriptor, SHUT_WR);
  else if (!w->voice)
    w->voice = l;
  write_and_watch(self, w);
  pthread_mutex_unlock(&self->lock);
}

void plait_control_channel_unreachable(plait_control_channel *self, int32_t peer,
                                       plait_status status, const char *message) {
  if (self->wires[peer].lines) return;
  if (status != PLAIT_ERR_PEER_LOST)
    self->callbacks.failed(self->callbacks.user, peer, status, message);
  end_wire(self, peer, PLAIT_CHANNEL_LEFT, message);
}

plait_channel_state plait_control_channel_state(plait_control_channel *self, int32_t peer) {
  return self->wires[peer].state;
}

plait_status plait_control_channel_open(uv_loop_t *loop, plait_connection_manager *manager,
                                        int32_t size, plait_control_channel_callbacks callbacks,
                                        plait_control_channel **wires) {
  plait_control_channel *self = calloc(1, sizeof *self + (size_t)size * sizeof(wire));
  if (!self) return plait_fail_memory("the control connections");
  int code = uv_async_init(loop, &self->wake, on_wake);
  if (code != 0) {
    free(self);
    return plait_fail_system(-code, "cannot make a wake-up handle");
  }
  uv_timer_init(loop, &self->vigil);
  self->wake.data = self;
  self->manager = manager;
  self->callbacks = callbacks;
  self->size = size;
  pthread_mutex_init(&self->lock, NULL);
  *wires = self;
  return PLAIT_OK;
}

void plait_control_channel_stop(plait_control_channel *self) {
  uv_close((uv_handle_t *)&self->wake, NULL);
  uv_close((uv_handle_t *)&self->vigil, NULL);
  for (wire *w = self->wires; w < self->wires + self->size; w++)
    for (line *l = w->lines; l; l = l->next) uv_close((uv_handle_t *)&l->poll, NULL);
}

static bool has_delivered(wire *w) {
  write_out(w);
  return !w->voice || (w->length == 0 && plait_stream_delivered(&w->voice->stream));
}

static void close_lines(wire *w) {
  for (line *next; w->lines; w->lines = next) {
    next = w->lines->next;
    plait_stream_close(&w->lines->stream);
    free(w->lines);
  }
  w->voice = NULL;
}

void plait_control_channel_close(plait_control_channel *self) {
  if (!self) return;
  wire *end = self->wires + self->size;
  for (wire *w = self->wires; w < end; w++)
    if (w->voice) append(w, (frame){.kind = FRAME_GOODBYE}, NULL);
  plait_time began = plait_now();
  for (bool open = true; open;) {
    plait_time waited = plait_now() - began;
    open = false;
    for (wire *w = self->wires; w < end; w++) {
      if (has_delivered(w) || waited > LONGEST_GOODBYE) close_lines(w);
      open |= w->lines != NULL;
    }
    struct timespec pause = plait_time_to_timespec(50 * PLAIT_MICROSECOND + waited / 4);
    if (open) nanosleep(&pause, NULL);
  }
  for (wire *w = self->wires; w < end; w++) free(w->outbox);
  free(self);
}
