/* Takes connections from the listeners, and admits those of members. Any other arrival is dropped
 * when it errs, overstays or is in the way. That is always safe, because a member redials. */
#include "base/descriptor.h"
#include "comm/switchboard_parts.h"

enum {
  /* Accepted at one go, so that a flood leaves the loop time for other work. */
  BATCH = 16,
  /* An arrival with a good hello is safe from eviction for this long, or a crowd of members would
   * push each other out for ever. */
  GRACE_MILLISECONDS = 1000,
  PAUSE_MILLISECONDS = 50,
};

static void on_timer(uv_timer_t *timer);

static void set_timer(plait_switchboard *switchboard) {
  const plait_line *oldest = TAILQ_FIRST(&switchboard->arrivals);
  if (switchboard->paused) {
    uv_timer_start(&switchboard->timer, on_timer, PAUSE_MILLISECONDS, 0);
  } else if (oldest) {
    uint64_t due = oldest->since + PLAIT_ARRIVAL_MILLISECONDS, now = uv_now(switchboard->loop);
    uv_timer_start(&switchboard->timer, on_timer, due > now ? due - now : 0, 0);
  } else {
    uv_timer_stop(&switchboard->timer);
  }
}

static void forget(plait_switchboard *switchboard, plait_line *line) {
  TAILQ_REMOVE(&switchboard->arrivals, line, arrivals);
  switchboard->arrival_count--;
  plait_switchboard_listen(switchboard);
}

static void drop(plait_switchboard *switchboard, plait_line *line, const char *reason) {
  plait_log(switchboard->settings->log,
            line->handshake.status == PLAIT_ERR_AUTH ? PLAIT_LOG_INFO : PLAIT_LOG_DEBUG,
            "rank %d dropped a connection: %s", switchboard->roster->rank, reason);
  forget(switchboard, line);
  plait_line_close(line);
}

bool plait_switchboard_evict(plait_switchboard *switchboard) {
  plait_line *line;
  TAILQ_FOREACH(line, &switchboard->arrivals, arrivals) {
    if (line->handshake.known && uv_now(switchboard->loop) - line->since < GRACE_MILLISECONDS)
      continue;
    drop(switchboard, line, "its place is needed");
    return true;
  }
  return false;
}

void plait_switchboard_drop_arrivals(plait_switchboard *switchboard) {
  while (!TAILQ_EMPTY(&switchboard->arrivals))
    drop(switchboard, TAILQ_FIRST(&switchboard->arrivals), "this rank is leaving");
}

static void on_timer(uv_timer_t *timer) {
  plait_switchboard *switchboard = timer->data;
  plait_line *line;
  while ((line = TAILQ_FIRST(&switchboard->arrivals)) &&
         uv_now(switchboard->loop) - line->since >= PLAIT_ARRIVAL_MILLISECONDS)
    drop(switchboard, line, "it took too long to prove itself");
  plait_switchboard_listen(switchboard);
}

static void on_arrival_ready(uv_poll_t *poll, int status, int events) {
  (void)status, (void)events;
  plait_switchboard *switchboard = poll->data;
  plait_line *line = PLAIT_CONTAINER(poll, plait_line, poll);
  plait_handshake_result result = plait_handshake_step(&line->handshake);
  if (result == PLAIT_HANDSHAKE_READ || result == PLAIT_HANDSHAKE_WRITE) {
    plait_line_await(line, result, on_arrival_ready);
  } else if (result == PLAIT_HANDSHAKE_DONE) {
    forget(switchboard, line);
    plait_line_hand_over(switchboard, line, -1);
  } else {
    drop(switchboard, line, plait_last_error());
  }
}

static void greet(plait_switchboard *switchboard, int descriptor, bool local) {
  plait_line *line = plait_line_open(switchboard, descriptor, local, switchboard);
  if (!line) return;
  plait_party self = plait_switchboard_party(switchboard, (plait_purpose){0});
  plait_handshake_accept(&line->handshake, &switchboard->credentials, descriptor, local, &self,
                         switchboard->roster->size);
  TAILQ_INSERT_TAIL(&switchboard->arrivals, line, arrivals);
  switchboard->arrival_count++;
  set_timer(switchboard);
  on_arrival_ready(&line->poll, 0, 0);
}

/* A listener with a connection that cannot be taken stays readable, and would spin the loop. */
static void pause_listening(plait_switchboard *switchboard) {
  for (int i = 0; i < switchboard->listener_count; i++) uv_poll_stop(&switchboard->listeners[i]);
  switchboard->paused = true;
  set_timer(switchboard);
}

static void on_listener_ready(uv_poll_t *poll, int status, int events) {
  (void)events;
  plait_switchboard *switchboard = poll->data;
  uv_os_fd_t listener = -1;
  uv_fileno((uv_handle_t *)poll, &listener);
  /* Only on the first turn is a connection known to be waiting, and so worth making room for. */
  for (int turn = 0; turn < BATCH && !switchboard->closed; turn++) {
    bool full = switchboard->arrival_count == PLAIT_MAX_ARRIVALS;
    if (full && turn > 0) return;
    if (status < 0 || (full && !plait_switchboard_evict(switchboard))) {
      pause_listening(switchboard);
      return;
    }
    int descriptor = plait_accept(listener), code = errno;
    if (descriptor >= 0) {
      greet(switchboard, descriptor, listener == switchboard->roster->local_listener);
      continue;
    }
    if (turn > 0 || code == EAGAIN || code == ECONNABORTED ||
        (plait_out_of_descriptors(code) && plait_switchboard_evict(switchboard)))
      return;
    plait_error_set_system(code, "rank %d cannot accept a connection", switchboard->roster->rank);
    plait_log(switchboard->settings->log, PLAIT_LOG_INFO, "%s", plait_last_error());
    pause_listening(switchboard);
    return;
  }
}

void plait_switchboard_listen(plait_switchboard *switchboard) {
  for (int i = 0; i < switchboard->listener_count; i++)
    if (!uv_is_active((uv_handle_t *)&switchboard->listeners[i]))
      uv_poll_start(&switchboard->listeners[i], UV_READABLE, on_listener_ready);
  switchboard->paused = false;
  set_timer(switchboard);
}
