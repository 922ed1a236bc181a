/* An acceptor on the control thread, and the queue of those that it has let in. */
#include "comm/admission.h"

#include <stdlib.h>
#include <string.h>

#include "base/descriptor.h"
#include "base/mutex.h"
#include "bootstrap/join/place.h"
#include "comm/control_thread.h"
#include "net/acceptor.h"
#include "net/connection_manager.h"
#include "net/loop_poller.h"

typedef struct waiting_newcomer {
  TAILQ_ENTRY(waiting_newcomer) queue;
  struct listener *listener;
  plait_watch *watch;
  plait_join_request request;
} waiting_newcomer;

typedef struct listener {
  plait_settings settings;
  plait_join_place place;
  plait_peer_table sockets;
  plait_control_thread *thread;
  _Atomic int waiting_count;

  /* The control thread's. */
  plait_loop_poller poller;
  plait_credentials credentials;
  plait_acceptor acceptor;
  TAILQ_HEAD(, waiting_newcomer) waiting;
} listener;

struct plait_admission {
  _Atomic int32_t references;
  plait_mutex lock; /* guards `listener`. The control thread never takes it. */
  listener *listener;
};

static void log_refusal(const listener *self, const char *reason) {
  plait_log(self->settings.log, PLAIT_LOG_INFO, "rank 0 turned a newcomer away: %s", reason);
}

/* The reason is the last error. A new socket has room for it. */
static void turn_away(const listener *self, int socket, plait_status status) {
  log_refusal(self, plait_last_error());
  plait_invitation refusal = {0};
  plait_bootstrap_reply_fail(&refusal.reply, status);
  plait_stream stream = {.descriptor = socket};
  (void)plait_stream_send(&stream, &(struct iovec){&refusal, sizeof refusal}, 1);
  plait_close(socket);
}

/* ---- On the control thread ---- */

/* Gives its socket. */
static int dequeue(waiting_newcomer *newcomer) {
  listener *self = newcomer->listener;
  int socket = newcomer->watch->descriptor;
  TAILQ_REMOVE(&self->waiting, newcomer, queue);
  plait_watch_close(newcomer->watch);
  free(newcomer);
  plait_acceptor_reserve(&self->acceptor, --self->waiting_count);
  return socket;
}

/* A newcomer sends nothing while it waits, so this one has left. */
static void on_readable(void *newcomer) { plait_close(dequeue(newcomer)); }

static void on_accepted(void *user, plait_handshake *handshake, const void *first_message) {
  (void)first_message;
  listener *self = user;
  plait_join_request request;
  memcpy(&request, handshake->peer.payload, sizeof request);
  int passed_descriptor, socket = plait_handshake_take(handshake, &passed_descriptor).descriptor;
  plait_close(passed_descriptor);
  plait_status status = plait_join_request_check(&request, &self->settings);
  if (status != PLAIT_OK) {
    turn_away(self, socket, status);
    return;
  }
  waiting_newcomer *newcomer = malloc(sizeof *newcomer);
  plait_watch *watch =
      newcomer ? plait_watch_socket(&self->poller.poller, socket, on_readable, newcomer) : NULL;
  if (!watch) {
    free(newcomer);
    plait_close(socket); /* it dials again */
    return;
  }
  *newcomer = (waiting_newcomer){.listener = self, .watch = watch, .request = request};
  plait_watch_set_events(watch, POLLIN);
  TAILQ_INSERT_TAIL(&self->waiting, newcomer, queue);
  plait_acceptor_reserve(&self->acceptor, ++self->waiting_count);
  plait_log(self->settings.log, PLAIT_LOG_INFO, "pid %d waits to join the job", request.pid);
}

static void on_dropped(void *user, const plait_handshake *handshake, const char *reason) {
  if (handshake->status != PLAIT_OK) log_refusal(user, reason);
}

/* The newcomer can wait, so this is no failure of the job's. */
static void on_cannot_accept(void *user, int code) {
  plait_error_set_system(code, "rank 0 cannot accept a newcomer");
  plait_log(((const listener *)user)->settings.log, PLAIT_LOG_INFO, "%s", plait_last_error());
}

static plait_status start_accepting(listener *self) {
  plait_loop_poller_init(&self->poller, plait_control_thread_loop(self->thread));
  self->credentials.secret = self->settings.secret;
  plait_accept_options options = {.credentials = &self->credentials,
                                  .rank_limit = 1,
                                  .max_pending = PLAIT_MOST_NEWCOMERS,
                                  .max_pending_time = PLAIT_MAX_PENDING_TIME,
                                  .keepalive = self->settings.keepalive,
                                  .user = self,
                                  .accepted = on_accepted,
                                  .dropped = on_dropped,
                                  .cannot_accept = on_cannot_accept};
  memcpy(options.self.job, self->place.own.nonce, sizeof options.self.job);
  plait_status status = plait_acceptor_open(&self->acceptor, &self->poller.poller, &options);
  if (status == PLAIT_OK)
    status = plait_acceptor_add_listener(&self->acceptor, self->sockets.local_listener, true);
  for (int i = 0; i < self->sockets.listener_count && status == PLAIT_OK; i++)
    status = plait_acceptor_add_listener(&self->acceptor, self->sockets.listeners[i], false);
  return status;
}

typedef struct {
  listener *listener;
  int32_t room, count;
  int sockets[PLAIT_MOST_NEWCOMERS];
  plait_join_request requests[PLAIT_MOST_NEWCOMERS];
} batch;

static void take_batch(void *argument) {
  batch *taken = argument;
  for (waiting_newcomer *newcomer = TAILQ_FIRST(&taken->listener->waiting), *next;
       newcomer && taken->count < taken->room; newcomer = next) {
    next = TAILQ_NEXT(newcomer, queue);
    taken->requests[taken->count] = newcomer->request;
    taken->sockets[taken->count++] = dequeue(newcomer);
  }
}

static void stop_accepting(void *argument) {
  batch rest = {.listener = argument, .room = PLAIT_MOST_NEWCOMERS};
  take_batch(&rest);
  while (rest.count > 0) plait_close(rest.sockets[--rest.count]);
  plait_acceptor_close(&rest.listener->acceptor);
}

/* ---- On the caller's thread ---- */

static void close_listener(listener *self) {
  plait_error_text cause = plait_error_keep();
  plait_control_thread_release(self->thread, stop_accepting, self);
  plait_peer_table_free(&self->sockets);
  plait_join_place_close(&self->place);
  plait_credentials_free(&self->credentials);
  plait_settings_free(&self->settings);
  free(self);
  plait_error_set("%s", cause.text);
}

static plait_status open_listener(const plait_settings *settings, plait_time limit,
                                  listener **opened) {
  listener *self = calloc(1, sizeof *self);
  if (!self) return plait_fail_memory("listening for newcomers");
  self->sockets.local_listener = -1;
  TAILQ_INIT(&self->waiting);
  plait_status status = plait_settings_copy(settings, &self->settings);
  self->settings.timeout = limit;
  self->settings.interrupted = NULL;
  if (status == PLAIT_OK) status = plait_join_place_open(&self->place, &self->settings);
  if (status == PLAIT_OK) status = plait_join_place_listen(&self->place, &self->sockets);
  if (status == PLAIT_OK) status = plait_control_thread_acquire(false, &self->thread);
  if (status == PLAIT_OK) {
    plait_control_thread_pause(self->thread);
    status = start_accepting(self);
  }
  /* After a failure, the thread stays paused until what was opened has been closed. */
  if (status != PLAIT_OK) {
    close_listener(self);
    return status;
  }
  plait_control_thread_resume(self->thread);
  *opened = self;
  return PLAIT_OK;
}

plait_status plait_admission_listen(plait_admission *admission, const plait_settings *settings,
                                    plait_time limit, bool *is_new) {
  plait_mutex_lock(&admission->lock);
  *is_new = !admission->listener;
  plait_status status = *is_new ? open_listener(settings, limit, &admission->listener) : PLAIT_OK;
  plait_mutex_unlock(&admission->lock);
  return status;
}

void plait_admission_stop(plait_admission *admission) {
  plait_mutex_lock(&admission->lock);
  if (admission->listener) close_listener(admission->listener);
  admission->listener = NULL;
  plait_mutex_unlock(&admission->lock);
}

/* The directory is read here, since a file system may block the control thread. */
static int32_t take(listener *self, int *sockets, int32_t room) {
  batch taken = {.listener = self, .room = PLAIT_MIN(room, PLAIT_MOST_NEWCOMERS)};
  plait_control_thread_call(self->thread, take_batch, &taken);
  int32_t count = 0;
  for (int32_t i = 0; i < taken.count; i++) {
    plait_status status = plait_join_place_check_request(&self->place, &taken.requests[i]);
    if (status == PLAIT_OK)
      sockets[count++] = taken.sockets[i];
    else
      turn_away(self, taken.sockets[i], status);
  }
  return count;
}

int32_t plait_admission_take(plait_admission *admission, int *sockets, int32_t room) {
  plait_mutex_lock(&admission->lock);
  listener *self = admission->listener;
  int32_t count = self && self->waiting_count > 0 && room > 0 ? take(self, sockets, room) : 0;
  plait_mutex_unlock(&admission->lock);
  return count;
}

plait_admission *plait_admission_create(void) {
  plait_admission *admission = malloc(sizeof *admission);
  if (admission) *admission = (plait_admission){.references = 1, .lock = PLAIT_MUTEX_INITIALIZER};
  return admission;
}

plait_admission *plait_admission_retain(plait_admission *admission) {
  admission->references++;
  return admission;
}

void plait_admission_release(plait_admission *admission) {
  if (!admission || --admission->references > 0) return;
  plait_admission_stop(admission);
  free(admission);
}
