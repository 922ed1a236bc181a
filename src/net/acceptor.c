/* The listeners, the queue of pending connections, and the rules for evicting from it. */
#include "net/acceptor.h"

#include <stdlib.h>

#include "base/assert.h"
#include "base/descriptor.h"
#include "base/running_time.h"

/* At most this many are accepted at one go, so that a flood leaves time for other work. */
enum { BATCH = 16 };
/* A connection whose handshake request was in order is safe from eviction for this long. Otherwise
 * many ranks that dial at once would evict each other for ever. */
#define EVICTION_GRACE PLAIT_SECOND
#define PAUSE (PLAIT_LONGEST_SLEEP / 2)

typedef struct plait_incoming {
  TAILQ_ENTRY(plait_incoming) queue;
  plait_acceptor *acceptor;
  plait_pending_connection pending;
  plait_time accept_time; /* on the running clock */
  size_t received;        /* of the first message */
  char first_message[];
} incoming;

/* Stops or resumes watching the listeners, and sets the timer to match. */
static void set_paused(plait_acceptor *acceptor, bool paused) {
  for (int i = 0; i < acceptor->listener_count; i++)
    plait_watch_set_events(acceptor->listeners[i].watch, paused ? 0 : POLLIN);
  PLAIT_ASSERT(TAILQ_EMPTY(&acceptor->pending) == !acceptor->pending_count);
  /* The timer also looks for late connections, which keeps the running clock going. */
  plait_watch_set_time(acceptor->timer,
                       paused || acceptor->pending_count > 0 ? plait_now() + PAUSE : PLAIT_NEVER);
}

/* This makes room, so it also ends a pause. */
static void dequeue(plait_acceptor *acceptor, incoming *connection) {
  PLAIT_ASSERT(acceptor->pending_count > 0);
  TAILQ_REMOVE(&acceptor->pending, connection, queue);
  acceptor->pending_count--;
  set_paused(acceptor, false);
}

void plait_acceptor_reserve(plait_acceptor *acceptor, int places) {
  if (places < acceptor->reserved) set_paused(acceptor, false);
  acceptor->reserved = places;
}

static void drop(plait_acceptor *acceptor, incoming *connection, const char *reason) {
  dequeue(acceptor, connection);
  acceptor->options.dropped(acceptor->options.user, &connection->pending.handshake, reason);
  plait_pending_connection_close(&connection->pending);
  free(connection);
}

bool plait_acceptor_evict(plait_acceptor *acceptor) {
  plait_time now = plait_running_time();
  incoming *connection;
  TAILQ_FOREACH(connection, &acceptor->pending, queue) {
    if (connection->pending.handshake.identified && now - connection->accept_time < EVICTION_GRACE)
      continue;
    drop(acceptor, connection, "its place is needed");
    return true;
  }
  return false;
}

static void drop_accepted_before(plait_acceptor *acceptor, plait_time time, const char *reason) {
  for (incoming *connection = TAILQ_FIRST(&acceptor->pending), *next;
       connection && connection->accept_time <= time; connection = next) {
    next = TAILQ_NEXT(connection, queue);
    drop(acceptor, connection, reason);
  }
}

void plait_acceptor_drop_all(plait_acceptor *acceptor, const char *reason) {
  drop_accepted_before(acceptor, PLAIT_NEVER, reason);
}

static void on_timer(void *user) {
  plait_acceptor *acceptor = user;
  drop_accepted_before(acceptor, plait_running_time() - acceptor->options.max_pending_time,
                       "it took too long to prove itself");
  set_paused(acceptor, false);
}

static plait_handshake_result receive_first_message(incoming *connection) {
  size_t size = connection->acceptor->options.first_message_size;
  while (connection->received < size) {
    struct iovec rest = {connection->first_message + connection->received,
                         size - connection->received};
    ssize_t received = plait_stream_receive(&connection->pending.handshake.stream, &rest, 1);
    if (received < 0) {
      plait_error_set("it closed the connection");
      return PLAIT_HANDSHAKE_CLOSED;
    }
    if (received == 0) {
      plait_watch_set_events(connection->pending.watch, POLLIN);
      return PLAIT_HANDSHAKE_READ;
    }
    connection->received += (size_t)received;
  }
  return PLAIT_HANDSHAKE_DONE;
}

/* True if the connection was handed over, after which the acceptor may no longer exist. */
static bool advance(incoming *connection) {
  plait_acceptor *acceptor = connection->acceptor;
  plait_handshake_result result = plait_pending_connection_step(&connection->pending);
  if (result == PLAIT_HANDSHAKE_DONE) result = receive_first_message(connection);
  if (result == PLAIT_HANDSHAKE_READ || result == PLAIT_HANDSHAKE_WRITE) return false;
  if (result != PLAIT_HANDSHAKE_DONE) {
    drop(acceptor, connection, plait_last_error());
    return false;
  }
  dequeue(acceptor, connection);
  plait_handshake handshake = plait_pending_connection_release(&connection->pending);
  acceptor->options.accepted(acceptor->options.user, &handshake, connection->first_message);
  PLAIT_ASSERT(handshake.stream.descriptor < 0 && handshake.received_descriptor < 0);
  free(connection);
  return true;
}

static void on_socket(void *connection) { (void)advance(connection); }

/* Takes `descriptor`. A failure gives NULL and closes it, which makes a rank dial again. */
static incoming *enqueue(plait_acceptor *acceptor, int descriptor, bool local) {
  const plait_accept_options *options = &acceptor->options;
  PLAIT_ASSERT(acceptor->pending_count < options->max_pending);
  incoming *connection = calloc(1, sizeof *connection + options->first_message_size);
  if (!connection) {
    plait_close(descriptor);
    return NULL;
  }
  plait_handshake handshake;
  plait_handshake_accept(&handshake, options->credentials, descriptor, local, &options->self,
                         options->rank_limit);
  if (plait_pending_connection_open(&connection->pending, acceptor->poller, &handshake,
                                    options->keepalive, on_socket, connection) != PLAIT_OK) {
    free(connection);
    return NULL;
  }
  connection->acceptor = acceptor;
  connection->accept_time = plait_running_time();
  TAILQ_INSERT_TAIL(&acceptor->pending, connection, queue);
  acceptor->pending_count++;
  set_paused(acceptor, false);
  return connection;
}

/* Only on the first turn is a connection known to be waiting, and so worth making room for. If it
 * cannot be accepted the listener stays readable, and without a pause the poller would spin. */
static void on_listener(void *user) {
  const plait_listener *listener = user;
  plait_acceptor *acceptor = listener->acceptor;
  for (int turn = 0; turn < BATCH; turn++) {
    bool full = acceptor->pending_count + acceptor->reserved >= acceptor->options.max_pending;
    if (full && turn > 0) return;
    if (full && !plait_acceptor_evict(acceptor)) {
      set_paused(acceptor, true);
      return;
    }
    int descriptor = plait_accept(listener->watch->descriptor), code = errno;
    if (descriptor >= 0) {
      incoming *connection = enqueue(acceptor, descriptor, listener->local);
      if (connection && advance(connection)) return;
      continue;
    }
    if (turn > 0 || code == EAGAIN || code == ECONNABORTED ||
        (plait_out_of_descriptors(code) && plait_acceptor_evict(acceptor)))
      return;
    acceptor->options.cannot_accept(acceptor->options.user, code);
    set_paused(acceptor, true);
    return;
  }
}

plait_status plait_acceptor_open(plait_acceptor *acceptor, plait_poller *poller,
                                 const plait_accept_options *options) {
  *acceptor = (plait_acceptor){.options = *options,
                               .poller = poller,
                               .timer = plait_watch_timer(poller, on_timer, acceptor)};
  TAILQ_INIT(&acceptor->pending);
  return acceptor->timer ? PLAIT_OK : plait_fail_memory("accepting connections");
}

plait_status plait_acceptor_add_listener(plait_acceptor *acceptor, int descriptor, bool local) {
  PLAIT_ASSERT(acceptor->listener_count < (int)PLAIT_LENGTH(acceptor->listeners));
  plait_listener *listener = &acceptor->listeners[acceptor->listener_count];
  plait_watch *watch = plait_watch_socket(acceptor->poller, descriptor, on_listener, listener);
  if (!watch) return plait_fail_system(errno, "cannot watch a listening socket");
  *listener = (plait_listener){acceptor, watch, local};
  acceptor->listener_count++;
  plait_watch_set_events(watch, POLLIN);
  return PLAIT_OK;
}

void plait_acceptor_close(plait_acceptor *acceptor) {
  plait_acceptor_drop_all(acceptor, "this rank no longer listens");
  PLAIT_ASSERT(acceptor->pending_count == 0);
  for (int i = 0; i < acceptor->listener_count; i++)
    plait_watch_close(acceptor->listeners[i].watch);
  plait_watch_close(acceptor->timer);
  *acceptor = (plait_acceptor){0};
}
