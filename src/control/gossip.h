/* The inside of a monitor: what is known of each rank, and how it spreads. All of this needs the
 * monitor's lock. */
#ifndef PLAIT_CONTROL_GOSSIP_H
#define PLAIT_CONTROL_GOSSIP_H

#include "control/monitor.h"

/* How long a call waits for the first cause to arrive, or for data already on its way. */
#define PLAIT_GRACE (300 * PLAIT_MILLISECOND)
/* A report this recent answers a roll call. */
#define PLAIT_FRESH (100 * PLAIT_MILLISECOND)

/* What a rank says of itself. The first four hold for one report, and the rest for good. */
enum {
  PLAIT_REPORT_BUSY = 1,      /* it is inside a call */
  PLAIT_REPORT_STALLED = 2,   /* and waits */
  PLAIT_REPORT_ASKS = 4,      /* whoever has news should report */
  PLAIT_REPORT_ROLL_CALL = 8, /* everybody should */
  PLAIT_REPORT_LEAVING = 16,  /* it makes no more calls, but still listens */
  PLAIT_REPORT_LEFT = 32,
  PLAIT_REPORT_JOINING = 64,  /* a shrink */
  PLAIT_REPORT_DECIDED = 128, /* on its proposal */
  PLAIT_REPORT_LASTING = 0xf0
};

typedef struct {
  uint32_t version, flags;
  uint64_t entered;
  uint64_t number; /* of `call`, or 0 */
  plait_signature call;
  uint64_t proposal; /* a hash of the survivors, or 0 */
} plait_report;

/* What others say of a rank. A fate is never taken back. */
enum {
  PLAIT_FATE_DEAD = 1,
  PLAIT_FATE_GONE = 2,
  PLAIT_FATE_EXCLUDED = 4, /* from a shrink */
  PLAIT_FATE_BLAMED = 8,
  PLAIT_FATE_OUT = PLAIT_FATE_DEAD | PLAIT_FATE_GONE | PLAIT_FATE_EXCLUDED
};

typedef struct plait_peer {
  plait_report report;
  plait_time heard;         /* when the report came */
  plait_time awaited_since; /* in a shrink, or 0 */
  uint32_t fate;
  int32_t dropped; /* the round of this rank's proposals that first lacked it, or 0 */
  bool is_neighbour;
  bool owes_greeting; /* it is one of the first neighbours, and has sent nothing yet */
  bool refused;       /* a dial of this rank's failed */
} plait_peer;

static inline bool plait_peer_is_leaving(const plait_peer *peer) {
  return peer->report.flags & (PLAIT_REPORT_LEAVING | PLAIT_REPORT_LEFT);
}

static inline bool plait_peer_is_absent(const plait_peer *peer) {
  return (peer->fate & PLAIT_FATE_OUT) || (peer->report.flags & PLAIT_REPORT_LEFT);
}

void plait_monitor_lock(plait_monitor *monitor);
/* Sends what is waiting, and only then shows this process a new failure. */
void plait_monitor_unlock(plait_monitor *monitor);

/* Floods this rank's state with the signature of call `number`. */
void plait_gossip_publish(plait_monitor *monitor, uint32_t flags, uint64_t number, plait_time now);
/* Asks one rank to drain its links for send and receive. */
void plait_gossip_nudge(plait_monitor *monitor, int32_t rank);
/* A stopped rank passes nothing on, so several of them can hide sound ones. Before ranks are judged
 * for their silence, this makes neighbours of the nearest that `is_missed` holds for. */
typedef bool (*plait_rank_test)(const plait_monitor *monitor, int32_t rank, const void *context);
void plait_gossip_reach_out(plait_monitor *monitor, plait_rank_test is_missed, const void *context);
/* `from` is the neighbour that told it, or -1. */
void plait_gossip_set_fate(plait_monitor *monitor, int32_t rank, uint32_t fate, int32_t from);
/* Keeps the first cause, and the fewest spared calls. */
void plait_gossip_fail(plait_monitor *monitor, plait_status status, uint64_t spared,
                       const char *message, int32_t from);

/* In failure.c. Fails the communicator from its first unfinished call on. */
void plait_failure_raise(plait_monitor *monitor, plait_status status, const char *format, ...)
    PLAIT_PRINTF(3, 4);
/* Fails it for a rank that has left or cannot be reached, which `title` needs. */
void plait_failure_missing(plait_monitor *monitor, int32_t rank, const char *title);
/* Fails it for the timeout, naming the ranks that `reason` gives words for. False if there is none.
 */
bool plait_failure_timeout(plait_monitor *monitor, const char *title,
                           const char *(*reason)(const plait_monitor *monitor, int32_t rank,
                                                 const void *context),
                           const void *context);

/* In mismatch.c. Looks at the call in a rank's last report. */
void plait_mismatch_compare(plait_monitor *monitor, int32_t rank);
/* True while a difference is being traced back. At its deadline, what is known becomes the failure.
 */
bool plait_mismatch_pending(plait_monitor *monitor, plait_time now);

#endif
