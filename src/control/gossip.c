/* Floods reports, peer states and the sticky error. A rank forwards what is new to it before it
 * acts on it, and connections keep order, so a cause always arrives before its consequences. */
#include "control/gossip.h"

#include <stdio.h>
#include <stdlib.h>

enum {
  /* Where news came from, if not from a neighbour. */
  FROM_THIS_RANK = -1,
  /* How many ranks ahead on the ring plait_gossip_contact_silent looks. */
  CONTACT_RANGE = 32,
  /* How far past an absent rank a distant neighbour's replacement may be. */
  REPLACEMENT_RANGE = 16
};

plait_status plait_gossip_init(plait_gossip *gossip) {
  gossip->peers = calloc((size_t)gossip->size, sizeof *gossip->peers);
  gossip->neighbours = calloc((size_t)gossip->size, sizeof *gossip->neighbours);
  gossip->first_unreachable = -1;
  return gossip->peers && gossip->neighbours ? PLAIT_OK
                                             : plait_fail_memory("the state of the ranks");
}

void plait_gossip_free(plait_gossip *gossip) {
  free(gossip->peers);
  free(gossip->neighbours);
  free(gossip->first_unreachable_reason);
}

/* ---- Sending ---- */

static void send_bytes(const plait_gossip *gossip, int32_t to, const void *message, size_t size) {
  PLAIT_ASSERT(plait_mutex_is_held(gossip->lock));
  PLAIT_ASSERT(to >= 0 && to < gossip->size && to != gossip->rank);
  gossip->hooks.send(gossip->hooks.user, to, message, size);
}

static void send_header(const plait_gossip *gossip, int32_t to, plait_control_header header) {
  send_bytes(gossip, to, &header, sizeof header);
}

static void send_rank(const plait_gossip *gossip, int32_t to, int32_t rank) {
  const plait_peer_state *peer = &gossip->peers[rank];
  send_header(
      gossip, to,
      (plait_control_header){
          .kind = PLAIT_CONTROL_RANK, .rank = rank, .state = peer->state, .report = peer->report});
}

static void send_error(const plait_gossip *gossip, int32_t to) {
  const plait_sticky_error *error = gossip->error;
  plait_control_message message;
  message.header =
      (plait_control_header){.kind = PLAIT_CONTROL_ERROR,
                             .status = plait_sticky_error_recorded(error),
                             .last_valid_call = plait_sticky_error_last_valid_call(error)};
  size_t length = strlen(plait_sticky_error_message(error));
  memcpy(message.text, plait_sticky_error_message(error), length);
  send_bytes(gossip, to, &message, sizeof message.header + length);
}

void plait_gossip_request_drain(plait_gossip *gossip, int32_t rank) {
  send_header(gossip, rank, (plait_control_header){.kind = PLAIT_CONTROL_DRAIN});
}

static void flood_rank(plait_gossip *gossip, int32_t rank, int32_t from) {
  gossip->changed = true;
  for (int32_t i = 0; i < gossip->neighbour_count; i++)
    if (gossip->neighbours[i] != from) send_rank(gossip, gossip->neighbours[i], rank);
}

/* ---- Neighbours ---- */

/* The error and the ranks that it blames go first. Otherwise the goodbye of a rank that left
 * because of the error would pass for its cause. */
static void send_all_that_is_known(const plait_gossip *gossip, int32_t to) {
  send_header(gossip, to, (plait_control_header){.kind = PLAIT_CONTROL_HELLO});
  for (int32_t rank = 0; rank < gossip->size; rank++)
    if (gossip->peers[rank].state & PLAIT_PEER_BLAMED) send_rank(gossip, to, rank);
  if (plait_gossip_has_error(gossip)) send_error(gossip, to);
  for (int32_t rank = 0; rank < gossip->size; rank++)
    if (gossip->peers[rank].state || gossip->peers[rank].report.version)
      send_rank(gossip, to, rank);
}

static void add_neighbour(plait_gossip *gossip, int32_t rank) {
  plait_peer_state *peer = &gossip->peers[rank];
  if (rank == gossip->rank || peer->is_neighbour || plait_peer_is_absent(peer) ||
      (gossip->peers[gossip->rank].report.flags & PLAIT_REPORT_LEFT))
    return;
  PLAIT_ASSERT(gossip->neighbour_count < gossip->size - 1);
  peer->is_neighbour = true;
  gossip->neighbours[gossip->neighbour_count++] = rank;
  send_all_that_is_known(gossip, rank);
}

/* The ranks 1, 2, 4, 16, 64, ... places away on either side, or the next that is still there.
 * The near ones keep the ring whole. For a distant one there may be no replacement, or else the
 * rank at the end of a long gap would be dialled by as many ranks as the gap is long. */
static void choose_neighbours(plait_gossip *gossip) {
  int32_t size = gossip->size;
  for (int32_t distance = 1; 2 * distance <= size; distance *= distance < 4 ? 2 : 4) {
    for (int32_t side = -1; side <= 1; side += 2) {
      int32_t rank = (gossip->rank + size + side * distance) % size;
      int32_t steps = distance > REPLACEMENT_RANGE ? REPLACEMENT_RANGE : size;
      while (steps-- && rank != gossip->rank && plait_peer_is_absent(&gossip->peers[rank]))
        rank = (rank + size + side) % size;
      add_neighbour(gossip, rank);
    }
  }
}

static void replace_if_absent(plait_gossip *gossip, int32_t rank) {
  plait_peer_state *peer = &gossip->peers[rank];
  if (!peer->is_neighbour || !plait_peer_is_absent(peer)) return;
  peer->is_neighbour = false;
  int32_t *place = gossip->neighbours;
  while (*place != rank) place++;
  PLAIT_ASSERT(place < gossip->neighbours + gossip->neighbour_count);
  *place = gossip->neighbours[--gossip->neighbour_count];
  choose_neighbours(gossip);
}

void plait_gossip_start(plait_gossip *gossip) {
  PLAIT_ASSERT(plait_mutex_is_held(gossip->lock));
  if (gossip->started) return;
  gossip->started = true;
  choose_neighbours(gossip);
  /* The first choice is symmetric, so each of these says hello too. */
  for (int32_t i = 0; i < gossip->neighbour_count; i++)
    gossip->peers[gossip->neighbours[i]].hello_expected = true;
}

void plait_gossip_contact_silent(plait_gossip *gossip, plait_rank_test is_silent,
                                 const void *context) {
  int32_t rank = gossip->rank;
  for (int32_t seen = 0;
       seen < CONTACT_RANGE && (rank = (rank + 1) % gossip->size) != gossip->rank;) {
    seen += !plait_peer_is_absent(plait_gossip_peer(gossip, rank));
    if (is_silent(gossip, rank, context)) add_neighbour(gossip, rank);
  }
}

void plait_gossip_ping(plait_gossip *gossip, int32_t rank) {
  if (gossip->peers[rank].pinged) return;
  gossip->peers[rank].pinged = true;
  add_neighbour(gossip, rank);
  send_header(gossip, rank, (plait_control_header){.kind = PLAIT_CONTROL_PING});
}

/* ---- What is known ---- */

bool plait_gossip_take_changed(plait_gossip *gossip) {
  PLAIT_ASSERT(plait_mutex_is_held(gossip->lock));
  bool changed = gossip->changed;
  gossip->changed = false;
  return changed;
}

bool plait_gossip_heard_stall(const plait_gossip *gossip, uint64_t number, plait_time time) {
  return gossip->stall_number == number && gossip->stall_heard > time;
}

bool plait_gossip_heard_ask(const plait_gossip *gossip, plait_time time) {
  return gossip->ask_heard > time;
}

int32_t plait_gossip_first_unreachable(const plait_gossip *gossip, const char **reason) {
  *reason = gossip->first_unreachable_reason;
  return gossip->first_unreachable;
}

plait_rank_text plait_gossip_rank_name(const plait_gossip *gossip, int32_t rank) {
  char place[88];
  gossip->hooks.locate(gossip->hooks.user, rank, place, sizeof place);
  plait_rank_text name;
  (void)snprintf(name.text, sizeof name.text, "rank %d (%s)", rank, place);
  return name;
}

/* ---- News ---- */

static void learn_error(plait_gossip *gossip, plait_status status, uint64_t last_valid_call,
                        const char *message, int32_t from) {
  PLAIT_ASSERT(plait_mutex_is_held(gossip->lock));
  if (!plait_sticky_error_record(gossip->error, status, last_valid_call, message)) return;
  gossip->changed = true;
  for (int32_t i = 0; i < gossip->neighbour_count; i++)
    if (gossip->neighbours[i] != from) send_error(gossip, gossip->neighbours[i]);
}

void plait_gossip_set_error(plait_gossip *gossip, plait_status status, uint64_t last_valid_call,
                            const char *message) {
  learn_error(gossip, status, last_valid_call, message, FROM_THIS_RANK);
}

/* The dead rank may have done its part of the call that this rank is in, so that call stays valid.
 * Other ranks can be in other calls, so each records the error for itself, and it is not sent. */
static void record_death(plait_gossip *gossip, int32_t rank) {
  char message[PLAIT_ERROR_CAPACITY];
  (void)snprintf(message, sizeof message,
                 "%s is lost: it died, was cut off, or exited without plait_comm_destroy",
                 plait_gossip_rank_name(gossip, rank).text);
  gossip->peers[rank].state |= PLAIT_PEER_BLAMED;
  plait_sticky_error_record(gossip->error, PLAIT_ERR_PEER_LOST,
                            plait_call_history_entered(gossip->history), message);
}

static void learn_state(plait_gossip *gossip, int32_t rank, uint32_t state, int32_t from) {
  PLAIT_ASSERT(plait_mutex_is_held(gossip->lock));
  plait_peer_state *peer = &gossip->peers[rank];
  if (!(state & ~peer->state)) return;
  peer->state |= state;
  flood_rank(gossip, rank, from);
  if ((state & PLAIT_PEER_DEAD) && !plait_peer_is_leaving(peer) && !plait_gossip_has_error(gossip))
    record_death(gossip, rank);
  replace_if_absent(gossip, rank);
}

void plait_gossip_set_state(plait_gossip *gossip, int32_t rank, uint32_t state) {
  learn_state(gossip, rank, state, FROM_THIS_RANK);
}

void plait_gossip_note_failed_dial(plait_gossip *gossip, int32_t rank, const char *reason) {
  PLAIT_ASSERT(plait_mutex_is_held(gossip->lock));
  gossip->peers[rank].dial_failed = gossip->changed = true;
  if (gossip->first_unreachable >= 0) return;
  gossip->first_unreachable = rank;
  gossip->first_unreachable_reason = strdup(reason);
}

void plait_gossip_set_proposal(plait_gossip *gossip, uint64_t proposal) {
  gossip->peers[gossip->rank].report.proposal = proposal;
}

void plait_gossip_set_creating(plait_gossip *gossip, bool creating) { gossip->creating = creating; }

void plait_gossip_set_closing(plait_gossip *gossip) { gossip->closing = true; }

static bool is_busy(const plait_gossip *gossip) {
  return gossip->creating || plait_call_history_is_busy(gossip->history);
}

void plait_gossip_publish(plait_gossip *gossip, uint32_t flags, uint64_t number, plait_time now) {
  PLAIT_ASSERT(plait_mutex_is_held(gossip->lock));
  plait_peer_state *self = &gossip->peers[gossip->rank];
  plait_report *report = &self->report;
  report->version++;
  report->flags = (report->flags & PLAIT_REPORT_PERMANENT) | flags;
  if (is_busy(gossip)) report->flags |= PLAIT_REPORT_BUSY;
  /* A call that a leaving rank gave up counts as one that it never made. */
  report->entered = plait_peer_is_leaving(self) ? plait_call_history_completed(gossip->history)
                                                : plait_call_history_entered(gossip->history);
  report->number = plait_call_history_find(gossip->history, number, &report->call) ? number : 0;
  self->report_time = now;
  flood_rank(gossip, gossip->rank, FROM_THIS_RANK);
}

static void report_if_asked(plait_gossip *gossip, uint32_t flags, plait_time now) {
  if (!(flags & (PLAIT_REPORT_ASKS_CHANGED | PLAIT_REPORT_ASKS_ALL))) return;
  const plait_peer_state *self = &gossip->peers[gossip->rank];
  uint64_t entered = plait_call_history_entered(gossip->history);
  bool changed = !plait_peer_is_leaving(self) && self->report.entered != entered;
  bool stale = self->report.version == 0 || now - self->report_time > PLAIT_RECENT_REPORT ||
               is_busy(gossip) != !!(self->report.flags & PLAIT_REPORT_BUSY);
  if (changed || ((flags & PLAIT_REPORT_ASKS_ALL) && stale))
    plait_gossip_publish(gossip, 0, entered, now);
}

static void forward_report(plait_gossip *gossip, int32_t rank, int32_t from, plait_time now) {
  const plait_report *report = &gossip->peers[rank].report;
  flood_rank(gossip, rank, from);
  if (report->flags & PLAIT_REPORT_STALLED) {
    gossip->stall_heard = now;
    gossip->stall_number = report->number;
  }
  if (report->flags & PLAIT_REPORT_ASKS_CHANGED) gossip->ask_heard = now;
  report_if_asked(gossip, report->flags, now);
  replace_if_absent(gossip, rank);
}

void plait_gossip_receive(plait_gossip *gossip, int32_t from, const plait_control_message *message,
                          plait_time now, void (*inspect)(void *user, int32_t rank), void *user) {
  const plait_control_header *header = &message->header;
  plait_gossip_start(gossip);
  plait_peer_state *sender = &gossip->peers[from];
  gossip->changed |= sender->hello_expected;
  sender->hello_expected = false;
  if (header->kind == PLAIT_CONTROL_HELLO) add_neighbour(gossip, from);
  /* A rank that slept through a shrink has nothing to tell those who went on without it. */
  if (sender->state & PLAIT_PEER_EXCLUDED) return;
  if (header->kind == PLAIT_CONTROL_PING && !gossip->closing && from != gossip->rank)
    send_header(gossip, from, (plait_control_header){.kind = PLAIT_CONTROL_PONG});
  if (header->kind == PLAIT_CONTROL_PONG) sender->answered_ping = gossip->changed = true;
  if (header->kind == PLAIT_CONTROL_ERROR)
    learn_error(gossip, header->status, header->last_valid_call, message->text, from);
  if (header->kind != PLAIT_CONTROL_RANK) return;

  plait_peer_state *peer = &gossip->peers[header->rank];
  if (header->rank != gossip->rank && header->report.version > peer->report.version) {
    peer->report = header->report;
    peer->report_time = now;
    inspect(user, header->rank);
    forward_report(gossip, header->rank, from, now);
  }
  learn_state(gossip, header->rank, header->state, from);
}
