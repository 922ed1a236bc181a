/* Takes connections from the listeners, and admits those of members. Any other arrival is dropped
 * when it errs, overstays or is in the way. That is always safe, because a member redials. */
#include "base/descriptor.h"
#include "net/connection_manager_parts.h"

enum {
  /* Accepted at one go, so that a flood leaves the loop time for other work. */
  BATCH = 16,
  /* An arrival with a good hello is safe from eviction for this long, or a crowd of members would
   * push each other out for ever. */
  GRACE_MILLISECONDS = 1000,
  PAUSE_MILLISECONDS = 50,
};

static void on_timer(uv_timer_t *timer);

static void set_timer(plait_connection_manager *manager) {
  const plait_line *oldest = TAILQ_FIRST(&manager->arrivals);
  if (manager->paused) {
    uv_timer_start(&manager->timer, on_timer, PAUSE_MILLISECONDS, 0);
  } else if (oldest) {
    uint64_t due = oldest->since + PLAIT_ARRIVAL_MILLISECONDS, now = uv_now(manager->loop);
    uv_timer_start(&manager->timer, on_timer, due > now ? due - now : 0, 0);
  } else {
    uv_timer_stop(&manager->timer);
  }
}

static void forget(plait_connection_manager *manager, plait_line *line) {
  TAILQ_REMOVE(&manager->arrivals, line, arrivals);
  manager->arrival_count--;
  plait_connection_manager_listen(manager);
}

static void drop(plait_connection_manager *manager, plait_line *line, const char *reason) {
  plait_log(manager->settings->log,
            line->handshake.status == PLAIT_ERR_AUTH ? PLAIT_LOG_INFO : PLAIT_LOG_DEBUG,
            "rank %d dropped a connection: %s", manager->peers->rank, reason);
  forget(manager, line);
  plait_line_close(line);
}

bool plait_connection_manager_evict(plait_connection_manager *manager) {
  plait_line *line;
  TAILQ_FOREACH(line, &manager->arrivals, arrivals) {
    if (line->handshake.known && uv_now(manager->loop) - line->since < GRACE_MILLISECONDS) continue;
    drop(manager, line, "its place is needed");
    return true;
  }
  return false;
}

void plait_connection_manager_drop_arrivals(plait_connection_manager *manager) {
  while (!TAILQ_EMPTY(&manager->arrivals))
    drop(manager, TAILQ_FIRST(&manager->arrivals), "this rank is leaving");
}

static void on_timer(uv_timer_t *timer) {
  plait_connection_manager *manager = timer->data;
  plait_line *line;
  while ((line = TAILQ_FIRST(&manager->arrivals)) &&
         uv_now(manager->loop) - line->since >= PLAIT_ARRIVAL_MILLISECONDS)
    drop(manager, line, "it took too long to prove itself");
  plait_connection_manager_listen(manager);
}

static void on_arrival_ready(uv_poll_t *poll, int status, int events) {
  (void)status, (void)events;
  plait_connection_manager *manager = poll->data;
  plait_line *line = PLAIT_CONTAINER(poll, plait_line, poll);
  plait_handshake_result result = plait_handshake_step(&line->handshake);
  if (result == PLAIT_HANDSHAKE_READ || result == PLAIT_HANDSHAKE_WRITE) {
    plait_line_await(line, result, on_arrival_ready);
  } else if (result == PLAIT_HANDSHAKE_DONE) {
    forget(manager, line);
    plait_line_hand_over(manager, line, -1);
  } else {
    drop(manager, line, plait_last_error());
  }
}

static void greet(plait_connection_manager *manager, int descriptor, bool local) {
  plait_line *line = plait_line_open(manager, descriptor, local, manager);
  if (!line) return;
  plait_party self = plait_connection_manager_party(manager, (plait_connection_id){0});
  plait_handshake_accept(&line->handshake, &manager->credentials, descriptor, local, &self,
                         manager->peers->size);
  TAILQ_INSERT_TAIL(&manager->arrivals, line, arrivals);
  manager->arrival_count++;
  set_timer(manager);
  on_arrival_ready(&line->poll, 0, 0);
}

/* A listener with a connection that cannot be taken stays readable, and would spin the loop. */
static void pause_listening(plait_connection_manager *manager) {
  for (int i = 0; i < manager->listener_count; i++) uv_poll_stop(&manager->listeners[i]);
  manager->paused = true;
  set_timer(manager);
}

static void on_listener_ready(uv_poll_t *poll, int status, int events) {
  (void)events;
  plait_connection_manager *manager = poll->data;
  uv_os_fd_t listener = -1;
  uv_fileno((uv_handle_t *)poll, &listener);
  /* Only on the first turn is a connection known to be waiting, and so worth making room for. */
  for (int turn = 0; turn < BATCH && !manager->closed; turn++) {
    bool full = manager->arrival_count == PLAIT_MAX_ARRIVALS;
    if (full && turn > 0) return;
    if (status < 0 || (full && !plait_connection_manager_evict(manager))) {
      pause_listening(manager);
      return;
    }
    int descriptor = plait_accept(listener), code = errno;
    if (descriptor >= 0) {
      greet(manager, descriptor, listener == manager->peers->local_listener);
      continue;
    }
    if (turn > 0 || code == EAGAIN || code == ECONNABORTED ||
        (plait_out_of_descriptors(code) && plait_connection_manager_evict(manager)))
      return;
    plait_error_set_system(code, "rank %d cannot accept a connection", manager->peers->rank);
    plait_log(manager->settings->log, PLAIT_LOG_INFO, "%s", plait_last_error());
    pause_listening(manager);
    return;
  }
}

void plait_connection_manager_listen(plait_connection_manager *manager) {
  for (int i = 0; i < manager->listener_count; i++)
    if (!uv_is_active((uv_handle_t *)&manager->listeners[i]))
      uv_poll_start(&manager->listeners[i], UV_READABLE, on_listener_ready);
  manager->paused = false;
  set_timer(manager);
}
