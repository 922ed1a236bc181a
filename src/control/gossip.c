/* Floods reports, fates and the failure. A rank passes on what is new to it before it acts on it,
 * and connections keep order, so a cause always arrives before its consequences. */
#include "control/gossip.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

enum { NOTICE_GREETING, NOTICE_RANK, NOTICE_FAILURE, NOTICE_NUDGE };

/* How many ranks ahead on the ring a rank looks for those that it misses. */
enum { REACH = 32 };

/* A failure's message follows it. */
typedef struct {
  uint32_t kind;
  int32_t rank;
  uint32_t fate;
  plait_status status;
  uint64_t spared;
  plait_report report;
} notice;

typedef struct {
  notice head;
  char message[PLAIT_ERROR_CAPACITY];
} long_notice;

_Static_assert(sizeof(long_notice) <= PLAIT_CONTROL_MESSAGE_MAX, "the limit covers every notice");

static void tell_of_rank(plait_monitor *monitor, int32_t neighbour, int32_t rank) {
  const plait_peer *peer = &monitor->peers[rank];
  notice told = {.kind = NOTICE_RANK, .rank = rank, .fate = peer->fate, .report = peer->report};
  monitor->hooks.send(monitor->hooks.user, neighbour, &told, sizeof told);
}

static void tell_of_failure(plait_monitor *monitor, int32_t neighbour) {
  long_notice told;
  told.head = (notice){.kind = NOTICE_FAILURE, .status = monitor->cause, .spared = monitor->spared};
  size_t length = strlen(monitor->message);
  memcpy(told.message, monitor->message, length);
  monitor->hooks.send(monitor->hooks.user, neighbour, &told, sizeof told.head + length);
}

void plait_gossip_nudge(plait_monitor *monitor, int32_t rank) {
  monitor->hooks.send(monitor->hooks.user, rank, &(notice){.kind = NOTICE_NUDGE}, sizeof(notice));
}

static void spread_rank(plait_monitor *monitor, int32_t rank, int32_t from) {
  monitor->has_news = true;
  for (int32_t i = 0; i < monitor->neighbour_count; i++)
    if (monitor->neighbours[i] != from) tell_of_rank(monitor, monitor->neighbours[i], rank);
}

/* The failure and its culprits go first, or a bystander's goodbye would pass for the cause. */
static void introduce(plait_monitor *monitor, int32_t neighbour) {
  monitor->hooks.send(monitor->hooks.user, neighbour, &(notice){.kind = NOTICE_GREETING},
                      sizeof(notice));
  for (int32_t rank = 0; rank < monitor->size; rank++)
    if (monitor->peers[rank].fate & PLAIT_FATE_BLAMED) tell_of_rank(monitor, neighbour, rank);
  if (monitor->cause != PLAIT_OK) tell_of_failure(monitor, neighbour);
  for (int32_t rank = 0; rank < monitor->size; rank++)
    if (monitor->peers[rank].fate || monitor->peers[rank].report.version)
      tell_of_rank(monitor, neighbour, rank);
}

static void befriend(plait_monitor *monitor, int32_t rank) {
  plait_peer *peer = &monitor->peers[rank];
  if (rank == monitor->rank || peer->is_neighbour || plait_peer_is_absent(peer) ||
      (monitor->peers[monitor->rank].report.flags & PLAIT_REPORT_LEFT))
    return;
  peer->is_neighbour = true;
  monitor->neighbours[monitor->neighbour_count++] = rank;
  introduce(monitor, rank);
}

/* The ranks 1, 2, 4, 16, 64, ... places away on either side, or the next that is still there. */
static void choose_neighbours(plait_monitor *monitor) {
  int32_t size = monitor->size;
  for (int32_t distance = 1; 2 * distance <= size; distance *= distance < 4 ? 2 : 4) {
    for (int32_t side = -1; side <= 1; side += 2) {
      int32_t rank = (monitor->rank + size + side * distance) % size;
      while (rank != monitor->rank && plait_peer_is_absent(&monitor->peers[rank]))
        rank = (rank + size + side) % size;
      befriend(monitor, rank);
    }
  }
}

void plait_gossip_reach_out(plait_monitor *monitor, plait_rank_test is_missed,
                            const void *context) {
  int32_t rank = monitor->rank;
  for (int32_t seen = 0; seen < REACH && (rank = (rank + 1) % monitor->size) != monitor->rank;) {
    seen += !plait_peer_is_absent(&monitor->peers[rank]);
    if (is_missed(monitor, rank, context)) befriend(monitor, rank);
  }
}

static void note_absence(plait_monitor *monitor, int32_t rank) {
  plait_peer *peer = &monitor->peers[rank];
  if (!peer->is_neighbour || !plait_peer_is_absent(peer)) return;
  peer->is_neighbour = false;
  int32_t *place = monitor->neighbours;
  while (*place != rank) place++;
  *place = monitor->neighbours[--monitor->neighbour_count];
  choose_neighbours(monitor);
}

void plait_gossip_fail(plait_monitor *monitor, plait_status status, uint64_t spared,
                       const char *message, int32_t from) {
  if (monitor->cause == PLAIT_OK) {
    monitor->cause = status;
    (void)snprintf(monitor->message, sizeof monitor->message, "%s", message);
  } else if (spared >= monitor->spared) {
    return;
  }
  monitor->spared = spared;
  monitor->has_news = true;
  for (int32_t i = 0; i < monitor->neighbour_count; i++)
    if (monitor->neighbours[i] != from) tell_of_failure(monitor, monitor->neighbours[i]);
}

void plait_gossip_set_fate(plait_monitor *monitor, int32_t rank, uint32_t fate, int32_t from) {
  plait_peer *peer = &monitor->peers[rank];
  if (!(fate & ~peer->fate)) return;
  peer->fate |= fate;
  spread_rank(monitor, rank, from);
  /* It may have finished the call that this rank is in. The others can be in different calls, so
   * each decides that for itself, and the fate alone travels. */
  if ((fate & PLAIT_FATE_DEAD) && !plait_peer_is_leaving(peer) && monitor->cause == PLAIT_OK) {
    (void)snprintf(monitor->message, sizeof monitor->message,
                   "%s is lost: it died, was cut off, or exited without plait_comm_destroy",
                   plait_monitor_name(monitor, rank).text);
    peer->fate |= PLAIT_FATE_BLAMED;
    monitor->cause = PLAIT_ERR_PEER_LOST;
    monitor->spared = monitor->ledger.entered;
  }
  note_absence(monitor, rank);
}

static bool is_busy(const plait_monitor *monitor) {
  return monitor->settling || monitor->ledger.entered > monitor->ledger.completed ||
         monitor->transfers_pending > 0;
}

void plait_gossip_publish(plait_monitor *monitor, uint32_t flags, uint64_t number, plait_time now) {
  plait_peer *self = &monitor->peers[monitor->rank];
  plait_report *report = &self->report;
  report->version++;
  report->flags = (report->flags & PLAIT_REPORT_LASTING) | flags;
  if (is_busy(monitor)) report->flags |= PLAIT_REPORT_BUSY;
  /* A call that a leaving rank gave up is one that it never made. */
  report->entered =
      plait_peer_is_leaving(self) ? monitor->ledger.completed : monitor->ledger.entered;
  report->number = plait_ledger_find(&monitor->ledger, number, &report->call) ? number : 0;
  self->heard = now;
  spread_rank(monitor, monitor->rank, -1);
}

static void answer(plait_monitor *monitor, uint32_t question, plait_time now) {
  const plait_peer *self = &monitor->peers[monitor->rank];
  uint64_t entered = monitor->ledger.entered;
  bool has_news = !plait_peer_is_leaving(self) && self->report.entered != entered;
  bool stale = self->report.version == 0 || now - self->heard > PLAIT_FRESH ||
               is_busy(monitor) != !!(self->report.flags & PLAIT_REPORT_BUSY);
  if (has_news || ((question & PLAIT_REPORT_ROLL_CALL) && stale))
    plait_gossip_publish(monitor, 0, entered, now);
}

static void learn_report(plait_monitor *monitor, int32_t rank, const plait_report *report,
                         int32_t from, plait_time now) {
  plait_peer *peer = &monitor->peers[rank];
  if (rank == monitor->rank || report->version <= peer->report.version) return;
  peer->report = *report;
  peer->heard = now;
  plait_mismatch_compare(monitor, rank);
  spread_rank(monitor, rank, from);
  if (report->flags & PLAIT_REPORT_STALLED) {
    monitor->stall_heard = now;
    monitor->stall_number = report->number;
  }
  if (report->flags & PLAIT_REPORT_ASKS) monitor->ask_heard = now;
  if (report->flags & (PLAIT_REPORT_ASKS | PLAIT_REPORT_ROLL_CALL))
    answer(monitor, report->flags, now);
  note_absence(monitor, rank);
}

static bool parse(const void *bytes, size_t size, int32_t ranks, long_notice *got) {
  if (size < sizeof got->head || size >= sizeof *got) return false;
  memcpy(got, bytes, size);
  size_t length = size - sizeof got->head;
  got->message[length] = '\0';
  for (size_t i = 0; i < length; i++)
    if (iscntrl((unsigned char)got->message[i])) got->message[i] = '?';
  if (got->head.kind == NOTICE_FAILURE)
    return got->head.status != PLAIT_OK && plait_is_status(got->head.status) &&
           got->head.spared != PLAIT_UNNUMBERED;
  return got->head.kind <= NOTICE_NUDGE && got->head.rank >= 0 && got->head.rank < ranks;
}

static void start(plait_monitor *monitor) {
  if (monitor->started) return;
  monitor->started = true;
  choose_neighbours(monitor);
  /* These choose this rank by themselves, whereas later ones only answer. */
  for (int32_t i = 0; i < monitor->neighbour_count; i++)
    monitor->peers[monitor->neighbours[i]].owes_greeting = true;
}

bool plait_monitor_receive(plait_monitor *monitor, int32_t from, const void *bytes, size_t size,
                           plait_time now) {
  long_notice got;
  if (!parse(bytes, size, monitor->size, &got)) return false;
  plait_monitor_lock(monitor);
  start(monitor);
  plait_peer *sender = &monitor->peers[from];
  monitor->has_news |= sender->owes_greeting;
  sender->owes_greeting = false;
  /* A rank that slept through a shrink has nothing to tell those who went on. */
  bool heeded = !(sender->fate & PLAIT_FATE_EXCLUDED);
  if (heeded && got.head.kind == NOTICE_FAILURE)
    plait_gossip_fail(monitor, got.head.status, got.head.spared, got.message, from);
  if (got.head.kind == NOTICE_GREETING) befriend(monitor, from);
  if (got.head.kind == NOTICE_NUDGE) monitor->nudged = true;
  if (heeded && got.head.kind == NOTICE_RANK) {
    learn_report(monitor, got.head.rank, &got.head.report, from, now);
    plait_gossip_set_fate(monitor, got.head.rank, got.head.fate, from);
  }
  plait_monitor_unlock(monitor);
  return true;
}

void plait_monitor_start(plait_monitor *monitor) {
  plait_monitor_lock(monitor);
  start(monitor);
  plait_monitor_unlock(monitor);
}

void plait_monitor_died(plait_monitor *monitor, int32_t rank) {
  plait_monitor_lock(monitor);
  bool left = plait_peer_is_leaving(&monitor->peers[rank]);
  plait_gossip_set_fate(monitor, rank, left ? PLAIT_FATE_GONE : PLAIT_FATE_DEAD, -1);
  plait_monitor_unlock(monitor);
}

void plait_monitor_gone(plait_monitor *monitor, int32_t rank, const char *reason) {
  plait_monitor_lock(monitor);
  monitor->peers[rank].refused |= reason != NULL;
  monitor->has_news |= reason != NULL;
  if (reason && monitor->unreached < 0) {
    monitor->unreached = rank;
    monitor->unreached_reason = strdup(reason);
  }
  if (!plait_peer_is_absent(&monitor->peers[rank]))
    plait_gossip_set_fate(monitor, rank, PLAIT_FATE_GONE, -1);
  plait_monitor_unlock(monitor);
}
