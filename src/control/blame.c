/* The messages of errors that other ranks have caused. */
#include "control/blame.h"

#include <inttypes.h>
#include <stdio.h>

/* Beyond this many, a message only counts the ranks. plait_comm_failed_ranks has them all. */
enum { RANKS_NAMED = 6 };

#define TIMED_OUT \
  "%s timed out after %g s without progress (the timeout that the program or PLAIT_TIMEOUT set)"

void plait_raise_error_va(plait_gossip *gossip, plait_status status, const char *format,
                          va_list arguments) {
  char message[PLAIT_ERROR_CAPACITY];
  (void)vsnprintf(message, sizeof message, format, arguments);
  plait_gossip_set_error(gossip, status, plait_call_history_completed(gossip->history), message);
}

void plait_raise_error(plait_gossip *gossip, plait_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  plait_raise_error_va(gossip, status, format, arguments);
  va_end(arguments);
}

void plait_blame_missing(plait_gossip *gossip, int32_t rank, const char *title) {
  if (plait_gossip_has_error(gossip)) return;
  const plait_peer_state *peer = plait_gossip_peer(gossip, rank);
  plait_rank_text name = plait_gossip_rank_name(gossip, rank);
  const char *reason = NULL;
  plait_gossip_set_state(gossip, rank, PLAIT_PEER_BLAMED);
  if (plait_peer_is_leaving(peer))
    plait_raise_error(gossip, PLAIT_ERR_PEER_LOST,
                      "%s needs %s, which destroyed its communicator after %" PRIu64 " collectives",
                      title, name.text, peer->report.entered);
  else if (plait_gossip_first_unreachable(gossip, &reason) == rank && reason)
    plait_raise_error(gossip, PLAIT_ERR_PEER_LOST, "%s needs %s: %s", title, name.text, reason);
  else
    plait_raise_error(gossip, PLAIT_ERR_PEER_LOST,
                      "%s needs %s, which has exited or cannot be reached", title, name.text);
}

void plait_blame_reset(plait_gossip *gossip, int32_t rank, const char *title) {
  if (plait_gossip_has_error(gossip)) return;
  plait_raise_error(gossip, PLAIT_ERR_PEER_LOST,
                    "%s failed because the connection between %s and %s was reset, by a firewall "
                    "or an outage for example. Both ranks are alive, and a shrink keeps them",
                    title, plait_gossip_rank_name(gossip, gossip->rank).text,
                    plait_gossip_rank_name(gossip, rank).text);
}

bool plait_blame_timeout(plait_gossip *gossip, const char *title, plait_time timeout,
                         plait_blame_reason reason, const void *context) {
  if (plait_gossip_has_error(gossip)) return true;
  char names[RANKS_NAMED * 140] = "";
  int32_t count = 0;
  for (int32_t rank = 0; rank < gossip->size; rank++) {
    const char *words = rank == gossip->rank ? NULL : reason(gossip, rank, context);
    if (!words) continue;
    plait_gossip_set_state(gossip, rank, PLAIT_PEER_BLAMED);
    size_t length = strlen(names);
    if (count++ < RANKS_NAMED)
      (void)snprintf(names + length, sizeof names - length, "%s%s %s", length ? "; " : "",
                     plait_gossip_rank_name(gossip, rank).text, words);
  }
  char more[32] = "";
  if (count > RANKS_NAMED) (void)snprintf(more, sizeof more, "; and %d more", count - RANKS_NAMED);
  if (count > 0)
    plait_raise_error(gossip, PLAIT_ERR_TIMEOUT, TIMED_OUT ": %s%s", title,
                      plait_time_to_seconds(timeout), names, more);
  return count > 0;
}

static const char *if_it_is(const plait_gossip *gossip, int32_t rank, const void *awaited) {
  (void)gossip;
  return rank == *(const int32_t *)awaited ? "has not done its part" : NULL;
}

void plait_blame_timeout_on(plait_gossip *gossip, const char *title, plait_time timeout,
                            int32_t rank) {
  if (!plait_blame_timeout(gossip, title, timeout, if_it_is, &rank))
    plait_raise_error(gossip, PLAIT_ERR_TIMEOUT, TIMED_OUT " on %s", title,
                      plait_time_to_seconds(timeout),
                      plait_gossip_rank_name(gossip, gossip->rank).text);
}
