/* The switchboard's life, and that of a socket between its first byte and its hand-over. */
#include <stdlib.h>
#include <string.h>

#include "base/descriptor.h"
#include "comm/switchboard_parts.h"
#include "socket/options.h"

_Static_assert((int)PLAIT_JOB_ID_BYTES == (int)PLAIT_HANDSHAKE_JOB_BYTES, "one size of job id");

plait_party plait_switchboard_party(const plait_switchboard *switchboard, plait_purpose purpose) {
  plait_party party = {.rank = switchboard->roster->rank};
  memcpy(party.job, switchboard->roster->job, sizeof party.job);
  memcpy(party.payload, &purpose.comm, sizeof purpose.comm);
  memcpy(party.payload + sizeof purpose.comm, &purpose.lane, sizeof purpose.lane);
  return party;
}

static plait_purpose purpose_of(const plait_party *party) {
  plait_purpose purpose = {0};
  memcpy(&purpose.comm, party->payload, sizeof purpose.comm);
  memcpy(&purpose.lane, party->payload + sizeof purpose.comm, sizeof purpose.lane);
  return purpose;
}

plait_line *plait_line_open(plait_switchboard *switchboard, int descriptor, bool local,
                            void *owner) {
  plait_line *line = calloc(1, sizeof *line);
  int code = line ? 0 : ENOMEM;
  if (!code && !local && !plait_socket_tune(descriptor)) code = errno;
  if (!code) code = -uv_poll_init(switchboard->loop, &line->poll, descriptor);
  if (code) {
    plait_error_set_system(code, "cannot set up a socket");
    plait_close(descriptor);
    free(line);
    return NULL;
  }
  line->poll.data = owner;
  line->since = uv_now(switchboard->loop);
  return line;
}

void plait_line_await(plait_line *line, plait_handshake_result wanted, uv_poll_cb ready) {
  uv_poll_start(&line->poll, wanted == PLAIT_HANDSHAKE_WRITE ? UV_WRITABLE : UV_READABLE, ready);
}

static void free_line(uv_handle_t *poll) { free(PLAIT_CONTAINER(poll, plait_line, poll)); }

void plait_line_close(plait_line *line) {
  uv_close((uv_handle_t *)&line->poll, free_line);
  plait_handshake_close(&line->handshake);
}

void plait_line_hand_over(plait_switchboard *switchboard, plait_line *line, int parcel) {
  plait_handshake *handshake = &line->handshake;
  plait_connection connection = {
      .peer = handshake->peer.rank,
      .purpose = purpose_of(handshake->dialling ? &handshake->self : &handshake->peer),
      .dialled = handshake->dialling,
      .parcel = parcel};
  connection.stream =
      plait_handshake_take(handshake, connection.dialled ? NULL : &connection.parcel);
  /* Only the control plane sends so little that a wait for its peer's host means that it is gone.
   * The other end is committed by now, so a failure here cannot be allowed to matter. */
  if (!handshake->local)
    (void)plait_socket_limit_wait(
        connection.stream.descriptor,
        connection.purpose.lane == PLAIT_LANE_CONTROL ? PLAIT_SILENCE_LIMIT : 0);
  plait_line_close(line);
  switchboard->callbacks.connected(switchboard->callbacks.user, &connection);
}

static int watch_listener(plait_switchboard *switchboard, int descriptor) {
  if (descriptor < 0) return 0;
  uv_poll_t *poll = &switchboard->listeners[switchboard->listener_count];
  int code = -uv_poll_init(switchboard->loop, poll, descriptor);
  if (code) return code;
  poll->data = switchboard;
  switchboard->listener_count++;
  return 0;
}

plait_status plait_switchboard_open(uv_loop_t *loop, const plait_roster *roster,
                                    const plait_settings *settings,
                                    plait_switchboard_callbacks callbacks,
                                    plait_switchboard **opened) {
  *opened = NULL;
  plait_switchboard *switchboard = calloc(1, sizeof *switchboard + (size_t)roster->size);
  if (!switchboard) return plait_fail_memory("the switchboard");
  switchboard->loop = loop;
  switchboard->roster = roster;
  switchboard->settings = settings;
  switchboard->callbacks = callbacks;
  switchboard->credentials = (plait_credentials){.secret = settings->secret, .tls = settings->tls};
  LIST_INIT(&switchboard->dials);
  TAILQ_INIT(&switchboard->arrivals);
  uv_timer_init(loop, &switchboard->timer);
  switchboard->timer.data = switchboard;

  int code = watch_listener(switchboard, roster->local_listener);
  for (int32_t i = 0; i < roster->listener_count && !code; i++)
    code = watch_listener(switchboard, roster->listeners[i]);
  if (code) {
    plait_switchboard_close(switchboard);
    return plait_fail_system(code, "cannot watch a listening socket");
  }
  plait_switchboard_listen(switchboard);
  *opened = switchboard;
  return PLAIT_OK;
}

bool plait_switchboard_is_local(const plait_switchboard *switchboard, int32_t peer) {
  const plait_roster *roster = switchboard->roster;
  return switchboard->settings->transport != PLAIT_TRANSPORT_TCP &&
         roster->members[peer].host == roster->members[roster->rank].host;
}

static void release(uv_handle_t *handle) {
  plait_switchboard *switchboard = handle->data;
  if (--switchboard->open_handles == 0) free(switchboard);
}

void plait_switchboard_close(plait_switchboard *switchboard) {
  if (!switchboard) return;
  switchboard->closed = true;
  plait_switchboard_drop_dials(switchboard);
  plait_switchboard_drop_arrivals(switchboard);
  plait_credentials_free(&switchboard->credentials);
  switchboard->open_handles = switchboard->listener_count + 1;
  for (int i = 0; i < switchboard->listener_count; i++)
    uv_close((uv_handle_t *)&switchboard->listeners[i], release);
  uv_close((uv_handle_t *)&switchboard->timer, release);
}
