/* Clients are placed in the order of their arrival, so a rank that is late or missing holds up no
 * other. */
#include "bootstrap/tcp/placement.h"

#include "net/ip.h"

/* The socket has carried next to nothing, so it has room. */
static bool answer(plait_tcp_client *to, const plait_tcp_placement *placement) {
  static const plait_bootstrap_reply ok = {.status = PLAIT_OK};
  struct iovec parts[] = {{(void *)&ok, sizeof ok},
                          {(void *)placement, placement ? sizeof *placement : 0}};
  return plait_stream_send(&to->stream, parts, placement ? 2 : 1) ==
         (ssize_t)(parts[0].iov_len + parts[1].iov_len);
}

/* A relay on the client's machine is best, since the replies then cross the network once for both.
 * Next best is to keep the client, and last comes the relay with the most room. */
static plait_tcp_client *choose_relay(const plait_tcp_client *client, int fan_out) {
  plait_tcp_client *other, *emptiest = NULL;
  int kept = 0;
  LIST_FOREACH(other, &client->clients->all, list) {
    if (other->stage != PLAIT_TCP_SETTLED) continue;
    kept++;
    if (!other->room) continue;
    if (other->latest.machine == client->latest.machine) return other;
    if (!plait_ip_is_loopback(&other->listener) && (!emptiest || other->room > emptiest->room))
      emptiest = other;
  }
  return kept < fan_out ? NULL : emptiest;
}

bool plait_tcp_place(plait_tcp_client *client, const plait_tcp_request *offer, int fan_out) {
  if (client->stage != PLAIT_TCP_OFFERING) return false;
  client->listener = offer->listener;
  client->room = offer->listener.port ? offer->room : 0;
  plait_tcp_client *relay = client->relay = choose_relay(client, fan_out);
  client->stage = relay ? PLAIT_TCP_MOVING : PLAIT_TCP_SETTLED;
  plait_tcp_placement placement = {0};
  if (relay) {
    relay->room--;
    relay->is_relay = true;
    placement.listener = relay->listener;
    placement.relay = relay->latest;
  }
  return answer(client, &placement);
}

bool plait_tcp_keep(plait_tcp_client *client) {
  if (client->stage != PLAIT_TCP_MOVING) return false;
  /* Others would most likely fail to reach it too. */
  if (client->relay) client->relay->room = 0;
  client->relay = NULL;
  client->stage = PLAIT_TCP_SETTLED;
  return true;
}

void plait_tcp_release(plait_tcp_clients *clients, const plait_rank_info *info) {
  plait_tcp_client *client;
  LIST_FOREACH(client, &clients->all, list) {
    if (client->stage != PLAIT_TCP_MOVING || client->latest.rank != info->rank ||
        !plait_rank_info_same_process(&client->latest, info))
      continue;
    /* If this fails the client gives up, and its relay reports that. */
    (void)answer(client, NULL);
    plait_tcp_client_close(client);
    return;
  }
}

void plait_tcp_forget_relay(const plait_tcp_client *relay) {
  plait_tcp_client *client;
  LIST_FOREACH(client, &relay->clients->all, list) {
    if (client->relay == relay) client->relay = NULL;
  }
}

int plait_tcp_count_unsettled(const plait_tcp_clients *clients) {
  const plait_tcp_client *client;
  int count = 0;
  LIST_FOREACH(client, &clients->all, list) { count += client->stage != PLAIT_TCP_SETTLED; }
  return count;
}
