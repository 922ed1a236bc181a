/* Moves requests and replies without blocking, so that no client holds up another. */
#include "bootstrap/tcp/clients.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/assert.h"
#include "socket/handshake.h"

enum { USUAL_FAN_OUT = 64, SHARE_OF_DESCRIPTORS = 16 };

int plait_tcp_fan_out(int32_t size) {
  int fan_out = (int)PLAIT_MIN(sysconf(_SC_OPEN_MAX) / SHARE_OF_DESCRIPTORS, USUAL_FAN_OUT);
  while (fan_out * fan_out < size) fan_out++;
  return fan_out;
}

bool plait_tcp_parse_info(const void *bytes, plait_rank_info *info) {
  return plait_rank_info_parse(bytes, sizeof *info, info) && info->version == PLAIT_WIRE_VERSION;
}

/* False if the client has closed its connection, or sent something else than a request. */
static bool receive_request(plait_tcp_client *from) {
  struct iovec rest = {(char *)&from->incoming + from->moved, sizeof from->incoming - from->moved};
  ssize_t moved = plait_stream_receive(&from->stream, &rest, 1);
  if (moved < 0) return false;
  from->moved += (size_t)moved;
  if (from->moved < sizeof from->incoming) return true;
  from->moved = 0;
  plait_tcp_request request = from->incoming;
  return plait_tcp_parse_info(&from->incoming.info, &request.info) &&
         from->clients->received(from, &request);
}

/* A client that is gone counts as served. The next round notices it, or the links do. */
static void send_reply(plait_tcp_client *to) {
  plait_tcp_clients *clients = to->clients;
  size_t head = sizeof *clients->reply;
  size_t of_head = PLAIT_MIN(to->moved, head);
  size_t of_infos = to->moved - of_head;
  struct iovec parts[] = {{(char *)clients->reply + of_head, head - of_head},
                          {(char *)clients->infos + of_infos, clients->info_bytes - of_infos}};
  ssize_t moved = plait_stream_send(&to->stream, parts, 2);
  to->moved += (size_t)PLAIT_MAX(moved, 0);
  to->awaits_reply = moved >= 0 && to->moved < head + clients->info_bytes;
  plait_watch_set_events(to->watch, to->awaits_reply ? POLLOUT : 0);
  PLAIT_ASSERT(clients->replies_left > 0);
  clients->replies_left -= !to->awaits_reply;
}

static void on_ready(void *user) {
  plait_tcp_client *client = user;
  if (client->awaits_reply)
    send_reply(client);
  else if (!receive_request(client))
    client->clients->lost(client);
}

plait_tcp_client *plait_tcp_clients_add(plait_tcp_clients *clients, plait_stream stream) {
  plait_tcp_client *client = malloc(sizeof *client);
  plait_watch *watch =
      client ? plait_watch_socket(&clients->poller.poller, stream.descriptor, on_ready, client)
             : NULL;
  if (!watch) {
    free(client);
    plait_stream_close(&stream);
    return NULL;
  }
  *client = (plait_tcp_client){.clients = clients, .stream = stream, .watch = watch};
  plait_watch_set_events(watch, POLLIN);
  LIST_INSERT_HEAD(&clients->all, client, list);
  clients->count++;
  return client;
}

void plait_tcp_client_close(plait_tcp_client *client) {
  LIST_REMOVE(client, list);
  client->clients->count--;
  plait_watch_close(client->watch);
  plait_stream_close(&client->stream);
  free(client);
}

plait_status plait_tcp_clients_reply(plait_tcp_clients *clients, const plait_settings *settings,
                                     const plait_bootstrap_reply *reply,
                                     const plait_rank_info *infos, int32_t size) {
  plait_deadline deadline = plait_deadline_start(settings, settings->timeout);
  PLAIT_ASSERT(clients->replies_left == 0);
  clients->reply = reply;
  clients->infos = infos;
  clients->info_bytes = reply->status == PLAIT_OK ? (size_t)size * sizeof *infos : 0;
  clients->replies_left = clients->count;
  plait_tcp_client *client;
  LIST_FOREACH(client, &clients->all, list) {
    client->moved = 0;
    send_reply(client);
  }
  plait_status status = PLAIT_OK;
  while (status == PLAIT_OK && clients->replies_left > 0)
    status = plait_blocking_poller_run_once(&clients->poller, &deadline, PLAIT_NEVER);
  LIST_FOREACH(client, &clients->all, list) {
    if (status == PLAIT_ERR_TIMEOUT && client->awaits_reply)
      plait_error_set("start-up timed out (PLAIT_TIMEOUT): %s came, but has stopped reading",
                      plait_rank_info_describe(&client->latest).text);
    client->moved = 0;
    plait_watch_set_events(client->watch, POLLIN);
  }
  return status;
}

void plait_tcp_clients_free(plait_tcp_clients *clients) {
  for (plait_tcp_client *client = LIST_FIRST(&clients->all), *next; client; client = next) {
    next = LIST_NEXT(client, list);
    plait_tcp_client_close(client);
  }
  PLAIT_ASSERT(clients->count == 0);
  plait_blocking_poller_free(&clients->poller);
}
