/* The decisions of plait_comm_grow. They do no I/O, so the simulator runs them.
 *
 * Rank 0 gives verdicts and broadcasts them, so all members take the same steps until the old
 * communicator fails. That may happen to some and not to others, even in the last collective. So
 * the members that are ready then vote, by shrinking a copy of the old communicator, the *ballot*.
 * They commit if all members are among its survivors, on which the consensus makes them agree. A
 * member that is not ready destroys its ballot. So all who live go on with the new communicator, or
 * else all shrink the old one.
 *
 * Newcomers have no vote. One that is lost before the vote costs only the attempt, and one that is
 * lost later fails only the new communicator. */
#ifndef PLAIT_BOOTSTRAP_JOIN_DECISIONS_H
#define PLAIT_BOOTSTRAP_JOIN_DECISIONS_H

#include "bootstrap/join/protocol.h"

typedef enum {
  PLAIT_GROW_ASK,     /* rank 0 broadcasts plait_growth_answer */
  PLAIT_GROW_SPLIT,   /* make the ballot, and invite the newcomers */
  PLAIT_GROW_PREPARE, /* start up, in rounds, and open the new communicator */
  PLAIT_GROW_REPORT,  /* one more round, which says how that went */
  PLAIT_GROW_VOTE,    /* shrink the ballot */
  PLAIT_GROW_DISCARD, /* undo the attempt */
  /* The ends. */
  PLAIT_GROW_COMMITTED,
  PLAIT_GROW_NOBODY,
  PLAIT_GROW_REFUSED, /* an error on every member, after which the old communicator still works */
  PLAIT_GROW_FAILED,  /* the old communicator has failed, or must be made to */
} plait_grow_step;

enum {
  PLAIT_VERDICT_WAIT,
  PLAIT_VERDICT_NOBODY,
  PLAIT_VERDICT_GO_ON,
  PLAIT_VERDICT_NEWCOMER_LOST,
  PLAIT_VERDICT_REFUSED
};

typedef struct {
  int32_t kind;
  int32_t newcomers;
  plait_bootstrap_reply reply; /* why, if it is one of the last two kinds */
} plait_grow_verdict;

/* One member's call. It starts zeroed but for the first three. */
typedef struct {
  int32_t members;
  /* Rank 0's: it waits for the first newcomer until `deadline`, and for all until `earliest`. */
  plait_time earliest, deadline;
  plait_grow_step step;
  int32_t newcomers; /* of this attempt */
  bool has_tried;
} plait_growth;

static inline bool plait_growth_has_ended(const plait_growth *growth) {
  return growth->step >= PLAIT_GROW_COMMITTED;
}

/* ---- On rank 0 ---- */

/* How many newcomers an attempt that began now could take. */
int32_t plait_growth_room(const plait_growth *growth, plait_time now);
/* `status` is that of listening for newcomers, and `taken` is how many it has taken. */
plait_grow_verdict plait_growth_answer(const plait_growth *growth, plait_status status,
                                       int32_t taken, plait_time now);
/* A *round* gathers a rank info from every member and newcomer. This parses the newcomers' in
 * place. One that was lost has zeros. */
plait_grow_verdict plait_growth_judge(const plait_growth *growth, plait_rank_info *all,
                                      const char *secret);

/* ---- On every member ---- */

/* After PLAIT_GROW_ASK, and after each round. */
void plait_growth_hear(plait_growth *growth, const plait_grow_verdict *verdict);
/* A call on the old communicator has failed. */
void plait_growth_fail(plait_growth *growth);
/* The member has done `step`, which is to split, to prepare or to discard. A failure to prepare
 * counts as done, and goes into its report. */
void plait_growth_finish(plait_growth *growth, plait_grow_step step);
/* `survivors` are the ballot's, or 0 if the vote has ended without any. */
void plait_growth_count_votes(plait_growth *growth, int32_t survivors);

#endif
