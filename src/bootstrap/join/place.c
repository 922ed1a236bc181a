/* Announces a job, and looks it up. */
#include "bootstrap/join/place.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "bootstrap/network.h"
#include "bootstrap/rendezvous.h"
#include "net/listen.h"

/* How long a rank 0 that is dying may still hold the address. */
#define ADDRESS_GRACE (500 * PLAIT_MILLISECOND)

/* Versions find each other by these two, so they must not change. The second is not the job that
 * start-up has at the same address. */
static const char announcement_key[] = "plait.grow";
static const uint8_t job_at_address[PLAIT_JOB_ID_BYTES] = "plait.grow";

static void describe_address(const plait_join_place *place, plait_rank_info *info) {
  memcpy(info->nonce, job_at_address, sizeof info->nonce);
  (void)snprintf(info->socket_name, sizeof info->socket_name, "plait-grow-%u",
                 place->url.endpoint.port);
}

plait_status plait_join_place_open(plait_join_place *place, const plait_settings *settings) {
  *place =
      (plait_join_place){.settings = settings, .own = {.version = PLAIT_WIRE_VERSION, .size = 1}};
  if (settings->transport == PLAIT_TRANSPORT_MPI)
    return plait_fail(PLAIT_ERR_UNSUPPORTED, "a job whose PLAIT_TRANSPORT is mpi cannot grow");
  plait_status status = plait_rendezvous_find_lasting(settings, &place->url, &place->store);
  place->is_directory = place->store.calls.user == place->url.path;
  return status == PLAIT_OK ? plait_network_identify(settings, &place->own) : status;
}

/* An absent key is PLAIT_ERR_TIMEOUT. */
static plait_status get(plait_join_place *place, const char *key, void *value, size_t capacity,
                        size_t *size) {
  return place->store.calls.get(place->store.calls.user, key, 0, value, capacity, size);
}

static plait_status read_announcement(plait_join_place *place, plait_rank_info *announced) {
  size_t size = 0;
  plait_status status = get(place, announcement_key, announced, sizeof *announced, &size);
  if (status == PLAIT_ERR_TIMEOUT)
    return plait_fail(PLAIT_ERR_PEER_LOST, "no job of this store has called plait_comm_grow");
  return status == PLAIT_OK ? plait_announcement_parse(announced, size, announced) : status;
}

void plait_join_place_close(plait_join_place *place) {
  plait_rank_info announced;
  if (place->has_announced && place->store.remove &&
      read_announcement(place, &announced) == PLAIT_OK &&
      plait_rank_info_same_process(&announced, &place->own))
    place->store.remove(place->store.calls.user, announcement_key);
  if (place->store.close) place->store.close(place->store.calls.user);
}

/* ---- Listening ---- */

static plait_status listen_at_address(plait_join_place *place, plait_peer_table *listening) {
  const plait_endpoint *endpoint = &place->url.endpoint;
  describe_address(place, &place->own);
  plait_deadline deadline = plait_deadline_start(place->settings, ADDRESS_GRACE);
  while ((listening->local_listener = plait_listen_on_name(place->own.socket_name)) < 0) {
    int code = errno;
    if (code != EADDRINUSE || plait_deadline_back_off(&deadline, plait_now()) != PLAIT_OK)
      return plait_fail_system(code, "cannot listen on this host for newcomers to port %u (%s)",
                               endpoint->port, endpoint->port_setting);
  }
  if (!place->settings->secret) return PLAIT_OK;
  plait_address address = plait_endpoint_server_address(endpoint);
  int listener = plait_endpoint_listen(place->settings, &address, ADDRESS_GRACE);
  if (listener < 0)
    return plait_fail_system(errno, "cannot listen for newcomers on %s (%s)",
                             plait_address_describe(&address).text, endpoint->port_setting);
  listening->listeners[listening->listener_count++] = listener;
  return PLAIT_OK;
}

static plait_status listen_on_network(plait_join_place *place, plait_peer_table *listening) {
  plait_rank_info *own = &place->own;
  plait_status status = plait_network_list_addresses(place->settings, own);
  if (own->address_count == 0) own->addresses[own->address_count++] = plait_loopback;
  return status == PLAIT_OK ? plait_network_listen(place->settings, own, listening) : status;
}

plait_status plait_join_place_listen(plait_join_place *place, plait_peer_table *listening) {
  if (!plait_join_place_is_store(place)) return listen_at_address(place, listening);
  plait_rank_info *own = &place->own;
  if (getentropy(own->nonce, sizeof own->nonce) != 0)
    return plait_fail_system(errno, "cannot get random bytes");
  plait_status status = plait_network_listen_locally(own, listening);
  if (status == PLAIT_OK && (place->settings->secret || place->is_directory))
    status = listen_on_network(place, listening);
  if (status == PLAIT_OK)
    status = place->store.calls.set(place->store.calls.user, announcement_key, own, sizeof *own);
  place->has_announced = status == PLAIT_OK;
  return status;
}

/* ---- Finding ---- */

static plait_status find_at_address(plait_join_place *place, plait_rank_info *announced) {
  plait_endpoint *endpoint = &place->url.endpoint;
  /* Name servers are shared by the whole cluster, so one that has answered is not asked again. */
  plait_status status = endpoint->address_count ? PLAIT_OK : plait_endpoint_resolve(endpoint);
  if (status != PLAIT_OK) return status == PLAIT_ERR_ARGUMENT ? PLAIT_ERR_PEER_LOST : status;
  *announced = (plait_rank_info){0};
  describe_address(place, announced);
  bool is_here = false;
  for (int i = 0; i < PLAIT_MIN(endpoint->address_count, PLAIT_MAX_ADDRESSES); i++) {
    announced->addresses[announced->address_count++] = endpoint->addresses[i];
    is_here |= plait_is_own_ip(&endpoint->addresses[i]);
  }
  if (!is_here) *announced->socket_name = '\0';
  return PLAIT_OK;
}

plait_status plait_join_place_find(plait_join_place *place, plait_rank_info *announced) {
  if (!plait_join_place_is_store(place)) return find_at_address(place, announced);
  plait_status status = read_announcement(place, announced);
  if (status != PLAIT_OK || announced->machine == place->own.machine) return status;
  *announced->socket_name = '\0';
  if (announced->address_count) return PLAIT_OK;
  return plait_fail(PLAIT_ERR_AUTH,
                    "it has no PLAIT_SECRET, and so admits only its own user on %s, where %s runs",
                    announced->hostname, plait_rank_info_describe(announced).text);
}

/* ---- Proving that a newcomer can write in the directory ---- */

typedef struct {
  char text[32];
} request_key;

static request_key key_of(const plait_join_request *request) {
  request_key key = {"plait.join."};
  plait_hex_encode(request->id, sizeof request->id, key.text + strlen(key.text));
  return key;
}

plait_status plait_join_place_write_request(plait_join_place *place,
                                            const plait_join_request *request) {
  if (!place->is_directory) return PLAIT_OK;
  return place->store.calls.set(place->store.calls.user, key_of(request).text, request,
                                sizeof *request);
}

void plait_join_place_remove_request(plait_join_place *place, const plait_join_request *request) {
  if (place->is_directory) place->store.remove(place->store.calls.user, key_of(request).text);
}

plait_status plait_join_place_check_request(plait_join_place *place,
                                            const plait_join_request *request) {
  if (!place->is_directory) return PLAIT_OK;
  uint8_t written[sizeof *request] = {0};
  size_t size = 0;
  if (get(place, key_of(request).text, written, sizeof written, &size) != PLAIT_OK ||
      size != sizeof written || !plait_proofs_equal(written, (const uint8_t *)request))
    return plait_fail(PLAIT_ERR_AUTH,
                      "the job cannot read the newcomer's file in its own directory, so the "
                      "newcomer has another job's PLAIT_STORE, or runs as another user");
  plait_join_place_remove_request(place, request);
  return PLAIT_OK;
}
