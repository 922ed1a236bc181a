/* The switchboard's life, and that of a socket between its first byte and its hand-over. */
#include <stdlib.h>
#include <string.h>

#include "base/descriptor.h"
#include "net/connection_manager_parts.h"
#include "socket/options.h"

_Static_assert((int)PLAIT_JOB_ID_BYTES == (int)PLAIT_HANDSHAKE_JOB_BYTES, "one size of job id");

plait_party plait_connection_manager_party(const plait_connection_manager *manager,
                                           plait_connection_id id) {
  plait_party party = {.rank = manager->peers->rank};
  memcpy(party.job, manager->peers->job, sizeof party.job);
  memcpy(party.payload, &id.comm, sizeof id.comm);
  memcpy(party.payload + sizeof id.comm, &id.kind, sizeof id.kind);
  return party;
}

static plait_connection_id purpose_of(const plait_party *party) {
  plait_connection_id id = {0};
  memcpy(&id.comm, party->payload, sizeof id.comm);
  memcpy(&id.kind, party->payload + sizeof id.comm, sizeof id.kind);
  return id;
}

plait_line *plait_line_open(plait_connection_manager *manager, int descriptor, bool local,
                            void *owner) {
  plait_line *line = calloc(1, sizeof *line);
  int code = line ? 0 : ENOMEM;
  if (!code && !local && !plait_socket_tune(descriptor)) code = errno;
  if (!code) code = -uv_poll_init(manager->loop, &line->poll, descriptor);
  if (code) {
    plait_error_set_system(code, "cannot set up a socket");
    plait_close(descriptor);
    free(line);
    return NULL;
  }
  line->poll.data = owner;
  line->since = uv_now(manager->loop);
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

void plait_line_hand_over(plait_connection_manager *manager, plait_line *line,
                          int passed_descriptor) {
  plait_handshake *handshake = &line->handshake;
  plait_connection connection = {
      .peer = handshake->peer.rank,
      .id = purpose_of(handshake->dialling ? &handshake->self : &handshake->peer),
      .dialled = handshake->dialling,
      .passed_descriptor = passed_descriptor};
  connection.stream =
      plait_handshake_take(handshake, connection.dialled ? NULL : &connection.passed_descriptor);
  /* Only the control plane sends so little that a wait for its peer's host means that it is gone.
   * The other end is committed by now, so a failure here cannot be allowed to matter. */
  if (!handshake->local)
    (void)plait_socket_limit_wait(
        connection.stream.descriptor,
        connection.id.kind == PLAIT_CONNECTION_CONTROL ? PLAIT_SILENCE_LIMIT : 0);
  plait_line_close(line);
  manager->callbacks.connected(manager->callbacks.user, &connection);
}

static int watch_listener(plait_connection_manager *manager, int descriptor) {
  if (descriptor < 0) return 0;
  uv_poll_t *poll = &manager->listeners[manager->listener_count];
  int code = -uv_poll_init(manager->loop, poll, descriptor);
  if (code) return code;
  poll->data = manager;
  manager->listener_count++;
  return 0;
}

plait_status plait_connection_manager_open(uv_loop_t *loop, const plait_peer_table *peers,
                                           const plait_settings *settings,
                                           plait_connection_manager_callbacks callbacks,
                                           plait_connection_manager **opened) {
  *opened = NULL;
  plait_connection_manager *manager = calloc(1, sizeof *manager + (size_t)peers->size);
  if (!manager) return plait_fail_memory("the switchboard");
  manager->loop = loop;
  manager->peers = peers;
  manager->settings = settings;
  manager->callbacks = callbacks;
  manager->credentials = (plait_credentials){.secret = settings->secret, .tls = settings->tls};
  LIST_INIT(&manager->dials);
  TAILQ_INIT(&manager->arrivals);
  uv_timer_init(loop, &manager->timer);
  manager->timer.data = manager;

  int code = watch_listener(manager, peers->local_listener);
  for (int32_t i = 0; i < peers->listener_count && !code; i++)
    code = watch_listener(manager, peers->listeners[i]);
  if (code) {
    plait_connection_manager_close(manager);
    return plait_fail_system(code, "cannot watch a listening socket");
  }
  plait_connection_manager_listen(manager);
  *opened = manager;
  return PLAIT_OK;
}

bool plait_connection_manager_is_local(const plait_connection_manager *manager, int32_t peer) {
  const plait_peer_table *peers = manager->peers;
  return manager->settings->transport != PLAIT_TRANSPORT_TCP &&
         peers->entries[peer].host == peers->entries[peers->rank].host;
}

static void release(uv_handle_t *handle) {
  plait_connection_manager *manager = handle->data;
  if (--manager->open_handles == 0) free(manager);
}

void plait_connection_manager_close(plait_connection_manager *manager) {
  if (!manager) return;
  manager->closed = true;
  plait_connection_manager_drop_dials(manager);
  plait_connection_manager_drop_arrivals(manager);
  plait_credentials_free(&manager->credentials);
  manager->open_handles = manager->listener_count + 1;
  for (int i = 0; i < manager->listener_count; i++)
    uv_close((uv_handle_t *)&manager->listeners[i], release);
  uv_close((uv_handle_t *)&manager->timer, release);
}
