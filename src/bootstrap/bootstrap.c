/* Start-up. The ranks allgather their rank infos, and so learn who is on which host. If they need
 * TCP, they then listen on it, and allgather again to exchange the addresses. */
#include "bootstrap/bootstrap.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/misspelling.h"
#include "bootstrap/hand_over.h"
#include "bootstrap/network.h"
#include "bootstrap/rendezvous.h"
#include "socket/handshake.h"

static plait_status make_rank_info(const plait_settings *settings, const plait_launcher *launcher,
                                   plait_rank_info *info) {
  *info = (plait_rank_info){.version = PLAIT_WIRE_VERSION,
                            .rank = launcher->rank,
                            .size = launcher->size,
                            .transport = (uint8_t)settings->transport,
                            .tls = settings->tls};
  if (getentropy(info->nonce, sizeof info->nonce) != 0)
    return plait_fail_system(errno, "cannot get random bytes");
  plait_status status = plait_network_identify(settings, info);
  if (status != PLAIT_OK || (info->size == 1 && !settings->network_interface)) return status;
  return plait_network_list_addresses(settings, info);
}

static plait_status allgather(const plait_settings *settings, plait_exchange *exchange,
                              plait_rank_info *mine, plait_rank_info *all) {
  plait_status status = plait_rank_info_add_proof(mine, settings->secret);
  if (status == PLAIT_OK) status = exchange->allgather(exchange, mine, all);
  return status == PLAIT_OK ? plait_rank_info_check_all(mine, all, settings->secret) : status;
}

static plait_status exchange_addresses(const plait_settings *settings, plait_exchange *exchange,
                                       plait_rank_info *mine, plait_rank_info *all,
                                       plait_peer_table *peers) {
  plait_status status = plait_network_choose(settings, all, &exchange->reachable_address, mine);
  if (status == PLAIT_OK) status = plait_network_listen(settings, mine, peers);
  /* A rank that cannot listen still takes part, so that the others do not wait for it. */
  mine->failure = status;
  plait_error_text own = plait_error_keep();
  plait_status exchanged = allgather(settings, exchange, mine, all);
  return status == PLAIT_OK ? exchanged : plait_fail(status, "%s", own.text);
}

static plait_status run_rendezvous(const plait_settings *settings, plait_launcher *launcher,
                                   plait_url *url, plait_rank_info *mine, plait_rank_info *all,
                                   plait_peer_table *peers, bool *networked) {
  plait_exchange *exchange;
  plait_status status = plait_network_listen_locally(mine, peers);
  if (status == PLAIT_OK) status = plait_rendezvous_open(settings, launcher, url, &exchange);
  if (status != PLAIT_OK) return status;
  /* A rendezvous through PMIx now holds the session. Any other ensures that all ranks have left it.
   */
  plait_launcher_free(launcher);
  status = plait_hand_over_if_large(settings, mine->size, &exchange);
  if (status == PLAIT_OK) status = allgather(settings, exchange, mine, all);
  *networked = status == PLAIT_OK && plait_network_is_needed(all);
  if (*networked) status = exchange_addresses(settings, exchange, mine, all, peers);
  plait_error_text cause = plait_error_keep();
  exchange->close(exchange);
  return status == PLAIT_OK ? status : plait_fail(status, "%s", cause.text);
}

static void fill_peer_table(plait_peer_table *peers, const plait_rank_info *all, bool networked) {
  memcpy(peers->job, all[0].nonce, sizeof peers->job);
  for (int32_t rank = 0; rank < peers->size; rank++) {
    const plait_rank_info *info = &all[rank];
    plait_peer_entry *entry = &peers->entries[rank];
    entry->host = info->host;
    entry->pid = info->pid;
    memcpy(entry->hostname, info->hostname, sizeof entry->hostname);
    memcpy(entry->socket_name, info->socket_name, sizeof entry->socket_name);
    entry->address_count = networked ? info->address_count : 0;
    memcpy(entry->addresses, info->addresses, entry->address_count * sizeof *info->addresses);
  }
}

static plait_status start_up(const plait_settings *settings, plait_launcher *launcher,
                             plait_peer_table *peers) {
  plait_url url;
  plait_rank_info mine;
  plait_status status = settings->store_url ? plait_url_parse(settings->store_url, &url) : PLAIT_OK;
  if (status == PLAIT_OK) status = make_rank_info(settings, launcher, &mine);
  if (status != PLAIT_OK) return status;

  peers->rank = launcher->rank;
  peers->size = launcher->size;
  peers->launcher = launcher->name;
  plait_log(settings->log, PLAIT_LOG_INFO, "rank %d of %d is starting (launcher: %s)", peers->rank,
            peers->size, peers->launcher);
  peers->entries = calloc((size_t)peers->size, sizeof *peers->entries);
  plait_rank_info *all = calloc((size_t)peers->size, sizeof *all);
  bool networked = false;
  if (!peers->entries || !all)
    status = plait_fail_memory("the ranks' addresses");
  else if (peers->size == 1)
    all[0] = mine;
  else
    status = run_rendezvous(settings, launcher, &url, &mine, all, peers, &networked);
  if (status == PLAIT_OK)
    fill_peer_table(peers, all, networked);
  else
    plait_peer_table_free(peers);
  free(all);
  return status;
}

static void log_misspelling(void *level, const char *sentence) {
  plait_log(*(const plait_log_level *)level, PLAIT_LOG_ERROR, "%s", sentence);
}

plait_status plait_bootstrap(const plait_settings *settings, plait_peer_table *peers) {
  *peers = (plait_peer_table){.local_listener = -1};
  plait_report_misspellings(log_misspelling, &(plait_log_level){settings->log});
  plait_launcher launcher;
  plait_status status = plait_launcher_find(settings, &launcher);
  if (status != PLAIT_OK) return status;
  status = start_up(settings, &launcher, peers);
  plait_launcher_free(&launcher);
  return status;
}
