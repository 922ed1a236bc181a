/* A communicator's share of the control plane: what this rank knows of the others, and its sticky
 * failure. It does no I/O and reads no clock, and any thread may call it.
 *
 * Each rank floods a small report of its own state to its neighbours on a ring with chords, but
 * only when something is wrong or slow, and when it leaves. */
#ifndef PLAIT_CONTROL_MONITOR_H
#define PLAIT_CONTROL_MONITOR_H

#include <pthread.h>

#include "base/clock.h"
#include "base/error.h"
#include "control/call_history.h"

typedef struct {
  void *user;
  /* All are called with the monitor's lock held. Notices to one rank arrive in order. */
  void (*send)(void *user, int32_t rank, const void *notice, size_t size);
  /* What was sent should leave before this returns, since the process may be about to exit. */
  void (*flush)(void *user);
  /* Something that a stalled call may depend on has changed. */
  void (*changed)(void *user);
  /* Writes "node-b, pid 8812". */
  void (*locate)(void *user, int32_t rank, char *text, size_t capacity);
} plait_monitor_hooks;

enum { PLAIT_CONTROL_MESSAGE_MAX = 128 + PLAIT_ERROR_CAPACITY };

/* Two calls that differ, perhaps only because of earlier ones. */
typedef struct {
  int32_t rank;
  uint64_t number;  /* of ours, or 0 if there is no dispute */
  uint64_t suspect; /* the call that the others were last shown */
  plait_signature theirs, ours;
  plait_time deadline;
} plait_dispute;

typedef struct plait_monitor {
  int32_t rank, size;
  plait_monitor_hooks hooks;
  plait_ledger ledger;
  _Atomic plait_time timeout;
  _Atomic int32_t transfers_pending; /* sends and receives */
  _Atomic bool nudged; /* a sender's link to this rank is full; whoever drains it clears this */

  /* The failure. `message` is fixed once `status` is set. Collectives numbered up to `spared` came
   * before the cause, and may still finish. */
  _Atomic plait_status status;
  _Atomic uint64_t spared;
  char message[PLAIT_ERROR_CAPACITY];
  _Atomic bool reported; /* the user has been given it */

  pthread_mutex_t lock; /* over the rest */
  pthread_cond_t news;
  plait_status cause; /* `status`, once the neighbours have been told */
  bool settling;      /* the rank waits for its neighbours, and is no culprit for that */
  bool started, has_news, unseen_news;
  struct plait_peer *peers;
  int32_t *neighbours, neighbour_count;
  plait_time stall_heard, ask_heard;
  uint64_t stall_number;
  plait_dispute dispute;
  int32_t unreached; /* the first rank that could not be dialled, or -1 */
  char *unreached_reason;
  struct {
    int32_t round;
    plait_time looked, woke; /* the last look at it, and the first after a long gap */
    plait_time last_word;    /* until when a confirmation may still follow its sender's departure */
  } agreement;
} plait_monitor;

plait_status plait_monitor_init(plait_monitor *monitor, int32_t rank, int32_t size,
                                plait_time timeout, plait_monitor_hooks hooks);
void plait_monitor_free(plait_monitor *monitor);

/* Greets the neighbours. Every rank's monitor must be able to receive by then. */
void plait_monitor_start(plait_monitor *monitor);
/* Repeated until it gives true. Then every neighbour has answered, so that this rank's death would
 * be noticed, or else `status` is the failure. `began` starts the timeout. */
bool plait_monitor_settled(plait_monitor *monitor, plait_time began, plait_time now,
                           plait_status *status);
/* Sleeps until a notice has changed something since the last nap, or for `duration`. */
void plait_monitor_nap(plait_monitor *monitor, plait_time duration);

/* ---- What the connections tell ---- */

/* False for bytes that are no notice. */
bool plait_monitor_receive(plait_monitor *monitor, int32_t from, const void *notice, size_t size,
                           plait_time now);
/* A control connection ended without a goodbye. */
void plait_monitor_died(plait_monitor *monitor, int32_t rank);
/* The rank has left or cannot be dialled. That alone fails nothing. `reason` may be NULL. */
void plait_monitor_gone(plait_monitor *monitor, int32_t rank, const char *reason);

/* ---- Failures ---- */

/* Makes a failure sticky on every rank, unless there is one already. */
void plait_monitor_fail(plait_monitor *monitor, plait_status status, const char *format, ...)
    PLAIT_PRINTF(3, 4);
/* `ours` is what this rank expected in a header from `rank`. The failure follows at once, or while
 * the call is stalled, once it is known where the ranks parted. */
void plait_monitor_mismatch(plait_monitor *monitor, int32_t rank, const plait_signature *theirs,
                            const plait_signature *ours);

/* Whether a failure ends the collective `number` at once. Sends and receives are PLAIT_UNNUMBERED.
 */
#define PLAIT_UNNUMBERED UINT64_MAX
static inline bool plait_monitor_forbids(const plait_monitor *monitor, uint64_t number) {
  return atomic_load(&monitor->status) != PLAIT_OK && number > atomic_load(&monitor->spared);
}
/* For a call that ends with the failure: gives the status, and tells those who wait for this rank
 * in that call that they need wait no longer. */
plait_status plait_monitor_give_up(plait_monitor *monitor, uint64_t number);
/* Gives the failure straight to the user, and sets the thread's last error. */
plait_status plait_monitor_report(plait_monitor *monitor);

int32_t plait_monitor_failed_ranks(plait_monitor *monitor, int32_t *ranks, int32_t capacity);

typedef struct {
  char text[112];
} plait_rank_text;
/* As "rank 3 (node-b, pid 8812)". */
plait_rank_text plait_monitor_name(const plait_monitor *monitor, int32_t rank);

/* ---- Stalls ---- */

typedef enum {
  PLAIT_LINK_MISSING,
  PLAIT_LINK_DIALLED, /* by this rank, which will hear how that went */
  PLAIT_LINK_OPEN,
  PLAIT_LINK_FULL, /* of what this rank has sent */
  PLAIT_LINK_ENDED
} plait_link_state;

typedef struct {
  int32_t rank;
  plait_link_state link;
} plait_awaited;

/* A call that makes no progress. It starts zeroed but for `since`. */
typedef struct {
  plait_time since;
  plait_time next_notice, roll_call, suspected;
} plait_stall;

typedef struct {
  uint64_t number;
  plait_call_text title; /* of a send or a receive */
  const plait_awaited *awaited;
  int32_t awaited_count;
  bool any_rank; /* a message from anybody would do */
} plait_stalled_call;

/* True if the call must end with the failure. Otherwise `again` is when to ask next. */
bool plait_monitor_supervise(plait_monitor *monitor, plait_stall *stall,
                             const plait_stalled_call *call, plait_time now, plait_time *again);

/* ---- Leaving ---- */

/* Starts zeroed but for `began`. */
typedef struct {
  plait_time began, next_ask;
} plait_departure;

/* Repeated until it gives true, when the goodbye is sent. `delivered`: the data links are done.
 * `status` is then a failure that concerns this rank's calls, and that none of them returned. */
bool plait_monitor_depart(plait_monitor *monitor, plait_departure *departure, bool delivered,
                          plait_time now, plait_status *status);

/* ---- Agreeing on the survivors ---- */

typedef enum {
  PLAIT_AGREEMENT_OPEN,
  PLAIT_AGREEMENT_REACHED,   /* make the new communicator, then confirm */
  PLAIT_AGREEMENT_CONFIRMED, /* every survivor has made it, or is lost */
  PLAIT_AGREEMENT_LEFT_OUT
} plait_agreement;

/* False if this rank has joined before. */
bool plait_monitor_join(plait_monitor *monitor, plait_time now);
/* Repeated until the agreement is confirmed, or this rank is left out. */
plait_agreement plait_monitor_agree(plait_monitor *monitor, plait_time now);
/* Writes the survivors in order. Returns how many there are. */
int32_t plait_monitor_survivors(plait_monitor *monitor, int32_t *ranks);
void plait_monitor_confirm(plait_monitor *monitor, plait_time now);
/* Whether a survivor was lost before it confirmed. */
bool plait_monitor_lost_meanwhile(plait_monitor *monitor, int32_t rank);

#endif
