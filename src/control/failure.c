/* Raises failures, in words that say who and what. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "control/gossip.h"

/* Beyond this many, a message counts the ranks. plait_comm_failed_ranks has them all. */
enum { RANKS_NAMED = 6 };

static void raise_with(plait_monitor *monitor, plait_status status, const char *format,
                       va_list arguments) {
  char message[PLAIT_ERROR_CAPACITY];
  (void)vsnprintf(message, sizeof message, format, arguments);
  plait_gossip_fail(monitor, status, monitor->ledger.completed, message, -1);
}

void plait_failure_raise(plait_monitor *monitor, plait_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  raise_with(monitor, status, format, arguments);
  va_end(arguments);
}

void plait_monitor_fail(plait_monitor *monitor, plait_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  plait_monitor_lock(monitor);
  raise_with(monitor, status, format, arguments);
  plait_monitor_unlock(monitor);
  va_end(arguments);
}

void plait_failure_missing(plait_monitor *monitor, int32_t rank, const char *title) {
  if (monitor->cause != PLAIT_OK) return;
  const plait_peer *peer = &monitor->peers[rank];
  plait_rank_text name = plait_monitor_name(monitor, rank);
  plait_gossip_set_fate(monitor, rank, PLAIT_FATE_BLAMED, -1);
  if (plait_peer_is_leaving(peer))
    plait_failure_raise(monitor, PLAIT_ERR_PEER_LOST,
                        "%s needs %s, which destroyed its communicator after %" PRIu64
                        " collectives",
                        title, name.text, peer->report.entered);
  else if (rank == monitor->unreached && monitor->unreached_reason)
    plait_failure_raise(monitor, PLAIT_ERR_PEER_LOST, "%s needs %s: %s", title, name.text,
                        monitor->unreached_reason);
  else
    plait_failure_raise(monitor, PLAIT_ERR_PEER_LOST,
                        "%s needs %s, which has exited or cannot be reached", title, name.text);
}

bool plait_failure_timeout(plait_monitor *monitor, const char *title,
                           const char *(*reason)(const plait_monitor *monitor, int32_t rank,
                                                 const void *context),
                           const void *context) {
  if (monitor->cause != PLAIT_OK) return true;
  char names[RANKS_NAMED * 140] = "";
  int32_t count = 0;
  for (int32_t rank = 0; rank < monitor->size; rank++) {
    const char *words = rank == monitor->rank ? NULL : reason(monitor, rank, context);
    if (!words) continue;
    plait_gossip_set_fate(monitor, rank, PLAIT_FATE_BLAMED, -1);
    size_t length = strlen(names);
    if (count++ < RANKS_NAMED)
      (void)snprintf(names + length, sizeof names - length, "%s%s %s", length ? "; " : "",
                     plait_monitor_name(monitor, rank).text, words);
  }
  char more[32] = "";
  if (count > RANKS_NAMED) (void)snprintf(more, sizeof more, "; and %d more", count - RANKS_NAMED);
  if (count > 0)
    plait_failure_raise(monitor, PLAIT_ERR_TIMEOUT,
                        "%s timed out after %g s without progress (the timeout that the program or "
                        "PLAIT_TIMEOUT set): %s%s",
                        title, plait_time_to_seconds(monitor->timeout), names, more);
  return count > 0;
}

plait_status plait_monitor_give_up(plait_monitor *monitor, uint64_t number) {
  if (number == PLAIT_UNNUMBERED) return monitor->status;
  plait_monitor_lock(monitor);
  plait_gossip_fail(monitor, monitor->cause, monitor->ledger.completed, monitor->message, -1);
  plait_monitor_unlock(monitor);
  return monitor->status;
}

plait_status plait_monitor_report(plait_monitor *monitor) {
  monitor->reported = true;
  return plait_fail(monitor->status, "%s", monitor->message);
}

int32_t plait_monitor_failed_ranks(plait_monitor *monitor, int32_t *ranks, int32_t capacity) {
  int32_t count = 0;
  plait_monitor_lock(monitor);
  for (int32_t rank = 0; monitor->cause != PLAIT_OK && rank < monitor->size; rank++) {
    if (!(monitor->peers[rank].fate & (PLAIT_FATE_DEAD | PLAIT_FATE_BLAMED))) continue;
    if (count < capacity) ranks[count] = rank;
    count++;
  }
  plait_monitor_unlock(monitor);
  return count;
}
