/* One acceptor for this rank's listeners, and a dialler for each dial, all on a libuv loop. */
#include "net/connection_manager.h"

#include <stdlib.h>
#include <string.h>

#include "base/descriptor.h"
#include "base/running_time.h"
#include "net/acceptor.h"
#include "net/dialler.h"
#include "net/ip.h"
#include "net/loop_poller.h"
#include "socket/options.h"

_Static_assert((int)PLAIT_JOB_ID_BYTES == (int)PLAIT_HANDSHAKE_JOB_BYTES, "one size of job id");
_Static_assert(sizeof(plait_connection_id) == 24, "it fits a payload, and has no padding");

#define STAGGER (100 * PLAIT_MILLISECOND)
/* A shortage that is over sooner than this only delays the connection that is waiting. */
#define LONGEST_SHORTAGE (400 * PLAIT_MILLISECOND)

typedef struct dial {
  LIST_ENTRY(dial) list;
  plait_connection_manager *manager;
  plait_dialler *dialler;
  int32_t peer;
  plait_connection_id id;
  int passed_descriptor;
  plait_address_choice choice;
} dial;

struct plait_connection_manager {
  plait_loop_poller poller;
  const plait_peer_table *peers;
  const plait_settings *settings;
  plait_connection_manager_callbacks callbacks;
  plait_credentials credentials;
  plait_acceptor acceptor;
  LIST_HEAD(, dial) dials;
  int dial_count;
  plait_time shortage_began; /* on the running clock, or 0 */
  plait_time shortage_seen;  /* when a connection last could not be accepted, by plait_now */
  bool network_has_worked;   /* some TCP connection has been made */
  /* For each rank, the index of the address that is known to lead to its host, or -1. */
  int verified_addresses[];
};

/* The connection id travels in the handshake, as the payload of the dialler's identity. */
static plait_identity identity_for(const plait_peer_table *peers, plait_connection_id id) {
  plait_identity identity = {.rank = peers->rank};
  memcpy(identity.job, peers->job, sizeof identity.job);
  memcpy(identity.payload, &id, sizeof id);
  return identity;
}

static plait_connection_id connection_id_in(const plait_identity *identity) {
  plait_connection_id id;
  memcpy(&id, identity->payload, sizeof id);
  return id;
}

/* Takes a dialler's `passed_descriptor`. The user's callback may close the manager. */
static void hand_over(plait_connection_manager *manager, plait_handshake *handshake,
                      int passed_descriptor) {
  plait_connection connection = {
      .peer = handshake->peer.rank,
      .id = connection_id_in(handshake->dialling ? &handshake->self : &handshake->peer),
      .dialled = handshake->dialling,
      .is_tcp = !handshake->local,
      .passed_descriptor = passed_descriptor};
  PLAIT_ASSERT(connection.peer >= 0 && connection.peer < manager->peers->size);
  connection.stream =
      plait_handshake_take(handshake, connection.dialled ? NULL : &connection.passed_descriptor);
  manager->network_has_worked |= connection.is_tcp;
  /* Only a control connection carries so little that unacknowledged bytes mean that the peer's host
   * is gone. The other end already uses the connection, so a failure here must be ignored. */
  if (connection.is_tcp)
    (void)plait_socket_limit_wait(
        connection.stream.descriptor,
        connection.id.kind == PLAIT_CONNECTION_CONTROL ? manager->settings->keepalive : 0);
  manager->callbacks.connected(manager->callbacks.user, &connection);
}

/* ---- Accepting ---- */

static void on_accepted(void *user, plait_handshake *handshake, const void *first_message) {
  (void)first_message;
  plait_connection_manager *manager = user;
  manager->shortage_began = 0;
  hand_over(manager, handshake, -1);
}

/* The acceptor and the peer's dialler both try again at short intervals, so a shortage that lasts
 * comes here again and again. */
static void on_cannot_accept(void *user, int code) {
  plait_connection_manager *manager = user;
  plait_error_set_system(code, "cannot accept a connection");
  plait_error_text message = plait_error_keep();
  plait_log(manager->settings->log, PLAIT_LOG_INFO, "rank %d %s", manager->peers->rank,
            message.text);
  if (!plait_is_shortage(code)) return;
  plait_time now = plait_running_time();
  if (!manager->shortage_began || plait_now() - manager->shortage_seen > LONGEST_SHORTAGE)
    manager->shortage_began = now;
  manager->shortage_seen = plait_now();
  if (now - manager->shortage_began >= LONGEST_SHORTAGE)
    manager->callbacks.cannot_accept(manager->callbacks.user, message.text);
}

static void on_dropped(void *user, const plait_handshake *handshake, const char *reason) {
  plait_connection_manager *manager = user;
  plait_log(manager->settings->log,
            handshake->status == PLAIT_ERR_AUTH ? PLAIT_LOG_INFO : PLAIT_LOG_DEBUG,
            "rank %d dropped a connection: %s", manager->peers->rank, reason);
  if (plait_out_of_descriptors(handshake->code)) on_cannot_accept(manager, handshake->code);
}

static plait_status start_accepting(plait_connection_manager *manager) {
  const plait_peer_table *peers = manager->peers;
  plait_accept_options options = {.credentials = &manager->credentials,
                                  .self = identity_for(peers, (plait_connection_id){0}),
                                  .rank_limit = peers->size,
                                  .max_pending = PLAIT_MAX_PENDING_CONNECTIONS,
                                  .max_pending_time = PLAIT_MAX_PENDING_TIME,
                                  .keepalive = manager->settings->keepalive,
                                  .user = manager,
                                  .accepted = on_accepted,
                                  .dropped = on_dropped,
                                  .cannot_accept = on_cannot_accept};
  plait_status status = plait_acceptor_open(&manager->acceptor, &manager->poller.poller, &options);
  if (status == PLAIT_OK && peers->local_listener >= 0)
    status = plait_acceptor_add_listener(&manager->acceptor, peers->local_listener, true);
  for (int32_t i = 0; i < peers->listener_count && status == PLAIT_OK; i++)
    status = plait_acceptor_add_listener(&manager->acceptor, peers->listeners[i], false);
  return status;
}

plait_acceptor *plait_connection_manager_acceptor(plait_connection_manager *manager) {
  return &manager->acceptor;
}

/* ---- Dialling ---- */

static void free_dial(dial *self) {
  LIST_REMOVE(self, list);
  self->manager->dial_count--;
  plait_dialler_free(self->dialler);
  plait_close(self->passed_descriptor);
  free(self);
}

/* Sets the last error, which lists the addresses with the reason for each. */
static plait_status explain_failure(const dial *self) {
  const plait_peer_entry *entry = &self->manager->peers->entries[self->peer];
  bool local = plait_connection_manager_is_local(self->manager, self->peer);
  plait_error_set("cannot reach rank %d (%s, pid %d)%s", self->peer, entry->hostname, entry->pid,
                  local || entry->address_count ? "" : ": it has no TCP address");
  plait_status status = PLAIT_ERR_PEER_LOST;
  const char *separator = ": tried";
  const plait_attempt_report *report;
  for (int i = 0; (report = plait_dialler_report(self->dialler, i)); i++) {
    if (report->state != PLAIT_ATTEMPT_FAILED) continue;
    int index = self->choice.is_only ? self->choice.address : report->address;
    plait_address_text address = plait_address_describe(&entry->addresses[index]);
    plait_error_set("%s%s %s (%s)", plait_last_error(), separator,
                    local ? "its Unix socket" : address.text, report->reason);
    separator = ",";
    if (status == PLAIT_ERR_PEER_LOST) status = report->status;
  }
  if (status == PLAIT_ERR_PEER_LOST && !local && self->manager->verified_addresses[self->peer] < 0)
    plait_error_set("%s; if it is running, check firewalls, PLAIT_INTERFACE and PLAIT_PORTS",
                    plait_last_error());
  return status;
}

/* The dial is freed before the user's callback, which may cancel dials or close the manager. */
static void on_dial_finished(void *user, plait_handshake *handshake) {
  dial *self = user;
  const dial ended = *self;
  if (handshake) {
    self->passed_descriptor = -1;
    free_dial(self);
    hand_over(ended.manager, handshake, ended.passed_descriptor);
    return;
  }
  plait_status status = explain_failure(self);
  plait_error_text message = plait_error_keep();
  free_dial(self);
  const plait_connection_manager_callbacks *callbacks = &ended.manager->callbacks;
  callbacks->unreachable(callbacks->user, ended.peer, ended.id, status, message.text);
}

/* An address that leads to one rank leads to the other ranks of its host too. One that was chosen
 * for its speed is not noted, since a refusal there must not end later dials. */
static void on_identified(void *user, int address) {
  const dial *self = user;
  plait_connection_manager *manager = self->manager;
  if (plait_connection_manager_is_local(manager, self->peer) || self->choice.address == address ||
      manager->verified_addresses[self->peer] == address)
    return;
  const plait_peer_entry *peer = &manager->peers->entries[self->peer];
  for (int32_t rank = 0; rank < manager->peers->size; rank++) {
    const plait_peer_entry *entry = &manager->peers->entries[rank];
    if (entry->host == peer->host && address < entry->address_count &&
        plait_ip_equal(&entry->addresses[address], &peer->addresses[address]))
      manager->verified_addresses[rank] = address;
  }
}

static bool reclaim_descriptor(void *user) {
  plait_acceptor *acceptor = &((dial *)user)->manager->acceptor;
  return plait_acceptor_evict(acceptor) || acceptor->pending_count > 0;
}

plait_status plait_connection_manager_dial_at(plait_connection_manager *manager, int32_t peer,
                                              plait_connection_id id, int passed_descriptor,
                                              plait_address_choice choice) {
  PLAIT_ASSERT(plait_loop_thread_is_self(&manager->poller.thread));
  PLAIT_ASSERT(peer >= 0 && peer < manager->peers->size);
  const plait_peer_entry *entry = &manager->peers->entries[peer];
  dial *self = malloc(sizeof *self);
  if (!self) {
    plait_close(passed_descriptor);
    return plait_fail_memory("a connection");
  }
  *self = (dial){.manager = manager,
                 .peer = peer,
                 .id = id,
                 .passed_descriptor = passed_descriptor,
                 .choice = choice};
  plait_dial_options options = {
      .socket_name = plait_connection_manager_is_local(manager, peer) ? entry->socket_name : NULL,
      .addresses = entry->addresses,
      .address_count = entry->address_count,
      .verified_address = &manager->verified_addresses[peer],
      .first_address =
          choice.address >= 0 ? choice.address : PLAIT_MAX(manager->verified_addresses[peer], 0),
      .stagger = STAGGER,
      .connect_timeout =
          plait_socket_connect_timeout(manager->settings->timeout, manager->settings->keepalive),
      .keepalive = manager->settings->keepalive,
      .retry = manager->network_has_worked ? PLAIT_RETRY_OUTAGES : PLAIT_RETRY_NOTHING,
      .credentials = &manager->credentials,
      .self = identity_for(manager->peers, id),
      .peer = peer,
      .passed_descriptor = passed_descriptor,
      .user = self,
      .finished = on_dial_finished,
      .identified = on_identified,
      .reclaim_descriptor = reclaim_descriptor};
  if (choice.is_only) {
    options.addresses += choice.address;
    options.first_address = 0;
    options.address_count = 1;
    options.verified_address = NULL;
    options.connect_timeout = PLAIT_MIN_CONNECT_TIMEOUT;
    options.retry = PLAIT_RETRY_NOTHING;
    options.identified = NULL;
    options.reclaim_descriptor = NULL;
  }
  plait_status status = plait_dialler_start(&manager->poller.poller, &options, &self->dialler);
  if (status != PLAIT_OK) {
    plait_close(passed_descriptor);
    free(self);
    return status;
  }
  LIST_INSERT_HEAD(&manager->dials, self, list);
  manager->dial_count++;
  return PLAIT_OK;
}

plait_status plait_connection_manager_dial(plait_connection_manager *manager, int32_t peer,
                                           plait_connection_id id, int passed_descriptor) {
  return plait_connection_manager_dial_at(manager, peer, id, passed_descriptor,
                                          (plait_address_choice){.address = -1});
}

int plait_connection_manager_dial_count(const plait_connection_manager *manager) {
  return manager->dial_count;
}

void plait_connection_manager_cancel(plait_connection_manager *manager, uint64_t comm) {
  PLAIT_ASSERT(plait_loop_thread_is_self(&manager->poller.thread));
  for (dial *one = LIST_FIRST(&manager->dials), *next; one; one = next) {
    next = LIST_NEXT(one, list);
    if (one->id.comm == comm) free_dial(one);
  }
}

/* ---- The manager ---- */

plait_status plait_connection_manager_open(uv_loop_t *loop, const plait_peer_table *peers,
                                           const plait_settings *settings,
                                           plait_connection_manager_callbacks callbacks,
                                           plait_connection_manager **opened) {
  *opened = NULL;
  plait_connection_manager *manager =
      calloc(1, sizeof *manager + (size_t)peers->size * sizeof *manager->verified_addresses);
  if (!manager) return plait_fail_memory("the connection manager");
  plait_loop_poller_init(&manager->poller, loop);
  manager->peers = peers;
  manager->settings = settings;
  manager->callbacks = callbacks;
  manager->credentials = (plait_credentials){.secret = settings->secret, .tls = settings->tls};
  LIST_INIT(&manager->dials);
  for (int32_t rank = 0; rank < peers->size; rank++) manager->verified_addresses[rank] = -1;
  plait_status status = start_accepting(manager);
  if (status == PLAIT_OK)
    *opened = manager;
  else
    plait_connection_manager_close(manager);
  return status;
}

bool plait_connection_manager_is_local(const plait_connection_manager *manager, int32_t peer) {
  const plait_peer_table *peers = manager->peers;
  return manager->settings->transport != PLAIT_TRANSPORT_TCP &&
         peers->entries[peer].host == peers->entries[peers->rank].host;
}

void plait_connection_manager_close(plait_connection_manager *manager) {
  if (!manager) return;
  PLAIT_ASSERT(plait_loop_thread_is_self(&manager->poller.thread));
  for (dial *one = LIST_FIRST(&manager->dials), *next; one; one = next) {
    next = LIST_NEXT(one, list);
    free_dial(one);
  }
  plait_acceptor_close(&manager->acceptor);
  PLAIT_ASSERT(manager->poller.watch_count == 0);
  plait_credentials_free(&manager->credentials);
  free(manager);
}
