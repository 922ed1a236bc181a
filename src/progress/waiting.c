/* Spinning, yielding and sleeping. */
#include "progress/waiting.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/descriptor.h"
#include "progress/traffic.h"

/* A wait that is over within a few turns is not worth reading the clock for. */
enum { BLIND_TURNS = 16, CROWDED_WAITS = 8 };
#define SPIN (30 * PLAIT_MICROSECOND)
/* Waking takes about 50 us, which is little beside a wait this long. */
#define YIELD (2 * PLAIT_MILLISECOND)
/* A yield that takes longer has let another thread run. */
#define SWITCH (2 * PLAIT_MICROSECOND)
/* One that takes a whole time slice has met a thread that never waits. Yielding to that costs a
 * slice each time, whereas a sleeper is woken at once, so for a while there is no yielding. */
#define SLICE (700 * PLAIT_MICROSECOND)
#define GRUDGE (50 * PLAIT_MILLISECOND)
#define INTERRUPT_INTERVAL (50 * PLAIT_MILLISECOND)

static void relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

void plait_waiting_account(plait_lane *lane) {
  plait_tally(&lane->waited, (uint64_t)(plait_now() - lane->stall.since));
  lane->stall = (plait_stall){0};
}

void plait_lane_ring(plait_lane *lane) {
  /* The driver says that it sleeps before its last look, so either it sees the change, or this
   * sees it asleep. It has made the bell by then. */
  if (lane->asleep && atomic_exchange(&lane->asleep, false))
    (void)eventfd_write(lane->bell.descriptor, 1);
}

static plait_status equip(plait_lane *lane) {
  size_t count = (size_t)lane->most_waits;
  if (!lane->waits.entries) lane->waits.entries = calloc(count, sizeof(plait_wait_entry));
  if (!lane->awaited) lane->awaited = calloc(count, sizeof(plait_awaited));
  if (!lane->polled) lane->polled = calloc(count + 1, sizeof(struct pollfd));
  if (!lane->waits.entries || !lane->awaited || !lane->polled)
    return plait_fail_memory("the list of links to wait for");
  lane->bell.descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  return lane->bell.descriptor >= 0 ? PLAIT_OK : plait_fail_system(errno, "cannot make an eventfd");
}

void plait_waiting_free(plait_lane *lane) {
  plait_close(lane->bell.descriptor);
  free(lane->waits.entries);
  free(lane->awaited);
  free(lane->polled);
}

void plait_waiting_give_up(plait_lane *lane, plait_status status) {
  plait_monitor_fail(lane->monitor, status, "%s cannot go on: %s",
                     plait_monitor_name(lane->monitor, lane->monitor->rank).text,
                     plait_last_error());
  lane->kind->abandon(lane->work);
}

/* True if some link cannot wake its sleeper. */
static bool arm_links(plait_lane *lane) {
  bool blind = false;
  for (int32_t i = 0; i < lane->waits.count; i++) {
    plait_link *link = lane->waits.entries[i].link;
    short events = lane->waits.entries[i].events;
    lane->polled[i + 1] = (struct pollfd){.fd = -1};
    if (!link || !(events & ~link->ended)) continue;
    short polled = link->transport->arm(link, (short)(events & ~link->ended));
    if (events & ~link->ended)
      lane->polled[i + 1] = (struct pollfd){.fd = link->waitable.descriptor, .events = polled};
    blind |= link->waitable.descriptor < 0;
  }
  return blind;
}

bool plait_waiting_prepare(plait_lane *lane, plait_time now, plait_time *until) {
  plait_status status = lane->bell.descriptor < 0 ? equip(lane) : PLAIT_OK;
  if (status != PLAIT_OK) {
    plait_waiting_give_up(lane, status);
    return false;
  }
  eventfd_t rings = 0;
  (void)eventfd_read(lane->bell.descriptor, &rings);
  lane->asleep = true;
  lane->polled[0] = (struct pollfd){.fd = lane->bell.descriptor, .events = POLLIN};
  lane->waits = (plait_waits){.entries = lane->waits.entries};
  lane->kind->list_waits(lane->work, &lane->waits);
  bool blind = arm_links(lane);
  if (plait_lane_turn(lane)) return false;

  for (int32_t i = 0; i < lane->waits.count; i++) {
    const plait_link *link = lane->waits.entries[i].link;
    if (!link || !link->fault) continue;
    plait_waiting_give_up(lane, plait_fail(PLAIT_ERR_SYSTEM, "%s", link->fault));
    return false;
  }
  if (!lane->stall.since) lane->stall.since = now;
  plait_waits_summarise(&lane->waits, lane->awaited);
  if (plait_monitor_supervise(lane->monitor, &lane->stall, &lane->waits.call, now, until)) {
    lane->kind->abandon(lane->work);
    return false;
  }
  if (blind) *until = PLAIT_MIN(*until, now + PLAIT_MIN((now - lane->stall.since) / 16, YIELD));
  return true;
}

plait_time plait_waiting_limit(const plait_lane *lane, plait_time now, plait_time until) {
  return lane->settings->interrupted ? PLAIT_MIN(until, now + INTERRUPT_INTERVAL) : until;
}

bool plait_waiting_check_interrupt(plait_lane *lane) {
  const plait_settings *settings = lane->settings;
  if (!settings->interrupted || !settings->interrupted(settings->interrupted_user)) return false;
  plait_monitor_fail(lane->monitor, PLAIT_ERR_ABORTED, "%s was interrupted",
                     plait_monitor_name(lane->monitor, lane->monitor->rank).text);
  return true;
}

static void sleep_on_links(plait_lane *lane, plait_time now, plait_time deadline) {
  plait_time until = 0;
  if (!plait_waiting_prepare(lane, now, &until)) return;
  until = plait_waiting_limit(lane, now, PLAIT_MIN(until, deadline));
  struct timespec span = plait_time_to_timespec(PLAIT_MAX(until - plait_now(), 0));
  if (ppoll(lane->polled, (nfds_t)lane->waits.count + 1, &span, NULL) < 0 && errno != EINTR)
    plait_waiting_give_up(lane, plait_fail_system(errno, "poll failed"));
  plait_waiting_check_interrupt(lane);
}

/* Whether cores are short is learnt from what a yield does, which also covers CPU sets, containers
 * and other programs. */
static void yield(plait_lane *lane, plait_time now) {
  sched_yield();
  plait_time took = plait_now() - now;
  lane->slices_lost = took > SLICE ? lane->slices_lost + 1 : 0;
  if (lane->slices_lost >= 2 && !lane->ranks_share_cores) {
    lane->no_yield_until = now + GRUDGE;
    lane->crowded = 0;
  } else if (took > SWITCH) {
    lane->crowded = CROWDED_WAITS;
  } else if (lane->crowded > 0) {
    lane->crowded--;
  }
}

void plait_waiting_drive(plait_lane *lane, const plait_request *request, plait_time deadline) {
  for (int32_t idle_turns = 0; !atomic_load_explicit(&request->done, memory_order_relaxed);) {
    if (plait_lane_turn(lane)) {
      idle_turns = 0;
      if (deadline < PLAIT_NEVER && plait_now() >= deadline) return;
      continue;
    }
    if (idle_turns < BLIND_TURNS && !lane->crowded) {
      idle_turns++;
      continue;
    }
    plait_time now = plait_now();
    if (now >= deadline) return;
    if (!lane->stall.since) lane->stall.since = now;
    if (now - lane->stall.since >= (now < lane->no_yield_until ? SPIN : YIELD))
      sleep_on_links(lane, now, deadline);
    else if (lane->crowded || now - lane->stall.since >= SPIN)
      yield(lane, now);
    else
      relax();
  }
}
