/* Waits for a dial, and sums up its attempts in one error. */
#include "net/blocking_dial.h"

#include "base/assert.h"
#include "base/descriptor.h"
#include "net/blocking_poller.h"
#include "socket/options.h"

typedef struct {
  bool finished;
  int socket;
} outcome;

static void on_finished(void *user, plait_handshake *handshake) {
  outcome *result = user;
  result->finished = true;
  if (!handshake) return;
  result->socket = plait_handshake_take(handshake, NULL).descriptor;
  /* From here on the caller's deadlines and the keep-alives limit the waiting. */
  (void)plait_socket_limit_wait(result->socket, 0);
}

/* `status` is PLAIT_ERR_TIMEOUT if the deadline ended the dial, and else PLAIT_ERR_SYSTEM. */
static plait_status explain_failure(const plait_dialler *dialler, plait_status status) {
  int cause = ETIMEDOUT;
  bool connected = false, hung_up = false;
  const plait_attempt_report *report;
  for (int i = 0; (report = plait_dialler_report(dialler, i)); i++) {
    int code = report->connect_error;
    if (plait_is_shortage(code)) return plait_fail_system(code, "cannot connect");
    if (report->state == PLAIT_ATTEMPT_FAILED && !code)
      return plait_fail(report->other_version ? PLAIT_ERR_MISMATCH : report->status, "%s",
                        report->reason);
    /* A refusal says the most: the host is there, and the server is not. */
    if (code && cause != ECONNREFUSED) cause = code;
    connected |= report->state == PLAIT_ATTEMPT_CONNECTED;
    hung_up |= report->status != PLAIT_OK && !code;
  }
  if (connected) return plait_fail(status, "no answer in time");
  if (hung_up) return plait_fail(status, "whatever listens there hangs up");
  plait_error_set_system(cause, "cannot connect");
  return status;
}

plait_status plait_blocking_dial(plait_dial_options options, const plait_deadline *deadline,
                                 int *socket) {
  PLAIT_ASSERT(options.retry != PLAIT_RETRY_NOTHING);
  PLAIT_ASSERT(!options.credentials || !options.credentials->tls);
  outcome result = {.socket = -1};
  /* The kernel repeats an unanswered SYN ever more rarely, so an attempt soon starts afresh. */
  options.connect_timeout = PLAIT_MIN_CONNECT_TIMEOUT;
  options.keepalive = deadline->settings->keepalive;
  options.passed_descriptor = -1;
  options.user = &result;
  options.finished = on_finished;

  plait_blocking_poller poller;
  plait_blocking_poller_init(&poller);
  plait_dialler *dialler = NULL;
  plait_status status = plait_dialler_start(&poller.poller, &options, &dialler);
  while (status == PLAIT_OK && !result.finished)
    status = plait_blocking_poller_run_once(&poller, deadline, PLAIT_NEVER);
  if (status == PLAIT_ERR_TIMEOUT)
    status = explain_failure(dialler, status);
  else if (status == PLAIT_OK && result.socket < 0)
    status = explain_failure(dialler, PLAIT_ERR_SYSTEM);
  if (dialler) plait_dialler_free(dialler);
  plait_blocking_poller_free(&poller);
  *socket = result.socket;
  return status;
}
