/* The attempts of a dial, and the timer that starts them.
 *
 * Whether an address is unreachable is left to the kernel's timeout. The kernel goes on connecting
 * while this process is stopped, so a timer of the dialler's own could expire for no fault of the
 * peer's. How long an outage has lasted is measured on the running clock for the same reason. */
#include "net/dialler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/assert.h"
#include "base/descriptor.h"
#include "base/running_time.h"
#include "net/deadline.h"
#include "net/ip.h"
#include "os/error_text.h"
#include "os/socket.h"
#include "socket/options.h"

#define LONGEST_REDIAL_DELAY (100 * PLAIT_MILLISECOND)
#define SHORTEST_TRY PLAIT_SECOND
/* Something that closes this many connections without sending a byte is not a rank. */
enum { MAX_SILENT_CLOSES = 10 };

typedef struct {
  plait_attempt_report report;
  plait_dialler *dialler;
  plait_pending_connection pending; /* open while connecting or connected */
  plait_time start_time;            /* while waiting */
  int redials, silent_closes;
  bool in_outage; /* its last try found no way to the host */
} attempt;

struct plait_dialler {
  plait_dial_options options;
  plait_poller *poller;
  plait_watch *timer;
  plait_time start_time;
  plait_time running_start_time; /* the same moment on the running clock */
  int attempt_count;
  attempt attempts[];
};

/* ---- Ending and repeating attempts ---- */

static void stop(attempt *self, plait_attempt_state state) {
  plait_pending_connection_close(&self->pending);
  self->report.state = state;
}

static void abandon_others(const attempt *kept) {
  for (int i = 0; i < kept->dialler->attempt_count; i++) {
    attempt *other = &kept->dialler->attempts[i];
    if (other != kept && other->report.state != PLAIT_ATTEMPT_FAILED)
      stop(other, PLAIT_ATTEMPT_ABANDONED);
  }
}

static bool is_verified(const attempt *self) {
  const int *verified = self->dialler->options.verified_address;
  return verified && *verified == self->report.address;
}

/* A refusal most likely means that the peer is dead. But on an address that is not verified it may
 * come from another host or a firewall, so the other attempts go on, with a shorter timeout. */
static void handle_refusal(const attempt *refused) {
  plait_dialler *dialler = refused->dialler;
  if (is_verified(refused)) abandon_others(refused);
  dialler->options.connect_timeout = PLAIT_MIN_CONNECT_TIMEOUT;
  if (dialler->options.retry == PLAIT_RETRY_OUTAGES) dialler->options.retry = PLAIT_RETRY_NOTHING;
  for (int i = 0; i < dialler->attempt_count; i++)
    if (dialler->attempts[i].report.state == PLAIT_ATTEMPT_CONNECTING)
      (void)plait_socket_limit_wait(dialler->attempts[i].pending.handshake.stream.descriptor,
                                    PLAIT_MIN_CONNECT_TIMEOUT);
}

/* The reason is the last error. */
static void record_failure(attempt *self, plait_status status, int connect_error) {
  self->report.status = status;
  self->report.connect_error = connect_error;
  (void)snprintf(self->report.reason, sizeof self->report.reason, "%s", plait_last_error());
}

static plait_time time_left(const plait_dialler *dialler) {
  return dialler->running_start_time + dialler->options.connect_timeout - plait_running_time();
}

static bool may_be_outage(int code) {
  return code == ETIMEDOUT || code == EHOSTUNREACH || code == ENETUNREACH || code == ENETDOWN;
}

static bool is_retried(const plait_dialler *dialler, int connect_error) {
  switch (dialler->options.retry) {
    case PLAIT_RETRY_OUTAGES:
      return may_be_outage(connect_error) && time_left(dialler) > SHORTEST_TRY;
    case PLAIT_RETRY_TIMEOUTS:
      return connect_error == ETIMEDOUT;
    default:
      return dialler->options.retry == PLAIT_RETRY_ALL;
  }
}

static void fail(attempt *self, plait_status status, int connect_error) {
  plait_dialler *dialler = self->dialler;
  plait_retry_policy retry = dialler->options.retry;
  record_failure(self, status, connect_error);
  bool unreachable = connect_error && status == PLAIT_ERR_PEER_LOST;
  if (unreachable && is_retried(dialler, connect_error)) {
    self->in_outage = retry == PLAIT_RETRY_OUTAGES;
    stop(self, PLAIT_ATTEMPT_WAITING);
    self->start_time = plait_next_try(dialler->start_time, plait_now());
    return;
  }
  stop(self, PLAIT_ATTEMPT_FAILED);
  if (!unreachable && (retry == PLAIT_RETRY_TIMEOUTS || retry == PLAIT_RETRY_ALL))
    abandon_others(self);
  if (connect_error == ECONNREFUSED) handle_refusal(self);
  /* The next attempt need not wait out its stagger. */
  for (attempt *next = self + 1; next < dialler->attempts + dialler->attempt_count; next++) {
    if (next->report.state != PLAIT_ATTEMPT_WAITING) continue;
    next->start_time = 0;
    break;
  }
}

static void fail_to_connect(attempt *self, int code) {
  char text[128];
  plait_error_set("%s%s", plait_os_error_text(code, text, sizeof text),
                  code == EMFILE ? " in this process: raise ulimit -n" : "");
  fail(self, plait_is_shortage(code) ? PLAIT_ERR_SYSTEM : PLAIT_ERR_PEER_LOST, code);
}

/* For a peer or a process that has no room just now. The delay doubles each time. */
static void redial(attempt *self) {
  stop(self, PLAIT_ATTEMPT_WAITING);
  plait_time delay = PLAIT_MILLISECOND << self->redials;
  if (delay < LONGEST_REDIAL_DELAY) self->redials++;
  self->start_time = plait_now() + PLAIT_MIN(delay, LONGEST_REDIAL_DELAY);
}

/* ---- Running an attempt. A result of true means that the attempt has won. ---- */

static void note_connected(attempt *self) {
  if (self->report.state == PLAIT_ATTEMPT_CONNECTED) return;
  self->report.state = PLAIT_ATTEMPT_CONNECTED;
  self->in_outage = false;
  if (is_verified(self)) abandon_others(self);
  const plait_dial_options *options = &self->dialler->options;
  if (!options->socket_name)
    (void)plait_socket_limit_wait(self->pending.handshake.stream.descriptor, options->keepalive);
}

/* The handshake starts while the socket is still connecting, so it also finds a failure of that. */
static bool advance_handshake(attempt *self) {
  const plait_dial_options *options = &self->dialler->options;
  const plait_handshake *handshake = &self->pending.handshake;
  plait_handshake_result result = plait_pending_connection_step(&self->pending);
  if (result == PLAIT_HANDSHAKE_IDENTIFIED) {
    abandon_others(self);
    note_connected(self);
    self->silent_closes = 0;
    if (options->identified) options->identified(options->user, self->report.address);
    result = plait_pending_connection_step(&self->pending);
  }
  if (result == PLAIT_HANDSHAKE_READ) {
    note_connected(self);
  } else if (result == PLAIT_HANDSHAKE_FAILED) {
    self->report.other_version = handshake->other_version;
    fail(self, handshake->status,
         self->report.state == PLAIT_ATTEMPT_CONNECTING ? handshake->code : 0);
  } else if (result == PLAIT_HANDSHAKE_CLOSED && options->retry != PLAIT_RETRY_ALL &&
             ++self->silent_closes == MAX_SILENT_CLOSES) {
    fail(self, PLAIT_ERR_PEER_LOST, 0);
  } else if (result == PLAIT_HANDSHAKE_CLOSED || result == PLAIT_HANDSHAKE_REDIAL) {
    record_failure(self, PLAIT_ERR_PEER_LOST, 0);
    redial(self);
  }
  return result == PLAIT_HANDSHAKE_DONE;
}

/* For a dial without a handshake, once its socket is writable. */
static bool check_connected(attempt *self) {
  int code = 0;
  if (getsockopt(self->pending.handshake.stream.descriptor, SOL_SOCKET, SO_ERROR, &code,
                 &(socklen_t){sizeof code}) != 0)
    code = errno;
  if (code) fail_to_connect(self, code);
  return !code;
}

/* If nobody listens and the kernel gives a socket the port it dials, it connects to itself. */
static bool is_connected_to_itself(int descriptor, const plait_address *target) {
  plait_address own = plait_ip_of_socket(descriptor);
  return own.port == target->port && plait_ip_equal(&own, target);
}

/* Gives a socket that is connected or connecting, or -1 and errno. */
static int start_connecting(const plait_dial_options *options, int address, plait_time timeout) {
  const plait_address *target = options->socket_name ? NULL : &options->addresses[address];
  struct sockaddr_storage name;
  socklen_t size = target ? plait_address_to_socket(target, &name)
                          : plait_os_abstract_socket_address(options->socket_name, &name);
  int descriptor = plait_socket_open(name.ss_family);
  if (descriptor < 0) return -1;
  if ((!target || plait_socket_limit_wait(descriptor, timeout)) &&
      (connect(descriptor, (struct sockaddr *)&name, size) == 0 || errno == EINPROGRESS)) {
    if (!target || !is_connected_to_itself(descriptor, target)) return descriptor;
    errno = ECONNREFUSED;
  }
  plait_close(descriptor);
  return -1;
}

static bool has_running_attempt(const plait_dialler *dialler) {
  for (int i = 0; i < dialler->attempt_count; i++)
    if (dialler->attempts[i].pending.watch) return true;
  return false;
}

/* A dial must not fail because its own other attempts hold the last descriptors, or because
 * connections from outside the job do. Both let go of them before long. */
static bool descriptor_may_come_free(const plait_dialler *dialler) {
  const plait_dial_options *options = &dialler->options;
  return (options->reclaim_descriptor && options->reclaim_descriptor(options->user)) ||
         has_running_attempt(dialler);
}

static void on_socket(void *user);

static bool start(attempt *self) {
  plait_dialler *dialler = self->dialler;
  const plait_dial_options *options = &dialler->options;
  plait_time timeout =
      self->in_outage ? PLAIT_MAX(time_left(dialler), SHORTEST_TRY) : options->connect_timeout;
  int descriptor = start_connecting(options, self->report.address, timeout), code = errno;
  if (descriptor < 0) {
    /* EAGAIN is a Unix listener's full backlog. */
    if (code == EAGAIN || (plait_out_of_descriptors(code) && descriptor_may_come_free(dialler)))
      redial(self);
    else
      fail_to_connect(self, code);
    return false;
  }
  plait_handshake handshake;
  plait_handshake_dial(&handshake, options->credentials, descriptor, options->socket_name != NULL,
                       &options->self, options->peer, options->passed_descriptor);
  plait_status status = plait_pending_connection_open(&self->pending, dialler->poller, &handshake,
                                                      options->keepalive, on_socket, self);
  if (status != PLAIT_OK) {
    fail(self, status, 0);
    return false;
  }
  self->report.state = PLAIT_ATTEMPT_CONNECTING;
  if (options->credentials) return advance_handshake(self);
  plait_watch_set_events(self->pending.watch, POLLOUT);
  return false;
}

/* ---- The dial as a whole. The `finished` callback may free it, so that call comes last. ---- */

static void succeed(attempt *winner) {
  plait_dialler *dialler = winner->dialler;
  abandon_others(winner);
  plait_watch_set_time(dialler->timer, PLAIT_NEVER);
  plait_handshake handshake = plait_pending_connection_release(&winner->pending);
  dialler->options.finished(dialler->options.user, &handshake);
  PLAIT_ASSERT(handshake.stream.descriptor < 0);
}

/* Sets the timer for the next attempt, or reports that none is left. */
static void schedule(plait_dialler *dialler) {
  plait_time next = PLAIT_NEVER;
  for (int i = 0; i < dialler->attempt_count; i++) {
    const attempt *one = &dialler->attempts[i];
    plait_attempt_state state = one->report.state;
    PLAIT_ASSERT((one->pending.watch != NULL) ==
                 (state == PLAIT_ATTEMPT_CONNECTING || state == PLAIT_ATTEMPT_CONNECTED));
    if (state == PLAIT_ATTEMPT_WAITING) next = PLAIT_MIN(next, one->start_time);
    /* The running clock stands still unless it is read. */
    if (state == PLAIT_ATTEMPT_CONNECTING || state == PLAIT_ATTEMPT_WAITING) {
      (void)plait_running_time();
      next = PLAIT_MIN(next, plait_now() + PLAIT_LONGEST_SLEEP);
    }
  }
  plait_watch_set_time(dialler->timer, next);
  if (next == PLAIT_NEVER && !has_running_attempt(dialler))
    dialler->options.finished(dialler->options.user, NULL);
}

static void on_socket(void *user) {
  attempt *self = user;
  if (self->dialler->options.credentials ? advance_handshake(self) : check_connected(self))
    succeed(self);
  else
    schedule(self->dialler);
}

static void on_timer(void *user) {
  plait_dialler *dialler = user;
  for (int i = 0; i < dialler->attempt_count; i++) {
    attempt *one = &dialler->attempts[i];
    if (one->report.state == PLAIT_ATTEMPT_WAITING && one->start_time <= plait_now() &&
        start(one)) {
      succeed(one);
      return;
    }
  }
  schedule(dialler);
}

plait_status plait_dialler_start(plait_poller *poller, const plait_dial_options *options,
                                 plait_dialler **started) {
  int count = options->socket_name ? 1 : options->address_count;
  plait_dialler *dialler = calloc(1, sizeof *dialler + (size_t)count * sizeof(attempt));
  if (dialler) dialler->timer = plait_watch_timer(poller, on_timer, dialler);
  if (!dialler || !dialler->timer) {
    free(dialler);
    return plait_fail_memory("a connection");
  }
  dialler->options = *options;
  dialler->poller = poller;
  dialler->start_time = plait_now();
  dialler->running_start_time = plait_running_time();
  dialler->attempt_count = count;
  for (int i = 0; i < count; i++)
    dialler->attempts[i] = (attempt){.report.address = (options->first_address + i) % count,
                                     .dialler = dialler,
                                     .start_time = dialler->start_time + i * options->stagger};
  plait_watch_set_time(dialler->timer, dialler->start_time);
  *started = dialler;
  return PLAIT_OK;
}

const plait_attempt_report *plait_dialler_report(const plait_dialler *dialler, int index) {
  return index < dialler->attempt_count ? &dialler->attempts[index].report : NULL;
}

void plait_dialler_free(plait_dialler *dialler) {
  for (int i = 0; i < dialler->attempt_count; i++)
    plait_pending_connection_close(&dialler->attempts[i].pending);
  plait_watch_close(dialler->timer);
  free(dialler);
}
