/* The rendezvous that one rank serves, on the caller's thread and only during start-up.
 *
 * After the handshake a client sends its rank info in each round, and gets the reply with those of
 * all ranks. Its first rank info is acknowledged by one byte. Until then its connection is pending
 * in the acceptor, which may drop it, and the client then dials again. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/assert.h"
#include "base/descriptor.h"
#include "bootstrap/exchange.h"
#include "bootstrap/gather_state.h"
#include "net/acceptor.h"
#include "net/blocking_poller.h"
#include "net/listen.h"

/* How long a connection may take to send its first rank info. */
#define MAX_PENDING_TIME (10 * PLAIT_SECOND)
/* How long a taken port may take to come free. A child between fork and exec can hold it. */
#define PORT_GRACE (100 * PLAIT_MILLISECOND)

typedef struct client {
  LIST_ENTRY(client) list;
  struct server *server;
  plait_stream stream;
  plait_watch *watch;
  plait_rank_info latest, incoming;
  bool awaits_reply; /* the reply is being sent to it */
  size_t moved;      /* of `incoming`, or of the reply */
} client;

typedef struct server {
  plait_exchange exchange;
  const plait_settings *settings;
  const char *name; /* of this process, for messages */
  plait_credentials credentials;
  plait_address address;
  plait_blocking_poller poller;
  int listener; /* it and the acceptor are open until the first round has been gathered */
  plait_acceptor acceptor;
  LIST_HEAD(, client) clients;
  int client_count, max_clients;
  int replies_left;
  plait_gather_state gather; /* of the current round */
  char refusal[160];         /* why a connection that spoke plait's protocol was last refused */
  char lookup_failure[160];  /* why the endpoint's name did not resolve at the start, if so */
} server;

static void free_client(client *one) {
  LIST_REMOVE(one, list);
  one->server->client_count--;
  plait_watch_close(one->watch);
  plait_stream_close(&one->stream);
  free(one);
}

/* ---- Gathering ---- */

static void lose_client(client *one) {
  plait_gather_state *gather = &one->server->gather;
  if (!plait_gather_state_has(gather, one->latest.rank)) gather->arrived++;
  plait_gather_state_fail(gather, plait_fail(PLAIT_ERR_PEER_LOST, "%s was lost during start-up",
                                             plait_rank_info_describe(&one->latest).text));
  free_client(one);
}

static bool parse_info(const void *bytes, int32_t rank, plait_rank_info *info) {
  return plait_rank_info_parse(bytes, sizeof *info, info) && info->version == PLAIT_WIRE_VERSION &&
         info->rank == rank;
}

/* False if the client has closed its connection, or sent something else than its rank info. */
static bool receive_info(client *from) {
  struct iovec rest = {(char *)&from->incoming + from->moved, sizeof from->incoming - from->moved};
  ssize_t moved = plait_stream_receive(&from->stream, &rest, 1);
  if (moved < 0) return false;
  from->moved += (size_t)moved;
  if (from->moved < sizeof from->incoming) return true;
  from->moved = 0;
  plait_rank_info info;
  if (!parse_info(&from->incoming, from->latest.rank, &info)) return false;
  from->latest = info;
  plait_gather_state_add(&from->server->gather, &info);
  return true;
}

static void send_reply(client *to);

static void on_client_ready(void *user) {
  client *one = user;
  if (one->awaits_reply)
    send_reply(one);
  else if (!receive_info(one))
    lose_client(one);
}

/* Takes the stream. A failure gives NULL and closes it, which makes the rank dial again. */
static client *add_client(server *self, plait_stream stream, const plait_rank_info *info) {
  client *one = self->client_count < self->max_clients ? malloc(sizeof *one) : NULL;
  plait_watch *watch =
      one ? plait_watch_socket(&self->poller.poller, stream.descriptor, on_client_ready, one)
          : NULL;
  if (!watch) {
    free(one);
    plait_stream_close(&stream);
    return NULL;
  }
  *one = (client){.server = self, .stream = stream, .watch = watch, .latest = *info};
  plait_watch_set_events(watch, POLLIN);
  LIST_INSERT_HEAD(&self->clients, one, list);
  self->client_count++;
  return one;
}

static void on_accepted(void *user, plait_handshake *handshake, const void *first_message) {
  server *self = user;
  plait_stream stream = plait_handshake_take(handshake, NULL);
  plait_rank_info info;
  if (!parse_info(first_message, handshake->peer.rank, &info)) {
    plait_stream_close(&stream);
    return;
  }
  client *one = add_client(self, stream, &info);
  if (!one) return;
  plait_gather_state_add(&self->gather, &info);
  plait_address own = plait_ip_of_socket(stream.descriptor);
  if (info.machine != self->gather.own->machine && !plait_ip_is_loopback(&own))
    self->exchange.reachable_address = own;
  if (plait_stream_send(&one->stream, &(struct iovec){"", 1}, 1) != 1) lose_client(one);
}

static void on_dropped(void *user, const plait_handshake *handshake, const char *reason) {
  server *self = user;
  if (handshake->status == PLAIT_ERR_SYSTEM)
    plait_gather_state_fail(&self->gather, plait_fail(PLAIT_ERR_SYSTEM, "%s", reason));
  if (handshake->status != PLAIT_ERR_AUTH) return;
  (void)snprintf(self->refusal, sizeof self->refusal, "%s", reason);
  plait_log(self->settings->log, PLAIT_LOG_INFO, "%s refused a connection: %s", self->name,
            self->refusal);
  /* Another version can prove nothing, so it must not end a job that has a secret. */
  if (handshake->other_version && !self->settings->secret) {
    self->gather.arrived++;
    plait_gather_state_fail(
        &self->gather, plait_fail(PLAIT_ERR_MISMATCH, "%s refused a rank: %s", self->name, reason));
  }
}

/* With no pending connection left, it is the ranks themselves that have used up the descriptors. */
static void on_cannot_accept(void *user, int code) {
  server *self = user;
  plait_gather_state *gather = &self->gather;
  if (!plait_is_shortage(code) || self->acceptor.pending_count > 0 ||
      plait_gather_state_is_final(gather))
    return;
  plait_gather_state_fail(gather, plait_fail_system(code,
                                                    "%s needs a descriptor for each of %d "
                                                    "ranks: raise ulimit -n, or set PLAIT_STORE",
                                                    self->name, gather->own->size));
  gather->reply_time = 0;
}

static plait_status start_accepting(server *self, int32_t size) {
  self->max_clients = size + PLAIT_MAX_PENDING_CONNECTIONS;
  /* Any rank is let in, so that one that disagrees on the job's size can be told so. */
  plait_accept_options options = {.credentials = &self->credentials,
                                  .rank_limit = PLAIT_MAX_RANKS,
                                  .first_message_size = sizeof(plait_rank_info),
                                  .max_pending = self->max_clients,
                                  .max_pending_time = MAX_PENDING_TIME,
                                  .keepalive = self->settings->keepalive,
                                  .user = self,
                                  .accepted = on_accepted,
                                  .dropped = on_dropped,
                                  .cannot_accept = on_cannot_accept};
  plait_status status = plait_acceptor_open(&self->acceptor, &self->poller.poller, &options);
  return status == PLAIT_OK ? plait_acceptor_add_listener(&self->acceptor, self->listener, false)
                            : status;
}

static void stop_accepting(server *self) {
  plait_acceptor_close(&self->acceptor);
  plait_close(self->listener);
  self->listener = -1;
}

static void gather_infos(server *self) {
  plait_deadline deadline = plait_deadline_start(self->settings, self->settings->timeout);
  plait_status status = PLAIT_OK;
  while (status == PLAIT_OK && !plait_gather_state_is_final(&self->gather))
    status = plait_blocking_poller_run_once(&self->poller, &deadline, self->gather.reply_time);
  if (status != PLAIT_OK) plait_gather_state_fail(&self->gather, status);
}

/* The likeliest cause of a timeout is a rank that dials another address, or was refused. */
static void explain_timeout(const server *self, plait_bootstrap_reply *reply) {
  size_t used = strlen(reply->message);
  (void)snprintf(reply->message + used, sizeof reply->message - used, "; %s listened on %s%s%s%s%s",
                 self->name, plait_address_describe(&self->address).text,
                 *self->refusal ? " and refused a connection because " : "", self->refusal,
                 *self->lookup_failure ? "; when it began, " : "", self->lookup_failure);
}

/* ---- Replying ---- */

/* A client that is gone counts as served. The next round notices it, or the links do. */
static void send_reply(client *to) {
  const plait_gather_state *gather = &to->server->gather;
  size_t head = sizeof gather->reply;
  size_t infos = gather->reply.status == PLAIT_OK ? gather->own->size * sizeof(plait_rank_info) : 0;
  size_t of_head = PLAIT_MIN(to->moved, head);
  size_t of_infos = to->moved - of_head;
  struct iovec parts[] = {{(char *)&gather->reply + of_head, head - of_head},
                          {(char *)gather->infos + of_infos, infos - of_infos}};
  ssize_t moved = plait_stream_send(&to->stream, parts, 2);
  to->moved += (size_t)PLAIT_MAX(moved, 0);
  to->awaits_reply = moved >= 0 && to->moved < head + infos;
  plait_watch_set_events(to->watch, to->awaits_reply ? POLLOUT : 0);
  PLAIT_ASSERT(to->server->replies_left > 0);
  to->server->replies_left -= !to->awaits_reply;
}

static plait_status reply_to_all(server *self) {
  plait_deadline deadline = plait_deadline_start(self->settings, self->settings->timeout);
  self->replies_left = self->client_count;
  client *one;
  LIST_FOREACH(one, &self->clients, list) {
    one->moved = 0;
    send_reply(one);
  }
  plait_status status = PLAIT_OK;
  while (status == PLAIT_OK && self->replies_left > 0)
    status = plait_blocking_poller_run_once(&self->poller, &deadline, PLAIT_NEVER);
  LIST_FOREACH(one, &self->clients, list) {
    if (status == PLAIT_ERR_TIMEOUT && one->awaits_reply)
      plait_error_set("start-up timed out (PLAIT_TIMEOUT): %s came, but has stopped reading",
                      plait_rank_info_describe(&one->latest).text);
    one->moved = 0;
    plait_watch_set_events(one->watch, POLLIN);
  }
  return status;
}

/* ---- The exchange ---- */

static plait_status allgather(plait_exchange *exchange, const plait_rank_info *mine,
                              plait_rank_info *all) {
  server *self = PLAIT_CONTAINER(exchange, server, exchange);
  PLAIT_ASSERT(self->replies_left == 0);
  plait_status status = self->listener >= 0 ? start_accepting(self, mine->size) : PLAIT_OK;
  if (status != PLAIT_OK) return status;
  self->gather = plait_gather_state_start(self->settings, mine, all);
  gather_infos(self);
  /* The port must be free before any rank goes on, since its next communicator may use it. */
  stop_accepting(self);
  plait_bootstrap_reply *reply = &self->gather.reply;
  if (reply->status == PLAIT_ERR_TIMEOUT) explain_timeout(self, reply);
  reply->reachable_address = exchange->reachable_address;
  status = reply_to_all(self);
  return reply->status == PLAIT_OK ? status : plait_bootstrap_reply_parse(reply);
}

static void close_server(plait_exchange *exchange) {
  server *self = PLAIT_CONTAINER(exchange, server, exchange);
  stop_accepting(self);
  for (client *one = LIST_FIRST(&self->clients), *next; one; one = next) {
    next = LIST_NEXT(one, list);
    free_client(one);
  }
  PLAIT_ASSERT(self->client_count == 0);
  plait_blocking_poller_free(&self->poller);
  plait_credentials_free(&self->credentials);
  free(self);
}

static int listen_at(const plait_settings *settings, plait_address *address) {
  plait_deadline deadline = plait_deadline_start(settings, PORT_GRACE);
  for (;;) {
    int listener = plait_listen_on_ip(address);
    int code = errno;
    if (listener >= 0) return listener;
    /* An address that is not this host's may still be forwarded to it. */
    if (code == EADDRNOTAVAIL && !plait_ip_equal(address, &plait_wildcard) &&
        !plait_ip_is_loopback(address)) {
      *address = (plait_address){.port = address->port};
    } else if (code != EADDRINUSE || plait_deadline_back_off(&deadline, plait_now()) != PLAIT_OK) {
      errno = code;
      return -1;
    }
  }
}

plait_status plait_tcp_server_open(const plait_settings *settings, plait_tcp_rendezvous rendezvous,
                                   plait_exchange **exchange) {
  plait_endpoint *endpoint = rendezvous.endpoint;
  const char *name = plait_tcp_server_name(&rendezvous);
  /* The server does not wait for its name, which may resolve only once it is listening. */
  plait_status resolved = plait_endpoint_resolve(endpoint);
  if (resolved != PLAIT_OK && resolved != PLAIT_ERR_ARGUMENT) return resolved;
  plait_error_text lookup_failure = plait_error_keep();
  plait_address address = plait_endpoint_server_address(endpoint);
  int listener = listen_at(settings, &address);
  if (listener < 0 && errno == EADDRINUSE)
    return plait_tcp_client_open(settings, rendezvous, exchange);
  if (listener < 0)
    return plait_fail_system(errno, "%s cannot listen on %s (%s)", name,
                             plait_address_describe(&address).text, endpoint->port_setting);
  server *self = malloc(sizeof *self);
  if (!self) {
    plait_close(listener);
    return plait_fail_memory("the rendezvous");
  }
  *self = (server){.exchange = {.allgather = allgather, .close = close_server},
                   .settings = settings,
                   .name = name,
                   .credentials = {.secret = settings->secret},
                   .address = address,
                   .listener = listener};
  if (resolved != PLAIT_OK)
    (void)snprintf(self->lookup_failure, sizeof self->lookup_failure, "%.*s",
                   (int)sizeof self->lookup_failure - 1, lookup_failure.text);
  plait_blocking_poller_init(&self->poller);
  *exchange = &self->exchange;
  return PLAIT_OK;
}
