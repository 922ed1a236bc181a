/* The rendezvous that rank 0 serves, on the caller's thread and only during start-up.
 *
 * After the handshake a client sends a card in each round, and gets the verdict with all cards. Its
 * first card is acknowledged by one byte: until then it may be dropped, and dials again. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/descriptor.h"
#include "bootstrap/exchange.h"
#include "bootstrap/tally.h"
#include "socket/handshake.h"
#include "socket/options.h"

/* Beyond one for each rank, this many connections may be open, and each for this long before its
 * first card. */
enum { SPARE_GUESTS = 64 };
#define STRANGER_LIFE (10 * PLAIT_SECOND)
/* How long a taken port may take to come free. A child between fork and exec can hold it. */
#define PORT_GRACE (100 * PLAIT_MILLISECOND)

typedef struct {
  plait_handshake handshake; /* it keeps the stream */
  bool greeted;
  bool member; /* it has sent a card */
  plait_time arrived;
  plait_card latest, incoming;
  size_t moved; /* of `incoming`, or of the verdict */
} guest;

typedef struct {
  plait_exchange exchange;
  const plait_settings *settings;
  plait_credentials credentials;
  plait_address address;
  int listener;
  size_t count, capacity;
  guest *guests;
  struct pollfd *watched; /* one for each guest, and then the listener */
  char refusal[160];      /* why a connection that spoke plait's protocol was last turned away */
} server;

/* The last guest takes its place. */
static void drop(server *self, size_t index) {
  plait_handshake_close(&self->guests[index].handshake);
  self->count--;
  self->guests[index] = self->guests[self->count];
  self->watched[index] = self->watched[self->count];
}

/* Gives `count` if every guest is a member. */
static size_t oldest_stranger(const server *self) {
  size_t oldest = self->count;
  for (size_t i = 0; i < self->count; i++)
    if (!self->guests[i].member &&
        (oldest == self->count || self->guests[i].arrived < self->guests[oldest].arrived))
      oldest = i;
  return oldest;
}

static void admit(server *self, plait_tally *tally) {
  for (int i = 0; i < SPARE_GUESTS / 2; i++) {
    int socket = plait_accept(self->listener);
    int code = socket < 0 ? errno : 0;
    bool exhausted = plait_is_shortage(code);
    if (code && !exhausted) return;
    if (exhausted || self->count == self->capacity) {
      size_t oldest = oldest_stranger(self);
      if (exhausted && i > 0) return; /* those just admitted get their turn first */
      if (oldest == self->count) {
        plait_close(socket);
        if (!exhausted) return;
        plait_tally_fail(tally, plait_fail_system(code,
                                                  "rank 0 needs a descriptor for each of %d "
                                                  "ranks: raise ulimit -n, or set PLAIT_STORE",
                                                  tally->cards[0].size));
        tally->due = 0;
        return;
      }
      drop(self, oldest);
    }
    if (socket < 0) continue;
    if (!plait_socket_tune(socket)) {
      plait_close(socket);
      continue;
    }
    guest *added = &self->guests[self->count];
    *added = (guest){.arrived = plait_now()};
    plait_handshake_accept(&added->handshake, &self->credentials, socket, false, &(plait_party){0},
                           PLAIT_MAX_RANKS);
    self->watched[self->count++] = (struct pollfd){.fd = socket, .events = POLLIN};
  }
}

static void note_refusal(server *self, const plait_handshake *handshake, plait_tally *tally) {
  if (handshake->status == PLAIT_ERR_SYSTEM) plait_tally_fail(tally, PLAIT_ERR_SYSTEM);
  if (handshake->status != PLAIT_ERR_AUTH) return;
  /* Another version can prove nothing, so it must not end a job that has a secret. */
  if (handshake->hello.version != PLAIT_WIRE_VERSION && !self->settings->secret) {
    tally->heard++;
    plait_tally_fail(
        tally, plait_fail(PLAIT_ERR_MISMATCH, "rank 0 refused a rank: %s", plait_last_error()));
  }
  (void)snprintf(self->refusal, sizeof self->refusal, "%s", plait_last_error());
  plait_log(self->settings->log, PLAIT_LOG_INFO, "rank 0 refused a connection: %s", self->refusal);
}

/* Like the next, it is false if the guest must go. */
static bool greet(server *self, size_t index, plait_tally *tally) {
  plait_handshake *handshake = &self->guests[index].handshake;
  plait_handshake_result result = plait_handshake_step(handshake);
  self->guests[index].greeted = result == PLAIT_HANDSHAKE_DONE;
  self->watched[index].events = result == PLAIT_HANDSHAKE_WRITE ? POLLOUT : POLLIN;
  if (result == PLAIT_HANDSHAKE_FAILED) note_refusal(self, handshake, tally);
  return result == PLAIT_HANDSHAKE_READ || result == PLAIT_HANDSHAKE_WRITE ||
         result == PLAIT_HANDSHAKE_DONE;
}

static bool hear(server *self, guest *from, plait_tally *tally) {
  plait_stream *stream = &from->handshake.stream;
  struct iovec rest = {(char *)&from->incoming + from->moved, sizeof from->incoming - from->moved};
  ssize_t moved = plait_stream_receive(stream, &rest, 1);
  if (moved < 0) return false;
  from->moved += (size_t)moved;
  if (from->moved < sizeof from->incoming) return true;
  from->moved = 0;
  plait_card card;
  if (!plait_card_parse(&from->incoming, sizeof card, &card) ||
      card.version != PLAIT_WIRE_VERSION || card.rank != from->handshake.peer.rank)
    return false;
  from->latest = card;
  plait_tally_add(tally, &card);
  if (from->member) return true;
  from->member = true;
  plait_address reached = plait_ip_of_socket(stream->descriptor);
  if (card.machine != tally->cards[0].machine && !plait_ip_is_loopback(&reached))
    self->exchange.reached = reached;
  return plait_stream_send(stream, &(struct iovec){"", 1}, 1) == 1;
}

static void attend(server *self, plait_tally *tally) {
  plait_time now = plait_now();
  for (size_t i = self->count; i-- > 0;) {
    guest *one = &self->guests[i];
    bool stays = true;
    if (self->watched[i].revents)
      stays = one->greeted ? hear(self, one, tally) : greet(self, i, tally);
    if (stays && (one->member || now < one->arrived + STRANGER_LIFE)) continue;
    if (one->member) {
      if (!plait_tally_has(tally, one->latest.rank)) tally->heard++;
      plait_tally_fail(tally, plait_fail(PLAIT_ERR_PEER_LOST, "%s was lost during start-up",
                                         plait_card_describe(&one->latest).text));
    }
    drop(self, i);
  }
}

static void collect(server *self, plait_tally *tally) {
  plait_patience patience = plait_patience_start(self->settings, self->settings->timeout);
  while (!plait_tally_is_final(tally)) {
    size_t oldest = oldest_stranger(self);
    plait_time wake = tally->due;
    if (oldest < self->count) wake = PLAIT_MIN(wake, self->guests[oldest].arrived + STRANGER_LIFE);
    self->watched[self->count] = (struct pollfd){.fd = self->listener, .events = POLLIN};
    plait_status status = plait_patience_poll(&patience, self->watched, self->count + 1, wake);
    if (status != PLAIT_OK) {
      plait_tally_fail(tally, status);
      return;
    }
    bool knocked = self->watched[self->count].revents;
    attend(self, tally);
    if (knocked && !plait_tally_is_final(tally)) admit(self, tally);
  }
}

/* Whom rank 0 could not have heard is the likeliest cause of a timeout. */
static void explain_timeout(const server *self, plait_verdict *verdict) {
  size_t used = strlen(verdict->message);
  (void)snprintf(verdict->message + used, sizeof verdict->message - used,
                 "; rank 0 listened on %s%s%s", plait_address_describe(&self->address).text,
                 *self->refusal ? " and refused a connection because " : "", self->refusal);
}

/* False once the guest has it all, or never will. The next round, or its links, find one that is
 * gone. */
static bool tell(guest *to, const plait_tally *tally) {
  size_t head = sizeof tally->verdict;
  size_t cards = tally->verdict.status == PLAIT_OK ? tally->cards[0].size * sizeof(plait_card) : 0;
  size_t of_head = PLAIT_MIN(to->moved, head);
  size_t of_cards = to->moved - of_head;
  struct iovec parts[] = {{(char *)&tally->verdict + of_head, head - of_head},
                          {(char *)tally->cards + of_cards, cards - of_cards}};
  ssize_t moved = plait_stream_send(&to->handshake.stream, parts, 2);
  to->moved += (size_t)PLAIT_MAX(moved, 0);
  return moved >= 0 && to->moved < head + cards;
}

static plait_status announce(server *self, const plait_tally *tally) {
  plait_patience patience = plait_patience_start(self->settings, self->settings->timeout);
  for (size_t i = 0; i < self->count; i++) {
    self->guests[i].moved = 0;
    self->watched[i].events = self->watched[i].revents = POLLOUT;
  }
  plait_status status = PLAIT_OK;
  for (size_t left = self->count; left && status == PLAIT_OK;) {
    for (size_t i = 0; i < self->count; i++) {
      if (!self->watched[i].revents || tell(&self->guests[i], tally)) continue;
      self->watched[i] = (struct pollfd){.fd = -1};
      left--;
    }
    if (left) status = plait_patience_poll(&patience, self->watched, self->count, PLAIT_NEVER);
  }
  for (size_t i = 0; i < self->count; i++) {
    guest *one = &self->guests[i];
    if (status == PLAIT_ERR_TIMEOUT && self->watched[i].fd >= 0)
      plait_error_set("start-up timed out (PLAIT_TIMEOUT): %s came, but has stopped reading",
                      plait_card_describe(&one->latest).text);
    one->moved = 0;
    self->watched[i] = (struct pollfd){.fd = one->handshake.stream.descriptor, .events = POLLIN};
  }
  return status;
}

static plait_status swap(plait_exchange *exchange, const plait_card *mine, plait_card *all) {
  server *self = PLAIT_CONTAINER(exchange, server, exchange);
  if (!self->guests) {
    self->capacity = (size_t)mine->size + SPARE_GUESTS;
    self->guests = calloc(self->capacity, sizeof *self->guests);
    self->watched = calloc(self->capacity + 1, sizeof *self->watched);
    if (!self->guests || !self->watched) return plait_fail_memory("the rendezvous");
  }
  plait_tally tally = plait_tally_start(self->settings, mine, all);
  collect(self, &tally);
  /* Before any rank can go on to its next communicator, which may use this port again. */
  plait_close(self->listener);
  self->listener = -1;
  for (size_t i = self->count; i-- > 0;)
    if (!self->guests[i].member) drop(self, i);
  if (tally.verdict.status == PLAIT_ERR_TIMEOUT) explain_timeout(self, &tally.verdict);
  tally.verdict.reached = exchange->reached;
  plait_status status = announce(self, &tally);
  return tally.verdict.status == PLAIT_OK ? status : plait_verdict_parse(&tally.verdict);
}

static void close_server(plait_exchange *exchange) {
  server *self = PLAIT_CONTAINER(exchange, server, exchange);
  plait_close(self->listener);
  while (self->count) drop(self, 0);
  plait_credentials_free(&self->credentials);
  free(self->guests);
  free(self->watched);
  free(self);
}

static int listen_at(const plait_settings *settings, plait_address *address) {
  plait_patience patience = plait_patience_start(settings, PORT_GRACE);
  for (;;) {
    int listener = plait_ip_listen(address);
    int code = errno;
    if (listener >= 0) return listener;
    /* An address that is not this host's may still be forwarded to it. */
    if (code == EADDRNOTAVAIL && !plait_ip_equal(address, &plait_wildcard) &&
        !plait_ip_is_loopback(address)) {
      *address = (plait_address){.port = address->port};
    } else if (code != EADDRINUSE || plait_patience_pause(&patience, plait_now()) != PLAIT_OK) {
      errno = code;
      return -1;
    }
  }
}

plait_status plait_tcp_server_open(const plait_settings *settings, const plait_endpoint *endpoint,
                                   plait_exchange **exchange) {
  plait_address address = plait_endpoint_server_address(endpoint);
  int listener = listen_at(settings, &address);
  if (listener < 0 && errno == EADDRINUSE)
    return plait_tcp_client_open(settings, endpoint, exchange);
  if (listener < 0)
    return plait_fail_system(errno, "rank 0 cannot listen on %s (%s)",
                             plait_address_describe(&address).text, endpoint->port_setting);
  server *self = malloc(sizeof *self);
  if (!self) {
    plait_close(listener);
    return plait_fail_memory("the rendezvous");
  }
  *self = (server){.exchange = {.swap = swap, .close = close_server},
                   .settings = settings,
                   .credentials = {.secret = settings->secret},
                   .address = address,
                   .listener = listener};
  *exchange = &self->exchange;
  return PLAIT_OK;
}
