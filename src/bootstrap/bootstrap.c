/* Start-up. In a first round of cards the ranks learn who is on which host. Only if they then need
 * TCP do they listen on it, and tell each other where in a second round. */
#include "bootstrap/bootstrap.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "bootstrap/network.h"
#include "bootstrap/rendezvous.h"
#include "socket/handshake.h"

static plait_status write_card(const plait_settings *settings, const plait_launcher *launcher,
                               plait_card *card) {
  *card = (plait_card){.version = PLAIT_WIRE_VERSION,
                       .rank = launcher->rank,
                       .size = launcher->size,
                       .transport = (uint8_t)settings->transport,
                       .tls = settings->tls};
  if (getentropy(card->nonce, sizeof card->nonce) != 0)
    return plait_fail_system(errno, "cannot get random bytes");
  plait_status status = plait_network_identify(settings, card);
  if (status != PLAIT_OK || (card->size == 1 && !settings->network_interface)) return status;
  return plait_network_survey(settings, card);
}

/* Anybody on the host can list the name, so it has nothing to do with the job's id. */
static plait_status listen_locally(plait_card *card, plait_peer_table *roster) {
  uint8_t random[12];
  char digits[2 * sizeof random + 1];
  if (getentropy(random, sizeof random) != 0)
    return plait_fail_system(errno, "cannot get random bytes");
  plait_hex_encode(random, sizeof random, digits);
  (void)snprintf(card->socket_name, sizeof card->socket_name, "plait-%s", digits);
  struct sockaddr_storage place;
  roster->local_listener = plait_listen_at(&place, plait_name_to_socket(card->socket_name, &place));
  return roster->local_listener < 0 ? plait_fail_system(errno, "cannot listen on a Unix socket")
                                    : PLAIT_OK;
}

static plait_status swap(const plait_settings *settings, plait_exchange *exchange, plait_card *mine,
                         plait_card *all) {
  plait_status status = plait_card_seal(mine, settings->secret);
  if (status == PLAIT_OK) status = exchange->swap(exchange, mine, all);
  return status == PLAIT_OK ? plait_card_check_all(mine, all, settings->secret) : status;
}

static plait_status swap_addresses(const plait_settings *settings, plait_exchange *exchange,
                                   plait_card *mine, plait_card *all, plait_peer_table *roster) {
  plait_status status = plait_network_choose(settings, all, &exchange->reached, mine);
  if (status == PLAIT_OK) status = plait_network_listen(settings, mine, roster);
  /* A rank that cannot listen still takes part, so that the others do not wait for it. */
  mine->failure = status;
  plait_error_text own = plait_error_keep();
  plait_status swapped = swap(settings, exchange, mine, all);
  return status == PLAIT_OK ? swapped : plait_fail(status, "%s", own.text);
}

static plait_status meet(const plait_settings *settings, const plait_launcher *launcher,
                         plait_url *url, plait_card *mine, plait_card *all,
                         plait_peer_table *roster, bool *networked) {
  plait_exchange *exchange;
  plait_status status = listen_locally(mine, roster);
  if (status == PLAIT_OK) status = plait_rendezvous_open(settings, launcher, url, &exchange);
  if (status != PLAIT_OK) return status;
  status = swap(settings, exchange, mine, all);
  *networked = status == PLAIT_OK && plait_network_is_needed(all);
  if (*networked) status = swap_addresses(settings, exchange, mine, all, roster);
  plait_error_text cause = plait_error_keep();
  exchange->close(exchange);
  return status == PLAIT_OK ? status : plait_fail(status, "%s", cause.text);
}

static void fill_in(plait_peer_table *roster, const plait_card *all, bool networked) {
  memcpy(roster->job, all[0].nonce, sizeof roster->job);
  for (int32_t rank = 0; rank < roster->size; rank++) {
    const plait_card *card = &all[rank];
    plait_peer_entry *member = &roster->entries[rank];
    member->host = card->host;
    member->pid = card->pid;
    memcpy(member->hostname, card->hostname, sizeof member->hostname);
    memcpy(member->socket_name, card->socket_name, sizeof member->socket_name);
    member->address_count = networked ? card->address_count : 0;
    memcpy(member->addresses, card->addresses, member->address_count * sizeof *card->addresses);
  }
}

plait_status plait_bootstrap(const plait_settings *settings, plait_peer_table *roster) {
  *roster = (plait_peer_table){.local_listener = -1};
  plait_launcher launcher;
  plait_url url;
  plait_card mine;
  plait_status status = plait_launcher_find(settings, &launcher);
  if (status == PLAIT_OK && settings->store_url)
    status = plait_url_parse(settings->store_url, &url);
  if (status == PLAIT_OK) status = write_card(settings, &launcher, &mine);
  if (status != PLAIT_OK) return status;

  roster->rank = launcher.rank;
  roster->size = launcher.size;
  roster->launcher = launcher.name;
  plait_log(settings->log, PLAIT_LOG_INFO, "rank %d of %d is starting (launcher: %s)", roster->rank,
            roster->size, roster->launcher);
  roster->entries = calloc((size_t)roster->size, sizeof *roster->entries);
  plait_card *all = calloc((size_t)roster->size, sizeof *all);
  bool networked = false;
  if (!roster->entries || !all)
    status = plait_fail_memory("the ranks' addresses");
  else if (roster->size == 1)
    all[0] = mine;
  else
    status = meet(settings, &launcher, &url, &mine, all, roster, &networked);
  if (status == PLAIT_OK)
    fill_in(roster, all, networked);
  else
    plait_peer_table_free(roster);
  free(all);
  return status;
}

void plait_peer_table_free(plait_peer_table *roster) {
  plait_close(roster->local_listener);
  for (int32_t i = 0; i < roster->listener_count; i++) plait_close(roster->listeners[i]);
  free(roster->entries);
  *roster = (plait_peer_table){.local_listener = -1};
}
