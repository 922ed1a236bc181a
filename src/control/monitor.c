/* A monitor's life: its memory and lock, its arrival and its departure. */
#include <stdio.h>
#include <stdlib.h>

#include "control/gossip.h"

/* How long a rank that has failed still tries to deliver what it had sent. */
#define LAST_DELIVERY PLAIT_SECOND
#define LONGEST_ASK (250 * PLAIT_MILLISECOND)

plait_status plait_monitor_init(plait_monitor *monitor, int32_t rank, int32_t size,
                                plait_time timeout, plait_monitor_hooks hooks) {
  *monitor = (plait_monitor){.rank = rank,
                             .size = size,
                             .hooks = hooks,
                             .timeout = timeout,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .news = PTHREAD_COND_INITIALIZER,
                             .peers = calloc((size_t)size, sizeof(plait_peer)),
                             .neighbours = calloc((size_t)size, sizeof(int32_t)),
                             .unreached = -1};
  return monitor->peers && monitor->neighbours ? PLAIT_OK
                                               : plait_fail_memory("the state of the ranks");
}

void plait_monitor_free(plait_monitor *monitor) {
  free(monitor->peers);
  free(monitor->neighbours);
  free(monitor->unreached_reason);
}

void plait_monitor_lock(plait_monitor *monitor) { pthread_mutex_lock(&monitor->lock); }

void plait_monitor_unlock(plait_monitor *monitor) {
  if (monitor->has_news) {
    if (monitor->cause != PLAIT_OK || plait_peer_is_leaving(&monitor->peers[monitor->rank]))
      monitor->hooks.flush(monitor->hooks.user);
    monitor->status = monitor->cause;
    monitor->has_news = false;
    monitor->unseen_news = true;
    pthread_cond_broadcast(&monitor->news);
    monitor->hooks.changed(monitor->hooks.user);
  }
  pthread_mutex_unlock(&monitor->lock);
}

void plait_monitor_nap(plait_monitor *monitor, plait_time duration) {
  struct timespec until = plait_time_to_timespec(plait_now() + duration);
  pthread_mutex_lock(&monitor->lock);
  if (!monitor->unseen_news)
    pthread_cond_clockwait(&monitor->news, &monitor->lock, CLOCK_MONOTONIC, &until);
  monitor->unseen_news = false;
  pthread_mutex_unlock(&monitor->lock);
}

plait_rank_text plait_monitor_name(const plait_monitor *monitor, int32_t rank) {
  char place[88];
  monitor->hooks.locate(monitor->hooks.user, rank, place, sizeof place);
  plait_rank_text name;
  (void)snprintf(name.text, sizeof name.text, "rank %d (%s)", rank, place);
  return name;
}

static const char *silent_neighbour(const plait_monitor *monitor, int32_t rank,
                                    const void *context) {
  (void)context;
  const plait_peer *peer = &monitor->peers[rank];
  return peer->owes_greeting && !plait_peer_is_absent(peer) ? "does not answer" : NULL;
}

bool plait_monitor_settled(plait_monitor *monitor, plait_time began, plait_time now,
                           plait_status *status) {
  static const char title[] = "creating the communicator";
  plait_monitor_lock(monitor);
  bool unreached = monitor->unreached >= 0 && monitor->peers[monitor->unreached].owes_greeting;
  if (unreached) plait_failure_missing(monitor, monitor->unreached, title);
  bool waits = false;
  for (int32_t i = 0; i < monitor->neighbour_count; i++)
    waits |= silent_neighbour(monitor, monitor->neighbours[i], NULL) != NULL;
  if (waits && now - began >= monitor->timeout)
    plait_failure_timeout(monitor, title, silent_neighbour, NULL);
  /* A quicker rank's failure, after its own creation, belongs to this rank's first call. */
  bool fails = unreached || (waits && monitor->cause != PLAIT_OK && now - began >= PLAIT_GRACE);
  *status = fails ? plait_fail(monitor->cause, "%s", monitor->message) : PLAIT_OK;
  monitor->settling = waits && !fails;
  plait_monitor_unlock(monitor);
  return fails || !waits;
}

static const char *has_not_entered(const plait_monitor *monitor, int32_t rank,
                                   const void *context) {
  (void)context;
  const plait_peer *peer = &monitor->peers[rank];
  bool unknown = rank != monitor->rank && !(peer->fate & PLAIT_FATE_OUT);
  return unknown && peer->report.entered < monitor->ledger.unconfirmed ? "never entered it" : NULL;
}

/* Whether some rank may still make a call that differs from this rank's last ones. */
static bool awaits_confirmation(plait_monitor *monitor, const char *title, plait_time now) {
  for (int32_t rank = 0; rank < monitor->size; rank++) plait_mismatch_compare(monitor, rank);
  if (plait_mismatch_pending(monitor, now)) return true;
  bool awaits = false;
  for (int32_t rank = 0; rank < monitor->size; rank++) {
    if (!has_not_entered(monitor, rank, NULL)) continue;
    if (plait_peer_is_leaving(&monitor->peers[rank])) plait_failure_missing(monitor, rank, title);
    awaits = true;
  }
  return awaits;
}

static void ask_who_entered(plait_monitor *monitor, plait_departure *departure, plait_time now) {
  if (now < departure->next_ask) return;
  plait_time interval = PLAIT_MIN(now - departure->began + PLAIT_MILLISECOND, LONGEST_ASK);
  /* The answers to another rank's question reach this one too. */
  if (departure->next_ask == 0 || now - monitor->ask_heard >= interval)
    plait_gossip_publish(monitor, PLAIT_REPORT_LEAVING | PLAIT_REPORT_ASKS,
                         monitor->ledger.unconfirmed, now);
  departure->next_ask = now + interval;
}

bool plait_monitor_depart(plait_monitor *monitor, plait_departure *departure, bool delivered,
                          plait_time now, plait_status *status) {
  plait_monitor_lock(monitor);
  plait_signature last = {0};
  plait_call_text title = {"the last call"};
  if (plait_ledger_find(&monitor->ledger, monitor->ledger.unconfirmed, &last))
    title = plait_signature_title(&last);

  bool had_failed = monitor->cause != PLAIT_OK;
  bool waits = awaits_confirmation(monitor, title.text, now) || !delivered;
  if (waits && now - departure->began >= monitor->timeout &&
      !plait_failure_timeout(monitor, title.text, has_not_entered, NULL))
    plait_failure_raise(monitor, PLAIT_ERR_TIMEOUT, "%s timed out delivering what it had sent",
                        plait_monitor_name(monitor, monitor->rank).text);
  bool concerned = monitor->cause == PLAIT_ERR_MISMATCH ||
                   (waits && (!had_failed || monitor->spared < monitor->ledger.unconfirmed));
  if (monitor->cause != PLAIT_OK)
    waits = !delivered && had_failed && now - departure->began < LAST_DELIVERY;

  if (waits) {
    ask_who_entered(monitor, departure, now);
  } else {
    plait_gossip_publish(monitor, PLAIT_REPORT_LEFT, monitor->ledger.entered, now);
    *status = concerned && !monitor->reported ? monitor->cause : PLAIT_OK;
    if (*status != PLAIT_OK) plait_error_set("%s", monitor->message);
  }
  plait_monitor_unlock(monitor);
  return !waits;
}
