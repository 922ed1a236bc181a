/* What this rank knows of the other ranks, and how such knowledge spreads.
 *
 * Ranks stand on a ring, and each has a few neighbours on it, near and far. A rank sends whatever
 * is new to it to all its neighbours, so news floods the communicator. There is news only when
 * something is wrong or slow, and when a rank leaves.
 *
 * The control plane's lock guards all of it, and every function but plait_gossip_rank_name needs
 * that lock. */
#ifndef PLAIT_CONTROL_GOSSIP_H
#define PLAIT_CONTROL_GOSSIP_H

#include "base/mutex.h"
#include "control/call_history.h"
#include "control/message.h"
#include "control/sticky_error.h"

/* How long a rank waits for news or data that may be on its way, before it concludes that there is
 * none. */
#define PLAIT_GRACE_PERIOD (300 * PLAIT_MILLISECOND)
/* A rank whose last report is this recent need not answer PLAIT_REPORT_ASKS_ALL. */
#define PLAIT_RECENT_REPORT (100 * PLAIT_MILLISECOND)

/* How the control plane reaches the world. All but `locate` are called with its lock held, except
 * that a survey also sends without it. */
typedef struct {
  void *user;
  /* Queues a control message. Messages to one rank arrive in order. */
  void (*send)(void *user, int32_t rank, const void *message, size_t size);
  /* Writes out what is queued, since the process may be about to exit. */
  void (*flush)(void *user);
  /* Something has changed that a sleeping call may depend on. */
  void (*changed)(void *user);
  /* Writes where a rank runs, as "node-b, pid 8812". */
  void (*locate)(void *user, int32_t rank, char *text, size_t capacity);
} plait_control_hooks;

/* What is known of one rank. This rank has an entry too. */
typedef struct {
  plait_report report;    /* its latest; version 0 if there has been none */
  plait_time report_time; /* when that arrived here */
  uint32_t state;         /* PLAIT_PEER_DEAD and so on */
  bool is_neighbour;
  bool hello_expected; /* it is one of the first neighbours, and has sent nothing yet */
  bool dial_failed;    /* this rank could not connect to it */
  bool pinged, answered_ping;
} plait_peer_state;

static inline bool plait_peer_is_leaving(const plait_peer_state *peer) {
  return peer->report.flags & (PLAIT_REPORT_LEAVING | PLAIT_REPORT_LEFT);
}

/* Whether it no longer reads control messages. */
static inline bool plait_peer_is_absent(const plait_peer_state *peer) {
  return (peer->state & PLAIT_PEER_OUT) || (peer->report.flags & PLAIT_REPORT_LEFT);
}

/* The other parts of the control plane read the first six members, which never change, and reach
 * the rest through the functions below. */
typedef struct {
  int32_t rank, size;
  plait_control_hooks hooks;
  const plait_mutex *lock;
  plait_sticky_error *error;
  const plait_call_history *history;

  plait_peer_state *peers;
  int32_t *neighbours, neighbour_count;
  bool started, changed;
  bool creating;                     /* it counts as busy, since it waits for its neighbours */
  bool closing;                      /* it closes its links itself, and so answers no ping */
  plait_time stall_heard, ask_heard; /* when another rank last reported a stall, and last asked */
  uint64_t stall_number;             /* the call of that stall */
  int32_t first_unreachable;         /* the first rank that could not be dialled, or -1 */
  char *first_unreachable_reason;
} plait_gossip;

/* For one that is zeroed but for its first six members. It is freed also after a failure. */
plait_status plait_gossip_init(plait_gossip *gossip);
void plait_gossip_free(plait_gossip *gossip);

/* Chooses the first neighbours and says hello to them. Later calls do nothing. */
void plait_gossip_start(plait_gossip *gossip);

/* ---- What is known ---- */

static inline const plait_peer_state *plait_gossip_peer(const plait_gossip *gossip, int32_t rank) {
  PLAIT_ASSERT(plait_mutex_is_held(gossip->lock));
  PLAIT_ASSERT(rank >= 0 && rank < gossip->size);
  return &gossip->peers[rank];
}

static inline bool plait_gossip_has_error(const plait_gossip *gossip) {
  PLAIT_ASSERT(plait_mutex_is_held(gossip->lock));
  return plait_sticky_error_recorded(gossip->error) != PLAIT_OK;
}

/* Whether anything has changed since this was last asked. */
bool plait_gossip_take_changed(plait_gossip *gossip);
/* Whether another rank has, after `time`, reported a stall in the call `number`. */
bool plait_gossip_heard_stall(const plait_gossip *gossip, uint64_t number, plait_time time);
/* Whether another rank has, after `time`, sent PLAIT_REPORT_ASKS_CHANGED. */
bool plait_gossip_heard_ask(const plait_gossip *gossip, plait_time time);
/* The first rank that could not be dialled, or -1. `reason` is then why, or NULL. */
int32_t plait_gossip_first_unreachable(const plait_gossip *gossip, const char **reason);

typedef struct {
  char text[112];
} plait_rank_text;
/* As "rank 3 (node-b, pid 8812)". */
plait_rank_text plait_gossip_rank_name(const plait_gossip *gossip, int32_t rank);

/* ---- News from this rank ---- */

/* Floods a new report, with these flags and the signature of the call `number`. */
void plait_gossip_publish(plait_gossip *gossip, uint32_t flags, uint64_t number, plait_time now);
/* These two go into this rank's later reports. */
void plait_gossip_set_proposal(plait_gossip *gossip, uint64_t proposal);
void plait_gossip_set_creating(plait_gossip *gossip, bool creating);
/* From now on this rank answers no ping. */
void plait_gossip_set_closing(plait_gossip *gossip);

/* Adds bits to a rank's state and floods them. A death also records the sticky error. */
void plait_gossip_set_state(plait_gossip *gossip, int32_t rank, uint32_t state);
/* Records the sticky error, and floods it if that changed anything. */
void plait_gossip_set_error(plait_gossip *gossip, plait_status status, uint64_t last_valid_call,
                            const char *message);
void plait_gossip_note_failed_dial(plait_gossip *gossip, int32_t rank, const char *reason);

/* Asks one rank to read its links for send and receive. */
void plait_gossip_request_drain(plait_gossip *gossip, int32_t rank);

/* Asks a rank whether it is still there, unless it has been asked. The two become neighbours, so
 * whatever it knows of a failure arrives ahead of its answer. */
void plait_gossip_ping(plait_gossip *gossip, int32_t rank);

/* A stopped rank forwards nothing, so several of them can cut healthy ranks off from the gossip.
 * Before a rank is blamed for its silence, this makes neighbours of the nearest ranks for which
 * `is_silent` holds, so that they can answer directly. */
typedef bool (*plait_rank_test)(const plait_gossip *gossip, int32_t rank, const void *context);
void plait_gossip_contact_silent(plait_gossip *gossip, plait_rank_test is_silent,
                                 const void *context);

/* ---- News from other ranks ---- */

/* Takes in a parsed message, and forwards what is new. A new report is first shown to `inspect`, so
 * that an error which it gives rise to is forwarded ahead of it. */
void plait_gossip_receive(plait_gossip *gossip, int32_t from, const plait_control_message *message,
                          plait_time now, void (*inspect)(void *user, int32_t rank), void *user);

#endif
